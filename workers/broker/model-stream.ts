// Passes a model's reply on to a job's agent as it arrives.
// The end is held back until the call is settled, and a provider's error is replaced by our own words.

import type { EventSourceMessage } from "eventsource-parser";
import type { RunResult } from "../../shared/domain/chat/run.ts";
import { KIB } from "../../shared/domain/util/limits.ts";
import type { ModelApi } from "../../shared/jobs/protocol.ts";
import { parseJson } from "../../shared/platform/http.ts";
import type { ReplyObserver } from "../../shared/runtimes/model-api/call.ts";
import { isOverflow } from "../../shared/runtimes/model-api/refusals.ts";
import { errorEvents, errorFor, modelErrorResponse } from "./model-errors.ts";

/** The provider is read at its own pace, so a client that stops reading is dropped when this much awaits it. */
const MAX_UNREAD_BYTES = 4 * KIB * KIB;

/**
 * Passes events on as they come, and reads to the end even if the client leaves, since the usage comes last. The
 * closing events wait for `settle`: a client that saw them would call again while this call still held its reservation.
 */
export function relayReply(
  api: ModelApi,
  call: (observer: ReplyObserver) => Promise<RunResult>,
  settle: (result: RunResult) => Promise<void>,
): { response: Promise<Response>; finished: Promise<void> } {
  const { promise: response, resolve: respond, reject } = Promise.withResolvers<Response>();
  const closing: EventSourceMessage[] = [];
  let client: ReturnType<typeof openClientStream> | undefined;
  let whole: string | undefined;

  const finished = call({
    whole(text) {
      whole = text;
    },
    opened() {
      client = openClientStream();
      respond(
        new Response(client.body, { headers: { "content-type": "text/event-stream", "cache-control": "no-store" } }),
      );
    },
    events(passing, last) {
      client?.send(passing);
      closing.push(...last);
    },
  }).then(async (result) => {
    await settle(result);
    const hasFailed = !isFitToPassOn(result);
    if (client) {
      // An overflow in mid-answer was paid for, but the agent must still learn its cause.
      const hasOverflowed = hasFailed && closing.some(({ data }) => isOverflow(parseJson(data)));
      const error = errorFor(hasOverflowed ? { kind: "rejected", cause: "context-full" } : result);
      client.send(hasFailed ? errorEvents(api, error) : closing);
      client.close();
    } else if (whole === undefined || hasFailed) respond(modelErrorResponse(api, errorFor(result)));
    else respond(new Response(whole, { headers: { "content-type": "application/json" } }));
  });
  return { response, finished: finished.catch(reject) };
}

/** A reply that calls tools, or is empty or at its limit, is no answer for a chat. An agent knows what to do with it. */
export function isFitToPassOn(result: RunResult): boolean {
  if (result.kind === "answered") return !result.broken;
  if (result.kind === "failed") return result.cause !== "run-failed";
  return result.kind === "called";
}

/** A stream of events whose writer never waits for its reader, nor fails with it. */
function openClientStream() {
  const encoder = new TextEncoder();
  let sink: ReadableStreamDefaultController<Uint8Array> | null = null;
  const body = new ReadableStream<Uint8Array>(
    {
      start(controller) {
        sink = controller;
      },
      cancel() {
        sink = null;
      },
    },
    { highWaterMark: MAX_UNREAD_BYTES, size: (chunk) => chunk.length },
  );
  const close = () => {
    sink?.close();
    sink = null;
  };
  const send = (events: EventSourceMessage[]) => {
    if ((sink?.desiredSize ?? 0) < 0) close();
    if (events.length > 0) sink?.enqueue(encoder.encode(events.map(frameOf).join("")));
  };
  return { body, send, close };
}

function frameOf({ event, data }: EventSourceMessage): string {
  return `${event ? `event: ${event}\n` : ""}data: ${data.replaceAll("\n", "\ndata: ")}\n\n`;
}
