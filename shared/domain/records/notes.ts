import { digest } from "../util/digest.ts";
import { literal, verbatim } from "../util/markdown.ts";
import { byteLength } from "../util/text.ts";

const MAX_ACCOUNT_BYTES = 64;
const MAX_NOTE_BYTES = 2000;
/** A chat would hide, drop or reorder these, so the echo would not show what is stored. */
const HIDDEN = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]|^\s|\s$/u;
/** Words and emoji need a style selector and a joiner after a letter or symbol. More than that could spell out a message. */
const JOINED =
  /(?<=\P{ASCII}(?<![\s\p{Default_Ignorable_Code_Point}]))[\ufe0e\ufe0f]?[\u200c\u200d]?|\ufe0f(?=\u20e3)/gu;

export interface Note {
  activity_id: string;
  account_id: string;
  occurred_at: string;
  body: string;
  contributor: string;
}

/** One person's newest `/share` in one room. */
export interface Proposal {
  /** The entry whose reply is the echo. */
  echo: number;
  /** The store that it was proposed for. */
  store: string;
  note: Omit<Note, "occurred_at">;
  /** Fixed before the first send, since a retry after midnight would otherwise conflict with it. */
  occurredAt: string | null;
  /** "in-doubt": an attempt went unanswered, so the note may be there. */
  state: "absent" | "in-doubt" | "appended";
}

export type AppendFault = "unknown-account" | "append-conflict" | "append-refused" | "records-wrong-org";
export type AppendResult = { kind: "appended" } | { kind: "refused"; cause: AppendFault } | { kind: "unknown" };

export const NOTHING_TO_CONFIRM = "There is nothing to confirm. Write `/share ACCOUNT_ID your note` first.";
export const ALREADY_APPENDED = "That note is in the records already.";
export const BARE_CONFIRM = "Write `/confirm` alone. It adds your last shared note, exactly as it was shown.";

export function parseShare(argument: string): { account: string; body: string } | { problem: string } {
  const [, account, body] = /^(\S+)\s(.*\S.*)$/s.exec(argument) ?? [];
  if (!account || !body) return { problem: "Write `/share ACCOUNT_ID your note`." };
  if (byteLength(account) > MAX_ACCOUNT_BYTES || !isShowable(account)) return { problem: "That is not an account id." };
  if (byteLength(body) > MAX_NOTE_BYTES)
    return { problem: `A note may have ${MAX_NOTE_BYTES} bytes, and that has ${byteLength(body)}.` };
  if (!isShowable(body))
    return { problem: "A note is one line, with no invisible characters and no space at either end." };
  return { account, body };
}

function isShowable(text: string): boolean {
  return !HIDDEN.test(text.replace(JOINED, ""));
}

/** A refusal of the credential speaks only for its own attempt, and not for an earlier one that went unanswered. */
export function appendFailure(
  result: Exclude<AppendResult, { kind: "appended" }>,
  inDoubt: boolean,
): AppendFault | "append-unresolved" {
  if (result.kind === "unknown") return "append-unresolved";
  const isAboutTheNote = result.cause === "unknown-account" || result.cause === "append-conflict";
  return inDoubt && !isAboutTheNote ? "append-unresolved" : result.cause;
}

/** From the act of sharing, so that every retry names the same note. */
export function noteId(org: string, account: string, actKey: string): string {
  return `share-${digest(org, account, actKey)}`;
}

export function echoOf({ account_id, body, contributor }: Proposal["note"]): string {
  return `This will be added to ${literal(account_id)} as a note from ${literal(contributor)}, for the whole team to see:\n\n${verbatim(body)}\n\nWrite \`/confirm\` to add it.`;
}

export function appendedNotice({ account_id }: Note): string {
  return `Added to ${literal(account_id)}.`;
}
