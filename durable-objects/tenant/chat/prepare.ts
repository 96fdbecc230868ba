// What happens to a question before it costs anything: any hold, a probe of the channel, a read of the records, and at
// last the one commit of its request and its reservation.

import type { Shortfall } from "../../../shared/domain/billing/budget.ts";
import { fingerprint } from "../../../shared/domain/chat/instructions.ts";
import type { Question } from "../../../shared/domain/chat/message.ts";
import { overBudgetNotice } from "../../../shared/domain/chat/notices.ts";
import { SWITCH_AFTER_MS } from "../../../shared/domain/chat/outage.ts";
import type { ModelRequest, Reading, TurnInput, VerifiedTenant } from "../../../shared/domain/chat/prompt.ts";
import { bookStart, runKey, startRun } from "../../../shared/domain/chat/run.ts";
import { lastCallOf, type Thread } from "../../../shared/domain/chat/thread.ts";
import { type Round, withShorterResults } from "../../../shared/domain/chat/tools.ts";
import { audienceRefusal } from "../../../shared/domain/entry/admission.ts";
import {
  type ChatEntry,
  type Entry,
  NEWLY_QUEUED,
  type OpenEntry,
  type Reason,
  type TurnHold,
} from "../../../shared/domain/entry/entry.ts";
import type { AlertCause } from "../../../shared/domain/operations/alerts.ts";
import { isStale, type Selection } from "../../../shared/domain/records/selection.ts";
import { mayReach } from "../../../shared/domain/tenancy/ask-tokens.ts";
import { vouchesFor } from "../../../shared/domain/tenancy/member.ts";
import { digest } from "../../../shared/domain/util/digest.ts";
import { DAY_MS, LEASE_MS, MINUTE_MS, SECOND_MS } from "../../../shared/domain/util/limits.ts";
import type { AttestTask, ProbeTask, ReadTask, ReportOf } from "../../../shared/protocol/tasks.ts";
import { maxAgeMs } from "../../../shared/records/settings.ts";
import { type RuntimeTarget, runtimeKind } from "../../../shared/runtimes/index.ts";
import { PLAIN_OUTPUT_TOKENS, REASONING_OUTPUT_TOKENS } from "../../../shared/runtimes/model-api/index.ts";
import { alertShortfall, reserve } from "../engine/billing.ts";
import { end, followRoom, notice, placeOf, refuse, refuseUnseen } from "../engine/delivery.ts";
import { alert, billed, retryLater, type Transaction, waiting } from "../engine/transaction.ts";
import type { CommittedRequest } from "../store/payloads.ts";
import { committedFiles, filesForTurn, refuseIfUnseen } from "./attachments.ts";
import { certificateOf } from "./attestation.ts";
import { forRuntime, turnDeadlineMs } from "./endings.ts";
import { withShortOutput } from "./live-check.ts";
import { holdForDoubts, modelOf } from "./outage.ts";
import { forgetIn, learnRemovals, removalsOf, storedThread } from "./removals.ts";
import { withRetry } from "./retry.ts";
import { tokenAllowances } from "./token-budget.ts";
import { isUnderWay, lastRoundMs, requestToContinue, roundsOf, toolsToOffer, withdrawRemoved } from "./tools.ts";
import { needsTrialPost, startTrialPost } from "./trial-post.ts";

const MEASURE_AGAIN_MS = 5 * SECOND_MS;
/** A call that starts at the end of a long outage is paid for, so it is still given time to finish. */
const LEAST_CALL_MS = 2 * MINUTE_MS;

/** So few starts are not worth a row. If they are forgotten, the worst is a 429, which costs nothing and is tried again. */
const UNSTORED_SHARE_OF_PACE = 0.1;

type Queued = ChatEntry<"queued">;

/** Null if the turn may go on. One of the turns that lack an attestation fetches it for all. */
export function holdTurn(tx: Transaction, entry: Queued): OpenEntry | AttestTask | null {
  const why = holdOnTurns(tx, entry);
  if (!why) return null;
  const { nowMs, memory } = tx;
  const { expected, config } = tx.tenant;
  const { by = null, of = null, atMs = 0 } = memory.measuring ?? {};
  const isBeingMeasured = by !== null && by !== entry.id && nowMs < atMs + LEASE_MS;
  const isDue = by !== null || of !== expected?.of || nowMs >= atMs + MEASURE_AGAIN_MS;
  if (why === "unattested" && expected && !isBeingMeasured && isDue) {
    memory.measuring = { by: entry.id, of: expected.of, atMs: nowMs };
    return { kind: "attest", member: expected.member };
  }

  // A question is not left in silence for longer than a turn may take, unless an operator has said so.
  const isOperators = why === "paused" || why === "suspended";
  const { progress } = entry;
  const sinceMs = progress.held?.why === why ? progress.held.sinceMs : nowMs;
  // The fallback uses no member, so it need not wait for one.
  const hasFallback = why === "unattested" && config.chat?.fallback && !entry.outage?.isOtherOut && !entry.liveCheck;
  if (hasFallback && nowMs >= sinceMs + SWITCH_AFTER_MS)
    return { ...entry, isOnFallback: true, progress: NEWLY_QUEUED };
  const isOverdue = !isOperators && nowMs >= turnDeadlineMs(tx, sinceMs);
  if (!isBeingMeasured && (config.isLeaving || isOverdue)) return refuse(tx, entry, "not-ready");
  const waitMs = isOperators ? DAY_MS : Math.min(MINUTE_MS, growingWaitMs(MEASURE_AGAIN_MS, sinceMs, nowMs));
  // It books a new start time afterwards, or all that waited would pass the rate limit together.
  const held = { ...progress, paced: false, blockedSinceMs: undefined, held: { why, sinceMs } };
  return waiting(tx, { ...entry, outage: isOperators ? undefined : entry.outage, progress: held }, waitMs);
}

/** What the channel must be asked before the entry may act: who would hear, and whether an answer could be shown. */
export function probeTask(tx: Transaction, entry: Queued): ProbeTask | null {
  const { unchecked } = tx.payloads.get(entry, "ask");
  const isClosed = entry.kind === "turn" && tx.closedRooms.has(entry.room);
  if (!isClosed && !unchecked) return null;
  const probing = { speaker: unchecked?.speaker ?? null, room: isClosed || unchecked?.room === true };
  return { kind: "probe", ...placeOf(tx, entry), probing };
}

/** No reply is neither a yes nor a no, so the entry waits, for as long as a reply would. */
export function recordProbe(tx: Transaction, entry: Queued, { result }: ReportOf<"probe">): Entry {
  const { closedRooms, payloads, tenant } = tx;
  const payload = payloads.get(entry, "ask");
  // Somebody who was not speaking to us is owed no notice.
  const turnAway = (reason: Reason, isUnheard = false) =>
    (payload.overheard && entry.delivery.messages.length === 0) || isUnheard
      ? refuseUnseen(tx, entry, reason)
      : refuse(tx, entry, reason);
  switch (result.kind) {
    case "reachable": {
      const needsTrial = needsTrialPost(tx, entry);
      if (entry.kind === "turn" && !needsTrial) closedRooms.delete(entry.room);
      const refusal = audienceRefusal(result.exposures, tenant.allowedIn(entry.room));
      if (refusal && payload.address.schedule) alert(tx, refusal, entry.room);
      if (refusal) return turnAway(refusal);
      payloads.put(entry, { ...payload, speakerName: result.speakerName ?? payload.speakerName, unchecked: undefined });
      return needsTrial ? startTrialPost(tx, entry) : entry;
    }
    case "moved":
      followRoom(tx, entry, result.room);
      return entry;
    case "refused":
      alert(tx, result.cause, entry.room);
      return turnAway(result.cause, result.cause === "room-closed" || closedRooms.has(entry.room));
    default: {
      const retryAfterMs = ("retryAfterMs" in result && result.retryAfterMs) || undefined;
      const later = retryLater(tx, entry, {
        maxWaitMs: MINUTE_MS,
        retryAfterMs,
        giveUpAtMs: entry.admittedAtMs + DAY_MS,
      });
      if (!later) alert(tx, "channel-down", entry.room);
      return later ?? turnAway("channel-down");
    }
  }
}

/** Null for a tenant with no records or documents, for one that is not verified, and for a round whose request has them. */
export function readTask(tx: Transaction, entry: Queued, question: Question): ReadTask | null {
  const { config, verified } = tx.tenant;
  if (!config.chat || entry.liveCheck) return null;
  withdrawRemoved(tx, entry);
  const hasDocuments = Boolean(tx.documentsHeld.get()?.documents) && mayReach(entry.terms, "documents");
  const hasRecords = Boolean(config.records) && mayReach(entry.terms, "records");
  if (!verified || !(hasRecords || hasDocuments) || requestToContinue(tx, entry)) return null;
  const [thread, reading] = [threadOf(tx, entry), readingOf(tx, entry)];
  const { spareBytes } = runtimeKind(modelOf(config.chat, entry).runtime);
  const query = hasRecords ? verified.recordsQuery(question, thread, spareBytes, reading) : null;
  const documents = hasDocuments ? verified.documentsQuery(question, thread, reading) : null;
  const basis = digest(config.version, query?.supplied, query?.canQuery, query?.removedUpTo, documents);
  return { kind: "read", records: config.records && query && { store: config.records, query }, documents, basis };
}

/** A store that is down degrades the turn. One that answers for another org is a failed control, and stops it. */
export function recordRead(
  tx: Transaction,
  entry: Queued,
  { basis, selection, findings }: ReportOf<"read">,
): OpenEntry {
  const { ask } = tx.payloads.get(entry, "ask");
  const task = ask.kind === "question" ? readTask(tx, entry, ask) : null;
  // The configuration or the thread changed during the read, so it answers the wrong question.
  if (ask.kind !== "question" || task?.basis !== basis) return entry;

  if (selection?.state === "wrong-org") {
    alert(tx, "records-wrong-org", "records");
    return refuse(tx, entry, "records-wrong-org");
  }
  // A thread that forgets needs its records and passages again, so they are read once more.
  if (selection?.state === "read" && learnRemovals(tx, selection.removals ?? [])) return entry;
  if (typeof findings === "object" && learnRemovals(tx, findings.removals ?? [])) return entry;
  if (selection?.state === "read" && selection.removed.length > 0) {
    forgetIn(tx, entry.lane);
    return entry;
  }
  if (selection && task.records)
    for (const [cause, subject] of troublesIn(selection, maxAgeMs(task.records.store))) alert(tx, cause, subject);
  if (findings === "unavailable") alert(tx, "records-unavailable", "documents");
  return startTurn(tx, entry, ask, selection, findings);
}

/** Checks everything that is free, and then commits the bytes, the key, the member and the reservation together. */
export function startTurn(
  tx: Transaction,
  entry: Queued,
  question: Question,
  selection: TurnInput["selection"],
  findings?: TurnInput["findings"],
): OpenEntry {
  const { nowMs, tenant, payloads, memory } = tx;
  // It may have come while the records were read.
  if (holdOnTurns(tx, entry)) return entry;
  if (nowMs < memory.drainingUntilMs) return waiting(tx, entry, memory.drainingUntilMs - nowMs);
  const { verified, config } = tenant;
  if (!verified || !config.chat) return refuse(tx, entry, "not-ready");
  const model = modelOf(config.chat, entry);
  const { price } = model;
  const runtime = entry.liveCheck ? withShortOutput(model.runtime) : withinLimit(model.runtime, question);
  const isOnFallback = model !== config.chat || undefined;
  const held = holdForDoubts(tx, entry, runtime);
  if (held) return held;
  const kind = runtimeKind(runtime);
  const drafted =
    nextRound(tx, entry, verified) ?? firstRound(tx, entry, verified, runtime, { question, selection, findings });
  if ("progress" in drafted) return drafted;
  const { request, committed, lastCall } = drafted;

  const fullBody = kind.encode(runtime, request);
  const worst = kind.worstCase(
    runtime,
    fullBody,
    { ...request.thread, history: [...request.history], lastCall },
    request.input,
  );
  // Where a cap has no room for the default's long reasoning, a plain answer is better than a refusal.
  const mayShorten = "max_output_tokens" in runtime && worst.output === REASONING_OUTPUT_TOKENS;
  const key = runKey(config.name, entry.key, entry.bill?.nextCall ?? 0);
  const reservation = reserve(
    tx,
    entry,
    {
      key,
      model: runtime.model,
      price,
      inputTokens: worst.input,
      outputLimits: mayShorten ? [worst.output, PLAIN_OUTPUT_TOKENS] : [worst.output],
    },
    (day) => tokenAllowances(tx, entry, price, day),
  );
  if (reservation.kind !== "granted") return outOfBudget(tx, entry, reservation);
  const waitMs = entry.progress.paced ? 0 : takeStartTime(tx, runtime.requests_per_minute) - nowMs;
  const paced = { ...entry.progress, paced: true, held: undefined, blockedSinceMs: undefined };
  if (waitMs > 0) return waiting(tx, { ...entry, progress: paced }, waitMs);

  const shortened = { ...runtime, max_output_tokens: reservation.outputTokens };
  const body = reservation.outputTokens < worst.output ? kind.encode(shortened, request) : fullBody;
  const instructions = config.historyMs ? fingerprint(request.instructions).label : undefined;
  payloads.put(entry, { ...payloads.get(entry, "ask"), request: { ...committed, runtime, body, instructions } });
  const run = startRun(reservation.call, key, callDeadlineMs(tx, entry), request.thread.pointer !== null);
  const attested = isOnFallback ? undefined : certificateOf(tx);
  const started = { ...billed(tx, entry, reservation.bill), attested, isOnFallback, model: runtime.model };
  return { ...started, progress: { phase: "running", run } };
}

function withinLimit(runtime: RuntimeTarget, { maxOutputTokens }: Question): RuntimeTarget {
  return maxOutputTokens && "max_output_tokens" in runtime && maxOutputTokens < runtime.max_output_tokens
    ? { ...runtime, max_output_tokens: maxOutputTokens }
    : runtime;
}

/** A request, all that is committed with its bytes, and the call that it begins by repeating. */
interface Drafted extends Pick<Thread, "lastCall"> {
  request: ModelRequest;
  committed: Omit<CommittedRequest, "runtime" | "body">;
}

/** A request that ends in the question, or else the entry with its refusal. */
function firstRound(
  tx: Transaction,
  entry: Queued,
  verified: VerifiedTenant,
  runtime: RuntimeTarget,
  { question, selection, findings }: Pick<TurnInput, "question" | "selection" | "findings">,
): Drafted | OpenEntry {
  const { takes, spareBytes, traits } = runtimeKind(runtime);
  const seen = filesForTurn(tx, entry, question, takes(runtime), threadOf(tx, entry));
  const blind = refuseIfUnseen(tx, entry, question, seen.files);
  if (blind) return blind;
  const turn = {
    nowMs: tx.nowMs,
    speakerName: tx.payloads.get(entry, "ask").speakerName,
    question,
    selection,
    findings,
    takesNoHistory: traits.keepsThread,
    isOnFallback: entry.isOnFallback && tx.tenant.config.chat?.fallback !== undefined,
    tools: toolsToOffer(tx, entry).map(({ definition }) => definition),
    ...seen,
    ...readingOf(tx, entry),
  };
  for (let rounds: Round[] | null = roundsOf(tx, entry); rounds; rounds = withShorterResults(rounds)) {
    const request = verified.buildRequest({ ...turn, rounds }, spareBytes);
    if (!request) continue;
    const { input, resetForRecords, thread, prompt } = request;
    const offer = prompt.tools.length > 0 ? prompt : undefined;
    const files = committedFiles(tx, request);
    const committed = { input, resetForRecords, thread: { ...thread, history: [] }, files, offer };
    return { request, committed, lastCall: thread.lastCall };
  }
  return refuse(tx, entry, "too-long-for-runtime");
}

/** Null unless the turn's last request can be continued with its tools' results. */
function nextRound(tx: Transaction, entry: Queued, verified: VerifiedTenant): Drafted | null {
  const committed = requestToContinue(tx, entry);
  if (!committed) return null;
  const { offer } = committed;
  const request = verified.continueRequest(offer, committed, roundsOf(tx, entry));
  return { request, committed, lastCall: offer.latest ? lastCallOf(offer.latest) : null };
}

function readingOf(tx: Transaction, entry: Queued): Reading {
  const offered = toolsToOffer(tx, entry).map(({ target }) => target.kind);
  return {
    canQuery: offered.includes("records"),
    canSearch: offered.includes("documents"),
    withoutRecords: !mayReach(entry.terms, "records"),
    removals: removalsOf(tx),
  };
}

export function callDeadlineMs(tx: Transaction, entry: Queued): number {
  const { outage, progress } = entry;
  if (outage) return Math.max(outage.deadlineMs, Math.min(turnDeadlineMs(tx), tx.nowMs + LEAST_CALL_MS));
  const leastMs = roundsOf(tx, entry).length > 0 ? tx.nowMs + lastRoundMs(tx) : 0;
  return Math.max(progress.deadlineMs ?? turnDeadlineMs(tx), leastMs);
}

export function threadOf(tx: Transaction, entry: ChatEntry): Thread | null {
  const stored = tx.payloads.get(entry, "ask").conversational ? storedThread(tx, entry.lane) : null;
  return stored && forRuntime(tx, entry, stored);
}

/** Why the turn's next call may not start now. A pause lets a turn that is under way go on to its answer. */
function holdOnTurns(tx: Transaction, entry: Queued): TurnHold | null {
  const { tenant, attestation, nowMs } = tx;
  const { config, verified, expected } = tenant;
  if (config.suspension && !isUnderWay(tx, entry)) return config.suspension;
  if (!verified) return config.isActivationDelayed ? "activating" : null;
  if (entry.isOnFallback && config.chat?.fallback) return null;
  return expected && !vouchesFor(attestation.get(), expected, nowMs) ? "unattested" : null;
}

/** The wait is timed from when the budget first blocked the turn, so a pause or a slow lane does not use it up. */
export function outOfBudget(tx: Transaction, entry: Queued, shortfall: Shortfall): OpenEntry {
  const { nowMs } = tx;
  const { blockedSinceMs = nowMs } = entry.progress;
  if (shortfall.kind === "wait" && nowMs < turnDeadlineMs(tx, blockedSinceMs)) {
    const progress = { ...entry.progress, held: undefined, blockedSinceMs };
    return waiting(tx, { ...entry, progress }, growingWaitMs(SECOND_MS, blockedSinceMs, nowMs));
  }
  const { cause } = alertShortfall(tx, shortfall, entry);
  const reply = { ...notice(tx, "refused", cause), text: overBudgetNotice(tx.tenant.words, shortfall) };
  // The doubt that a Retry follows is often what filled the budget, and that must not use the question up.
  return entry.standsFor ? end(tx, ...withRetry(tx, entry, reply)) : end(tx, entry, reply);
}

/** The clock may have been set back, and with no wait at all the turn would be looked at again without end. */
function growingWaitMs(leastMs: number, sinceMs: number, nowMs: number): number {
  return leastMs + Math.max(0, nowMs - sinceMs) / 4;
}

function takeStartTime({ pace, nowMs }: Transaction, perMinute: number | undefined): number {
  if (perMinute === undefined) return nowMs;
  const booked = bookStart(pace.get() ?? [], perMinute, nowMs);
  const starts = booked.pace.reduce((sum, [, count]) => sum + count, 0);
  if (starts <= perMinute * UNSTORED_SHARE_OF_PACE) pace.setInMemory(booked.pace);
  else pace.set(booked.pace);
  return booked.startAtMs;
}

/** The model is told only that the book is short. The operator is told which rows, and why. */
function troublesIn(selection: Selection, maxAge: number | null): [AlertCause, string][] {
  if (selection.state !== "read") return [["records-unavailable", "records"]];
  const found = selection.absences.map(({ cause, id }): [AlertCause, string] => [
    cause,
    cause === "records-unavailable" ? "records" : id,
  ]);
  if (selection.dropped > selection.absences.length) found.push(["record-unreadable", "catalog"]);
  if (isStale(selection, maxAge)) found.push(["records-stale", "records"]);
  return found;
}
