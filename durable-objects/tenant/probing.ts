import type { Probed } from "../../shared/channels/channel.ts";
import { audienceRefusal } from "../../shared/domain/admission.ts";
import { type Entry, type OpenEntry, type Queued, type Reason, settle } from "../../shared/domain/entry.ts";
import { backoffMs, DAY_MS, MINUTE_MS } from "../../shared/domain/limits.ts";
import type { SendTask } from "../../shared/orders.ts";
import type { Journal } from "./journal.ts";
import { end, follow, notice, placeOf, recordSendResult, type Showing, settleUnseen } from "./replies.ts";
import type { Contents } from "./spool.ts";

/** What the channel must be asked before the entry may act: who would hear, and whether an answer could be shown. */
export function probeTask(journal: Journal, entry: OpenEntry, contents: Contents): SendTask | null {
  const isClosed = entry.kind === "turn" && journal.closedRooms.has(entry.room);
  if (!isClosed && !contents.unchecked) return null;
  const probing = { speaker: contents.unchecked?.speaker ?? null, room: isClosed || contents.unchecked?.room === true };
  return { kind: "probe", ...placeOf(journal, entry, contents), probing };
}

/** No reply is neither a yes nor a no, so the entry waits, for as long as a reply would. */
export function recordProbe(journal: Journal, entry: OpenEntry, progress: Queued, result: Probed): Entry {
  const { closedRooms, spool, setup } = journal;
  const contents = spool.get(entry.id);
  // Somebody who was not speaking to us is owed no notice.
  const refuse = (reason: Reason, unseen = contents.overheard) =>
    unseen ? settleUnseen(journal, entry, reason) : end(journal, entry, contents, notice(journal, "refused", reason));
  switch (result.kind) {
    case "reachable": {
      if (entry.kind === "turn") closedRooms.delete(entry.room);
      const refusal = audienceRefusal(result.exposures, setup.allowedIn(entry.room));
      if (refusal && contents.address.schedule) journal.alarm(refusal, entry.room);
      if (refusal) return refuse(refusal);
      spool.put(entry.id, {
        ...contents,
        speakerName: result.speakerName ?? contents.speakerName,
        unchecked: undefined,
      });
      return entry;
    }
    case "moved":
      follow(journal, entry, result.room);
      return entry;
    case "refused":
      journal.alarm(result.cause, entry.room);
      return refuse(result.cause, contents.overheard || result.cause === "room-closed" || closedRooms.has(entry.room));
    default: {
      if (journal.nowMs - entry.admittedAtMs > DAY_MS) {
        journal.alarm("channel-down", entry.room);
        return refuse("channel-down");
      }
      const waitMs = ("retryAfterMs" in result && result.retryAfterMs) || backoffMs(progress.failures, MINUTE_MS);
      return journal.waiting({ ...entry, progress: { ...progress, failures: progress.failures + 1 } }, waitMs);
    }
  }
}

/** Before an answer is sent again. Its room may have been opened to others since it was asked for. */
export function reprobeTask(journal: Journal, entry: OpenEntry): SendTask {
  const contents = journal.spool.get(entry.id);
  return { kind: "probe", ...placeOf(journal, entry, contents), probing: { speaker: contents.speakerId, room: true } };
}

/** An audience that is not allowed parks the answer again. */
export function recordReprobe(journal: Journal, entry: OpenEntry, progress: Showing, result: Probed): Entry {
  // A probe posts nothing, so a lost reply leaves no doubt about the answer.
  if (result.kind === "unknown") return recordSendResult(journal, entry, progress, { ...result, kind: "deferred" });
  if (result.kind !== "reachable") return recordSendResult(journal, entry, progress, result);
  const refusal = audienceRefusal(result.exposures, journal.setup.allowedIn(entry.room));
  return refusal
    ? settle(entry, progress, refusal, journal.nowMs)
    : { ...entry, progress: { ...progress, unprobed: undefined } };
}
