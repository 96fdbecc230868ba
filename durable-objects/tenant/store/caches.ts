// Memory does not roll back with a transaction. So a store keeps nothing in a field of its own: it takes a cache from
// here, and all of them are dropped together.

const MOST_HINTS = 1000;

export class Cache<Value> {
  readonly #load: () => Value;
  #held: { value: Value } | null = null;

  constructor(load: () => Value) {
    this.#load = load;
  }

  get(): Value {
    this.#held ??= { value: this.#load() };
    return this.#held.value;
  }

  set(value: Value): void {
    this.#held = { value };
  }

  /** Follows a write. A cache that is not loaded is left so, since loading will see the write. */
  update(change: (value: Value) => Value): void {
    if (this.#held) this.set(change(this.#held.value));
  }

  drop(): void {
    this.#held = null;
  }
}

export class Caches {
  readonly #all: Pick<Cache<unknown>, "drop">[] = [];

  add<Value>(load: () => Value): Cache<Value> {
    const cache = new Cache(load);
    this.#all.push(cache);
    return cache;
  }

  /** One stored value that every turn reads. */
  stored<Value>(kv: SyncKvStorage, key: string) {
    const cache = this.add(() => kv.get<Readonly<Value>>(key) ?? null);
    const set = (value: Value | null) => {
      if (value === null) kv.delete(key);
      else kv.put(key, value);
      cache.set(value);
    };
    return { get: () => cache.get(), set, setInMemory: (value: Value) => cache.set(value) };
  }

  /** Values by name that are stored nowhere, and may be forgotten. The one that was set longest ago makes room. */
  hints<Value>() {
    const cache = this.add(() => new Map<string, Readonly<Value>>());
    const set = (name: string, value: Value) => {
      const held = cache.get();
      held.delete(name);
      const [oldest] = held.keys();
      if (oldest !== undefined && held.size >= MOST_HINTS) held.delete(oldest);
      held.set(name, value);
    };
    return { get: (name: string) => cache.get().get(name), delete: (name: string) => cache.get().delete(name), set };
  }

  dropAll(): void {
    for (const cache of this.#all) cache.drop();
  }
}
