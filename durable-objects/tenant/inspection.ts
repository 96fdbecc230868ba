import { type Condition, type Sighting, stillStands } from "../../shared/domain/alarming.ts";
import { isOpen, mayHaveCost } from "../../shared/domain/entry.ts";
import { type AlarmCause, healthOf } from "../../shared/domain/health.ts";
import type { Figures } from "../../shared/domain/metrics.ts";
import type { Journal } from "./journal.ts";
import { scheduleViews } from "./ticks.ts";

const MOST_LOOKED_AT = 100;

/** What the watchdog takes from a tenant to the Registry. Making it writes nothing. */
export interface Inspection {
  sightings: Sighting[];
  figures: Figures;
}

export function inspectionOf(journal: Journal): Inspection {
  return { sightings: sightingsOf(journal), figures: figuresOf(journal) };
}

function sightingsOf(journal: Journal): Sighting[] {
  const raised = journal.alarms.lastOfEachCause();
  if (raised.length === 0) return [];
  const condition = conditionOf(journal);
  return raised.map((last) => ({ ...last, stands: stillStands(last.cause, last.lastAtMs, condition, journal.nowMs) }));
}

function conditionOf(journal: Journal): Condition {
  const { entries, history, setup, nowMs } = journal;
  const states: AlarmCause[] = [];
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
