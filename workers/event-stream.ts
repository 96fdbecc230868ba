// Sends a followed turn as server-sent events. shared/protocol/answer-events.ts is the other end.

import type { Reply } from "../shared/domain/chat/notices.ts";
import { MINUTE_MS } from "../shared/domain/util/limits.ts";
import { logError } from "../shared/platform/log.ts";
import type { InterimEvent } from "../shared/protocol/answer-events.ts";
import type { Following } from "./following.ts";

/** Then the caller must connect again, and so prove itself again. */
const LONGEST_STREAM_MS = 15 * MINUTE_MS;
export const WAITING = ": waiting\n\n";
const HEADERS = {
  "content-type": "text/event-stream; charset=utf-8",
  "cache-control": "no-store",
  // Without it nginx holds the events back.
  "x-accel-buffering": "no",
};

/** Makes the `answer` event's data. */
export type Present = (reply: Reply) => unknown;

export function streamAnswer(following: Following, present: Present): Response {
  return eventStream((signal) => answerFrames(following, present, signal));
}

/** Frames are made only as fast as the caller reads them. `signal` aborts when it leaves. */
export function eventStream(framesOf: (signal: AbortSignal) => AsyncGenerator<string, void>): Response {
  const left = new AbortController();
  const frames = framesOf(left.signal);
  const encoder = new TextEncoder();
  const body = new ReadableStream<Uint8Array>(
    {
      async pull(controller) {
        const { value } = await frames.next();
        if (left.signal.aborted) return;
        if (value) controller.enqueue(encoder.encode(value));
        else controller.close();
      },
      cancel: () => left.abort(),
    },
    { highWaterMark: 0 },
  );
  return new Response(body, { headers: HEADERS });
}

async function* answerFrames(following: Following, present: Present, signal: AbortSignal) {
  const endMs = Date.now() + LONGEST_STREAM_MS;
  // Some proxies keep the headers until the body begins.
  yield WAITING;
  try {
    for await (const update of following(signal)) {
      if (update.kind === "ending") {
        yield frameOf("answer", present(update.reply));
        return;
      }
      if (Date.now() >= endMs) break;
      if (update.kind === "quiet") yield WAITING;
      else if (update.added === null) yield interim({ type: "draft", text: update.text });
      else if (update.added !== "") yield interim({ type: "delta", text: update.added });
    }
  } catch (error) {
    logError("following-failed", error);
  }
  yield interim({ type: "pending" });
}

const interim = (event: InterimEvent) => frameOf(event.type, event);

/** JSON has no line break of its own, so no text can end its event or begin another. */
function frameOf(name: string, data: unknown): string {
  return `event: ${name}\ndata: ${JSON.stringify(data)}\n\n`;
}
