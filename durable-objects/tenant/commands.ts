import type { OpenEntry } from "../../shared/domain/entry.ts";
import type { Command } from "../../shared/domain/message.ts";
import { answer, FRESH_THREAD, HELP, joinedNotice, type Reply, roomIdNotice } from "../../shared/domain/notices.ts";
import { roomName, splitRoomName } from "../../shared/domain/routing.ts";
import type { Journal } from "./journal.ts";
import type { Contents } from "./spool.ts";
import { stopTurn } from "./turn-run.ts";

/** No command calls a model. */
export function runCommand(journal: Journal, entry: OpenEntry, { address }: Contents, { name }: Command): Reply {
  switch (name) {
    case "new":
      journal.threads.delete(entry.lane);
      return answer(FRESH_THREAD);
    case "id":
      return answer(roomIdNotice(roomName(splitRoomName(entry.room).channel, address.room), true));
    case "join":
      return answer(joinedNotice(journal.setup.config.name));
    case "stop":
    case "help":
      return answer(HELP);
  }
}

/** `/stop` cannot wait its turn, so it acts as it is admitted. Gives the number of questions stopped. */
export function stopLane(journal: Journal, lane: string): number {
  const unanswered = journal.entries
    .inLane(lane)
    .filter(({ kind, progress }) => kind === "turn" && (progress.phase === "queued" || progress.phase === "running"));
  for (const entry of unanswered) {
    const stopped = stopTurn(journal, entry);
    if (entry.schedule.state === "behind") journal.save(stopped);
    else journal.wake(stopped);
  }
  return unanswered.length;
}
