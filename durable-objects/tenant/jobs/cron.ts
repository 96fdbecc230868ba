// The jobs that a cron rule starts. A rule that keeps failing pauses itself.

import type { ScheduleView } from "../../../shared/api/views.ts";
import type { Ending } from "../../../shared/domain/entry/entry.ts";
import { afterTick, isPaused, NEVER_RUN, type TickRecord } from "../../../shared/domain/jobs/job.ts";
import { digest } from "../../../shared/domain/util/digest.ts";
import { isoTime } from "../../../shared/domain/util/time.ts";
import type { CronRule } from "../../../shared/jobs/plan.ts";
import { alert, type Transaction } from "../engine/transaction.ts";
import { enqueue } from "./enqueue.ts";

type StoredRecord = TickRecord & { version: string };

const versionOf = ({ cron, time_zone, repository, recipe }: CronRule) => digest(cron, time_zone, repository, recipe);
const ruleOf = ({ tenant }: Transaction, id: string) => tenant.config.jobs?.cronRules.find((rule) => rule.id === id);

/** A rule that has been edited may have been mended, so its failures are forgotten. */
function recordOf({ kv }: Transaction, rule: CronRule): TickRecord {
  const kept = kv.get<StoredRecord>(`cron ${rule.id}`);
  return kept?.version === versionOf(rule) ? kept : { ...NEVER_RUN, lastRunAtMs: kept?.lastRunAtMs ?? null };
}

function keep({ kv }: Transaction, rule: CronRule, record: TickRecord): void {
  kv.put<StoredRecord>(`cron ${rule.id}`, { ...record, version: versionOf(rule) });
}

/** Gives the tick's act, or null if it started nothing. */
export function startTick(tx: Transaction, rule: CronRule, scheduledForMs: number): string | null {
  const { id, cron: pattern, folder, recipe } = rule;
  const record = recordOf(tx, rule);
  const [found] = tx.tenant.forges.named(rule.repository);
  if (isPaused(record) || !found) return null;
  const origin = { kind: "tick", id, pattern, folder, scheduledForMs, previousRunAtMs: record.lastRunAtMs } as const;
  const act = `cron:${id}:${scheduledForMs}`;
  enqueue(tx, act, found.room, { repository: found.repository, origin, recipe, isByHand: false });
  keep(tx, rule, { ...record, lastRunAtMs: tx.nowMs });
  return act;
}

/** Gives what to add to the job's log. */
export function recordTickEnding(tx: Transaction, id: string, ending: Ending): string[] {
  const rule = ruleOf(tx, id);
  if (!rule) return [];
  const record = afterTick(recordOf(tx, rule), ending);
  keep(tx, rule, record);
  if (!isPaused(record)) return [];
  alert(tx, "schedule-paused", id);
  const command = `tollgate schedule resume ${tx.tenant.config.name} ${id}`;
  return [
    `The schedule "${id}" has failed ${record.failures} times in a row, and is paused. Edit its rule, or run: ${command}`,
  ];
}

/** False if there is no such rule. */
export function resumeSchedule(tx: Transaction, id: string): boolean {
  const rule = ruleOf(tx, id);
  if (rule) keep(tx, rule, { ...recordOf(tx, rule), failures: 0 });
  return rule !== undefined;
}

export function scheduleView(tx: Transaction, rule: CronRule, dueAtMs: number): ScheduleView {
  const record = recordOf(tx, rule);
  const next_at = isPaused(record) || !Number.isFinite(dueAtMs) ? null : isoTime(dueAtMs);
  return { id: rule.id, paused: isPaused(record), failures: record.failures, next_at };
}
