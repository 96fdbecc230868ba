import * as z from "zod";
import type { Actor } from "../../domain/forge/event.ts";
import { list, text, timeMs } from "../shapes.ts";

export const HEADS = "refs/heads/";

export const guid = z.guid().toLowerCase();

export const identified = z.object({ id: guid });

export const commit = z.object({ commitId: z.string().regex(/^[0-9a-f]{40}$/) }).transform(({ commitId }) => commitId);

export function values<Item>(item: z.ZodType<Item>): z.ZodType<Item[]> {
  return z.object({ value: list(item) }).transform(({ value }) => value);
}

/** A subject descriptor starts with its kind. These are build services, service principals and groups. */
export function isMachine(descriptor: string): boolean {
  return /^(svc|s2s|aadsp|vssgp|aadgp)\./.test(descriptor);
}

export const identityRef = z.object({ id: guid, displayName: text, uniqueName: text, descriptor: text });

export function actorOf({ id, uniqueName, descriptor }: z.output<typeof identityRef>): Actor {
  return { id, login: uniqueName, isBot: isMachine(descriptor) };
}

export const pullSides = z.object({
  pullRequestId: z.int().positive(),
  sourceRefName: z.string(),
  targetRefName: z.string().startsWith(HEADS),
  forkSource: z.object({ name: z.string().optional() }).nullish(),
});

export function isFromFork({ forkSource, sourceRefName }: z.output<typeof pullSides>): boolean {
  return !!forkSource || !sourceRefName.startsWith(HEADS);
}

export function branchOf(ref: string): string {
  return ref.startsWith(HEADS) ? ref.slice(HEADS.length) : ref;
}

export const threadComment = z.object({
  id: z.int(),
  author: identityRef,
  content: text,
  commentType: text,
  isDeleted: z.boolean().optional(),
  publishedDate: timeMs,
  lastContentUpdatedDate: timeMs,
});

/** Azure writes comments too, for votes and pushes, and some in the name of whoever acted. */
export function isWritten({ commentType, isDeleted }: z.output<typeof threadComment>): boolean {
  return commentType !== "system" && !isDeleted;
}

/** Each thread numbers its comments from 1. */
export function commentId(thread: number | string, comment: number): string {
  return `${thread}.${comment}`;
}
