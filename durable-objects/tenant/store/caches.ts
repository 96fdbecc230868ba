/** One stored value that every turn reads, and so is also held in memory. */
export class Kept<Value> {
  readonly #kv: SyncKvStorage;
  readonly #key: string;
  #held: Value | null | undefined;

  constructor(kv: SyncKvStorage, key: string) {
    this.#kv = kv;
    this.#key = key;
  }

  get(): Readonly<Value> | null {
    if (this.#held === undefined) this.#held = this.#kv.get<Value>(this.#key) ?? null;
    return this.#held;
  }

  set(value: Value | null): void {
    if (value === null) this.#kv.delete(this.#key);
    else this.#kv.put(this.#key, value);
    this.#held = value;
  }

  forget(): void {
    this.#held = undefined;
  }
}
