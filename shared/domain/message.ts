/** Where a reply goes, in the channel's own identifiers. */
export interface Address {
  room: string;
  thread: string | null;
  replyTo: string | null;
  /** The caller will come for the reply, so nothing is sent. */
  collectOnly?: true;
  /** The schedule that asked, where no person did. */
  schedule?: string;
}

export interface Speaker {
  id: string;
  name: string;
}

export interface Question {
  kind: "question";
  text: string;
  /** The message that this one replies to. */
  quoted?: string;
  forwarded?: true;
  hasAttachments?: true;
}

const COMMAND_NAMES = ["new", "stop", "why", "id", "join", "help"] as const;
/** Only for contributors, so they are not taken from a group or listed in the help. */
const PRIVATE_COMMAND_NAMES = ["share", "confirm"] as const;
export type CommandName = (typeof COMMAND_NAMES | typeof PRIVATE_COMMAND_NAMES)[number];

/** The ways in which a room's audience can be wider than its team. Each is refused unless the room opts in. */
export const EXPOSURES = ["guests", "outsiders", "shared"] as const;
export type Exposure = (typeof EXPOSURES)[number];

export interface Command {
  kind: "command";
  name: CommandName;
  argument: string;
}

export type Ask = Question | Command;

/** One thing that somebody did, as every channel reports it. */
export interface Message {
  /** Names the act and not its delivery, so that a redelivery has the same name. */
  act: string;
  /** By the sender's clock, and the same in a redelivery. A schedule has none. */
  sentAtMs?: number;
  address: Address;
  /** False for a request that stands alone, with no thread before or after it. */
  conversational: boolean;
  speaker: Speaker | null;
  /** The channel vouches that only the speaker reads this room. */
  private?: boolean;
  exposures?: Exposure[];
  /** Whether it was meant for us. One that was not may still complete one that was, or carry on a conversation. */
  addressed: boolean | "if-ongoing";
  ask: Ask;
  /** Set where the channel splits one act into several messages. `midWord` is a cut with no break at it. */
  piece?: { of: "paste"; more: boolean; midWord?: boolean } | { of: "album"; albumAct: string };
}

export function isCommandName(name: string): boolean {
  return COMMAND_NAMES.some((known) => known === name);
}

/** `/ask` is a question, for rooms where only commands reach the bot. An unknown command gets the help text. */
export function askFromCommand(name: string, argument: string): Ask {
  if (name === "ask") return { kind: "question", text: argument };
  // A link to the bot arrives as /start with the link's payload.
  if (name === "start" && argument !== "") return { kind: "command", name: "join", argument };
  const known = [...COMMAND_NAMES, ...PRIVATE_COMMAND_NAMES].find((command) => command === name);
  return { kind: "command", name: known ?? "help", argument };
}

/** For channels that do not mark commands up. A path such as `/etc/hosts` is not a command. */
export function askFromText(text: string): Ask {
  const [matched, name] = /^\/([a-z]+)(?:\s|$)/i.exec(text) ?? [];
  if (matched === undefined || name === undefined) return { kind: "question", text };
  return askFromCommand(name.toLowerCase(), text.slice(matched.length));
}
