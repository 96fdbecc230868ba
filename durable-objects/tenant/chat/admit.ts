// Takes a chat message into the journal, once. What can be refused is refused here, and a message that its channel split
// up is put together first.

import { tokenActor } from "../../../shared/domain/chat/approval.ts";
import { uploaded, withFiles } from "../../../shared/domain/chat/attachments.ts";
import {
  addPiece,
  asFormerlyRead,
  askFromText,
  awaitsMorePieces,
  groupOf,
  jobToStop,
  type Message,
  type MultipartMessage,
  mayContinue,
} from "../../../shared/domain/chat/message.ts";
import { answer, type Reply, stoppedNotice } from "../../../shared/domain/chat/notices.ts";
import {
  type Admission,
  actKey,
  audienceRefusal,
  besideLane,
  contentRefusal,
  crowdingRefusal,
  firstLaneOf,
  keepsOrder,
  laneOf,
  noticeLaneOf,
  playgroundAct,
} from "../../../shared/domain/entry/admission.ts";
import { type Entry, NEWLY_QUEUED, type OpenEntry, type Refusal } from "../../../shared/domain/entry/entry.ts";
import { asBystander, FLOOD } from "../../../shared/domain/entry/flood.ts";
import { predates } from "../../../shared/domain/entry/resolution.ts";
import { API_ROOM, splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import { PLAYGROUND } from "../engine/config.ts";
import { notice, refuse, refuseUnseen } from "../engine/delivery.ts";
import { alert, append, save, type Transaction, wakeBy } from "../engine/transaction.ts";
import type { Enqueued } from "../jobs/enqueue.ts";
import { decideInChat, findApproval } from "./approvals.ts";
import { asLatePiece, claimUploads } from "./attachments.ts";
import { awaitForwards, joinForward } from "./forwards.ts";
import { howToStopJobs } from "./jobs.ts";
import { type Asker, askAgain, findRetry } from "./retry.ts";
import { keyOfSpeaker, noteSpeaker } from "./speakers.ts";
import { stopQuestions } from "./stop.ts";

const ACCEPTED: Admission = { kind: "accepted" };
const LANE_HEAD = 40;

export function admit(tx: Transaction, room: string, message: Message): Admission {
  const known = tx.acts.get(actKey(message.act));
  if (known) {
    const readings = [message.ask, asFormerlyRead(message.ask)];
    const isSame = readings.some((ask) => known.fingerprint === fingerprint(tx, { ...message, ask }));
    return { kind: isSame ? "duplicate" : "conflict" };
  }

  if (tx.tenant.config.isLeaving)
    return { kind: "declined", reason: "suspended", notice: notice(tx, "refused", "suspended").text };

  const gathered = message.piece && admitPiece(tx, room, message);
  return gathered ?? (message.addressed ? enter(tx, room, message, []) : { kind: "ignored" });
}

function enter(tx: Transaction, room: string, message: Message, otherActs: string[]): Admission {
  const { ask, address, conversational } = message;
  const { limits } = tx.tenant.config;
  const lane = laneOf(room, message);
  const channel = tx.tenant.sender(room);
  const closed = tx.tenant.config.suspension === "suspended" ? "suspended" : null;
  const unfit =
    closed ??
    audienceRefusal(message.exposures ?? [], tx.tenant.allowedIn(room)) ??
    contentRefusal(ask, limits) ??
    (predates(tx.restoration ?? tx.tenant.config.restoration, message.sentAtMs, message.isUndated)
      ? "before-restore"
      : null);
  const overheard = message.addressed === "if-ongoing";
  if (overheard && (unfit || !isOngoing(tx, lane))) return { kind: "ignored" };

  const speakerId = message.speaker?.id ?? null;
  // A schedule cannot know whether its room still exists, or who has been let in.
  const unchecked =
    channel.probe && (channel.hidesAudience || address.schedule)
      ? { speaker: speakerId, room: speakerId === null }
      : undefined;
  const facts = {
    speakerId,
    speakerName: message.speaker?.name ?? null,
    isSpeakerShared: message.speaker?.isShared,
    actor: ask.kind === "command" && message.token !== undefined ? tokenActor(message.token) : undefined,
    inPrivate: message.private === true,
    overheard,
    unchecked,
  };
  const speaker = speakerKey(tx, room, message);
  const addEntry = (home: string, reply?: Reply, goesAhead = false): OpenEntry => {
    const key = actKey(message.act);
    const otherKeys = otherActs.map(actKey).filter((other) => other !== key);
    const kind = ask.kind === "question" ? "turn" : "command";
    const draft = { workflow: "chat", kind, key, room, lane: home, speaker, terms: message.terms } as const;
    const entry = append(
      tx,
      { ...draft, ...(otherKeys.length > 0 && { otherKeys }), ...(goesAhead && { goesAhead }), progress: NEWLY_QUEUED },
      fingerprint(tx, message),
    );
    tx.payloads.put(entry, { address, conversational, ...facts, ask, reply });
    if (message.awaitsForwards && home === lane) awaitForwards(tx, entry, message);
    claimUploads(tx, entry, ask);
    noteSpeaker(tx, speaker, room, message);
    return entry;
  };

  // A /stop acts at once unless its speaker has to be looked up first, and then it is a command like any other.
  const isStop = ask.kind === "command" && ask.name === "stop" && jobToStop(ask) === null && !unchecked && !unfit;
  const stopped = isStop ? stopQuestions(tx, { room, lane, speaker, address }) : 0;
  if (stopped > 0) {
    addEntry(lane, answer(stoppedNotice(tx.tenant.words, stopped), howToStopJobs(tx, room)));
    return ACCEPTED;
  }

  const sequel = unfit ? null : sequelOf(tx, { room, lane, speaker }, message);
  const home = sequel && "of" in sequel ? firstLaneOf(sequel.of) : keepsOrder(ask) && !unfit ? lane : besideLane(lane);
  const inTenant = tx.entries.openCount;
  const inLane = tx.entries.countInLane(home);
  const bystander = speaker === null ? null : bystanderIn(tx, home, inLane, speaker);
  // An API request has a lane to itself, so all that its speaker has open counts as its lane.
  const ofSpeaker = room === API_ROOM && speaker !== null ? tx.entries.countOfSpeaker(speaker) : 0;
  const crowded = crowdingRefusal({ inLane: bystander ? 0 : Math.max(inLane, ofSpeaker), inTenant }, limits);
  const refusal = unfit ?? crowded;
  if (refusal && (channel.collection || message.isPress)) {
    return { kind: "declined", reason: refusal, notice: notice(tx, "refused", refusal).text };
  }
  if (sequel && "reason" in sequel && message.isPress) return { kind: "declined", ...sequel };
  // A program is promised its thread's answers in order.
  const goesAhead = bystander?.goesAhead && !channel.collection;
  if (crowded) turnAway(tx, home, crowded, addEntry);
  else if (!sequel) addEntry(home, unfit ? notice(tx, "refused", unfit) : undefined, goesAhead);
  else if ("of" in sequel) sequel.start({ key: actKey(message.act), fingerprint: fingerprint(tx, message) });
  else
    addEntry(
      home,
      { ending: { outcome: "refused", reason: sequel.reason }, text: sequel.notice, notes: [] },
      goesAhead,
    );
  return message.isPress && sequel ? { kind: "accepted", notice: sequel.notice } : ACCEPTED;
}

/** A command that carries an earlier turn on, or why it does not. `notice` is for whoever sent it. */
type Sequel = { notice: string } & ({ of: Entry; start(asker: Asker): void } | { reason: Refusal });

function sequelOf(tx: Transaction, from: Pick<Entry, "room" | "lane" | "speaker">, message: Message): Sequel | null {
  const { ask, address, isPress } = message;
  const { words } = tx.tenant;
  if (ask.kind !== "command") return null;
  const { name, argument } = ask;
  if (name === "retry") {
    const failed = findRetry(tx, from, argument, isPress);
    if (typeof failed === "string") return { reason: "not-retryable", notice: failed };
    // The reply goes to the message that asked for it. A button is under the first reply, so that is the question.
    const question = isPress ? failed.question : { ...failed.question, address };
    return {
      of: failed.entry,
      notice: words("trying_again"),
      start: (asker) => askAgain(tx, failed.entry, question, asker),
    };
  }
  if (name !== "approve" && name !== "deny") return null;
  const pending = findApproval(tx, from.room, from.lane, message, argument);
  if (typeof pending === "string") return { reason: "not-decided", notice: pending };
  const start = (asker: Asker) => {
    // A job is put down to its approver.
    noteSpeaker(tx, from.speaker, from.room, message);
    decideInChat(tx, pending, name, { ...from, message }, asker);
  };
  return { of: pending.entry, notice: words(name === "approve" ? "approved" : "denied"), start };
}

/** A lane may be allowed thousands, so its head is read first, and the rest only for somebody who may pass it. */
function bystanderIn({ entries, tenant }: Transaction, lane: string, count: number, speaker: string) {
  const { limits } = tenant.config;
  if (count < Math.min(FLOOD, limits.open_per_lane)) return null;
  const atHead = asBystander(entries.inLane(lane, LANE_HEAD), speaker, limits);
  return atHead && count > LANE_HEAD ? asBystander(entries.inLane(lane), speaker, limits) : atHead;
}

function isOngoing({ entries, threads, nowMs }: Transaction, lane: string): boolean {
  return entries.countInLane(lane) > 0 || threads.get(lane, nowMs) !== null;
}

/** The notice is shown from beside the full lane. Notices have a limit too, or they would be a flood of our own. */
function turnAway(tx: Transaction, fullLane: string, reason: Refusal, addEntry: (lane: string) => OpenEntry): void {
  const { entries, tenant } = tx;
  const { open_per_lane, open_per_tenant } = tenant.config.limits;
  const noticeLane = noticeLaneOf(fullLane);
  const hasRoom = entries.countInLane(noticeLane) < open_per_lane && entries.openCount < 2 * open_per_tenant;
  const entry = addEntry(noticeLane);
  const told = hasRoom ? refuse(tx, entry, reason) : null;
  const isShown = told !== null && told.delivery.messages.length > 0;
  if (isShown) alert(tx, reason, entry.room);
  save(tx, isShown ? told : refuseUnseen(tx, entry, reason));
}

/** Null when the message stands alone. */
function admitPiece(tx: Transaction, room: string, message: Message): Admission | null {
  const { act, ask, piece } = message;
  const speaker = `${laneOf(room, message)} ${speakerKey(tx, room, message)} `;
  const name = speaker + groupOf(message);
  const waiting = tx.multiparts.names(speaker);
  const held = waiting.includes(name) ? tx.multiparts.get(name, 0) : null;
  const before = mayContinue(message) ? held : null;
  const isBarePicture = piece?.of === "album" && ask.kind === "question" && ask.text === "";
  if (held?.acts.includes(act)) return { kind: "duplicate" };
  const joins = () =>
    message.awaitsForwards && joinForward(tx, laneOf(room, message), message, fingerprint(tx, message));
  if (isBarePicture && tx.acts.get(actKey(piece.albumAct)))
    return joins() ? ACCEPTED : enter(tx, room, asLatePiece(message), []);
  if (message.addressed && !before) {
    // What its speaker sent earlier goes into the lane first.
    for (const earlier of waiting) admitMultipart(tx, earlier);
  }
  if (!before && joins()) return ACCEPTED;
  if (!before && !awaitsMorePieces(message)) return null;
  return keepPieces(tx, name, addPiece(before, room, message, tx.tenant.config.limits.question_bytes, tx.nowMs));
}

export function admitMultipart(tx: Transaction, name: string, multipart = tx.multiparts.get(name, 0)): void {
  tx.multiparts.delete(name);
  if (!multipart?.whole.addressed) return;
  const { room, whole, acts } = multipart;
  enter(tx, room, whole, whole.piece?.of === "album" ? [...acts, whole.piece.albumAct] : acts);
}

function keepPieces(tx: Transaction, name: string, multipart: MultipartMessage): Admission {
  if (multipart.dueAtMs <= tx.nowMs) {
    admitMultipart(tx, name, multipart);
  } else {
    tx.multiparts.put(name, multipart, multipart.dueAtMs);
    wakeBy(tx, multipart.dueAtMs);
  }
  return ACCEPTED;
}

function speakerKey(tx: Transaction, room: string, { speaker }: Message): string | null {
  return speaker && keyOfSpeaker(tx, `${splitRoomName(room).channel}:${speaker.id}`);
}

function fingerprint({ vault }: Transaction, { ask, address, speaker }: Message): string {
  // Two deliveries of one message may differ in what they say of its surroundings.
  const said = ask.kind === "question" ? { ...ask, context: undefined } : ask;
  return vault.fingerprint([said, address.room, address.thread, speaker?.id]);
}

export function askInPlayground(
  tx: Transaction,
  asked: { request_id: string; thread: string; text: string; files?: { name: string; type?: string }[] },
  token: string,
): Enqueued {
  if (!tx.tenant.config.chat) return { problem: "The tenant only runs jobs, so it has nobody to talk to." };
  const act = playgroundAct(asked.request_id);
  const ask = askFromText(asked.text);
  const uploads = asked.files?.map(({ name, type }, index) => uploaded(act, index, name, type));
  const admission = admit(tx, PLAYGROUND, {
    act,
    address: { room: "playground", thread: asked.thread, replyTo: asked.request_id, collectOnly: true },
    conversational: true,
    speaker: null,
    token,
    private: true,
    addressed: true,
    ask: ask.kind === "question" ? { ...ask, ...withFiles(uploads) } : ask,
  });
  if (admission.kind === "declined") return { problem: admission.notice };
  const entry = admission.kind === "conflict" ? undefined : tx.acts.get(actKey(act))?.entry;
  return entry === undefined ? { problem: "That request_id was already used for another question." } : { entry };
}
