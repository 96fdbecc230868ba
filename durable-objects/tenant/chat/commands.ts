// The commands of a chat. None calls a model. `/share` and `/confirm` add a person's own note to the records.

import { helpText } from "../../../shared/domain/chat/history.ts";
import { type Command, jobToStop } from "../../../shared/domain/chat/message.ts";
import { answer, joinedNotice, type Reply, roomIdNotice, stoppedNotice } from "../../../shared/domain/chat/notices.ts";
import { freshThread } from "../../../shared/domain/chat/thread.ts";
import { threadLaneOf } from "../../../shared/domain/entry/admission.ts";
import { type ChatEntry, type Entry, type OpenEntry, outcomeOf } from "../../../shared/domain/entry/entry.ts";
import {
  appendedNotice,
  appendFailure,
  echoOf,
  noteId,
  type Proposal,
  parseShare,
} from "../../../shared/domain/records/notes.ts";
import { explain } from "../../../shared/domain/records/wording.ts";
import { roomName, splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import { MINUTE_MS, THREAD_KEPT_MS } from "../../../shared/domain/util/limits.ts";
import { isoDate } from "../../../shared/domain/util/time.ts";
import type { AppendTask, ReportOf } from "../../../shared/protocol/tasks.ts";
import { orgOf, storeIdentity } from "../../../shared/records/settings.ts";
import { end, notice } from "../engine/delivery.ts";
import { alert, retryLater, type Transaction } from "../engine/transaction.ts";
import type { ChatPayload } from "../store/payloads.ts";
import { turnDeadlineMs } from "./endings.ts";
import { howToStopJobs, mayStartJobs, startJob, stopJob } from "./jobs.ts";
import { threadOf } from "./prepare.ts";
import { stopQuestions } from "./stop.ts";

export function runCommand(tx: Transaction, entry: ChatEntry<"queued">, command: Command): OpenEntry {
  const result = perform(tx, entry, tx.payloads.get(entry, "ask"), command);
  return "ending" in result ? end(tx, entry, result) : result;
}

function perform(
  tx: Transaction,
  entry: ChatEntry<"queued">,
  payload: ChatPayload,
  command: Command,
): Reply | OpenEntry {
  const { name, argument } = command;
  const { words } = tx.tenant;
  switch (name) {
    case "new":
      // Emptied and not deleted, so that the conversation still counts as going on.
      if (payload.conversational) {
        const fresh = { ...freshThread("", null), startsAfter: payload.address.replyTo ?? undefined };
        tx.threads.put(entry.lane, fresh, tx.nowMs + THREAD_KEPT_MS);
      }
      return answer(words("fresh_conversation"));
    case "stop": {
      const job = jobToStop(command);
      if (job !== null) return stopJob(tx, entry, job);
      const stopped = stopQuestions(tx, { ...entry, lane: threadLaneOf(entry.lane), address: payload.address });
      const jobs = howToStopJobs(tx, entry.room);
      return stopped === 0 && jobs[0] ? answer(jobs[0]) : answer(stoppedNotice(words, stopped), jobs);
    }
    case "job":
      return startJob(tx, entry, argument);
    case "retry":
      return answer(words("nothing_to_retry"));
    case "approve":
    case "deny":
      return answer(words("nothing_to_approve"));
    case "why": {
      const thread = threadOf(tx, entry);
      return answer(explain(words, thread?.provenance ?? null, thread?.lookups, thread?.passagesUsed));
    }
    case "share":
      return share(tx, entry, payload, argument);
    case "confirm":
      return confirm(tx, entry, payload, argument);
    case "id":
      return answer(
        roomIdNotice(words, roomName(splitRoomName(entry.room).channel, payload.address.room), payload.speakerId, true),
      );
    case "join":
      return answer(joinedNotice(words, tx.tenant.config.name, helpOf(tx, entry)));
    case "help":
      return answer(helpOf(tx, entry));
  }
}

const helpOf = (tx: Transaction, entry: ChatEntry) =>
  helpText(tx.tenant.words, tx.tenant.config.historyMs, mayStartJobs(tx, entry));
const proposerOf = ({ room, speaker }: Entry) => `${room} ${speaker}`;
const declined = (text: string): Reply => ({ ending: { outcome: "refused", reason: "not-shared" }, text, notes: [] });

function share(tx: Transaction, entry: ChatEntry, payload: ChatPayload, argument: string): Reply {
  const right = rightToAppend(tx, entry, payload);
  if (!right) return answer(helpOf(tx, entry));
  if (!tx.tenant.verified) return notice(tx, "refused", "not-ready");
  const parsed = parseShare(tx.tenant.words, argument);
  if ("problem" in parsed) return declined(parsed.problem);
  const { account, body } = parsed;
  const note = {
    activity_id: noteId(right.org, account, entry.key),
    account_id: account,
    body,
    contributor: right.contributor,
  };
  keep(tx, entry, { echo: entry.id, store: right.identity, note, occurredAt: null, state: "absent" });
  return answer(echoOf(tx.tenant.words, note));
}

/** The reply, or the entry with its append committed and about to be sent. */
function confirm(tx: Transaction, entry: ChatEntry, payload: ChatPayload, argument: string): Reply | OpenEntry {
  const { proposals, entries, nowMs, tenant } = tx;
  const right = rightToAppend(tx, entry, payload);
  if (!right) return answer(helpOf(tx, entry));
  if (!tenant.verified) return notice(tx, "refused", "not-ready");
  if (argument.trim() !== "") return declined(tenant.words("confirm_alone"));
  const proposal = proposals.get(proposerOf(entry), nowMs);
  const echo = proposal && proposal.echo < entry.id ? entries.get(proposal.echo) : null;
  const stillHolds = proposal?.store === right.identity && proposal.note.contributor === right.contributor;
  if (!proposal || !stillHolds || !echo || outcomeOf(echo) !== "answered")
    return declined(tenant.words("nothing_to_confirm"));
  if (proposal.state === "appended") return answer(tenant.words("note_already_added"));

  const occurredAt = proposal.occurredAt ?? isoDate(nowMs);
  keep(tx, entry, { ...proposal, occurredAt });
  const append: AppendTask = {
    kind: "append",
    store: right.store,
    note: { ...proposal.note, occurred_at: occurredAt },
  };
  tx.payloads.put(entry, { ...payload, append });
  return {
    ...entry,
    progress: { phase: "appending", failures: 0, deadlineMs: turnDeadlineMs(tx) },
  };
}

export function recordAppend(
  tx: Transaction,
  entry: ChatEntry<"appending">,
  { result }: ReportOf<"append">,
): OpenEntry {
  const { proposals, nowMs } = tx;
  const { progress } = entry;
  const later =
    result.kind === "unknown" && retryLater(tx, entry, { maxWaitMs: MINUTE_MS, giveUpAtMs: progress.deadlineMs });
  if (later) return later;
  const { note } = tx.payloads.get(entry, "append").append;
  const newest = proposals.get(proposerOf(entry), nowMs);
  const proposal = newest?.note.activity_id === note.activity_id ? newest : null;
  if (result.kind === "appended") {
    if (proposal) keep(tx, entry, { ...proposal, state: "appended" });
    return end(tx, entry, answer(appendedNotice(tx.tenant.words, note)));
  }
  // The proposal stays: confirming it again sends the same note, which cannot be added twice.
  const reason = appendFailure(result, progress.failures > 0 || (proposal !== null && proposal.state !== "absent"));
  const cause = result.kind === "refused" ? result.cause : reason;
  if (cause !== "unknown-account") alert(tx, cause, "records");
  if (reason !== "append-unresolved") return end(tx, entry, notice(tx, "failed", reason));
  if (proposal?.state === "absent") keep(tx, entry, { ...proposal, state: "in-doubt" });
  return end(tx, entry, notice(tx, "needs-operator", reason));
}

/** Even a share that fails takes the place of the last, so that /confirm never reaches back to an older note. */
export function withdrawProposal({ proposals }: Transaction, entry: Entry): void {
  proposals.delete(proposerOf(entry));
}

function keep({ proposals, nowMs }: Transaction, entry: ChatEntry, proposal: Proposal): void {
  proposals.put(proposerOf(entry), proposal, nowMs + THREAD_KEPT_MS);
}

/** Asked before the command is parsed, so that anyone else sees only what an unknown command gets. */
function rightToAppend({ tenant }: Transaction, { room }: OpenEntry, { speakerId, inPrivate }: ChatPayload) {
  const { name, records: store, chat } = tenant.config;
  const contributor = store?.contributors.find((bound) => bound.room === room && bound.actor === speakerId)?.name;
  if (!store || !contributor || !inPrivate || chat?.capabilities.append !== "confirmed") return null;
  return { store, contributor, org: orgOf(name, store), identity: storeIdentity(name, store) };
}
