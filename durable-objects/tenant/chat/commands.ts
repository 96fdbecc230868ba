import type { Command } from "../../../shared/domain/chat/message.ts";
import {
  answer,
  FRESH_THREAD,
  HELP,
  joinedNotice,
  type Reply,
  roomIdNotice,
  stoppedNotice,
} from "../../../shared/domain/chat/notices.ts";
import { freshThread } from "../../../shared/domain/chat/thread.ts";
import { threadLaneOf } from "../../../shared/domain/entry/admission.ts";
import { type OpenEntry, outcomeOf, type Progress } from "../../../shared/domain/entry/entry.ts";
import {
  ALREADY_APPENDED,
  type AppendResult,
  appendedNotice,
  appendFailure,
  BARE_CONFIRM,
  echoOf,
  NOTHING_TO_CONFIRM,
  noteId,
  type Proposal,
  parseShare,
} from "../../../shared/domain/records/notes.ts";
import { explain } from "../../../shared/domain/records/wording.ts";
import { roomName, splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import { backoffMs, MINUTE_MS, SECOND_MS, THREAD_KEPT_MS } from "../../../shared/domain/util/limits.ts";
import { isoDate } from "../../../shared/domain/util/time.ts";
import type { AppendTask } from "../../../shared/protocol/tasks.ts";
import { orgOf, storeIdentity } from "../../../shared/records/settings.ts";
import { end, notice } from "../engine/delivery.ts";
import type { Journal } from "../engine/journal.ts";
import type { ChatPayload } from "../store/payloads.ts";
import { threadOf } from "./prepare.ts";
import { stopTurn } from "./run.ts";

/** No command calls a model. */
export function runCommand(journal: Journal, entry: OpenEntry, payload: ChatPayload, command: Command): OpenEntry {
  const result = perform(journal, entry, payload, command);
  return "ending" in result ? end(journal, entry, payload, result) : result;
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
  payload: ChatPayload,
  { name, argument }: Command,
): Reply | OpenEntry {
  switch (name) {
    case "new":
      // Emptied and not deleted, so that the conversation still counts as going on.
      if (payload.conversational)
        journal.threads.put(entry.lane, freshThread("", null), journal.nowMs + THREAD_KEPT_MS);
      return answer(FRESH_THREAD);
    case "stop":
      return answer(stoppedNotice(stopLane(journal, threadLaneOf(entry.lane), entry.id)));
    case "why":
      return answer(explain(threadOf(journal, entry, payload)?.provenance ?? null));
    case "share":
      return share(journal, entry, payload, argument);
    case "confirm":
      return confirm(journal, entry, payload, argument);
    case "id":
      return answer(
        roomIdNotice(roomName(splitRoomName(entry.room).channel, payload.address.room), payload.speakerId, true),
      );
    case "join":
      return answer(joinedNotice(journal.setup.config.name));
    case "help":
      return answer(HELP);
  }
}

type Appending = Extract<Progress, { phase: "appending" }>;

const proposerOf = ({ room, speaker }: OpenEntry) => `${room} ${speaker}`;
const declined = (text: string): Reply => ({ ending: { outcome: "refused", reason: "not-shared" }, text, notes: [] });

export function share(journal: Journal, entry: OpenEntry, payload: ChatPayload, argument: string): Reply {
  const right = rightToAppend(journal, entry, payload);
  if (!right) return answer(HELP);
  if (!journal.setup.verified) return notice(journal, "refused", "not-ready");
  const parsed = parseShare(argument);
  if ("problem" in parsed) return declined(parsed.problem);
  const { account, body } = parsed;
  const note = {
    activity_id: noteId(right.org, account, entry.key),
    account_id: account,
    body,
    contributor: right.contributor,
  };
  keep(journal, entry, { echo: entry.id, store: right.identity, note, occurredAt: null, state: "absent" });
  return answer(echoOf(note));
}

/** The reply, or the entry with its append committed and about to be sent. */
export function confirm(journal: Journal, entry: OpenEntry, payload: ChatPayload, argument: string): Reply | OpenEntry {
  const { proposals, entries, nowMs, setup } = journal;
  const right = rightToAppend(journal, entry, payload);
  if (!right) return answer(HELP);
  if (!setup.verified) return notice(journal, "refused", "not-ready");
  if (argument.trim() !== "") return declined(BARE_CONFIRM);
  const proposal = proposals.get(proposerOf(entry), nowMs);
  const echo = proposal && proposal.echo < entry.id ? entries.get(proposal.echo) : null;
  const stillHolds = proposal?.store === right.identity && proposal.note.contributor === right.contributor;
  if (!proposal || !stillHolds || !echo || outcomeOf(echo) !== "answered") return declined(NOTHING_TO_CONFIRM);
  if (proposal.state === "appended") return answer(ALREADY_APPENDED);

  const occurredAt = proposal.occurredAt ?? isoDate(nowMs);
  keep(journal, entry, { ...proposal, occurredAt });
  const append: AppendTask = {
    kind: "append",
    store: right.store,
    note: { ...proposal.note, occurred_at: occurredAt },
  };
  journal.spool.put(entry.id, { ...payload, append });
  return {
    ...entry,
    progress: { phase: "appending", failures: 0, deadlineMs: nowMs + setup.config.limits.turn_seconds * SECOND_MS },
  };
}

export function appendTask(journal: Journal, entry: OpenEntry): AppendTask {
  const { append } = journal.spool.get(entry.id);
  if (!append) throw new RangeError("A confirmed note is missing");
  return append;
}

export function recordAppend(journal: Journal, entry: OpenEntry, progress: Appending, result: AppendResult): OpenEntry {
  const { proposals, nowMs } = journal;
  if (result.kind === "unknown" && nowMs < progress.deadlineMs) {
    return journal.waiting(
      { ...entry, progress: { ...progress, failures: progress.failures + 1 } },
      backoffMs(progress.failures, MINUTE_MS),
    );
  }
  const payload = journal.spool.get(entry.id);
  const { note } = appendTask(journal, entry);
  const newest = proposals.get(proposerOf(entry), nowMs);
  const proposal = newest?.note.activity_id === note.activity_id ? newest : null;
  if (result.kind === "appended") {
    if (proposal) keep(journal, entry, { ...proposal, state: "appended" });
    return end(journal, entry, payload, answer(appendedNotice(note)));
  }
  // The proposal stays: confirming it again sends the same note, which cannot be added twice.
  const reason = appendFailure(result, progress.failures > 0 || (proposal !== null && proposal.state !== "absent"));
  const cause = result.kind === "refused" ? result.cause : reason;
  if (cause !== "unknown-account") journal.alarm(cause, "records");
  if (reason !== "append-unresolved") return end(journal, entry, payload, notice(journal, "failed", reason));
  if (proposal?.state === "absent") keep(journal, entry, { ...proposal, state: "in-doubt" });
  return end(journal, entry, payload, notice(journal, "needs-operator", reason));
}

/** Even a share that fails takes the place of the last, so that /confirm never reaches back to an older note. */
export function withdrawProposal({ proposals }: Journal, entry: OpenEntry): void {
  proposals.delete(proposerOf(entry));
}

function keep({ proposals, nowMs }: Journal, entry: OpenEntry, proposal: Proposal): void {
  proposals.put(proposerOf(entry), proposal, nowMs + THREAD_KEPT_MS);
}

/** Asked before the command is parsed, so that anyone else sees only what an unknown command gets. */
function rightToAppend({ setup }: Journal, { room }: OpenEntry, { speakerId, inPrivate }: ChatPayload) {
  const { name, records: store, chat } = setup.config;
  const contributor = store?.contributors.find((bound) => bound.room === room && bound.actor === speakerId)?.name;
  if (!store || !contributor || !inPrivate || chat?.capabilities.append !== "confirmed") return null;
  return { store, contributor, org: orgOf(name, store), identity: storeIdentity(name, store) };
}
