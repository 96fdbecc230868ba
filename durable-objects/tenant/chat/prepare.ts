import type { Probed } from "../../../shared/channels/channel.ts";
import {
  capSubject,
  dayOf,
  exceededCap,
  type Spend,
  withoutReservations,
} from "../../../shared/domain/billing/budget.ts";
import { worstCostMicroUsd } from "../../../shared/domain/billing/price.ts";
import type { Question } from "../../../shared/domain/chat/message.ts";
import { overBudgetNotice } from "../../../shared/domain/chat/notices.ts";
import type { TurnInput } from "../../../shared/domain/chat/prompt.ts";
import { bookStart, runKey, startRun } from "../../../shared/domain/chat/run.ts";
import { type Thread, upgradeThread } from "../../../shared/domain/chat/thread.ts";
import { audienceRefusal } from "../../../shared/domain/entry/admission.ts";
import {
  type Entry,
  NEWLY_QUEUED,
  type OpenEntry,
  type Queued,
  type Reason,
  settle,
  type TurnHold,
} from "../../../shared/domain/entry/entry.ts";
import type { AlertCause } from "../../../shared/domain/operations/alerts.ts";
import { isStale, type Selection } from "../../../shared/domain/records/selection.ts";
import { expiresSoon } from "../../../shared/domain/tenancy/lifecycle.ts";
import {
  type Attestation,
  attest,
  type Observation,
  type Recording,
  vouchesFor,
} from "../../../shared/domain/tenancy/member.ts";
import { digest } from "../../../shared/domain/util/digest.ts";
import { backoffMs, DAY_MS, LEASE_MS, MINUTE_MS, SECOND_MS } from "../../../shared/domain/util/limits.ts";
import { isoDate } from "../../../shared/domain/util/time.ts";
import type { AttestTask, ReadTask, SendTask } from "../../../shared/protocol/tasks.ts";
import { maxAgeMs } from "../../../shared/records/settings.ts";
import { runtimeKind } from "../../../shared/runtimes/index.ts";
import { end, follow, notice, placeOf, recordSendResult, type Showing, settleUnseen } from "../engine/delivery.ts";
import type { Journal } from "../engine/journal.ts";
import type { ChatPayload, CommittedRequest } from "../store/payloads.ts";

const MEASURE_AGAIN_MS = 5 * SECOND_MS;

/** Why no new turn may start now. A turn that has started never asks. */
export function holdOnTurns(journal: Journal): TurnHold | null {
  const { config, verified, expected } = journal.setup;
  if (config.suspension) return config.suspension;
  if (!verified) return config.isActivationDelayed ? "activating" : null;
  return expected && !vouchesFor(journal.attestation.get(), expected, journal.nowMs) ? "unattested" : null;
}

/** Null if the turn may go on. One of the turns that lack an attestation fetches it for all. */
export function holdTurn(journal: Journal, entry: OpenEntry, progress: Queued): OpenEntry | AttestTask | null {
  const why = holdOnTurns(journal);
  if (!why) return null;
  const { nowMs, setup, measuring } = journal;
  const { expected, config } = setup;
  const isBeingMeasured = measuring.by !== null && measuring.by !== entry.id && nowMs < measuring.atMs + LEASE_MS;
  const isDue = measuring.by !== null || measuring.of !== expected?.of || nowMs >= measuring.atMs + MEASURE_AGAIN_MS;
  if (why === "unattested" && expected && !isBeingMeasured && isDue) {
    journal.measuring = { by: entry.id, of: expected.of, atMs: nowMs };
    return { kind: "attest", member: expected.member };
  }

  // A question is not left in silence for longer than a turn may take, unless an operator has said so.
  const isOperators = why === "paused" || why === "suspended";
  const sinceMs = progress.held?.why === why ? progress.held.sinceMs : nowMs;
  if (
    !isBeingMeasured &&
    (config.isLeaving || (!isOperators && nowMs - sinceMs >= config.limits.turn_seconds * SECOND_MS))
  )
    return end(journal, entry, journal.spool.get(entry.id), notice(journal, "refused", "not-ready"));
  const waitMs = isOperators ? DAY_MS : Math.min(MINUTE_MS, MEASURE_AGAIN_MS + (nowMs - sinceMs) / 4);
  // Its place in the pace has passed, and all that waited must not start at once.
  return journal.waiting({ ...entry, progress: { ...progress, paced: false, held: { why, sinceMs } } }, waitMs);
}

/** Gives what the observation shows. Null if it shows nothing, or is of a member that no longer serves. */
export function recordObservation(
  journal: Journal,
  of: string,
  observation: Observation,
  recording: Recording,
): Attestation | null {
  const { setup, nowMs } = journal;
  const found = setup.expected?.of === of ? attest(observation, setup.expected, nowMs) : null;
  if (recording === "look") return found;
  const before = journal.attestation.get();
  const isChanged = JSON.stringify({ ...before, atMs: 0 }) !== JSON.stringify({ ...found, atMs: 0 });
  if (!found || (!isChanged && recording === "if-changed")) return found;
  journal.attestation.set(found);
  if (found.verdict === "verified") wakeHeldTurns(journal);
  else if (isChanged) journal.alarm(`member-${found.verdict}`, "chat");
  return found;
}

export function recordOwnMeasurement(
  journal: Journal,
  entry: OpenEntry,
  of: string,
  observation: Observation,
): OpenEntry {
  journal.measuring = { by: null, of, atMs: journal.nowMs };
  if (observation.kind === "unreachable") journal.alarm("member-unreachable", "chat");
  recordObservation(journal, of, observation, "renew");
  return entry;
}

export function forgetAttestation(journal: Journal): void {
  journal.attestation.set(null);
  journal.measuring = { by: null, of: null, atMs: 0 };
}

export function wakeHeldTurns(journal: Journal): void {
  for (const entry of journal.entries.waitingIn("queued"))
    if (entry.progress.phase === "queued" && entry.progress.held) journal.wake(entry);
}

/** Once for each member. */
export function warnOfExpiry(journal: Journal): void {
  const member = journal.setup.config.activation?.member;
  if (!member || !expiresSoon(member, journal.nowMs)) return;
  const date = isoDate(member.expiresAtMs);
  if (!journal.alarms.has("member-expiring", date)) journal.alarm("member-expiring", date);
}

/** What the channel must be asked before the entry may act: who would hear, and whether an answer could be shown. */
export function probeTask(journal: Journal, entry: OpenEntry, payload: ChatPayload): SendTask | null {
  const isClosed = entry.kind === "turn" && journal.closedRooms.has(entry.room);
  if (!isClosed && !payload.unchecked) return null;
  const probing = { speaker: payload.unchecked?.speaker ?? null, room: isClosed || payload.unchecked?.room === true };
  return { kind: "probe", ...placeOf(journal, entry, payload), probing };
}

/** No reply is neither a yes nor a no, so the entry waits, for as long as a reply would. */
export function recordProbe(journal: Journal, entry: OpenEntry, progress: Queued, result: Probed): Entry {
  const { closedRooms, spool, setup } = journal;
  const payload = spool.get(entry.id);
  // Somebody who was not speaking to us is owed no notice.
  const refuse = (reason: Reason, unseen = payload.overheard) =>
    unseen ? settleUnseen(journal, entry, reason) : end(journal, entry, payload, notice(journal, "refused", reason));
  switch (result.kind) {
    case "reachable": {
      if (entry.kind === "turn") closedRooms.delete(entry.room);
      const refusal = audienceRefusal(result.exposures, setup.allowedIn(entry.room));
      if (refusal && payload.address.schedule) journal.alarm(refusal, entry.room);
      if (refusal) return refuse(refusal);
      spool.put(entry.id, {
        ...payload,
        speakerName: result.speakerName ?? payload.speakerName,
        unchecked: undefined,
      });
      return entry;
    }
    case "moved":
      follow(journal, entry, result.room);
      return entry;
    case "refused":
      journal.alarm(result.cause, entry.room);
      return refuse(result.cause, payload.overheard || result.cause === "room-closed" || closedRooms.has(entry.room));
    default: {
      if (journal.nowMs - entry.admittedAtMs > DAY_MS) {
        journal.alarm("channel-down", entry.room);
        return refuse("channel-down");
      }
      const waitMs = ("retryAfterMs" in result && result.retryAfterMs) || backoffMs(progress.failures, MINUTE_MS);
      return journal.waiting({ ...entry, progress: { ...progress, failures: progress.failures + 1 } }, waitMs);
    }
  }
}

/** Before an answer is sent again. Its room may have been opened to others since it was asked for. */
export function reprobeTask(journal: Journal, entry: OpenEntry): SendTask {
  const payload = journal.spool.get(entry.id);
  return { kind: "probe", ...placeOf(journal, entry, payload), probing: { speaker: payload.speakerId, room: true } };
}

/** An audience that is not allowed parks the answer again. */
export function recordReprobe(journal: Journal, entry: OpenEntry, progress: Showing, result: Probed): Entry {
  // A probe posts nothing, so a lost reply leaves no doubt about the answer.
  if (result.kind === "unknown") return recordSendResult(journal, entry, progress, { ...result, kind: "deferred" });
  if (result.kind !== "reachable") return recordSendResult(journal, entry, progress, result);
  const refusal = audienceRefusal(result.exposures, journal.setup.allowedIn(entry.room));
  return refusal
    ? settle(entry, progress, refusal, journal.nowMs)
    : { ...entry, progress: { ...progress, unprobed: undefined } };
}

/** Null for a tenant with no records, and for one that is not verified. */
export function readTask(
  journal: Journal,
  entry: OpenEntry,
  payload: ChatPayload,
  question: Question,
): ReadTask | null {
  const { config, verified } = journal.setup;
  if (!config.records || !config.chat) return null;
  const query = verified?.recordsQuery(
    question,
    threadOf(journal, entry, payload),
    runtimeKind(config.chat.runtime).spareBytes,
  );
  return query ? { kind: "read", store: config.records, query, basis: digest(config.version, query.supplied) } : null;
}

/** A store that is down degrades the turn. One that answers for another org is a failed control, and stops it. */
export function recordRead(journal: Journal, entry: OpenEntry, basis: string, selection: Selection): OpenEntry {
  const payload = journal.spool.get(entry.id);
  const { ask } = payload;
  const task = ask.kind === "question" ? readTask(journal, entry, payload, ask) : null;
  // The configuration or the thread changed during the read, so it answers the wrong question.
  if (ask.kind !== "question" || task?.basis !== basis) return entry;

  if (selection.state === "wrong-org") {
    journal.alarm("records-wrong-org", "records");
    return end(journal, entry, payload, notice(journal, "refused", "records-wrong-org"));
  }
  for (const [cause, subject] of troubles(selection, maxAgeMs(task.store))) journal.alarm(cause, subject);
  return startTurn(journal, entry, payload, ask, selection);
}

/** The model is told only that the book is short. The operator is told which rows, and why. */
function troubles(selection: Selection, maxAge: number | null): [AlertCause, string][] {
  if (selection.state !== "read") return [["records-unavailable", "records"]];
  const found = selection.absences.map(({ cause, id }): [AlertCause, string] => [
    cause,
    cause === "records-unavailable" ? "records" : id,
  ]);
  if (selection.dropped > selection.absences.length) found.push(["record-unreadable", "catalog"]);
  if (isStale(selection, maxAge)) found.push(["records-stale", "records"]);
  return found;
}

/** Checks everything that is free, and then commits the bytes, the key, the member and the reservation together. */
export function startTurn(
  journal: Journal,
  entry: OpenEntry,
  payload: ChatPayload,
  question: Question,
  selection: TurnInput["selection"],
): OpenEntry {
  const { nowMs, setup } = journal;
  // It may have come while the records were read.
  if (holdOnTurns(journal)) return entry;
  if (nowMs < journal.drainingUntilMs) return journal.waiting(entry, journal.drainingUntilMs - nowMs);
  const thread = threadOf(journal, entry, payload);
  const request = buildRequest(journal, { speakerName: payload.speakerName, question, thread, selection });
  if (typeof request === "string") return end(journal, entry, payload, notice(journal, "refused", request));

  const day = dayOf(nowMs);
  const spend = worstCase(request);
  const wanted = { ...spend, day, speakerCount: entry.speaker === null ? 0 : 1 };
  const { budget, limits } = setup.config;
  const days = journal.ledger.currentDays(day, entry.speaker);
  const cap = exceededCap(budget, days, wanted);
  if (cap) {
    // Most of a reservation comes back, so a turn that only reservations keep out waits for them.
    const mayYetFit = !exceededCap(budget, withoutReservations(days), wanted);
    const waitedMs = nowMs - entry.admittedAtMs;
    if (mayYetFit && waitedMs < limits.turn_seconds * SECOND_MS)
      return journal.waiting(entry, SECOND_MS + waitedMs / 4);
    journal.alarm("over-budget", capSubject(cap, day));
    return end(journal, entry, payload, { ...notice(journal, "refused", "over-budget"), text: overBudgetNotice(cap) });
  }
  const queued = entry.progress.phase === "queued" ? entry.progress : NEWLY_QUEUED;
  const waitMs = queued.paced ? 0 : takeStartTime(journal) - nowMs;
  if (waitMs > 0) return journal.waiting({ ...entry, progress: { ...queued, paced: true, held: undefined } }, waitMs);

  journal.spool.put(entry.id, { ...payload, request });
  const deadlineMs = nowMs + limits.turn_seconds * SECOND_MS;
  const run =
    queued.secondRun ?? startRun(runKey(setup.config.name, entry.key), deadlineMs, request.thread.pointer !== null);
  const reserved = journal.billed(entry, { state: "reserved", day, spend, priced: request.price !== null });
  const found = setup.expected && journal.attestation.get();
  const attested =
    found?.verdict === "verified" ? { policy: found.policy, catalogue: found.catalogue, atMs: found.atMs } : undefined;
  return { ...reserved, attested, progress: { phase: "running", run } };
}

export function threadOf(
  { threads, nowMs }: Journal,
  { lane }: OpenEntry,
  { conversational }: ChatPayload,
): Thread | null {
  const stored = conversational ? threads.get(lane, nowMs) : null;
  return stored && upgradeThread(stored);
}

function buildRequest({ setup }: Journal, input: TurnInput): CommittedRequest | "not-ready" | "too-long-for-runtime" {
  if (!setup.verified || !setup.config.chat) return "not-ready";
  const { runtime, price } = setup.config.chat;
  const kind = runtimeKind(runtime);
  const request = setup.verified.buildRequest(input, kind.spareBytes);
  if (!request) return "too-long-for-runtime";
  const body = kind.encode(runtime, request);
  return {
    runtime,
    price,
    body,
    input: request.input,
    starved: request.resetForRecords,
    thread: { ...request.thread, history: [] },
  };
}

function worstCase({ runtime, body, thread, price }: CommittedRequest): Spend {
  const { input, output } = runtimeKind(runtime).worstCase(runtime, body, thread);
  return { turns: 1, jobs: 0, tokens: input + output, microUsd: worstCostMicroUsd(input, output, price) };
}

function takeStartTime({ pace, nowMs, setup }: Journal): number {
  const perMinute = setup.config.chat?.runtime.requests_per_minute;
  if (perMinute === undefined) return nowMs;
  const booked = bookStart(pace.get() ?? [], perMinute, nowMs);
  pace.set(booked.pace);
  return booked.startAtMs;
}
