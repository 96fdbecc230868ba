// What may enter the journal, and in which lane. A lane holds the entries that must run one at a time, in order.

import { contextOf } from "../chat/context.ts";
import type { Ask, Exposure, Message } from "../chat/message.ts";
import { digest } from "../util/digest.ts";
import type { Limits } from "../util/limits.ts";
import { byteLength } from "../util/text.ts";
import type { AudienceRefusal } from "./delivery.ts";
import type { Entry, Refusal } from "./entry.ts";

/** What became of a message. A channel turns this into its own reply to the webhook. */
export type Admission =
  /** `notice` is for whoever pressed a button. */
  | { kind: "accepted"; notice?: string }
  | { kind: "duplicate" | "ignored" }
  /** The same act arrived before with other content. */
  | { kind: "conflict" }
  /** Nothing was recorded: the caller is told to its face and may try again. */
  | { kind: "declined"; reason: Refusal; notice: string }
  | { kind: "unbound" };

interface Crowding {
  inLane: number;
  inTenant: number;
}

export function actKey(act: string): string {
  return digest(act);
}

export const playgroundAct = (requestId: string) => `playground:${requestId}`;

export function laneOf(room: string, { address, conversational, act, spareLane }: Message): string {
  return conversational ? digest(room, address.thread) : digest(room, null, spareLane ?? act);
}

/** Replies that need no turn are shown from beside the lane, so that they do not wait behind a slow answer. */
export function besideLane(lane: string): string {
  return `${lane}+`;
}

/** For the notices that a lane is full. */
export function noticeLaneOf(lane: string): string {
  return `${lane}!`;
}

export function isBesideALane(lane: string): boolean {
  return /[+!]$/.test(lane);
}

export function threadLaneOf(lane: string): string {
  return lane.replace(/\+$/, "");
}

export function audienceRefusal(exposures: Exposure[], allowed: Exposure[]): AudienceRefusal | null {
  const refused = exposures.filter((exposure) => !allowed.includes(exposure));
  return refused.length === 0 ? null : refused.includes("shared") ? "room-shared" : "speaker-outside";
}

export function crowdingRefusal({ inLane, inTenant }: Crowding, limits: Limits): Refusal | null {
  if (inLane >= limits.open_per_lane) return "lane-full";
  return inTenant >= limits.open_per_tenant ? "tenant-full" : null;
}

export function contentRefusal(ask: Ask, limits: Limits): Refusal | null {
  if (byteLength(ask.kind === "question" ? ask.text : ask.argument) > limits.question_bytes) return "too-long";
  if (ask.kind !== "question" || ask.files || ask.text.trim() !== "") return null;
  // A bare mention asks about what it points at. A thread is judged again once it has been read.
  const { toFetch, quotations } = contextOf(ask);
  return toFetch?.thread || quotations?.some(({ text }) => text.trim() !== "") ? null : "no-text";
}

/** Whether it reads or changes what came before it, and so must keep its place in the lane. */
export function keepsOrder(ask: Ask): boolean {
  return ask.kind === "question" || ["new", "why", "share", "confirm"].includes(ask.name);
}

/** An entry that is sent again has a lane of its own, since its first has moved on. */
export function resentLaneOf(entry: Pick<Entry, "id" | "lane">): string {
  return `resent ${entry.id} ${firstLaneOf(entry)}`;
}

export function firstLaneOf({ lane }: Pick<Entry, "lane">): string {
  return lane.replace(/^resent \d+ /, "");
}
