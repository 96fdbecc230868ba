import { capInTheWay, capSubject, dayOf, type Spend, withoutReservations } from "../../shared/domain/budget.ts";
import { NEWLY_QUEUED, type OpenEntry } from "../../shared/domain/entry.ts";
import { SECOND_MS } from "../../shared/domain/limits.ts";
import type { Question } from "../../shared/domain/message.ts";
import { overBudgetNotice } from "../../shared/domain/notices.ts";
import { bookStart } from "../../shared/domain/pacing.ts";
import { worstCostMicroUsd } from "../../shared/domain/price.ts";
import { runKey, startRun } from "../../shared/domain/run.ts";
import type { Thread } from "../../shared/domain/thread.ts";
import type { TurnInput } from "../../shared/domain/verified-tenant.ts";
import { runtimeKind } from "../../shared/runtimes/index.ts";
import type { Journal } from "./journal.ts";
import { end, notice } from "./replies.ts";
import type { CommittedRequest, Contents } from "./spool.ts";
import { holdOnTurns } from "./turn-hold.ts";

/** Checks everything that is free, and then commits the bytes, the key, the member and the reservation together. */
export function startTurn(
  journal: Journal,
  entry: OpenEntry,
  contents: Contents,
  question: Question,
  selection: TurnInput["selection"],
): OpenEntry {
  const { nowMs, setup } = journal;
  // It may have come while the records were read.
  if (holdOnTurns(journal)) return entry;
  if (nowMs < journal.drainingUntilMs) return journal.waiting(entry, journal.drainingUntilMs - nowMs);
  const thread = threadOf(journal, entry, contents);
  const request = buildRequest(journal, { speakerName: contents.speakerName, question, thread, selection });
  if (typeof request === "string") return end(journal, entry, contents, notice(journal, "refused", request));

  const day = dayOf(nowMs);
  const spend = worstCase(request);
  const wanted = { ...spend, day, speakerCount: entry.speaker === null ? 0 : 1 };
  const { budget, limits } = setup.config;
  const days = journal.ledger.currentDays(day, entry.speaker);
  const cap = capInTheWay(budget, days, wanted);
  if (cap) {
    // Most of a reservation comes back, so a turn that only reservations keep out waits for them.
    const mayYetFit = !capInTheWay(budget, withoutReservations(days), wanted);
    const waitedMs = nowMs - entry.admittedAtMs;
    if (mayYetFit && waitedMs < limits.turn_seconds * SECOND_MS)
      return journal.waiting(entry, SECOND_MS + waitedMs / 4);
    journal.alarm("over-budget", capSubject(cap, day));
    return end(journal, entry, contents, { ...notice(journal, "refused", "over-budget"), text: overBudgetNotice(cap) });
  }
  const queued = entry.progress.phase === "queued" ? entry.progress : NEWLY_QUEUED;
  const waitMs = queued.paced ? 0 : takeStartTime(journal) - nowMs;
  if (waitMs > 0) return journal.waiting({ ...entry, progress: { ...queued, paced: true, held: undefined } }, waitMs);

  journal.spool.put(entry.id, { ...contents, request });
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
  { conversational }: Contents,
): Thread | null {
  return conversational ? threads.get(lane, nowMs) : null;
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
    starved: request.starved,
    thread: { ...request.thread, history: [] },
  };
}

function worstCase({ runtime, body, thread, price }: CommittedRequest): Spend {
  const { input, output } = runtimeKind(runtime).worstCase(runtime, body, thread.turns);
  return { turns: 1, jobs: 0, tokens: input + output, microUsd: worstCostMicroUsd(input, output, price) };
}

function takeStartTime({ pace, nowMs, setup }: Journal): number {
  const perMinute = setup.config.chat?.runtime.requests_per_minute;
  if (perMinute === undefined) return nowMs;
  const booked = bookStart(pace.get() ?? [], perMinute, nowMs);
  pace.set(booked.pace);
  return booked.startAtMs;
}
