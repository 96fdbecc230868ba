// Scheduled questions and cron rules. Each tick becomes an entry like any other.

import type { ScheduleView } from "../../../shared/api/views.ts";
import { nextTickMs, plannedTickMs, type ScheduledQuestion } from "../../../shared/config/schedules.ts";
import { takesNothingIn } from "../../../shared/config/tenant-config.ts";
import { actKey } from "../../../shared/domain/entry/admission.ts";
import { isOpen } from "../../../shared/domain/entry/entry.ts";
import { splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import type { CronRule } from "../../../shared/jobs/plan.ts";
import { admit } from "../chat/admit.ts";
import { scheduleView, startTick } from "../jobs/cron.ts";
import { alert, type Journal, type Transaction } from "./transaction.ts";

type Scheduled = ScheduledQuestion | CronRule;

interface Tick {
  dueAtMs: number;
  /** The key of the last one that was admitted. */
  lastKey: string | null;
}

/** Each schedule's next tick. A change of timing starts it afresh, and a change of question does not. */
type Ticks = Map<string, Tick>;

const timingOf = (schedule: Scheduled) =>
  `${"id" in schedule ? `rule ${schedule.id}` : schedule.name} ${schedule.cron} ${schedule.time_zone}`;

/** A tick is admitted in the transaction that moves it on, so it runs once. Ticks that were missed become one. */
export function admitDueTicks(tx: Transaction): void {
  const { nowMs, kv, tenant } = tx;
  const before = ticksOf(tx);
  const after: Ticks = new Map();
  for (const schedule of [...tenant.config.schedules, ...(tenant.config.jobs?.cronRules ?? [])]) {
    const held = before.get(timingOf(schedule));
    const tick = { dueAtMs: plannedTickMs(schedule, held?.dueAtMs, nowMs), lastKey: held?.lastKey ?? null };
    after.set(timingOf(schedule), tick.dueAtMs <= nowMs ? admitTick(tx, schedule, tick) : tick);
  }
  if (after.size !== before.size || [...after].some(([timing, tick]) => before.get(timing)?.dueAtMs !== tick.dueAtMs))
    kv.put("ticks", after);
}

/** Each schedule starts afresh, with no tick that it has missed. */
export function forgetTicks({ kv }: Transaction): void {
  kv.delete("ticks");
}

export function nextTickAtMs(journal: Journal): number {
  return Math.min(...[...ticksOf(journal).values()].map(({ dueAtMs }) => dueAtMs));
}

export function scheduleViews(tx: Transaction): ScheduleView[] {
  const ticks = ticksOf(tx);
  const rules = tx.tenant.config.jobs?.cronRules ?? [];
  return rules.map((rule) => scheduleView(tx, rule, ticks.get(timingOf(rule))?.dueAtMs ?? Number.NaN));
}

/**
 * Gives the tick after it. A question that has not started yet, or a job that has not ended, stands for this tick too,
 * or an outage would end in a burst of bills.
 */
function admitTick(tx: Transaction, schedule: Scheduled, { dueAtMs, lastKey }: Tick): Tick {
  const next = { dueAtMs: nextTickMs(schedule, tx.nowMs), lastKey };
  if (takesNothingIn(tx.tenant.config)) return next;
  const lastAct = lastKey === null ? undefined : tx.acts.get(lastKey);
  const last = lastAct && tx.entries.get(lastAct.entry);
  if (isOpen(last) && (last.kind === "job" || last.progress.phase === "queued")) return next;
  const act = "id" in schedule ? startTick(tx, schedule, dueAtMs) : ask(tx, schedule, dueAtMs);
  return act === null ? next : { ...next, lastKey: actKey(act) };
}

function ticksOf({ kv }: Journal): Ticks {
  return kv.get<Ticks>("ticks") ?? new Map();
}

function ask(tx: Transaction, { name, room, question }: ScheduledQuestion, atMs: number): string {
  const act = `schedule:${name}:${atMs}`;
  const admission = admit(tx, room, {
    act,
    address: { room: splitRoomName(room).room, thread: null, replyTo: null, schedule: name },
    conversational: true,
    speaker: null,
    addressed: true,
    ask: { kind: "question", text: question },
  });
  if (admission.kind === "declined") alert(tx, admission.reason, room);
  return act;
}
