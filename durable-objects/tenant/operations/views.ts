// Entries and usage, as the admin API shows them.

import type { EntryFilter, Totalling } from "../../../shared/api/journal-routes.ts";
import type { Page } from "../../../shared/api/route.ts";
import type { EntryDetail, EntryView, UsageView } from "../../../shared/api/views.ts";
import { type Bill, splitBill, usageOf } from "../../../shared/domain/billing/bill.ts";
import { dayOf } from "../../../shared/domain/billing/budget.ts";
import { addUp, type Total } from "../../../shared/domain/billing/job-totals.ts";
import { statementOf } from "../../../shared/domain/billing/totals.ts";
import { type Entry, isOpen, NEWLY_QUEUED, outcomeOf } from "../../../shared/domain/entry/entry.ts";
import { actionsFor, mayBeSeenTwice } from "../../../shared/domain/entry/resolution.ts";
import { ABOUT_NOTHING, isAbout, totalName } from "../../../shared/domain/jobs/about.ts";
import { explanationOf } from "../../../shared/domain/operations/explanation.ts";
import { roomName, splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import { DAY_MS } from "../../../shared/domain/util/limits.ts";
import { isoDate, isoTime } from "../../../shared/domain/util/time.ts";
import { nameOfSpeaker } from "../chat/speakers.ts";
import { isRepeating } from "../engine/delivery.ts";
import type { Transaction } from "../engine/transaction.ts";
import { aboutOf } from "../jobs/about.ts";

export function viewOf(
  entry: Entry,
  nowMs: number,
  about = ABOUT_NOTHING,
  speaker: EntryView["speaker"] = null,
): EntryView {
  const { id, kind, room, progress, bill, delivery } = entry;
  const attested = entry.workflow === "chat" && entry.attested;
  const settled = progress.phase === "settled" ? progress : null;
  const reason = settled?.undelivered ?? reasonOf(entry);
  const chat = entry.workflow === "chat" ? entry : null;
  return {
    id,
    kind,
    room,
    speaker,
    ...about,
    passed_to: "passedTo" in entry ? (entry.passedTo ?? null) : null,
    open: isOpen(entry),
    phase: isRepeating(entry) ? "repeating" : progress.phase,
    outcome: outcomeOf(entry),
    reason,
    explanation: explanationOf(entry, reason, nowMs),
    model: chat?.model ?? null,
    fallback: chat?.isOnFallback ?? false,
    error: chat?.error ?? null,
    retry_until: chat?.retryUntilMs ? isoTime(chat.retryUntilMs) : null,
    admitted_at: isoTime(entry.admittedAtMs),
    settled_at: settled && isoTime(settled.settledAtMs),
    response_id: ("run" in progress && progress.run?.responseId) || null,
    delivery: "ending" in progress ? delivery.messages.map(({ evidence }) => evidence) : [],
    actions: actionsFor(entry, nowMs),
    may_be_seen_twice: !isOpen(entry) && mayBeSeenTwice(entry),
    resolution: settled?.resolution
      ? { action: settled.resolution.action, at: isoTime(settled.resolution.atMs), entry: settled.resolution.entry }
      : null,
    billing: bill?.state ?? null,
    usage: bill?.state === "metered" ? usageOf(bill) : null,
    estimated_usage: bill?.state === "estimated" ? usageOf(bill) : null,
    usd: bill?.priced ? bill.spend.microUsd / 1e6 : null,
    price_usd: priceUsdOf(bill),
    attestation: attested
      ? { policy: attested.policy, catalogue: attested.catalogue, observed_at: isoTime(attested.atMs) }
      : null,
  };
}

export function speakerOf(tx: Transaction, entry: Entry): EntryView["speaker"] {
  const asker = entry.workflow === "job" && !entry.askedBy && aboutOf(tx, entry).asker;
  if (asker) return { id: `${splitRoomName(entry.room).channel}:${asker}`, name: null };
  const known = nameOfSpeaker(tx, entry.workflow === "chat" ? entry.speaker : (entry.askedBy ?? null));
  return known && { id: known.id, name: known.displayName };
}

export function namedViewOf(tx: Transaction, entry: Entry): EntryView {
  return viewOf(entry, tx.nowMs, aboutOf(tx, entry), speakerOf(tx, entry));
}

function priceUsdOf(bill: Bill | null): number | null {
  return bill?.charge ? bill.charge.microUsd / 1e6 : null;
}

function reasonOf(entry: Entry): EntryView["reason"] {
  const { progress } = entry;
  if ("ending" in progress) return progress.ending.reason;
  const { held, blockedSinceMs } = progress.phase === "queued" ? progress : NEWLY_QUEUED;
  if (held || blockedSinceMs) return held?.why ?? "over-budget";
  if (entry.workflow === "chat" && entry.outage && !("run" in progress && progress.run?.responseId)) return "retrying";
  return progress.phase === "held" ? progress.why : null;
}

export function usageViews({ ledger }: Transaction, sinceMs: number): UsageView[] {
  // Estimates are stored only among the figures that statements are made from.
  const estimatedOn = (day: number) => {
    const span = { fromMs: day * DAY_MS, untilMs: (day + 1) * DAY_MS };
    const { estimated_turns, estimated_tokens, estimated_usd } = statementOf(ledger.settledDays(span), span);
    return { estimated_turns, estimated_tokens, estimated_usd };
  };
  return ledger.daysSince(dayOf(sinceMs)).map((day) => ({
    date: isoDate(day.day * DAY_MS),
    turns: day.turns,
    jobs: day.jobs,
    tokens: day.tokens,
    usd: day.microUsd / 1e6,
    price_usd: day.priceMicroUsd / 1e6,
    unpriced_tokens: day.unpricedTokens,
    unmetered_turns: day.unmeteredTurns,
    unmetered_tokens: day.unmeteredTokens,
    unmetered_usd: day.unmeteredMicroUsd / 1e6,
    ...estimatedOn(day.day),
  }));
}

export function detailOf(tx: Transaction, entry: Entry): EntryDetail {
  const timeline = (entry.trail ?? []).map(([atMs, task, result, times]) => ({
    at: isoTime(atMs),
    task,
    result,
    times,
  }));
  return {
    ...namedViewOf(tx, entry),
    timeline,
    text: outcomeOf(entry) === "needs-operator" ? parkedText(tx, entry) : null,
  };
}

function parkedText({ payloads }: Transaction, entry: Entry): EntryDetail["text"] {
  const payload = payloads.find(entry);
  const question = payload && "ask" in payload && payload.ask.kind === "question" ? payload.ask.text : null;
  return payload && { question, reply: ("rendered" in payload && payload.rendered) || [] };
}

/** A filter has no index, which would add a billed row to every turn. So a page's work is bounded, and not its yield. */
const LOOKED_AT = 1000;
const PARKED_A_PAGE = 20;

export function listEntries(tx: Transaction, filter: EntryFilter): Page<EntryView> {
  const { items, next } = findEntries(tx, filter);
  return { items: items.map((entry) => namedViewOf(tx, entry)), next };
}

export function totalJobs(tx: Transaction, { by, ...filter }: Totalling): Page<Total> {
  const { items, next } = findEntries(tx, { kind: "job", ...filter, order: "oldest", limit: LOOKED_AT });
  const parts = items.flatMap((entry) => {
    const { bill } = entry;
    if (entry.kind !== "job" || !bill || bill.state === "released") return [];
    const { jobs, tokens, microUsd } = bill.spend;
    return {
      name: totalName(aboutOf(tx, entry), by),
      jobs,
      tokens,
      usd: microUsd / 1e6,
      unmetered_usd: splitBill(bill).inDoubt.microUsd / 1e6,
      price_usd: priceUsdOf(bill),
    };
  });
  return { items: addUp(parts), next };
}

function findEntries(tx: Transaction, filter: EntryFilter): Page<Entry> {
  const { history } = tx;
  const { after, order, limit, since, state, kind, reason, room, repository, issue, pull_request, asker, flow } =
    filter;
  const { until, room_has, speaker } = filter;
  const endId = until === undefined ? Number.MAX_SAFE_INTEGER : history.firstAdmittedSince(Date.parse(until));
  const firstId = since === undefined ? 0 : history.firstAdmittedSince(Date.parse(since));
  const range =
    order === "oldest"
      ? { above: Math.max(after, firstId - 1), below: endId }
      : { above: firstId - 1, below: Math.min(after || endId, endId) };
  const search = { ...range, state, kind, reason, isNewestFirst: order === "newest", limit, lookedAt: LOOKED_AT };

  // SQL cannot see what is encrypted.
  const wanted = { repository, issue, pull_request, asker, flow };
  const isWanted = (entry: Entry) => {
    const about = aboutOf(tx, entry);
    const own = about.repository && roomName(splitRoomName(entry.room).channel, about.repository);
    const who = speaker === undefined ? null : speakerOf(tx, entry);
    return (
      (room === undefined || room === entry.room || room === own) &&
      isPartOfAny(room_has, [entry.room, own]) &&
      isPartOfAny(speaker, [who?.id, who?.name, about.asker]) &&
      isAbout(about, wanted)
    );
  };
  const matches = [room, room_has, speaker, ...Object.values(wanted)].some((value) => value !== undefined)
    ? history
        .search({ ...search, limit: LOOKED_AT })
        .filter(isWanted)
        .slice(0, limit)
    : history.search(search);
  return { items: matches, next: matches[limit - 1]?.id ?? history.lastLookedAt(search) };
}

function isPartOfAny(part: string | undefined, names: (string | null | undefined)[]): boolean {
  return part === undefined || names.some((name) => name?.toLowerCase().includes(part.toLowerCase()));
}

export function parkedAfter({ history }: Transaction, above: number, limit: number): Page<Entry> {
  const wanted = {
    above,
    below: Number.MAX_SAFE_INTEGER,
    state: "needs-operator",
    isNewestFirst: false,
    limit,
    lookedAt: limit,
  } as const;
  const matches = history.search(wanted);
  return { items: matches, next: matches[limit - 1]?.id ?? null };
}

export function listParked(tx: Transaction, after: number): Page<EntryDetail> {
  const { items, next } = parkedAfter(tx, after, PARKED_A_PAGE);
  return { items: items.map((entry) => detailOf(tx, entry)), next };
}
