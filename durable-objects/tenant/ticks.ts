import type { Message } from "../../shared/domain/message.ts";
import { splitRoomName } from "../../shared/domain/routing.ts";
import { nextTickMs, type ScheduledQuestion } from "../../shared/schedules.ts";
import { admit } from "./admitting.ts";
import type { Journal } from "./journal.ts";

/** Each schedule's next tick. A change of timing starts it afresh, and a change of question does not. */
type Ticks = Map<string, number>;

const timingOf = ({ name, cron, time_zone }: ScheduledQuestion) => `${name} ${cron} ${time_zone}`;

/** A tick is admitted in the transaction that moves it on, so it runs once. Ticks that were missed become one. */
export function admitDueTicks(journal: Journal): void {
  const { nowMs, kv, setup } = journal;
  const before = ticksOf(journal);
  const after: Ticks = new Map();
  for (const schedule of setup.config.schedules) {
    const dueAtMs = before.get(timingOf(schedule));
    const isDue = dueAtMs !== undefined && dueAtMs <= nowMs;
    const admission = isDue ? admit(journal, schedule.room, tickMessage(schedule, dueAtMs)) : null;
    if (admission?.kind === "declined") journal.alarm(admission.reason, schedule.room);
    after.set(timingOf(schedule), dueAtMs === undefined || isDue ? nextTickMs(schedule, nowMs) : dueAtMs);
  }
  if (after.size !== before.size || [...after].some(([timing, atMs]) => before.get(timing) !== atMs))
    kv.put("ticks", after);
}

export function nextTickAtMs(journal: Journal): number {
  return Math.min(...ticksOf(journal).values());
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
