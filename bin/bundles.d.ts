export interface Bundle {
  text: string;
  /** Every file that it was made from, by its path from the package's root. */
  inputs: string[];
}

export function load<Exports>(entry: string): Promise<Exports>;

export function keptBundle(name: string, make: () => Promise<Bundle>): Promise<string>;
