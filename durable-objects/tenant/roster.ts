import { type Entry, isOpen, type OpenEntry } from "../../shared/domain/entry.ts";

/**
 * The open entries that pass a test, found by one scan and then kept up in memory. A scan for each question would be
 * quadratic in a backlog, and an index would be paid for by every write.
 */
export class Roster {
  readonly #scan: () => OpenEntry[];
  readonly #belongs: (entry: OpenEntry) => boolean;
  #members: Map<number, string | undefined> | null = null;

  /** `scan` must find all that belong, and may find more. */
  constructor(scan: () => OpenEntry[], belongs: (entry: OpenEntry) => boolean) {
    this.#scan = scan;
    this.#belongs = belongs;
  }

  /** Their ids, in no order, each with its repository if it is a job. */
  get members(): ReadonlyMap<number, string | undefined> {
    this.#members ??= new Map(
      this.#scan()
        .filter(this.#belongs)
        .map(({ id, repository }) => [id, repository]),
    );
    return this.#members;
  }

  note(entry: Entry): void {
    if (!this.#members) return;
    if (isOpen(entry) && this.#belongs(entry)) this.#members.set(entry.id, entry.repository);
    else this.#members.delete(entry.id);
  }

  forget(): void {
    this.#members = null;
  }
}
