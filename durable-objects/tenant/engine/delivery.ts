import { noticeFor, type Reply } from "../../../shared/domain/chat/notices.ts";
import {
  mayHaveStraySlot,
  nextPart,
  recordSend,
  type SendResult,
  startDelivery,
} from "../../../shared/domain/entry/delivery.ts";
import {
  type Ending,
  type Entry,
  type OpenEntry,
  type Progress,
  type Reason,
  settle,
} from "../../../shared/domain/entry/entry.ts";
import { MAILBOX_KEPT_MS } from "../../../shared/domain/util/limits.ts";
import type { Place, SendTask } from "../../../shared/protocol/tasks.ts";
import type { Addressed } from "../store/payloads.ts";
import type { Journal } from "./journal.ts";

export type Showing = Extract<Progress, { phase: "showing" }>;
type Unanswered = Exclude<Ending["outcome"], "answered">;

export function notice(journal: Journal, outcome: Unanswered, reason: Reason): Reply {
  return { ending: { outcome, reason }, text: noticeFor(reason, journal.setup.config.limits), notes: [] };
}

export function placeOf(journal: Journal, entry: OpenEntry, { address }: Addressed): Place {
  return { channel: journal.setup.channelConfig(entry.room), address };
}

/** Gives the entry its one ending. The parts are rendered now, so that every attempt shows the same ones. */
export function end(
  journal: Journal,
  entry: OpenEntry,
  payload: Addressed,
  reply: Reply,
): OpenEntry & { progress: Showing } {
  const channel = journal.setup.channel(entry.room);
  const parts = channel.render(reply, payload.address);
  journal.spool.put(entry.id, { ...payload, parts });
  if (channel.collection) {
    const key = entry.standsFor ?? entry.key;
    journal.mailbox.put(key, reply, journal.nowMs + MAILBOX_KEPT_MS);
    journal.effects.collectable.push(key);
  }
  const delivery = startDelivery(parts.length, channel.delivery === "edit" ? null : entry.key, journal.nowMs);
  const run = "run" in entry.progress ? entry.progress.run : null;
  return { ...entry, progress: { phase: "showing", run, ending: reply.ending, delivery } };
}

/** Null once every part is shown. */
export function sendTask(journal: Journal, entry: OpenEntry, { delivery }: Showing): SendTask | null {
  const next = nextPart(delivery);
  if (!next) return null;
  const { index, part } = next;
  const payload = journal.spool.get(entry.id);
  const place = placeOf(journal, entry, payload);
  if (part.slot !== null) {
    return {
      kind: "fill",
      ...place,
      filling: { slot: part.slot, content: payload.parts?.[index], plain: part.plain },
    };
  }
  const doubtSinceMs = mayHaveStraySlot(part) ? entry.admittedAtMs : null;
  return { kind: "open", ...place, opening: { tag: tagOf(entry, index), doubtSinceMs } };
}

export function recordSendResult(journal: Journal, entry: OpenEntry, progress: Showing, result: SendResult): Entry {
  if (result.kind === "moved") follow(journal, entry, result.room);
  const change = recordSend(progress.delivery, result, journal.nowMs);
  const showing = { ...progress, delivery: change.delivery };
  if (change.next === "continue") return journal.waiting({ ...entry, progress: showing }, change.waitMs);
  if (["room-closed", "channel-credential", "channel-down"].includes(change.fault)) journal.closedRooms.add(entry.room);
  return settle(entry, showing, change.fault, journal.nowMs);
}

/** Refuses an entry where no notice can or should be shown. */
export function settleUnseen(journal: Journal, entry: OpenEntry, reason: Reason): Entry {
  return settleWithout(journal, entry, { outcome: "refused", reason });
}

/** Settles an entry with nothing shown. */
export function settleWithout({ nowMs }: Journal, entry: OpenEntry, ending: Ending): Entry {
  return settle(entry, { run: null, ending, delivery: startDelivery(0, null, nowMs) }, null, nowMs);
}

export function tagOf({ key }: OpenEntry, part: number): string {
  return `${key}-${part}`;
}

/** Message ids do not carry over to the new chat, so nothing there can be replied to. */
export function follow(journal: Journal, entry: OpenEntry, room: string): void {
  const payload = journal.spool.get(entry.id);
  journal.spool.put(entry.id, { ...payload, address: { ...payload.address, room, thread: null, replyTo: null } });
}
