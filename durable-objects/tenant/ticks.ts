import { actKey } from "../../shared/domain/admission.ts";
import type { Message } from "../../shared/domain/message.ts";
import { splitRoomName } from "../../shared/domain/routing.ts";
import { nextTickMs, plannedTickMs, type ScheduledQuestion } from "../../shared/schedules.ts";
import { admit } from "./admitting.ts";
import type { Journal } from "./journal.ts";

interface Tick {
  dueAtMs: number;
  /** The key of the last one that was admitted. */
  lastKey: string | null;
}

/** Each schedule's next tick. A change of timing starts it afresh, and a change of question does not. */
type Ticks = Map<string, Tick>;

const timingOf = ({ name, cron, time_zone }: ScheduledQuestion) => `${name} ${cron} ${time_zone}`;

/** A tick is admitted in the transaction that moves it on, so it runs once. Ticks that were missed become one. */
export function admitDueTicks(journal: Journal): void {
  const { nowMs, kv, setup } = journal;
  const before = ticksOf(journal);
  const after: Ticks = new Map();
  for (const schedule of setup.config.schedules) {
    const held = before.get(timingOf(schedule));
    const tick = { dueAtMs: plannedTickMs(schedule, held?.dueAtMs, nowMs), lastKey: held?.lastKey ?? null };
    after.set(timingOf(schedule), tick.dueAtMs <= nowMs ? admitTick(journal, schedule, tick) : tick);
  }
  if (after.size !== before.size || [...after].some(([timing, tick]) => before.get(timing)?.dueAtMs !== tick.dueAtMs))
    kv.put("ticks", after);
}

export function nextTickAtMs(journal: Journal): number {
  return Math.min(...[...ticksOf(journal).values()].map(({ dueAtMs }) => dueAtMs));
}

/** Gives the tick after it. One that has not started yet stands for this one too, or an outage would end in a burst of bills. */
function admitTick(journal: Journal, schedule: ScheduledQuestion, { dueAtMs, lastKey }: Tick): Tick {
  const next = { dueAtMs: nextTickMs(schedule, journal.nowMs), lastKey };
  const last = lastKey === null ? undefined : journal.entries.act(lastKey);
  if (last && journal.entries.get(last.entry)?.progress.phase === "queued") return next;
  const message = tickMessage(schedule, dueAtMs);
  const admission = admit(journal, schedule.room, message);
  if (admission.kind === "declined") journal.alarm(admission.reason, schedule.room);
  return { ...next, lastKey: actKey(message.act) };
}

function ticksOf({ kv }: Journal): Ticks {
  return kv.get<Ticks>("ticks") ?? new Map();
}

function tickMessage({ name, room, question }: ScheduledQuestion, atMs: number): Message {
  return {
    act: `schedule:${name}:${atMs}`,
    address: { room: splitRoomName(room).room, thread: null, replyTo: null, schedule: name },
    conversational: true,
    speaker: null,
    addressed: true,
    ask: { kind: "question", text: question },
  };
}
