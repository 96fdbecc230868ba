// A room that has refused a message, on a channel that cannot be asked whether it still would. A turn there posts its
// placeholder first, and is paid for only once that stands. So does every `/job`, in any room.

import { PLACEHOLDER } from "../../../shared/channels/channel.ts";
import { answer } from "../../../shared/domain/chat/notices.ts";
import { recordSend } from "../../../shared/domain/entry/delivery.ts";
import type { ChatEntry, Entry } from "../../../shared/domain/entry/entry.ts";
import type { ReportOf } from "../../../shared/protocol/tasks.ts";
import { followRoom, refuseUnseen, say, settleUnseen } from "../engine/delivery.ts";
import { alert, type Transaction, waiting } from "../engine/transaction.ts";
import { resumeAsking } from "./outage.ts";

/** A turn that has a message standing needs only to edit it. */
export function needsTrialPost({ closedRooms, tenant }: Transaction, { kind, room, delivery }: ChatEntry): boolean {
  const isInClosedRoom = kind === "turn" && closedRooms.has(room);
  return isInClosedRoom && tenant.sender(room).hidesRestrictions === true && !delivery.messages[0]?.slot;
}

export function startTrialPost(tx: Transaction, entry: ChatEntry<"queued">): ChatEntry<"signalling"> {
  const progress = { phase: "signalling", run: null, resumeAtMs: tx.nowMs, isTrial: true } as const;
  return { ...say(tx, entry, answer(PLACEHOLDER)), progress };
}

export function recordTrialPost(
  tx: Transaction,
  before: ChatEntry<"signalling">,
  { result, revision }: ReportOf<"send">,
): Entry {
  if (result.kind === "withdrawn") return settleUnseen(tx, before, { outcome: "cancelled", reason: "stopped" });
  if (result.kind === "moved") followRoom(tx, before, result.room);
  const change = recordSend(before.delivery, result, tx.nowMs, revision);
  const entry = { ...before, delivery: change.delivery };
  if (change.next === "park") {
    alert(tx, change.fault, entry.room);
    return refuseUnseen(tx, entry, change.fault);
  }
  if (result.kind !== "opened") return waiting(tx, entry, change.waitMs);
  tx.closedRooms.delete(entry.room);
  return resumeAsking(tx, entry);
}
