// Reads what format 6 and earlier stored. Payloads are encrypted and a journal can hold millions of entries, so each is
// upgraded as it is read, and not by a migration.

import type { Bill, Call, Cost } from "../../../shared/domain/billing/bill.ts";
import { NO_USAGE, type Price, totalTokens, type Usage } from "../../../shared/domain/billing/price.ts";
import type { Run } from "../../../shared/domain/chat/run.ts";
import { type StoredThread, upgradeThread } from "../../../shared/domain/chat/thread.ts";
import {
  type Delivery,
  NO_MESSAGES,
  type OutgoingMessage,
  recordSend,
  revise,
} from "../../../shared/domain/entry/delivery.ts";
import type { Entry } from "../../../shared/domain/entry/entry.ts";
import type { WebhookEvent } from "../../../shared/domain/forge/event.ts";
import type { CallRefusal } from "../../../shared/domain/jobs/job.ts";
import type { Payload, PayloadStore } from "./payloads.ts";

interface Tally {
  slot: string | null;
  claims: number;
  grants: number;
  /** Format 3 only counted them. */
  calls: { call: number; request: string }[] | number;
  reserved: (Cost & { call: number; isOver?: true })[];
  usage: Usage;
  microUsd: number;
  refusal: CallRefusal | null;
  logBytes: number;
}

interface OldEntry extends Pick<Entry, "id" | "kind" | "lane" | "wasReleased"> {
  bill: (Omit<Bill, "calls" | "nextCall"> & { state: Exclude<Bill["state"], "estimated">; usage?: Usage }) | null;
  tally?: Tally;
  progress: {
    phase: string;
    undelivered?: string | null;
    run?: Run | null;
    secondRun?: Run | null;
    claim?: string;
    delivery?: Omit<Delivery, "messages"> & { parts: OutgoingMessage[] };
  };
}

interface OldPayload {
  parts?: unknown[];
  announcement?: string;
  heard?: WebhookEvent;
  request?: { price?: Price | null; input?: unknown; starved?: boolean; thread: StoredThread };
  started?: { profile: { price: Price | null } };
}

export function upgradeEntry(stored: Entry | OldEntry, payloads: PayloadStore): Entry {
  if ("workflow" in stored) return stored;
  const { tally, bill, progress: before, ...facts } = stored;
  const { delivery, secondRun, claim = "", ...progress } = before;
  const isJob = facts.kind === "job" || facts.lane.includes("gate ");
  const messages = (delivery?.parts ?? []).map((part) => ({
    ...part,
    wanted: 1,
    shown: Number(part.evidence === "delivered"),
  }));
  const announced = tally?.slot && recordSend(revise(NO_MESSAGES, 1, tally.slot, 0), { kind: "done" }, 0).delivery;
  // An entry that is parked keeps its payload too, and may be metered once it is sent again.
  const mayBeMetered = bill && (progress.phase !== "settled" || (bill.state === "unmetered" && progress.undelivered));
  const payload = mayBeMetered ? (payloads.find(facts) as OldPayload | null) : null;
  const price = payload?.started?.profile.price ?? payload?.request?.price ?? null;
  return {
    ...facts,
    workflow: isJob ? "job" : "chat",
    bill: bill && { ...bill, calls: callsOf(stored, price), nextCall: tally?.grants ?? Number(!isJob) },
    delivery: delivery ? { ...delivery, parts: undefined, messages } : announced || NO_MESSAGES,
    ...(tally?.claims && { work: { claims: tally.claims, claim, refusal: tally.refusal, logBytes: tally.logBytes } }),
    progress: {
      ...progress,
      ...(progress.run && { run: { ...progress.run, call: 0 } }),
      ...(secondRun && { deadlineMs: secondRun.deadlineMs }),
    },
  } as Entry;
}

/** A job's usage was kept only as a sum, which its first metered call is given. */
function callsOf({ bill, kind, tally, progress }: OldEntry, price: Price | null): Call[] {
  if (!bill || bill.state === "released") return [];
  if (kind !== "job") {
    const { spend, state, usage = NO_USAGE } = bill;
    const call = { number: 0, key: progress.run?.key ?? "", tokens: spend.tokens, microUsd: spend.microUsd };
    return [state === "metered" ? { ...call, state, usage } : { ...call, state, price }];
  }
  const listed = tally?.calls ?? [];
  const made =
    typeof listed === "number" ? Array.from({ length: listed }, (_, call) => ({ call, request: "" })) : listed;
  const heldFor = (call: number) => tally?.reserved.find((held) => held.call === call);
  const firstMetered = made.find(({ call }) => !heldFor(call))?.call;
  return made.map(({ call: number, request: key }): Call => {
    const held = bill.state === "metered" ? undefined : heldFor(number);
    const state = held?.isOver || bill.state !== "reserved" ? "unmetered" : "reserved";
    if (held) return { number, key, state, price, tokens: held.tokens, microUsd: held.microUsd };
    const { usage, microUsd } = tally && number === firstMetered ? tally : { usage: NO_USAGE, microUsd: 0 };
    return { number, key, state: "metered", usage, tokens: totalTokens(usage), microUsd };
  });
}

export function upgradePayload({ parts, announcement, heard, ...payload }: OldPayload): Payload {
  const { input: text, starved, thread } = payload.request ?? {};
  const asked = thread &&
    typeof text === "string" && {
      input: [{ kind: "text", text }],
      resetForRecords: starved,
      thread: upgradeThread(thread),
    };
  const rendered = parts ?? (announcement && [announcement]);
  return {
    ...payload,
    ...(asked && { request: { ...payload.request, ...asked } }),
    ...(rendered && { rendered }),
    ...(heard && { webhook: heard }),
  } as Payload;
}
