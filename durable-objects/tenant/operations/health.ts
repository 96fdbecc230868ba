import type { VenueLoad } from "../../../shared/api/doctor-routes.ts";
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
import { profilesOf } from "../../../shared/jobs/plan.ts";
import type { ResolvedConfig } from "../engine/config.ts";
import type { Journal } from "../engine/journal.ts";
import { scheduleViews } from "../engine/schedules.ts";
import { startedOf } from "../jobs/payload.ts";

const MOST_LOOKED_AT = 100;

/** What the watchdog takes from a tenant to the Registry. Making it writes nothing. */
export interface Inspection {
  alertStates: AlertState[];
  figures: Figures;
}

export function inspectionOf(journal: Journal): Inspection {
  return { alertStates: alertStatesOf(journal), figures: figuresOf(journal) };
}

function alertStatesOf(journal: Journal): AlertState[] {
  const raised = journal.alarms.lastOfEachCause();
  if (raised.length === 0) return [];
  const condition = conditionOf(journal);
  return raised.map((last) => ({ ...last, stands: stillStands(last.cause, last.lastAtMs, condition, journal.nowMs) }));
}

function conditionOf(journal: Journal): Condition {
  const { entries, history, setup, nowMs } = journal;
  const states: AlertCause[] = [];
  if (healthOf(entries.backlog(), nowMs) === "stalled") states.push("stalled");
  if (scheduleViews(journal).some(({ paused }) => paused)) states.push("schedule-paused");
  const verdict = setup.expected && journal.attestation.get()?.verdict;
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
function figuresOf({ entries, history, ledger }: Journal): Figures {
  const days = ledger.daysSince(0);
  const sum = (total: keyof (typeof days)[number]) => days.reduce((all, day) => all + day[total], 0);
  return {
    entries: history.newest()?.id ?? 0,
    open: entries.openCount,
    parked: history.countParked(),
    meteredTokens: sum("tokens") - sum("reservedTokens") - sum("unmeteredTokens"),
    meteredMicroUsd: sum("microUsd") - sum("reservedMicroUsd") - sum("unmeteredMicroUsd"),
    unmeteredTurns: sum("unmeteredTurns"),
    unmeteredMicroUsd: sum("unmeteredMicroUsd"),
  };
}

export type Checkup = WorkStatus & { expected: ResolvedConfig["expected"]; loads: VenueLoad[] };

export function checkupOf(journal: Journal, nowMs: number): Checkup {
  const { setup, entries, history } = journal;
  const holds = entries.waitingIn("queued").map(({ progress }) => progress.phase === "queued" && progress.held?.why);
  return {
    isActive: !setup.config.chat || setup.verified !== null,
    health: healthOf(entries.backlog(), nowMs),
    needsOperator: history.countParked(),
    unattested: holds.filter((why) => why === "unattested").length,
    pausedSchedules: scheduleViews(journal).flatMap(({ id, paused }) => (paused ? [id] : [])),
    expected: setup.expected,
    loads: loadsOf(journal, nowMs),
  };
}

function loadsOf(journal: Journal, nowMs: number): VenueLoad[] {
  const { jobs, suspension } = journal.setup.config;
  // No runner may take a job of a tenant that is paused, so none is missed.
  const open = journal.entries.inPhases(suspension ? ["working"] : ["offering", "working"]);
  const byVenue = Map.groupBy(open, (entry) => startedOf(journal, entry).started.profile.settings.venue);
  const configured = (jobs ? profilesOf(jobs) : []).map(({ settings }) => settings.venue);
  return [...new Set([...configured, ...byVenue.keys()])].map((venue) => {
    const own = byVenue.get(venue) ?? [];
    const waitsMs = own.flatMap(({ progress }) => (progress.phase === "offering" ? [nowMs - progress.sinceMs] : []));
    const overdue = waitsMs.filter((ms) => ms > LONG_WAIT_MS).length;
    return { venue, waiting: waitsMs.length, overdue, working: own.length - waitsMs.length };
  });
}
