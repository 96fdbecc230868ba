// Showing a text in a room once. Each message is posted as a placeholder and then edited, because an edit is safe to
// repeat and a post is not.

import { backoffMs, DAY_MS, MINUTE_MS } from "../util/limits.ts";

/** How much of a part its readers may already have seen, from least to most. */
export const EVIDENCE = ["pending", "unsent", "uncertain", "delivered"] as const;
export type Evidence = (typeof EVIDENCE)[number];

/** An attempt speaks only for itself, so evidence never falls: a refused retry does not undo a doubtful send. */
export function join(known: Evidence, learned: Evidence): Evidence {
  return EVIDENCE.indexOf(learned) > EVIDENCE.indexOf(known) ? learned : known;
}

export function mayHaveBeenSeen(evidence: Evidence): boolean {
  return join(evidence, "uncertain") === evidence;
}

const MAX_LOST_SLOTS = 3;
/** Our own restarts come in runs and seldom leave a placeholder, so they are allowed more. */
const MAX_ABANDONED_OPENS = 10;

type SendRefusal = "room-closed" | "channel-credential" | "send-refused";
export type AudienceRefusal = "room-shared" | "speaker-outside";
export type DeliveryFault =
  SendRefusal | AudienceRefusal | "slots-lost" | "slot-vanished" | "channel-down" | "restored" | "wedged";

/** What one attempt to reach a room proved. */
export type SendResult =
  | { kind: "opened"; slot: string }
  | { kind: "done" }
  /** Provably not sent, and worth another try. */
  | { kind: "deferred"; retryAfterMs?: number }
  | { kind: "unformattable" }
  | { kind: "slot-gone" }
  | { kind: "moved"; room: string }
  | { kind: "refused"; cause: SendRefusal }
  /** It may be visible already, or may yet become so. */
  | { kind: "unknown"; retryAfterMs?: number };

export interface OutgoingMessage {
  /** About the text, not about its placeholder. */
  evidence: Evidence;
  slot: string | null;
  /** Placeholders that may be standing somewhere, or that vanished. */
  lostSlots: number;
  /** Steps that went silent while they were to post a placeholder. */
  abandonedOpens: number;
  plain: boolean;
}

export interface Delivery {
  parts: OutgoingMessage[];
  startedAtMs: number;
  failures: number;
}

type DeliveryChange =
  { next: "continue"; delivery: Delivery; waitMs: number } | { next: "park"; delivery: Delivery; fault: DeliveryFault };

/** `slot` is given where the receiver de-duplicates, so that no placeholder is needed. */
export function startDelivery(partCount: number, slot: string | null, nowMs: number): Delivery {
  const parts = Array.from(
    { length: partCount },
    (): OutgoingMessage => ({ evidence: "pending", slot, lostSlots: 0, abandonedOpens: 0, plain: false }),
  );
  return { parts, startedAtMs: nowMs, failures: 0 };
}

export function nextPart({ parts }: Delivery): { index: number; part: OutgoingMessage } | null {
  const index = parts.findIndex((part) => part.evidence !== "delivered");
  const part = parts[index];
  return part ? { index, part } : null;
}

export function recordSend(delivery: Delivery, result: SendResult, nowMs: number): DeliveryChange {
  const current = nextPart(delivery);
  if (!current) return { next: "continue", delivery, waitMs: 0 };
  const part = learn(current.part, result);
  const progressed = result.kind === "opened" || result.kind === "done";
  const changed: Delivery = {
    ...delivery,
    parts: delivery.parts.with(current.index, part),
    failures: progressed ? 0 : delivery.failures + 1,
  };

  const fault = progressed ? null : faultOf(current.part, part, result, nowMs - delivery.startedAtMs);
  if (fault) return { next: "park", delivery: changed, fault };
  const mustWait = result.kind === "deferred" || result.kind === "unknown";
  const waitMs = mustWait ? (result.retryAfterMs ?? backoffMs(delivery.failures, 5 * MINUTE_MS)) : 0;
  return { next: "continue", delivery: changed, waitMs };
}

/** The attempt's holder went silent. That is no sign that the channel is down, so its clock starts again. */
export function abandonSend(before: Delivery, nowMs: number): DeliveryChange {
  const delivery = { ...before, startedAtMs: nowMs };
  const current = nextPart(delivery);
  if (current?.part.slot !== null) return recordSend(delivery, { kind: "unknown" }, nowMs);
  const abandonedOpens = current.part.abandonedOpens + 1;
  const changed = { ...delivery, parts: delivery.parts.with(current.index, { ...current.part, abandonedOpens }) };
  return abandonedOpens < MAX_ABANDONED_OPENS
    ? { next: "continue", delivery: changed, waitMs: 0 }
    : { next: "park", delivery: changed, fault: "slots-lost" };
}

export function mayHaveStraySlot({ lostSlots, abandonedOpens }: OutgoingMessage): boolean {
  return lostSlots + abandonedOpens > 0;
}

function learn(part: OutgoingMessage, result: SendResult): OutgoingMessage {
  const unsent = { ...part, evidence: join(part.evidence, "unsent") };
  switch (result.kind) {
    case "opened":
      return { ...part, slot: result.slot };
    case "done":
      return { ...part, evidence: join(part.evidence, "delivered") };
    case "unknown":
      return part.slot === null
        ? { ...part, lostSlots: part.lostSlots + 1 }
        : { ...part, evidence: join(part.evidence, "uncertain") };
    case "unformattable":
      return { ...unsent, plain: true };
    case "slot-gone":
    case "moved":
      return { ...unsent, slot: null, lostSlots: part.lostSlots + 1 };
    case "deferred":
    case "refused":
      return unsent;
  }
}

function faultOf(
  before: OutgoingMessage,
  after: OutgoingMessage,
  result: SendResult,
  elapsedMs: number,
): DeliveryFault | null {
  if (result.kind === "refused") return result.cause;
  if (result.kind === "unformattable" && before.plain) return "send-refused";
  // People may have read the text before its slot went, so a new slot could show it twice.
  if (after.slot === null && mayHaveBeenSeen(after.evidence)) return "slot-vanished";
  if (after.lostSlots >= MAX_LOST_SLOTS) return "slots-lost";
  return elapsedMs >= DAY_MS ? "channel-down" : null;
}
