import type { EntryFilter } from "../../../shared/api/journal-routes.ts";
import type { Page } from "../../../shared/api/route.ts";
import type { EntryDetail, EntryView, TenantStatus, UsageView } from "../../../shared/api/views.ts";
import { dayOf, standings } from "../../../shared/domain/billing/budget.ts";
import { compose, fingerprint } from "../../../shared/domain/chat/instructions.ts";
import { type Entry, isOpen, outcomeOf } from "../../../shared/domain/entry/entry.ts";
import { actionsFor, mayBeSeenTwice } from "../../../shared/domain/entry/resolution.ts";
import { healthOf } from "../../../shared/domain/operations/alerts.ts";
import { DAY_MS } from "../../../shared/domain/util/limits.ts";
import { isoDate, isoTime } from "../../../shared/domain/util/time.ts";
import type { Journal } from "../engine/journal.ts";
import { scheduleViews } from "../engine/schedules.ts";
import type { ChatPayload } from "../store/payloads.ts";

export function viewOf(entry: Entry): EntryView {
  const { id, kind, room, progress, bill, attested } = entry;
  const settled = progress.phase === "settled" ? progress : null;
  return {
    id,
    kind,
    room,
    open: isOpen(entry),
    phase: progress.phase,
    outcome: outcomeOf(entry),
    reason: settled?.undelivered ?? reasonOf(progress),
    admitted_at: isoTime(entry.admittedAtMs),
    settled_at: settled && isoTime(settled.settledAtMs),
    response_id: ("run" in progress && progress.run?.responseId) || null,
    delivery: "delivery" in progress ? progress.delivery.parts.map((part) => part.evidence) : [],
    actions: actionsFor(entry),
    may_be_seen_twice: !isOpen(entry) && mayBeSeenTwice(entry),
    resolution: settled?.resolution
      ? { action: settled.resolution.action, at: isoTime(settled.resolution.atMs), entry: settled.resolution.entry }
      : null,
    billing: bill?.state ?? null,
    usage: bill?.state === "metered" ? bill.usage : null,
    usd: bill?.priced ? bill.spend.microUsd / 1e6 : null,
    attestation: attested
      ? { policy: attested.policy, catalogue: attested.catalogue, observed_at: isoTime(attested.atMs) }
      : null,
  };
}

function reasonOf(progress: Entry["progress"]): EntryView["reason"] {
  if ("ending" in progress) return progress.ending.reason;
  if (progress.phase === "queued") return progress.held?.why ?? null;
  return progress.phase === "held" ? progress.why : null;
}

export function usageOf({ ledger }: Journal, sinceMs: number): UsageView[] {
  return ledger.daysSince(dayOf(sinceMs)).map((day) => ({
    date: isoDate(day.day * DAY_MS),
    turns: day.turns,
    jobs: day.jobs,
    tokens: day.tokens,
    usd: day.microUsd / 1e6,
    unpriced_tokens: day.unpricedTokens,
    unmetered_turns: day.unmeteredTurns,
    unmetered_tokens: day.unmeteredTokens,
    unmetered_usd: day.unmeteredMicroUsd / 1e6,
  }));
}

export function detailOf(journal: Journal, entry: Entry): EntryDetail {
  const timeline = (entry.trail ?? []).map(([atMs, task, result, times]) => ({
    at: isoTime(atMs),
    task,
    result,
    times,
  }));
  return { ...viewOf(entry), timeline, text: outcomeOf(entry) === "needs-operator" ? textOf(journal, entry) : null };
}

function textOf({ spool }: Journal, { id }: Entry): EntryDetail["text"] {
  if (!spool.isReadable(id)) return null;
  const { ask, parts = [] }: Partial<ChatPayload> = spool.get(id);
  return { question: ask?.kind === "question" ? ask.text : null, reply: parts };
}

export function countIgnored({ kv }: Journal, channel: string, reason: string): void {
  const counts = kv.get<Record<string, number>>("ignored") ?? {};
  const name = `${channel} ${reason}`;
  kv.put("ignored", { ...counts, [name]: (counts[name] ?? 0) + 1 });
}

export function statusOf(journal: Journal): TenantStatus {
  const { setup, entries, history, ledger, alarms, kv, nowMs } = journal;
  const { name, rooms, chat } = setup.config;
  const day = dayOf(nowMs);
  const cursor = history.cursor();
  const [oldest, newest] = [cursor && entries.get(cursor), history.newest()];
  const {
    turns = 0,
    jobs = 0,
    tokens = 0,
    microUsd = 0,
    unpricedTokens = 0,
  } = ledger.currentDays(day, null).find((spend) => spend.day === day) ?? {};
  return {
    tenant: name,
    rooms,
    capabilities: chat?.capabilities ?? null,
    active: !chat || setup.verified !== null,
    suspension: setup.config.suspension,
    attestation: setup.expected && journal.attestation.get(),
    health: healthOf(entries.backlog(), nowMs),
    open: entries.openCount,
    cursor,
    oldest_open_at: oldest ? isoTime(oldest.admittedAtMs) : null,
    last_admitted_at: newest ? isoTime(newest.admittedAtMs) : null,
    budget: standings(setup.config.budget, ledger.currentDays(day, null), day)
      .filter(({ cap }) => !cap.meter.includes("_per_"))
      .map(({ cap, spent, limit }) =>
        cap.meter === "usd" ? { ...cap, spent: spent / 1e6, limit: limit / 1e6 } : { ...cap, spent, limit },
      ),
    needs_operator: history.countParked(),
    instructions: chat && fingerprint(compose(chat.service.composition, chat.guidance.text)),
    today: { turns, jobs, tokens, microUsd, unpricedTokens },
    alarms: alarms.newest(),
    schedules: scheduleViews(journal),
    ignored_deliveries: kv.get("ignored") ?? {},
  };
}

/** A filter has no index, which would add a billed row to every turn. So a page's work is bounded, and not its yield. */
const LOOKED_AT = 1000;
const PARKED_A_PAGE = 20;

export function listEntries(
  { history }: Journal,
  { after, order, limit, since, ...wanted }: EntryFilter,
): Page<EntryView> {
  const firstId = since === undefined ? 0 : history.firstAdmittedSince(Date.parse(since));
  const range =
    order === "oldest"
      ? { above: Math.max(after, firstId - 1), below: Number.MAX_SAFE_INTEGER }
      : { above: firstId - 1, below: after || Number.MAX_SAFE_INTEGER };
  const search = { ...range, ...wanted, isNewestFirst: order === "newest", limit, lookedAt: LOOKED_AT };
  const matches = history.search(search);
  return { items: matches.map(viewOf), next: matches[limit - 1]?.id ?? history.lastLookedAt(search) };
}

export function parkedAfter({ history }: Journal, above: number, limit: number): Page<Entry> {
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

export function listParked(journal: Journal, after: number): Page<EntryDetail> {
  const { items, next } = parkedAfter(journal, after, PARKED_A_PAGE);
  return { items: items.map((entry) => detailOf(journal, entry)), next };
}
