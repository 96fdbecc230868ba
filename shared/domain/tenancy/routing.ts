/**
 * Whose room this is. Whether a message was meant for us is a separate question, answered by the channel.
 * `former` had the room so recently that the channel may still redeliver one of its messages.
 */
export type Route =
  /** `room` is the name in the tenant's configuration, which outlives a chat's migration to a new id. */
  | { state: "bound"; tenant: string; room: string; former: string | null }
  | { state: "unbound"; former: string | null }
  /** Passing between tenants, or its tenant does not hold its configuration yet. The channel must try again. */
  | { state: "unsettled" };

export function roomName(channel: string, room: string): string {
  return `${channel}:${room}`;
}

/** Where questions to the OpenAI-compatible API are entered. */
export const API_ROOM = roomName("_api", "completions");

export function splitRoomName(name: string): { channel: string; room: string } {
  const colon = name.indexOf(":");
  return { channel: name.slice(0, colon), room: name.slice(colon + 1) };
}

/** `CHANNEL:*`, by which a tenant binds every room of that room's channel. */
export function everyRoomOf(name: string): string {
  return roomName(splitRoomName(name).channel, "*");
}

export function isEveryRoom(name: string): boolean {
  return name === everyRoomOf(name);
}

/** The rooms that a tenant's list covers. `CHANNEL:*` stands for rooms, and is not one itself. */
export class Rooms {
  readonly #listed: ReadonlySet<string>;

  constructor(listed: string[]) {
    this.#listed = new Set(listed);
  }

  has(room: string): boolean {
    return !isEveryRoom(room) && (this.#listed.has(room) || this.#listed.has(everyRoomOf(room)));
  }
}
