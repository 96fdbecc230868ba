// Showing what an entry has to say, in a chat or on a forge: its one ending, and any text that stands until then.
// The `showing` phase, which both workflows end in, is here.

import { type Probed, typingAfterMs } from "../../../shared/channels/channel.ts";
import { firstSlot, nextSend } from "../../../shared/channels/send.ts";
import { usageOf } from "../../../shared/domain/billing/bill.ts";
import { writeNote } from "../../../shared/domain/chat/approval.ts";
import { noticeFor, type Reply } from "../../../shared/domain/chat/notices.ts";
import { audienceRefusal } from "../../../shared/domain/entry/admission.ts";
import {
  abandonSend,
  type DeliveryFault,
  endDrafts,
  hasOnlyRepeats,
  isDrafting,
  mayHaveStraySlot,
  NO_MESSAGES,
  nextMessage,
  recordSend,
  revise,
  type SendResult,
  takeHold,
} from "../../../shared/domain/entry/delivery.ts";
import {
  type Ending,
  type Entry,
  type InPhase,
  type OpenEntry,
  type Outcome,
  type Reason,
  type SettledEntry,
  settle,
} from "../../../shared/domain/entry/entry.ts";
import { API_ROOM } from "../../../shared/domain/tenancy/routing.ts";
import { MAILBOX_KEPT_MS, MINUTE_MS } from "../../../shared/domain/util/limits.ts";
import type { Place, ProbeTask, SendTask } from "../../../shared/protocol/tasks.ts";
import { keepExchange } from "./history.ts";
import { carryOn, type Phase } from "./phase.ts";
import { isRepeat } from "./repeats.ts";
import { alert, type Transaction, waiting, wakeNextInLane } from "./transaction.ts";

type Showing = InPhase<"showing">;

/** The faults after which nothing more is paid for in a room, until it is seen to take a message again. */
const CLOSES_ROOM: DeliveryFault[] = ["room-closed", "channel-credential", "channel-down"];
/** An answer that is held up for longer asks who would hear it before each further try. */
const AUDIENCE_KNOWN_MS = MINUTE_MS;

/** Sends each message until it is shown. `afterwards` may give the entry a further phase before it settles. */
export function showing<Of extends Showing>(
  afterwards?: (tx: Transaction, entry: Of) => Entry | null,
): Phase<Of, "send" | "probe"> {
  return {
    next(tx, entry) {
      if (isDrafting(entry.delivery)) return { ...entry, delivery: endDrafts(entry.delivery, false) };
      const held = takeHold(entry.delivery);
      if (held) return waiting(tx, { ...entry, delivery: held.delivery }, held.untilMs - tx.nowMs);
      if (entry.progress.unprobed) return reprobeTask(tx, entry);
      const task = sendTask(tx, entry);
      // An edit can be repeated, but a new message would double the one that the old gateway has probably posted.
      if (task?.kind === "open" && entry.fromBackup) return settle(entry, entry.progress, "restored", tx.nowMs);
      return task ?? afterwards?.(tx, entry) ?? settle(entry, entry.progress, null, tx.nowMs);
    },
    onReport: {
      send: (tx, entry, { result, revision }) => recordShown(tx, entry, result, revision),
      probe: (tx, entry, { result }) => recordReprobe(tx, entry, result),
    },
    onLeaseLost(entry, nowMs) {
      const change = abandonSend(entry.delivery, nowMs);
      const doubted = { ...entry, delivery: change.delivery };
      return change.next === "park" ? settle(doubted, entry.progress, change.fault, nowMs) : doubted;
    },
    onStop: null,
    afterRestore: carryOn,
  };
}

/** Its ending has been shown, and is only being put back in case a late edit has landed on it. Nobody is waiting. */
export function isRepeating({ progress, delivery }: Entry): boolean {
  return progress.phase === "showing" && hasOnlyRepeats(delivery);
}

export function notice({ tenant }: Transaction, outcome: Exclude<Outcome, "answered">, reason: Reason): Reply {
  return { ending: { outcome, reason }, text: noticeFor(tenant.words, reason, tenant.config.limits), notes: [] };
}

/** Wants this text shown, in place of any earlier one. It is rendered now, so that every attempt shows the same. */
export function say<Of extends OpenEntry>(tx: Transaction, entry: Of, ...replies: Reply[]): Of {
  const sender = tx.tenant.sender(entry.room);
  const payload = tx.payloads.get(entry, "address");
  const rendered = replies.flatMap((reply) => sender.render(reply, payload.address, tx.tenant.words));
  tx.payloads.put(entry, { ...payload, rendered });
  return { ...entry, delivery: revise(entry.delivery, rendered.length, firstSlot(sender, entry.key), tx.nowMs) };
}

/**
 * Gives the entry its one ending. One that would only repeat what its room has just been told has nothing to show.
 * What is to stand `before` it takes the entry's first messages.
 */
export function end(tx: Transaction, entry: OpenEntry, ended: Reply, before: Reply[] = []): Showing {
  const { ask, writes = [], askedUnder } = entry.workflow === "chat" ? tx.payloads.get(entry, "ask") : {};
  // However it ends, and whatever the model says, the room is told what became of each write.
  const notes = [...writes.map((write) => writeNote(tx.tenant.words, write)), ...ended.notes];
  const reply = { ...ended, notes, ...(ask?.kind === "command" && { command: ask.name }) };
  keepForCaller(tx, entry, reply, askedUnder);
  keepExchange(tx, entry, reply);
  const run = "run" in entry.progress ? entry.progress.run : null;
  const told = isRepeat(tx, entry, reply) ? entry : say(tx, entry, ...before, reply);
  return { ...told, progress: { phase: "showing", run, ending: reply.ending } };
}

export function refuse(tx: Transaction, entry: OpenEntry, reason: Reason): Showing {
  return end(tx, entry, notice(tx, "refused", reason));
}

/** Settles an entry with nothing shown. */
export function settleUnseen({ nowMs }: Transaction, entry: OpenEntry, ending: Ending): SettledEntry {
  return settle({ ...entry, delivery: NO_MESSAGES }, { run: null, ending }, null, nowMs);
}

/** Where no notice can or should be shown. */
export function refuseUnseen(tx: Transaction, entry: OpenEntry, reason: Reason): SettledEntry {
  return settleUnseen(tx, entry, { outcome: "refused", reason });
}

/** Nothing is sent to its room, but a caller who comes for the reply is told. */
export function leaveToOperator(tx: Transaction, entry: OpenEntry, reason: "wedged" | "restored"): SettledEntry {
  const reply = notice(tx, "needs-operator", reason);
  keepForCaller(tx, entry, reply);
  alert(tx, reason, entry.room);
  return settleUnseen(tx, entry, reply.ending);
}

export function placeOf({ tenant, payloads }: Transaction, entry: OpenEntry): Place {
  return { channel: tenant.channel(entry.room), address: payloads.get(entry, "address").address };
}

/** Null once every message is shown. A channel that can post `text` at once does so in place of a placeholder. */
export function sendTask(tx: Transaction, entry: OpenEntry, text?: string): SendTask | null {
  const next = nextMessage(entry.delivery);
  if (!next) return null;
  const { index, message } = next;
  const content = tx.payloads.get(entry, "address").rendered?.[index];
  const doubtSinceMs = mayHaveStraySlot(message) ? entry.admittedAtMs : null;
  const send = nextSend(message, content, { tag: `${entry.key}-${index}`, doubtSinceMs, text });
  return {
    ...send,
    ...placeOf(tx, entry),
    revision: message.wanted,
    clearsTyping: index === 0 && message.slot === null && mayShowTyping(tx, entry),
  };
}

/** An indicator that does not fade. No step records that it showed one, so this goes by how long the call has taken. */
function mayShowTyping({ tenant, nowMs }: Transaction, { room, billedAtMs = nowMs }: OpenEntry): boolean {
  const sender = tenant.sender(room);
  return sender.clearTyping !== undefined && nowMs - billedAtMs >= typingAfterMs(sender);
}

/** A lost lease, while a text that comes before the ending was being sent. That never parks the entry. */
export function abandonProvisional<Of extends OpenEntry>(entry: Of, nowMs: number): Of {
  return { ...entry, delivery: abandonSend(entry.delivery, nowMs).delivery };
}

/** Message ids do not carry over to the new chat, so nothing there can be replied to. */
export function followRoom({ payloads }: Transaction, entry: OpenEntry, room: string): void {
  const payload = payloads.get(entry, "address");
  payloads.put(entry, { ...payload, address: { ...payload.address, room, thread: null, replyTo: null } });
}

function keepForCaller(
  { tenant, mailbox, effects, nowMs }: Transaction,
  entry: OpenEntry,
  reply: Reply,
  askedUnder?: string,
): void {
  if (!tenant.collectsReplies(entry.room)) return;
  const { room, bill, decision } = entry;
  // A turn that follows a decision began with a paid call.
  const mayBeBilled = Boolean(bill?.calls.length || decision);
  const completion = room === API_ROOM && { usage: usageOf(bill), mayBeBilled };
  const own = entry.standsFor ?? entry.key;
  for (const key of new Set([own, askedUnder ?? own])) {
    mailbox.put(key, completion ? { ...reply, completion } : reply, nowMs + MAILBOX_KEPT_MS);
    effects.collectable.push(key);
  }
}

function recordShown(tx: Transaction, before: Showing, result: SendResult, revision?: number): Entry {
  if (result.kind === "withdrawn") return withdraw(before);
  if (result.kind === "moved") followRoom(tx, before, result.room);
  const change = recordSend(before.delivery, result, tx.nowMs, revision);
  const entry = { ...before, delivery: change.delivery };
  if (change.next === "continue") {
    const hasJustShownAll = hasOnlyRepeats(entry.delivery) && !hasOnlyRepeats(before.delivery);
    return waiting(tx, hasJustShownAll ? leaveLane(tx, entry) : doubtAudience(tx, entry, change.waitMs), change.waitMs);
  }
  if (CLOSES_ROOM.includes(change.fault)) tx.closedRooms.add(entry.room);
  return settle(entry, entry.progress, change.fault, tx.nowMs);
}

/** The next question need not wait for an answer that is only being repeated. */
function leaveLane(tx: Transaction, entry: Showing): Showing {
  if (entry.workflow !== "chat") return entry;
  const { goesAhead, ...left } = entry;
  tx.entries.put(left);
  tx.entries.move(entry.id, `repeating ${entry.id}`);
  wakeNextInLane(tx, entry.lane);
  return left;
}

/** Whoever deletes a question does not want its answer in front of the room. */
function withdraw(entry: Showing): Showing {
  const ending: Ending = isAnswer(entry) ? { outcome: "cancelled", reason: "stopped" } : entry.progress.ending;
  return { ...entry, delivery: NO_MESSAGES, progress: { ...entry.progress, ending } };
}

function doubtAudience({ tenant, nowMs }: Transaction, entry: Showing, waitMs: number): Showing {
  const { failures, startedAtMs } = entry.delivery;
  const isHeldUp = failures > 0 && nowMs + waitMs - startedAtMs > AUDIENCE_KNOWN_MS;
  return isHeldUp && isAnswer(entry) && tenant.sender(entry.room).hidesAudience
    ? { ...entry, progress: { ...entry.progress, unprobed: true } }
    : entry;
}

/** A job's report is as much the team's own as a model's answer. */
function isAnswer(entry: Showing): boolean {
  return (entry.kind === "turn" || "follows" in entry) && entry.progress.ending.outcome === "answered";
}

/** Before an answer is sent again. Its room may have been opened to others since it was asked for. */
function reprobeTask(tx: Transaction, entry: OpenEntry): ProbeTask {
  const speaker = tx.payloads.get(entry, "ask").speakerId;
  return { kind: "probe", ...placeOf(tx, entry), probing: { speaker, room: true } };
}

/** An audience that is not allowed parks the answer again. */
function recordReprobe(tx: Transaction, entry: Showing, result: Probed): Entry {
  // A probe posts nothing, so a lost reply leaves no doubt about the answer.
  if (result.kind === "unknown") return recordShown(tx, entry, { ...result, kind: "deferred" });
  if (result.kind !== "reachable") return recordShown(tx, entry, result);
  const refusal = audienceRefusal(result.exposures, tx.tenant.allowedIn(entry.room));
  return refusal
    ? settle(entry, entry.progress, refusal, tx.nowMs)
    : { ...entry, progress: { ...entry.progress, unprobed: undefined } };
}
