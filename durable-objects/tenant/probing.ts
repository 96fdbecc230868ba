import type { Probed } from "../../shared/channels/channel.ts";
import { audienceRefusal } from "../../shared/domain/admission.ts";
import type { Entry, OpenEntry, Queued } from "../../shared/domain/entry.ts";
import { backoffMs, MINUTE_MS } from "../../shared/domain/limits.ts";
import type { SendTask } from "../../shared/orders.ts";
import type { Journal } from "./journal.ts";
import { end, follow, notice, placeOf, settleUnseen } from "./replies.ts";
import type { Contents } from "./spool.ts";

/** What the channel must be asked before the entry may act: who would hear, and whether an answer could be shown. */
export function probeTask(journal: Journal, entry: OpenEntry, contents: Contents): SendTask | null {
  const isClosed = entry.kind === "turn" && journal.closedRooms.has(entry.room);
  if (!isClosed && !contents.unchecked) return null;
  const probing = { speaker: contents.unchecked?.speaker ?? null, room: isClosed || contents.unchecked?.room === true };
  return { kind: "probe", ...placeOf(journal, entry, contents), probing };
}

/** No reply is neither a yes nor a no, so the entry waits. */
export function recordProbe(journal: Journal, entry: OpenEntry, progress: Queued, result: Probed): Entry {
  const { closedRooms, spool, setup } = journal;
  const contents = spool.get(entry.id);
  switch (result.kind) {
    case "reachable": {
      if (entry.kind === "turn") closedRooms.delete(entry.room);
      const refusal = audienceRefusal(result.exposures, setup.allowedIn(entry.room));
      if (refusal)
        return contents.overheard
          ? settleUnseen(journal, entry, refusal)
          : end(journal, entry, contents, notice(journal, "refused", refusal));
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
      return result.cause === "room-closed" || closedRooms.has(entry.room)
        ? settleUnseen(journal, entry, result.cause)
        : end(journal, entry, contents, notice(journal, "refused", result.cause));
    default: {
      const waitMs = ("retryAfterMs" in result && result.retryAfterMs) || backoffMs(progress.failures, MINUTE_MS);
      return journal.waiting({ ...entry, progress: { ...progress, failures: progress.failures + 1 } }, waitMs);
    }
  }
}
