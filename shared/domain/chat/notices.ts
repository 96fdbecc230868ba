// What a room is shown, and which sentences of the catalogue in ../language say each thing that Tollgate has to say.

import type { Cap, Shortfall } from "../billing/budget.ts";
import type { Ending, Reason } from "../entry/entry.ts";
import type { JobLink } from "../jobs/from-chat.ts";
import { ENGLISH, type Words } from "../language/words.ts";
import { KIB, type Limits } from "../util/limits.ts";
import { literal, withCodeClosed } from "../util/markdown.ts";
import type { ApprovalRequest } from "./approval.ts";
import type { Completion } from "./conversation.ts";
import type { CallMade } from "./tools.ts";

/** What a room is shown. `text` is Markdown. */
export interface Reply {
  ending: Ending;
  text: string;
  /** The command that it replies to, so that a program can tell it from an answer. */
  command?: string;
  /** Our own remarks about an answer, kept apart from the model's words. */
  notes: string[];
  /** Offers Retry. A channel with buttons adds one, whose press is `/retry` with this as its argument. */
  retry?: string;
  /** Asks for an approval. A channel with buttons adds Approve and Deny. */
  approval?: ApprovalRequest;
  /** The job whose ending this is. */
  job?: JobLink;
  /** Only for the playground, where an operator asks. */
  calls?: CallMade[];
  isCutShort?: true;
  /** Only for the OpenAI-compatible API. */
  completion?: Completion;
}

/** The reason is for the operator. The room gets what it can act on, and nothing of our plumbing. */
export function noticeFor(words: Words, reason: Reason, limits: Limits): string {
  switch (reason) {
    case "stopped":
      return words("stopped");
    case "suspended":
      return words("suspended");
    case "no-text":
      return words("no_text");
    case "too-long":
      return words("too_long", { limit: sizeWords(words, limits.question_bytes) });
    case "too-long-for-runtime":
      return words("too_long_for_runtime");
    case "context-full":
      return words("context_full");
    case "lane-full":
      return words("lane_full", { limit: limits.open_per_lane });
    case "tenant-full":
      return words("tenant_full", { limit: limits.open_per_tenant });
    case "room-left":
      return words("room_left");
    case "before-restore":
      return words("before_restore");
    case "restored":
      return words("restored");
    case "room-shared":
      return words("room_shared");
    case "speaker-outside":
      return words("speaker_outside");
    case "unknown-account":
      return words("note_unknown_account");
    case "append-conflict":
    case "append-refused":
      return words("note_refused");
    case "append-unresolved":
      return words("note_in_doubt");
    case "timed-out":
      return words("timed_out", { limit: timeWords(limits.turn_seconds, words) });
    case "model-declined":
      return words("model_declined");
    case "run-failed":
    case "empty-answer":
    case "run-parked":
      return words("not_answered");
    case "call-lost":
    case "key-conflict":
    case "response-missing":
      return words("interrupted");
    case "wedged":
      return `${words("interrupted")} ${words("ask_again")}`;
    case "output-limit":
      return words("output_limit");
    case "over-rate-limit":
      return words("over_rate_limit");
    case "runtime-credential":
    case "runtime-region":
    case "runtime-quota":
    case "runtime-rejected":
      return words("provider_refused");
    default:
      return words("unavailable");
  }
}

export function overBudgetNotice(words: Words, shortfall: Shortfall): string {
  if (shortfall.whose === "credit") return words(shortfall.kind === "wait" ? "credit_busy" : "credit_spent");
  const { kind, cap } = shortfall;
  const whose = shortfall.whose === "token" ? "app" : cap.meter === "turns_per_speaker" ? "own" : "team";
  return kind === "wait"
    ? words(`${whose}_budget_busy`, capValues(words, cap))
    : words(`${whose}_budget_spent`, { ...capValues(words, cap), reset: resetWords(cap, words) });
}

export function budgetWarning(words: Words, cap: Cap): string {
  return words("team_budget_warning", capValues(words, cap));
}

export function stoppedNotice(words: Words, count: number): string {
  return count === 0 ? words("nothing_to_stop") : words("stopped_questions", { count });
}

export function roomIdNotice(words: Words, room: string, speakerId: string | null, bound: boolean): string {
  return [
    words("room_id", { room: literal(room) }),
    speakerId === null ? [] : words("speaker_id", { speaker: literal(speakerId) }),
    bound ? [] : words("unbound_id"),
  ]
    .flat()
    .join(" ");
}

export function joinedNotice(words: Words, tenant: string, help: string): string {
  return `${words("joined", { tenant: literal(tenant) })}\n\n${help}`;
}

/** For channels that show a reply as one text. */
export function replyMarkdown({ text, notes }: Reply): string {
  return notes.length === 0 ? text : [withCodeClosed(text), ...notes.map((note) => `_${note}_`)].join("\n\n");
}

export function answer(text: string, notes: string[] = []): Reply {
  return { ending: { outcome: "answered", reason: null }, text, notes };
}

export function resetWords({ period }: Cap, words = ENGLISH): string {
  return words(`reset_${period}`);
}

/** For a job's comments, which are in English. */
export function capWords(cap: Cap): string {
  const { period, budget } = capValues(ENGLISH, cap);
  return `${period} ${budget}`;
}

export function timeWords(seconds: number, words = ENGLISH): string {
  return seconds % 60 === 0 ? words("minutes", { count: seconds / 60 }) : words("seconds", { count: seconds });
}

function capValues(words: Words, { meter, period }: Cap) {
  return { period: words(`period_${period}`), budget: words(`budget_${meter}`) };
}

function sizeWords(words: Words, bytes: number): string {
  return bytes % KIB === 0 ? `${bytes / KIB} KiB` : words("bytes", { count: bytes });
}
