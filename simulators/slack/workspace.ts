import { Channel } from "./channel.ts";
import type { Settings } from "./types.ts";

const OTHER_TEAM = "TOUTSIDE";

const SISTER_TEAM = "TSISTER";

/** On Enterprise Grid, the last two have their home in a sister workspace, and only the first has joined ours. */
export type UserKind =
  "member" | "guest" | "single-channel-guest" | "outsider" | "bot" | "grid-member" | "grid-neighbour";

/** The channels and people of one workspace. */
export class Workspace {
  readonly #settings: Settings;
  readonly #channels = new Map<string, Channel>();
  readonly #users = new Map<string, UserKind>([["U1", "member"]]);
  #lastUserNumber = 1000;
  #lastMicroseconds = 0;

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  /** Any id names a channel that the bot is in, until a test says otherwise. */
  channel(id: string): Channel {
    const channel = this.#channels.get(id) ?? new Channel(id);
    this.#channels.set(id, channel);
    return channel;
  }

  addUser(kind: UserKind, id = `U${++this.#lastUserNumber}`): string {
    this.#users.set(id, kind);
    return id;
  }

  kindOf(id: string): UserKind | undefined {
    return id === this.#settings.botUserId ? "bot" : this.#users.get(id);
  }

  teamOf(id: string): string {
    if (this.kindOf(id)?.startsWith("grid-")) return SISTER_TEAM;
    return this.kindOf(id) === "outsider" ? OTHER_TEAM : this.#settings.teamId;
  }

  /** Every workspace that the user has joined. */
  teamsOf(id: string): string[] {
    return [this.teamOf(id), ...(this.kindOf(id) === "grid-member" ? [this.#settings.teamId] : [])];
  }

  /** Rises even while the clock stands still. */
  nextTs(): string {
    this.#lastMicroseconds = Math.max(this.#lastMicroseconds + 100, Math.floor(Date.now()) * 1000);
    return `${this.#lastMicroseconds}`.padStart(7, "0").replace(/\d{6}$/, ".$&");
  }
}

export function microsecondsOf(ts: string): bigint {
  const [seconds, fraction = ""] = ts.split(".");
  return BigInt(`${seconds}${fraction.padEnd(6, "0").slice(0, 6)}`);
}
