// How a tenant is doing, as told to `tollgate status`, to `tollgate doctor` and to the watchdog.

import type { VenueLoad } from "../../../shared/api/doctor-routes.ts";
import type { TenantStatus } from "../../../shared/api/views.ts";
import { NO_SPEND } from "../../../shared/domain/billing/bill.ts";
import { dayOf, findShortfall, standings } from "../../../shared/domain/billing/budget.ts";
import type { Billing, Tariff } from "../../../shared/domain/billing/charge.ts";
import { compose, fingerprint } from "../../../shared/domain/chat/instructions.ts";
import { isOpen, mayHaveCost } from "../../../shared/domain/entry/entry.ts";
import {
  type AlertCause,
  type AlertState,
  type Condition,
  healthOf,
  stillStands,
} from "../../../shared/domain/operations/alerts.ts";
import { LONG_WAIT_MS, type WorkStatus } from "../../../shared/domain/operations/doctor.ts";
import type { Figures } from "../../../shared/domain/operations/metrics.ts";
import { isoTime } from "../../../shared/domain/util/time.ts";
import { profilesOf } from "../../../shared/jobs/plan.ts";
import { balanceOf, balanceView } from "../engine/balance.ts";
import type { ResolvedConfig } from "../engine/config.ts";
import { scheduleViews } from "../engine/schedules.ts";
import type { Transaction } from "../engine/transaction.ts";

const MOST_LOOKED_AT = 100;

/** What the watchdog takes from a tenant to the Registry. Making it writes nothing. */
export interface Inspection {
  alertStates: AlertState[];
  figures: Figures;
}

export function inspectionOf(tx: Transaction): Inspection {
  return { alertStates: alertStatesOf(tx), figures: figuresOf(tx) };
}

function alertStatesOf(tx: Transaction, asOfMs = tx.nowMs): AlertState[] {
  const raised = tx.alerts.lastOfEachCause();
  if (raised.length === 0) return [];
  const condition = conditionOf(tx);
  return raised.map((last) => ({ ...last, stands: stillStands(last.cause, last.lastAtMs, condition, asOfMs) }));
}

function conditionOf(tx: Transaction): Condition {
  const { history, tenant } = tx;
  const { health, pausedSchedules } = summaryOf(tx);
  const states: AlertCause[] = [];
  if (health === "stalled") states.push("stalled");
  if (pausedSchedules.length > 0) states.push("schedule-paused");
  const verdict = tenant.expected && tx.attestation.get()?.verdict;
  if (verdict && verdict !== "verified") states.push(`member-${verdict}`);

  const range = { above: 0, below: Number.MAX_SAFE_INTEGER, isNewestFirst: true };
  const newest = (state: "answered" | "needs-operator") =>
    history.search({ ...range, state, limit: MOST_LOOKED_AT, lookedAt: MOST_LOOKED_AT });
  const parkedFor = newest("needs-operator").flatMap((entry) =>
    isOpen(entry) ? [] : (entry.progress.undelivered ?? entry.progress.ending.reason ?? []),
  );
  return { states, parkedFor, workedAtMs: newest("answered").find(mayHaveCost)?.admittedAtMs ?? 0 };
}

/** The counters come from what compaction keeps: the newest entry's number, and the daily totals. */
function figuresOf(tx: Transaction): Figures {
  const { entries, history, ledger, tenant } = tx;
  const days = ledger.daysSince(0);
  const sum = (total: keyof (typeof days)[number]) => days.reduce((all, day) => all + day[total], 0);
  return {
    entries: history.newest()?.id ?? 0,
    open: entries.openCount,
    parked: history.countParked(),
    meteredTokens: sum("tokens") - sum("openTokens") - sum("unmeteredTokens"),
    meteredMicroUsd: sum("microUsd") - sum("openMicroUsd") - sum("unmeteredMicroUsd"),
    unmeteredTurns: sum("unmeteredTurns"),
    unmeteredMicroUsd: sum("unmeteredMicroUsd"),
    ...(tenant.config.billing?.isPrepaid && { balanceMicroUsd: balanceOf(tx).microUsd }),
  };
}

export type Checkup = WorkStatus & { expected: ResolvedConfig["expected"]; loads: VenueLoad[] };

export function checkupOf(tx: Transaction): Checkup {
  const unattested = tx.entries
    .waitingIn("queued")
    .filter(({ progress }) => progress.held?.why === "unattested").length;
  return { ...summaryOf(tx), unattested, expected: tx.tenant.expected, loads: loadsOf(tx) };
}

function summaryOf(tx: Transaction) {
  const { tenant, entries, history, nowMs } = tx;
  return {
    isActive: !tenant.config.chat || tenant.verified !== null,
    health: healthOf(entries.backlog(), nowMs),
    needsOperator: history.countParked(),
    pausedSchedules: scheduleViews(tx).flatMap(({ id, paused }) => (paused ? [id] : [])),
  };
}

function loadsOf(tx: Transaction): VenueLoad[] {
  const { jobs, suspension } = tx.tenant.config;
  // No runner may take a job of a tenant that is paused, so none is missed.
  const open = tx.entries.inPhases(suspension ? ["working"] : ["offering", "working"]);
  const byVenue = Map.groupBy(open, (entry) => tx.payloads.get(entry, "started").started.profile.settings.venue);
  const configured = (jobs ? profilesOf(jobs) : []).map(({ settings }) => settings.venue);
  return [...new Set([...configured, ...byVenue.keys()])].map((venue) => {
    const own = byVenue.get(venue) ?? [];
    const waitsMs = own.flatMap(({ progress }) => (progress.phase === "offering" ? [tx.nowMs - progress.sinceMs] : []));
    const overdue = waitsMs.filter((ms) => ms > LONG_WAIT_MS).length;
    return { venue, waiting: waitsMs.length, overdue, working: own.length - waitsMs.length };
  });
}

export function countIgnored({ kv }: Transaction, channel: string, reason: string): void {
  const counts = kv.get<Record<string, number>>("ignored") ?? {};
  const name = `${channel} ${reason}`;
  kv.put("ignored", { ...counts, [name]: (counts[name] ?? 0) + 1 });
}

function termsOf({ turns, jobs }: Billing): TenantStatus["billing"] {
  const fixed = (tariff: Tariff) => ("fixedMicroUsd" in tariff ? tariff.fixedMicroUsd / 1e6 : null);
  const markup = [turns, jobs].find((tariff) => "markupPercent" in tariff);
  return { markup_percent: markup?.markupPercent ?? null, usd_per_turn: fixed(turns), usd_per_job: fixed(jobs) };
}

/** A call reserves its worst case, so a cap can refuse every request while it is far from spent. */
function capThatRefuses({ tenant, ledger, refusedSpend, nowMs }: Transaction): TenantStatus["out_of_budget"] {
  const { budget, chat } = tenant.config;
  const day = dayOf(nowMs);
  const least = { ...NO_SPEND, [chat ? "turns" : "jobs"]: 1, tokens: 1, microUsd: 1 };
  const allowance = { whose: "tenant", caps: budget, days: ledger.currentDays(day, null) } as const;
  const shortfall = findShortfall([allowance], { ...(refusedSpend.get() ?? least), day, speakerCount: 0 });
  return shortfall?.kind === "refused" && "cap" in shortfall ? shortfall.cap : null;
}

export function statusOf(tx: Transaction): TenantStatus {
  const { tenant, entries, history, ledger, alerts, kv, nowMs } = tx;
  const { name, rooms, chat, billing } = tenant.config;
  const { isActive, health, needsOperator } = summaryOf(tx);
  const day = dayOf(nowMs);
  const cursor = history.cursor();
  const [oldest, newest] = [cursor && entries.get(cursor), history.newest()];
  const {
    turns = 0,
    jobs = 0,
    tokens = 0,
    microUsd = 0,
    unpricedTokens = 0,
    priceMicroUsd = 0,
  } = ledger.currentDays(day, null).find((spend) => spend.day === day) ?? {};
  return {
    tenant: name,
    rooms,
    capabilities: chat?.capabilities ?? null,
    active: isActive,
    suspension: tenant.config.suspension,
    attestation: tenant.expected && tx.attestation.get(),
    health,
    open: entries.openCount,
    cursor,
    oldest_open_at: oldest ? isoTime(oldest.admittedAtMs) : null,
    last_admitted_at: newest ? isoTime(newest.admittedAtMs) : null,
    budget: standings(tenant.config.budget, ledger.currentDays(day, null), day)
      .filter(({ cap }) => !cap.meter.includes("_per_"))
      .map(({ cap, spent, limit }) =>
        cap.meter === "usd" ? { ...cap, spent: spent / 1e6, limit: limit / 1e6 } : { ...cap, spent, limit },
      ),
    needs_operator: needsOperator,
    instructions: chat && fingerprint(compose(chat.service.composition, chat.guidance.text)),
    today: { turns, jobs, tokens, microUsd, unpricedTokens, priceMicroUsd },
    billing: billing ? termsOf(billing) : null,
    balance: billing?.isPrepaid ? balanceView(tx) : null,
    out_of_budget: capThatRefuses(tx),
    runs_jobs: Boolean(tenant.config.jobs),
    alarms: alerts.newest(),
    // An alert stands for a while after its cause has gone, so that it is not sent twice. A reader need not wait for that.
    unmended: alertStatesOf(tx, Number.POSITIVE_INFINITY).flatMap(({ cause, stands }) => (stands ? cause : [])),
    schedules: scheduleViews(tx),
    ignored_deliveries: kv.get("ignored") ?? {},
  };
}
