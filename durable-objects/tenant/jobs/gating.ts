import type { ForgeAnswer } from "../../../shared/channels/forge/questions.ts";
import { actKey } from "../../../shared/domain/admission.ts";
import type { Entry, OpenEntry } from "../../../shared/domain/entry.ts";
import { match } from "../../../shared/domain/matcher.ts";
import { splitRoomName } from "../../../shared/domain/routing.ts";
import type { Journal } from "../journal.ts";
import { settleUnseen, settleWithout } from "../replies.ts";
import { keepForRerun, laneOfJob, spoolRequest } from "./admitting.ts";
import { contentsOf } from "./contents.ts";
import { cancelJob } from "./ending.ts";

/** The act is claimed only now, with the permission known, so that a stranger cannot use its key up. */
export function recordGate(
  journal: Journal,
  entry: OpenEntry,
  { mayWrite, added }: Extract<ForgeAnswer, { type: "gate" }>,
): Entry {
  const { entries, setup, nowMs } = journal;
  const asked = contentsOf(journal, entry).request;
  if (!mayWrite) return settleUnseen(journal, entry, "not-permitted");
  const found = asked.event && match(setup.rulesIn(entry.room), asked.event, added);
  if (!found) return settleUnseen(journal, entry, "not-triggered");
  if (!claimAct(journal, entry, found.act)) return settleUnseen(journal, entry, "duplicate-act");

  const lane = laneOfJob(entry.room, asked, entry.key);
  if (found.kind === "cancel") {
    const cancelled = entries.inLane(lane).filter((job) => job.id < entry.id && cancelJob(journal, job));
    return cancelled.length > 0
      ? settleWithout(journal, entry, { outcome: "answered", reason: null })
      : settleUnseen(journal, entry, "nothing-to-cancel");
  }
  const request = { ...asked, flow: found.flow, instructions: found.rule.instructions };
  spoolRequest(journal, entry, request);
  keepForRerun(journal, entry, request);
  const schedule = entries.countInLane(lane) > 0 ? ({ state: "behind" } as const) : entry.schedule;
  entries.move(entry.id, lane);
  const nextAtGate = entries.firstInLane(entry.lane);
  if (nextAtGate?.schedule.state === "behind") journal.wake(nextAtGate);
  // The ledger counts a speaker's entries, and for a job the issue stands in that place.
  return { ...entry, lane, speaker: lane, schedule, progress: { phase: "surveying", failures: 0, sinceMs: nowMs } };
}

/** False if the act has its job. A refusal says to ask again, and on a pull request that is the same act: its commit. */
function claimAct({ entries }: Journal, entry: OpenEntry, act: string): boolean {
  const name = `forge:${splitRoomName(entry.room).channel}:${act}`;
  let key = actKey(name);
  for (let held = entries.act(key); held; held = entries.act(key)) {
    const progress = entries.get(held.entry)?.progress;
    const wasRefused =
      progress?.phase === "settled" &&
      progress.ending.outcome === "refused" &&
      progress.settledAtMs < entry.admittedAtMs;
    if (!wasRefused) return false;
    key = actKey(`${name} after ${held.entry}`);
  }
  entries.claimAct(key, entry.id, "");
  return true;
}
