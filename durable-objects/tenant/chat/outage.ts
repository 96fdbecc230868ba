// A turn on a provider's bad day. One that provably did not run waits and tries again, here or on the fallback, and says
// so in its room. The rules are in shared/domain/chat/outage.ts.

import type { ChatPlan } from "../../../shared/config/tenant-config.ts";
import { answer } from "../../../shared/domain/chat/notices.ts";
import {
  afterNotRun,
  type Doubts,
  isHolding,
  type NotRun,
  nextTrialAtMs,
  startOutage,
} from "../../../shared/domain/chat/outage.ts";
import { mayHaveRun, type RunFault, type RunResult } from "../../../shared/domain/chat/run.ts";
import { recordOnlyTry } from "../../../shared/domain/entry/delivery.ts";
import { type ChatEntry, type Entry, isIn, NEWLY_QUEUED, type OpenEntry } from "../../../shared/domain/entry/entry.ts";
import { digest } from "../../../shared/domain/util/digest.ts";
import { SECOND_MS } from "../../../shared/domain/util/limits.ts";
import type { ReportOf } from "../../../shared/protocol/tasks.ts";
import { addressOf, type RuntimeTarget, traitsOf } from "../../../shared/runtimes/index.ts";
import { isSelfHosted } from "../../../shared/runtimes/reachability.ts";
import { end, followRoom, notice, say } from "../engine/delivery.ts";
import { alert, type Transaction, waiting } from "../engine/transaction.ts";
import { cancel, released, retireThread, shortenThread, turnDeadlineMs } from "./endings.ts";
import { withRetry } from "./retry.ts";

/** A wait that is shorter needs no sign. */
const SIGN_AFTER_MS = 3 * SECOND_MS;
const ALERT_AFTER_FAILURES = 8;
/** A server that has replied so lately is taken to be up. */
const KNOWN_UP_MS = SECOND_MS;

type Asking = ChatEntry<"queued" | "running">;

/** The runtime that the turn is on. */
export function modelOf(chat: ChatPlan, { isOnFallback }: ChatEntry): Pick<ChatPlan, "runtime" | "price"> {
  return (isOnFallback && chat.fallback) || chat;
}

/** For an alert, since a tenant's runtimes may be of one kind. */
export function alertSubjectOf({ isOnFallback, isTranscribing }: ChatEntry, { kind }: RuntimeTarget): string {
  if (isTranscribing) return `${kind} (transcription)`;
  return isOnFallback ? `${kind} (fallback)` : kind;
}

/** What follows an attempt that did not run. The entry is `queued` if a hold kept it from being made. */
export function afterRefusal(tx: Transaction, entry: Asking, runtime: RuntimeTarget, result: NotRun): OpenEntry {
  const { nowMs, tenant } = tx;
  const run = entry.progress.phase === "running" ? entry.progress.run : null;
  const isInDoubt = run !== null && mayHaveRun(run);
  const before = entry.outage ?? startOutage(run?.deadlineMs ?? turnDeadlineMs(tx), nowMs);
  // A thread that is too long for the tenant's own runtime would be so at every later turn, and must end.
  const mustEnd = result.cause === "context-full" && !entry.isOnFallback;
  const mustStay = isInDoubt || mustEnd || entry.liveCheck || entry.isTranscribing;
  const hasOther = tenant.config.chat?.fallback !== undefined && !mustStay;
  const change = afterNotRun(before, result, hasOther, nowMs);
  if (change.next === "give-up") return giveUp(tx, entry, runtime, change.fault);

  const { outage, waitMs } = change;
  if (result.kind === "rejected") alert(tx, result.cause, alertSubjectOf(entry, runtime));
  else if (change.next === "switch" || outage.failures === ALERT_AFTER_FAILURES)
    alert(tx, "runtime-unavailable", alertSubjectOf(entry, runtime));
  const isOnFallback = change.next === "switch" ? !entry.isOnFallback : entry.isOnFallback;
  // Where the key is what prevents a second bill, it is kept, and its reservation with it.
  const keptRun = change.next === "retry" && (isInDoubt || traitsOf(runtime).dedupes) ? run : null;
  // The other runtime may take the files that this one would not.
  const cutbacks = change.next === "switch" ? undefined : entry.cutbacks;
  const retrying = { ...(keptRun ? entry : released(tx, entry)), outage, isOnFallback, cutbacks };
  const progress = { phase: "signalling", run: keptRun, resumeAtMs: nowMs + waitMs } as const;
  const isLong = nowMs + waitMs - before.sinceMs >= SIGN_AFTER_MS;
  const signed = isLong && wantsSign(tx, entry) ? say(tx, retrying, answer(tx.tenant.words("still_trying"))) : null;
  return signed ? { ...signed, progress } : resumeAsking(tx, { ...retrying, progress });
}

/** Goes back to asking, once the wait is over. */
export function resumeAsking(tx: Transaction, entry: ChatEntry<"signalling">): Asking {
  const { run, resumeAtMs } = entry.progress;
  const progress = run ? ({ phase: "running", run } as const) : NEWLY_QUEUED;
  return waiting(tx, { ...entry, progress }, resumeAtMs - tx.nowMs);
}

/** The sign is worth one try. The ending is sent to whatever that leaves. */
export function recordSign(
  tx: Transaction,
  entry: ChatEntry<"signalling">,
  { result, revision }: ReportOf<"send">,
): Entry {
  if (result.kind === "moved") followRoom(tx, entry, result.room);
  const sent = { ...entry, delivery: recordOnlyTry(entry.delivery, result, tx.nowMs, revision) };
  return result.kind === "opened" ? sent : resumeAsking(tx, sent);
}

/** Null if the turn may start. While a runtime is held for its doubts, one turn at a time tries it. */
export function holdForDoubts(tx: Transaction, entry: ChatEntry<"queued">, runtime: RuntimeTarget): OpenEntry | null {
  const name = nameOf(runtime);
  const doubts = tx.doubts.get()?.[name];
  if (!isHolding(doubts)) return null;
  const isBeingTried = doubts.trial !== null && tx.entries.runningTurns.get().has(doubts.trial);
  if (isBeingTried || tx.nowMs < nextTrialAtMs(doubts)) return afterRefusal(tx, entry, runtime, { kind: "deferred" });
  keepDoubts(tx, name, { ...doubts, trial: entry.id });
  return null;
}

/** Notes what a model API's result says of the server, for the turns that come after. */
export function noteResult(tx: Transaction, runtime: RuntimeTarget, result: RunResult, isOverdue: boolean): void {
  const name = nameOf(runtime);
  const { error, kind } = result;
  const hasRun = kind === "answered" || kind === "failed";
  // A proxy's error is no reply from the server behind it.
  const mayBeDown = kind === "stuck" || (kind === "deferred" && result.cause === "unreachable");
  if (error || hasRun) tx.memory.replies.set(name, mayBeDown ? "none" : tx.nowMs);
  const doubts = tx.doubts.get()?.[name];
  if (hasRun && doubts) keepDoubts(tx, name, undefined);
  // Our own restart comes with no error, and says nothing of the server.
  if (isOverdue || (kind === "stuck" && error))
    keepDoubts(tx, name, { count: (doubts?.count ?? 0) + 1, lastAtMs: tx.nowMs, trial: null });
}

/** A refused connection throws as a cut one does, so a server that may be down is first asked something free. */
export function needsProbe({ memory, nowMs }: Transaction, runtime: RuntimeTarget): boolean {
  if (traitsOf(runtime).dedupes) return false;
  const replied = memory.replies.get(nameOf(runtime)) ?? 0;
  return replied === "none" || (isSelfHosted(runtime) && nowMs - replied >= KNOWN_UP_MS);
}

function giveUp(tx: Transaction, entry: Asking, runtime: RuntimeTarget, fault: RunFault): OpenEntry {
  const isTooLong = fault === "context-full" || fault === "over-rate-limit";
  if (isTooLong && isIn(entry, "running") && !mayHaveRun(entry.progress.run) && shortenThread(tx, entry))
    return { ...released(tx, entry), progress: { ...NEWLY_QUEUED, deadlineMs: entry.progress.run.deadlineMs } };
  alert(tx, fault, alertSubjectOf(entry, runtime));
  const reply = notice(tx, "failed", fault);
  if (isIn(entry, "running") && mayHaveRun(entry.progress.run)) return cancel(tx, ...withRetry(tx, entry, reply));
  if (fault === "context-full") retireThread(tx, entry);
  return end(
    tx,
    ...withRetry(
      tx,
      released(tx, entry),
      fault === "timed-out" ? { ...reply, text: tx.tenant.words("stayed_busy") } : reply,
    ),
  );
}

/** Only where it can be edited into the ending, and somebody is waiting. */
function wantsSign({ tenant, payloads }: Transaction, entry: Asking): boolean {
  const isAwaited = !payloads.get(entry, "ask").address.schedule;
  return isAwaited && entry.delivery.messages.length === 0 && tenant.sender(entry.room).delivery === "edit";
}

function keepDoubts({ doubts }: Transaction, name: string, kept: Doubts | undefined): void {
  doubts.set({ ...doubts.get(), [name]: kept });
}

/** An address may hold a secret, and this is stored in clear. */
function nameOf(runtime: RuntimeTarget): string {
  return digest(addressOf(runtime), runtime.model);
}
