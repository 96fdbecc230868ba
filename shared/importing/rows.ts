import { ACCOUNT_FIELDS, fieldKey } from "../domain/records/account.ts";

/** One row as a file gives it, before it is checked. */
export interface Row<Value = unknown> {
  /** Where a person would look for it, such as "line 12". */
  where: string;
  value: Value;
}

const FIELDS: ReadonlySet<string> = new Set(ACCOUNT_FIELDS);

/** A label such as "#" has no words, and stands for itself. */
export const labelKey = (label: string) => fieldKey(label) || label;

/** Sorts labelled values into an account's own fields and its facts. */
export class Sorter {
  readonly #ignore: Map<string, string>;
  /** Every row has the same few labels, and making a key is the slow part of reading one. */
  readonly #keys = new Map<string, string>();

  constructor(ignore: string[]) {
    this.#ignore = new Map(ignore.map((label) => [labelKey(label), label]));
  }

  ignores(label: string): boolean {
    return this.#ignore.has(this.#keyOf(label));
  }

  account(name: unknown, values: [label: string, value: unknown][]): object {
    const account: Record<string, unknown> = { name };
    const facts: [string, unknown][] = [];
    for (const [label, value] of values) {
      const key = this.#keyOf(label);
      if (this.#ignore.has(key)) continue;
      if (FIELDS.has(key)) account[key] = value;
      else facts.push([label, value]);
    }
    account.facts = Object.fromEntries(facts);
    return account;
  }

  /** A misspelt one would let through the column that it was meant to keep out. */
  unusedIgnores(): string[] {
    const met = new Set(this.#keys.values());
    return [...this.#ignore].flatMap(([key, label]) => (met.has(key) ? [] : [label]));
  }

  #keyOf(label: string): string {
    let key = this.#keys.get(label);
    if (key === undefined) {
      key = labelKey(label);
      this.#keys.set(label, key);
    }
    return key;
  }
}

export const listed = (texts: Iterable<string>) => [...texts].map((text) => JSON.stringify(text)).join(", ");
