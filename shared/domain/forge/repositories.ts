/** A repository that is known by its id, or so far only by a name that somebody gave. */
export type RepositoryRef = { id: string } | { name: string };

/** The ids that a channel's names had when they were first applied. Keys are names as the configuration writes them. */
export interface Bindings {
  /** `acme/widgets` has a repository's id, and `acme/*` its owner's. */
  rooms: Record<string, string>;
  /** Repositories inside an `acme/*` that a setting or a rule singles out. */
  mentions: Record<string, string>;
}

export interface Identified {
  id: string | null;
  ownerId: string | null;
}

export function ownerOfWildcard(name: string): string | null {
  return name.endsWith("/*") ? name.slice(0, -2) : null;
}

export function wildcardOver(name: string): string {
  return name.replace(/[^/]*$/, "*");
}

/** Forges ignore the case of a name. */
export function isSameName(one: string, other: string): boolean {
  return one.toLowerCase() === other.toLowerCase();
}

/** Finds configured names by id, so that a rename moves nothing and a newcomer under an old name gains nothing. */
export class RepositoryIndex {
  readonly #rooms = new Map<string, string>();
  readonly #owners = new Map<string, string>();
  readonly #mentions: Map<string, [name: string, id: string][]>;
  readonly #ids: Map<string, string>;

  constructor({ rooms, mentions }: Bindings) {
    for (const [name, id] of Object.entries(rooms)) (ownerOfWildcard(name) ? this.#owners : this.#rooms).set(id, name);
    this.#mentions = Map.groupBy(Object.entries(mentions), ([, id]) => id);
    this.#ids = new Map(Object.entries({ ...mentions, ...rooms }).map(([name, id]) => [name.toLowerCase(), id]));
  }

  /** A room of its own comes before its owner's. */
  roomOf({ id, ownerId }: Identified): string | undefined {
    return this.#rooms.get(id ?? "") ?? this.#owners.get(ownerId ?? "");
  }

  /** Every name that the configuration may know it by, the most particular first. */
  namesOf({ id, ownerId }: { id: string; ownerId: string }): string[] {
    const room = this.#rooms.get(id);
    const mentioned = this.#mentions.get(id)?.map(([mention]) => mention) ?? [];
    const names = [room, ...mentioned, room && wildcardOver(room), this.#owners.get(ownerId)];
    return names.filter((known) => known !== undefined);
  }

  refer(name: string): RepositoryRef {
    const id = this.#ids.get(name.toLowerCase());
    return id === undefined ? { name } : { id };
  }
}
