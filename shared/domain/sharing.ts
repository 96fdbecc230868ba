import { digest } from "./digest.ts";
import { literal, verbatim } from "./markdown.ts";
import { byteLength } from "./text.ts";

const MAX_ACCOUNT_BYTES = 64;
const MAX_NOTE_BYTES = 2000;
/** A chat would hide, drop or reorder these, so the echo would not show what is stored. Joiners are parts of words and emoji. */
const UNSHOWABLE = /[\p{Cc}\p{Cs}\p{Zl}\p{Zp}]|(?![\u200c\u200d])\p{Cf}|^\s|\s$/u;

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
  appended: boolean;
}

export type AppendFault = "unknown-account" | "append-conflict" | "append-refused" | "records-wrong-org";
export type AppendResult = { kind: "appended" } | { kind: "refused"; cause: AppendFault } | { kind: "unknown" };

export const NOTHING_TO_CONFIRM = "There is nothing to confirm. Write `/share ACCOUNT_ID your note` first.";
export const ALREADY_APPENDED = "That note is in the records already.";
export const BARE_CONFIRM = "Write `/confirm` alone. It adds your last shared note, exactly as it was shown.";

export function parseShare(argument: string): { account: string; body: string } | { problem: string } {
  const [, account, body] = /^(\S+)\s(.*\S.*)$/s.exec(argument) ?? [];
  if (!account || !body) return { problem: "Write `/share ACCOUNT_ID your note`." };
  if (byteLength(account) > MAX_ACCOUNT_BYTES || UNSHOWABLE.test(account))
    return { problem: "That is not an account id." };
  if (byteLength(body) > MAX_NOTE_BYTES)
    return { problem: `A note may have ${MAX_NOTE_BYTES} bytes, and that has ${byteLength(body)}.` };
  if (UNSHOWABLE.test(body))
    return { problem: "A note is one line, with no invisible characters and no space at either end." };
  return { account, body };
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
