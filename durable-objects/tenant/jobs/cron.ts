import type { ScheduleView } from "../../../shared/api/views.ts";
import type { Ending } from "../../../shared/domain/entry/entry.ts";
import { afterTick, isPaused, NEVER_RUN, type TickRecord } from "../../../shared/domain/jobs/job.ts";
import { digest } from "../../../shared/domain/util/digest.ts";
import { isoTime } from "../../../shared/domain/util/time.ts";
import type { CronRule } from "../../../shared/jobs/plan.ts";
import type { Journal } from "../engine/journal.ts";
import { enqueue } from "./enqueue.ts";

type Kept = TickRecord & { version: string };

const versionOf = ({ cron, time_zone, repository, recipe }: CronRule) => digest(cron, time_zone, repository, recipe);
const ruleOf = ({ setup }: Journal, id: string) => setup.config.jobs?.cronRules.find((rule) => rule.id === id);

/** A rule that has been edited may have been mended, so its failures are forgotten. */
function recordOf({ kv }: Journal, rule: CronRule): TickRecord {
  const kept = kv.get<Kept>(`cron ${rule.id}`);
  return kept?.version === versionOf(rule) ? kept : { ...NEVER_RUN, lastRunAtMs: kept?.lastRunAtMs ?? null };
}

function keep({ kv }: Journal, rule: CronRule, record: TickRecord): void {
  kv.put<Kept>(`cron ${rule.id}`, { ...record, version: versionOf(rule) });
}

/** Gives the tick's act, or null if it started nothing. */
export function startTick(journal: Journal, rule: CronRule, scheduledForMs: number): string | null {
  const { id, cron: pattern, folder, recipe } = rule;
  const record = recordOf(journal, rule);
  const [found] = journal.setup.forges.named(rule.repository);
  if (isPaused(record) || !found) return null;
  const origin = { kind: "tick", id, pattern, folder, scheduledForMs, previousRunAtMs: record.lastRunAtMs } as const;
  const act = `cron:${id}:${scheduledForMs}`;
  enqueue(journal, act, found.room, { repository: found.repository, origin, recipe, isByHand: false });
  keep(journal, rule, { ...record, lastRunAtMs: journal.nowMs });
  return act;
}

/** Gives what to add to the job's log. */
export function recordTickEnding(journal: Journal, id: string, ending: Ending): string[] {
  const rule = ruleOf(journal, id);
  if (!rule) return [];
  const record = afterTick(recordOf(journal, rule), ending);
  keep(journal, rule, record);
  if (!isPaused(record)) return [];
  journal.alarm("schedule-paused", id);
  const command = `tollgate schedule resume ${journal.setup.config.name} ${id}`;
  return [
    `The schedule "${id}" has failed ${record.failures} times in a row, and is paused. Edit its rule, or run: ${command}`,
  ];
}

/** False if there is no such rule. */
export function resumeSchedule(journal: Journal, id: string): boolean {
  const rule = ruleOf(journal, id);
  if (rule) keep(journal, rule, { ...recordOf(journal, rule), failures: 0 });
  return rule !== undefined;
}

export function scheduleView(journal: Journal, rule: CronRule, dueAtMs: number): ScheduleView {
  const record = recordOf(journal, rule);
  const next_at = isPaused(record) || !Number.isFinite(dueAtMs) ? null : isoTime(dueAtMs);
  return { id: rule.id, paused: isPaused(record), failures: record.failures, next_at };
}
