// Asking a failed question again. Its text is kept for a day, and the asker's Retry and an operator's rerun share one
// claim on it. Each is a new entry, which passes every check that the first did and may be paid for.

import { afterRestore } from "../../../shared/domain/chat/approval.ts";
import { withoutPassingFaults } from "../../../shared/domain/chat/attachments.ts";
import type { Reply } from "../../../shared/domain/chat/notices.ts";
import { actKey, firstLaneOf } from "../../../shared/domain/entry/admission.ts";
import {
  type ChatEntry,
  type Entry,
  isOpen,
  NEWLY_QUEUED,
  type OpenEntry,
} from "../../../shared/domain/entry/entry.ts";
import { type Action, isWorthRetrying, markedDelivered } from "../../../shared/domain/entry/resolution.ts";
import { RETRY_KEPT_MS } from "../../../shared/domain/util/limits.ts";
import { eraseUnusedFiles, handFilesOn } from "../engine/files.ts";
import { append, type Transaction } from "../engine/transaction.ts";
import type { ChatPayload } from "../store/payloads.ts";

/** The message that a new entry answers for. */
export interface Asker {
  key: string;
  fingerprint: string;
}

/** Keeps the turn's question, and adds the offer to its reply. */
export function withRetry<Of extends ChatEntry>(tx: Transaction, entry: Of, reply: Reply): [Of, Reply] {
  const { request, rendered, loop, ...question } = tx.payloads.get(entry, "ask");
  const retryUntilMs = tx.nowMs + RETRY_KEPT_MS;
  tx.retries.put(nameOf(entry), question, retryUntilMs);
  const kept = { ...entry, retryUntilMs };
  if (!isWorthRetrying(reply.ending.reason)) return [kept, reply];
  // With no thread there is nowhere to write `/retry`, and a schedule has nobody to write it.
  const mayRetry = question.conversational && !question.address.schedule;
  return [
    kept,
    mayRetry
      ? { ...withAdvice(reply, tx.tenant.words("write_retry")), retry: String(entry.id) }
      : withAdvice(reply, tx.tenant.words("ask_again")),
  ];
}

/** The turn that a `/retry` means: the one with that number, or else the speaker's last failed one in the thread. */
export function findRetry(
  { entries, retries, tenant, nowMs }: Transaction,
  asker: Pick<Entry, "room" | "lane" | "speaker">,
  argument: string,
  isPress = false,
): { entry: Entry; question: ChatPayload } | string {
  const named = argument.trim();
  const id = named === "" ? idIn(retries.names(prefixOf(asker)).at(-1) ?? "") : named;
  const entry = /^\d{1,15}$/.test(id) ? entries.get(Number(id)) : null;
  if (entry?.kind !== "turn" || entry.room !== asker.room) return tenant.words("nothing_to_retry");
  // A button may be pressed from outside its thread, but a typed number reaches no other conversation.
  if (!isPress && firstLaneOf(entry) !== asker.lane) return tenant.words("nothing_to_retry");
  if (entry.speaker !== asker.speaker) return tenant.words("not_your_question");
  const question = retries.find(nameOf(entry), nowMs);
  return question && !question.address.schedule ? { entry, question } : tenant.words("retry_gone");
}

/** The question of a turn that can be run again. A parked one keeps it for as long as it is parked. */
export function keptQuestion({ retries, payloads, nowMs }: Transaction, entry: Entry): ChatPayload | null {
  const payload = payloads.find(entry);
  return payload && "ask" in payload ? payload : retries.find(nameOf(entry), nowMs);
}

/** After a restore, since the old gateway may have run any of them again, or decided a request for approval. */
export function withdrawRetries({ retries, entries }: Transaction): void {
  for (const name of retries.names()) {
    retries.delete(name);
    const entry = entries.get(Number(idIn(name)));
    if (entry) entries.update({ ...entry, retryUntilMs: undefined, approvalUntilMs: undefined });
  }
}

/** Whoever comes first takes this act's key, so a turn is run again once. */
export const rerunAct = ({ key }: Entry) => `rerun of ${key}`;

/** `asker` is the message that asked for it, if one did. The model is told of the writes that were decided on. */
export function askAgain(
  tx: Transaction,
  first: Entry,
  { request, rendered, loop, awaited, ...question }: ChatPayload,
  asker?: Asker,
): OpenEntry {
  const isRestored = "ending" in first.progress && first.progress.ending.reason === "restored";
  const writes = isRestored ? question.writes?.map(afterRestore) : question.writes;
  const rounds = writes?.flatMap(({ use }) => (use ? { said: [use.call], outcomes: [use.outcome] } : []));
  const opened = question.opened && withoutPassingFaults(question.opened);
  const again = { ...question, opened, writes, loop: rounds?.length ? { rounds } : undefined };
  const added = followOn(tx, first, again, { key: actKey(rerunAct(first)) }, asker);
  markResolved(tx, first, "rerun", added.id);
  return added;
}

/** A new entry for the question of `first`. Its caller collects the reply under `standsFor`. */
export function followOn(
  tx: Transaction,
  first: Entry,
  question: ChatPayload,
  claim: Pick<Entry, "key" | "decision">,
  asker?: Asker,
): OpenEntry {
  const { room, speaker, terms } = first;
  const { probe, hidesAudience } = tx.tenant.sender(room);
  const facts = { workflow: "chat", kind: "turn", room, lane: firstLaneOf(first), speaker, terms } as const;
  const keys = { otherKeys: asker && [asker.key], standsFor: asker?.key ?? first.standsFor ?? first.key };
  const added = append(tx, { ...facts, ...claim, ...keys, progress: NEWLY_QUEUED }, asker?.fingerprint);
  // A refusal that it was admitted with stays. Who would hear may have changed, so the channel is asked again.
  const unchecked = probe && { speaker: hidesAudience ? question.speakerId : null, room: true };
  tx.payloads.put(added, { ...question, unchecked });
  handFilesOn(tx, first, added);
  return added;
}

/** Nothing more can be done with the entry, so its text goes. One that is still being shown needs its payload. */
export function markResolved(tx: Transaction, entry: Entry, action: Action, rerunId: number | null): void {
  // Its name stays, so that a second `/retry` does not reach back to an older question.
  if (entry.retryUntilMs) tx.retries.put(nameOf(entry), null, entry.retryUntilMs);
  const closed = { ...entry, retryUntilMs: undefined };
  if (isOpen(closed)) {
    tx.entries.put(closed);
    return;
  }
  const delivery = action === "mark-delivered" ? markedDelivered(entry.delivery) : entry.delivery;
  const resolution = { action, atMs: tx.nowMs, entry: rerunId };
  tx.entries.amend({ ...closed, delivery, progress: { ...closed.progress, resolution } });
  tx.payloads.erase(entry);
  eraseUnusedFiles(tx, firstLaneOf(entry));
}

function withAdvice(reply: Reply, advice: string): Reply {
  // An answer's text is the model's, and our own words stay apart from it.
  return reply.ending.outcome === "answered"
    ? { ...reply, notes: [...reply.notes, advice] }
    : { ...reply, text: `${reply.text} ${advice}` };
}

function prefixOf(entry: Pick<Entry, "lane" | "speaker">): string {
  return `${firstLaneOf(entry)} ${entry.speaker} `;
}

function nameOf(entry: Entry): string {
  return prefixOf(entry) + entry.id;
}

function idIn(name: string): string {
  return name.slice(name.lastIndexOf(" ") + 1);
}
