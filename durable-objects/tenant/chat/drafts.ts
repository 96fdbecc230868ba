// The journal's part in showing an answer while it is written. It posts the placeholder when the call has its first
// words, and learns at the end whether every draft has landed. The Call object sends them: see durable-objects/drafts.ts.

import type { DraftsEnd } from "../../../shared/domain/chat/run.ts";
import {
  type Delivery,
  endDrafts,
  holdEnding,
  recordOnlyTry,
  revise,
  startDrafts,
} from "../../../shared/domain/entry/delivery.ts";
import type { ChatEntry } from "../../../shared/domain/entry/entry.ts";
import { LEASE_MS } from "../../../shared/domain/util/limits.ts";
import type { Drafting, ReportOf } from "../../../shared/protocol/tasks.ts";
import { followRoom, placeOf } from "../engine/delivery.ts";
import type { Transaction } from "../engine/transaction.ts";
import { resumeAsking } from "./outage.ts";

/** Only where a message can be edited and somebody is waiting, and not once the room has failed to take a post. */
export function draftingOf(tx: Transaction, entry: ChatEntry): Drafting | undefined {
  const { tenant, nowMs } = tx;
  const [first] = entry.delivery.messages;
  if (tenant.config.chat?.stream === false || entry.liveCheck || first?.slot === null) return undefined;
  const place = placeOf(tx, entry);
  if (place.address.schedule || !tenant.sender(entry.room).draftLimits) return undefined;
  return { ...place, slot: first?.drafts === "sending" ? first.slot : null, untilMs: nowMs + LEASE_MS };
}

/** The call has a draft to show. A message that stands already is its slot. */
export function giveSlot({ nowMs }: Transaction, entry: ChatEntry<"running">): ChatEntry<"running" | "signalling"> {
  const { delivery, progress } = entry;
  if (delivery.messages.length > 0) return { ...entry, delivery: startDrafts(delivery) };
  return {
    ...entry,
    delivery: revise(delivery, 1, null, nowMs),
    progress: { phase: "signalling", run: progress.run, resumeAtMs: nowMs, isForDrafts: true },
  };
}

/** The placeholder is worth one try. Without it, the answer is shown when it is whole. */
export function recordSlot(tx: Transaction, entry: ChatEntry<"signalling">, { result, revision }: ReportOf<"send">) {
  if (result.kind === "moved") followRoom(tx, entry, result.room);
  const delivery = recordOnlyTry(entry.delivery, result, tx.nowMs, revision);
  return resumeAsking(tx, { ...entry, delivery: startDrafts(delivery) });
}

export function afterDrafts({ nowMs }: Transaction, { delivery }: ChatEntry, end: DraftsEnd): Delivery {
  return holdEnding(endDrafts(delivery, end.draftsLanded ?? false), end.draftsHeldMs, nowMs);
}
