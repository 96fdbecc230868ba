import { threadLaneOf } from "../../shared/domain/admission.ts";
import type { OpenEntry } from "../../shared/domain/entry.ts";
import { THREAD_KEPT_MS } from "../../shared/domain/limits.ts";
import type { Command } from "../../shared/domain/message.ts";
import {
  answer,
  FRESH_THREAD,
  HELP,
  joinedNotice,
  type Reply,
  roomIdNotice,
  stoppedNotice,
} from "../../shared/domain/notices.ts";
import { explain } from "../../shared/domain/records-wording.ts";
import { roomName, splitRoomName } from "../../shared/domain/routing.ts";
import { freshThread } from "../../shared/domain/thread.ts";
import type { Journal } from "./journal.ts";
import { confirm, share } from "./proposals.ts";
import { end } from "./replies.ts";
import type { Contents } from "./spool.ts";
import { stopTurn } from "./turn-run.ts";
import { threadOf } from "./turn-start.ts";

/** No command calls a model. */
export function runCommand(journal: Journal, entry: OpenEntry, contents: Contents, command: Command): OpenEntry {
  const result = perform(journal, entry, contents, command);
  return "ending" in result ? end(journal, entry, contents, result) : result;
}

/** Stops the questions admitted before the given entry, and gives their number. */
export function stopLane(journal: Journal, lane: string, beforeId = Number.POSITIVE_INFINITY): number {
  const unanswered = journal.entries
    .inLane(lane)
    .filter(
      ({ id, kind, progress }) =>
        id < beforeId && kind === "turn" && (progress.phase === "queued" || progress.phase === "running"),
    );
  for (const entry of unanswered) journal.interrupt(stopTurn(journal, entry));
  return unanswered.length;
}

function perform(
  journal: Journal,
  entry: OpenEntry,
  contents: Contents,
  { name, argument }: Command,
): Reply | OpenEntry {
  switch (name) {
    case "new":
      // Emptied and not deleted, so that the conversation still counts as going on.
      if (contents.conversational)
        journal.threads.put(entry.lane, freshThread("", null), journal.nowMs + THREAD_KEPT_MS);
      return answer(FRESH_THREAD);
    case "stop":
      return answer(stoppedNotice(stopLane(journal, threadLaneOf(entry.lane), entry.id)));
    case "why":
      return answer(explain(threadOf(journal, entry, contents)?.provenance ?? null));
    case "share":
      return share(journal, entry, contents, argument);
    case "confirm":
      return confirm(journal, entry, contents, argument);
    case "id":
      return answer(
        roomIdNotice(roomName(splitRoomName(entry.room).channel, contents.address.room), contents.speakerId, true),
      );
    case "join":
      return answer(joinedNotice(journal.setup.config.name));
    case "help":
      return answer(HELP);
  }
}
