import {
  addPiece,
  askFromText,
  awaitsMorePieces,
  groupOf,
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
  keepsOrder,
  laneOf,
  noticeLaneOf,
} from "../../../shared/domain/entry/admission.ts";
import type { OpenEntry, Refusal } from "../../../shared/domain/entry/entry.ts";
import { predates } from "../../../shared/domain/entry/resolution.ts";
import { splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import { PLAYGROUND } from "../engine/config.ts";
import { notice, settleUnseen } from "../engine/delivery.ts";
import type { Journal } from "../engine/journal.ts";
import type { Enqueued } from "../jobs/enqueue.ts";
import { stopLane } from "./commands.ts";

const ACCEPTED: Admission = { kind: "accepted" };

export function admit(journal: Journal, room: string, message: Message): Admission {
  const known = journal.acts.get(actKey(message.act));
  if (known) return { kind: known.fingerprint === fingerprint(journal, message) ? "duplicate" : "conflict" };

  if (journal.setup.config.isLeaving)
    return { kind: "declined", reason: "suspended", notice: notice(journal, "refused", "suspended").text };

  const gathered = message.piece && admitPiece(journal, room, message);
  return gathered ?? (message.addressed ? enter(journal, room, message, []) : { kind: "ignored" });
}

/** Null when the message stands alone. */
function admitPiece(journal: Journal, room: string, message: Message): Admission | null {
  const { act, ask, piece } = message;
  const speaker = `${laneOf(room, message)} ${speakerKey(journal, room, message)} `;
  const name = speaker + groupOf(message);
  const waiting = journal.gatherings.names(speaker);
  const held = waiting.includes(name) ? journal.gatherings.get(name, 0) : null;
  const before = mayContinue(message) ? held : null;
  const isBarePicture = piece?.of === "album" && ask.kind === "question" && ask.text === "";
  // A late picture adds nothing to an album that has been answered.
  if (held?.acts.includes(act) || (isBarePicture && journal.acts.get(actKey(piece.albumAct)))) {
    return { kind: "duplicate" };
  }
  if (message.addressed && !before) {
    // What its speaker sent earlier goes into the lane first.
    for (const earlier of waiting) admitMultipart(journal, earlier);
  }
  if (!before && !awaitsMorePieces(message)) return null;
  return hold(
    journal,
    name,
    addPiece(before, room, message, journal.setup.config.limits.question_bytes, journal.nowMs),
  );
}

export function admitMultipart(journal: Journal, name: string, multipart = journal.gatherings.get(name, 0)): void {
  journal.gatherings.delete(name);
  if (!multipart?.whole.addressed) return;
  const { room, whole, acts } = multipart;
  enter(journal, room, whole, whole.piece?.of === "album" ? [...acts, whole.piece.albumAct] : acts);
}

function hold(journal: Journal, name: string, multipart: MultipartMessage): Admission {
  if (multipart.dueAtMs <= journal.nowMs) {
    admitMultipart(journal, name, multipart);
  } else {
    journal.gatherings.put(name, multipart, multipart.dueAtMs);
    journal.dueAt(multipart.dueAtMs);
  }
  return ACCEPTED;
}

function enter(journal: Journal, room: string, message: Message, otherActs: string[]): Admission {
  const { ask, address, conversational } = message;
  const { limits } = journal.setup.config;
  const lane = laneOf(room, message);
  const channel = journal.setup.channel(room);
  const closed = journal.setup.config.suspension === "suspended" ? "suspended" : null;
  const unfit =
    closed ??
    audienceRefusal(message.exposures ?? [], journal.setup.allowedIn(room)) ??
    contentRefusal(ask, limits) ??
    (predates(journal.restoration, message.sentAtMs) ? "before-restore" : null);
  const overheard = message.addressed === "if-ongoing";
  if (overheard && (unfit || !isOngoing(journal, lane))) return { kind: "ignored" };

  const speakerId = message.speaker?.id ?? null;
  // A schedule cannot know whether its room still exists, or who has been let in.
  const unchecked =
    channel.probe && (channel.hidesAudience || address.schedule)
      ? { speaker: speakerId, room: speakerId === null }
      : undefined;
  const facts = {
    speakerId,
    speakerName: message.speaker?.name ?? null,
    inPrivate: message.private === true,
    overheard,
    unchecked,
  };
  const record = (home: string, reply?: Reply): OpenEntry => {
    const key = actKey(message.act);
    const kind = ask.kind === "question" ? "turn" : "command";
    const entry = journal.append({ key, kind, room, lane: home, speaker: speakerKey(journal, room, message) });
    const print = fingerprint(journal, message);
    for (const act of [message.act, ...otherActs]) journal.acts.claim(actKey(act), entry.id, print);
    journal.spool.put(entry.id, { address, conversational, ...facts, ask, reply });
    return entry;
  };

  // A /stop acts at once unless its speaker has to be looked up first, and then it is a command like any other.
  const isStop = ask.kind === "command" && ask.name === "stop" && !unchecked && !unfit;
  const stopped = isStop ? stopLane(journal, lane) : 0;
  if (stopped > 0) {
    record(lane, answer(stoppedNotice(stopped)));
    return ACCEPTED;
  }

  const home = keepsOrder(ask) && !unfit ? lane : besideLane(lane);
  const inTenant = journal.entries.openCount;
  const crowded = crowdingRefusal({ inLane: journal.entries.countInLane(home), inTenant }, limits);
  const refusal = unfit ?? crowded;
  if (refusal && channel.collection) {
    return { kind: "declined", reason: refusal, notice: notice(journal, "refused", refusal).text };
  }
  if (crowded) turnAway(journal, home, crowded, record);
  else record(home, unfit ? notice(journal, "refused", unfit) : undefined);
  return ACCEPTED;
}

function isOngoing({ entries, threads, nowMs }: Journal, lane: string): boolean {
  return entries.countInLane(lane) > 0 || threads.get(lane, nowMs) !== null;
}

/** The first message past a limit gets a notice. A notice for each would be a flood of our own. */
function turnAway(
  journal: Journal,
  fullLane: string,
  reason: Refusal,
  record: (lane: string, reply?: Reply) => OpenEntry,
): void {
  const { entries, setup } = journal;
  const noticeLane = noticeLaneOf(fullLane);
  const last = entries.lastInLane(fullLane);
  if (
    last?.saidFull ||
    entries.countInLane(noticeLane) > 0 ||
    entries.openCount >= 2 * setup.config.limits.open_per_tenant
  ) {
    journal.save(settleUnseen(journal, record(noticeLane), reason));
    return;
  }
  if (last) entries.put({ ...last, saidFull: true });
  journal.alarm(reason, record(noticeLane, notice(journal, "refused", reason)).room);
}

/** By channel and not by room, so that an allowance follows its person from room to room. */
function speakerKey({ vault }: Journal, room: string, { speaker }: Message): string | null {
  return speaker && vault.fingerprint([splitRoomName(room).channel, speaker.id]);
}

function fingerprint({ vault }: Journal, { ask, address, speaker }: Message): string {
  return vault.fingerprint([ask, address.room, address.thread, speaker?.id]);
}

export const playgroundAct = (requestId: string) => `playground:${requestId}`;

export function askInPlayground(
  journal: Journal,
  asked: { request_id: string; thread: string; text: string },
): Enqueued {
  if (!journal.setup.config.chat) return { problem: "The tenant only runs jobs, so it has nobody to talk to." };
  const act = playgroundAct(asked.request_id);
  const admission = admit(journal, PLAYGROUND, {
    act,
    address: { room: "playground", thread: asked.thread, replyTo: asked.request_id, collectOnly: true },
    conversational: true,
    speaker: null,
    private: true,
    addressed: true,
    ask: askFromText(asked.text),
  });
  if (admission.kind === "declined") return { problem: admission.notice };
  const entry = admission.kind === "conflict" ? undefined : journal.acts.get(actKey(act))?.entry;
  return entry === undefined ? { problem: "That request_id was already used for another question." } : { entry };
}
