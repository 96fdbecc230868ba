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

export const UNBOUND: Route = { state: "unbound", former: null };

export function roomName(channel: string, room: string): string {
  return `${channel}:${room}`;
}

export function splitRoomName(name: string): { channel: string; room: string } {
  const colon = name.indexOf(":");
  return { channel: name.slice(0, colon), room: name.slice(colon + 1) };
}
