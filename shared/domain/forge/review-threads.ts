// A job's replies to review threads. Each reply says how far the job had read, so the forge itself remembers
// which threads are dealt with, and one in which a writer has said more since is given again.

import { disarm } from "../jobs/disarm.ts";
import { isOwn } from "./context.ts";
import type { Feedback, PostedOnALine } from "./event.ts";

const MAX_REPLIES = 30;
const MAX_REPLY_LENGTH = 4000;

export interface ThreadReply {
  thread: string;
  body: string;
  /** The time of the last comment in the thread that the job was given. */
  upToMs: number;
}

export const answerTag = (upToMs: number) => `answers ${upToMs}`;

/** Anybody can copy a mark, so only our own replies count. */
export function answeredUpToMs(thread: string, posted: PostedOnALine[], ourId: string): number {
  const ours = posted.filter((comment) => comment.thread === thread && isOwn(comment, ourId));
  return Math.max(-1, ...ours.map(({ body }) => Number(/<!-- tollgate answers (\d+) -->\s*$/.exec(body)?.[1] ?? -1)));
}

/** The `remarks` in threads that have one which no job has answered. */
export function unansweredRemarks(remarks: PostedOnALine[], posted: PostedOnALine[], ourId: string): PostedOnALine[] {
  const ours = posted.filter((comment) => isOwn(comment, ourId));
  const fresh = remarks.filter(({ thread, atMs }) => atMs > answeredUpToMs(thread, ours, ourId));
  const open = new Set(fresh.map(({ thread }) => thread));
  return remarks.filter(({ thread }) => open.has(thread));
}

/** The container is not trusted, so it answers only threads that it was given, and each once. */
export function repliesToPost(
  asked: { thread: string; body: string }[],
  feedback: Feedback | undefined,
  phrases: string[],
): ThreadReply[] {
  return [...new Map(asked.map(({ thread, body }) => [thread, body]))]
    .flatMap(([thread, text]) => {
      const times = feedback?.lineComments?.flatMap((given) => (given.thread === thread && given.atMs) || []) ?? [];
      const body = times.length > 0 && disarm(text, MAX_REPLY_LENGTH, phrases);
      return body ? { thread, body, upToMs: Math.max(...times) } : [];
    })
    .slice(0, MAX_REPLIES);
}
