import type { EventSourceMessage } from "eventsource-parser";
import type { RunResult } from "../../shared/domain/chat/run.ts";
import { KIB, SECOND_MS } from "../../shared/domain/util/limits.ts";
import type { ModelApi } from "../../shared/jobs/protocol.ts";
import { orTimeout } from "../../shared/platform/timing.ts";
import { dataOf, eventsOf } from "../../shared/runtimes/model-api/index.ts";
import { overflowIn } from "../../shared/runtimes/model-api/refusals.ts";
import type { StreamReader } from "../../shared/runtimes/runtime.ts";
import { errorEvent, errorFor } from "./model-errors.ts";

/** How long a provider may stay silent, and connected, after it has said that the answer is over. */
const LINGER_MS = 5 * SECOND_MS;
/** The provider is read at its own pace, so a client that stops reading is dropped when this much awaits it. */
const MAX_UNREAD_BYTES = 4 * KIB * KIB;

export function hasFailed(result: RunResult | null): boolean {
  return result?.kind === "failed" && result.cause === "run-failed";
}

/**
 * Passes events on as they come, and reads to the end even if the client leaves, since the usage comes last. The
 * closing events wait for `settle`: a client that saw them would call again while this call still held its reservation.
 */
export function relayStream(
  api: ModelApi,
  upstream: Response,
  reader: StreamReader,
  settle: (result: RunResult | null) => Promise<void>,
): { body: ReadableStream<Uint8Array>; finished: Promise<void> } {
  const client = openClientStream();

  async function relay(): Promise<void> {
    const batches = eventsOf(upstream);
    const closing: EventSourceMessage[] = [];
    let overflow: RunResult | null = null;
    try {
      for (;;) {
        const next = await (closing.length > 0 ? orTimeout(LINGER_MS, batches.next(), null) : batches.next());
        if (!next || next.done) break;
        const passing: EventSourceMessage[] = [];
        for (const event of next.value) {
          const data = dataOf(event);
          reader.read(data);
          const result = reader.result();
          if (hasFailed(result)) overflow ??= overflowIn(data);
          (result ? closing : passing).push(event);
        }
        client.send(passing);
      }
    } catch {
      // The stream may have broken after its last event, so the reader still decides.
    }
    const result = reader.result();
    await settle(result);
    client.send(hasFailed(result) ? [errorEvent(api, errorFor(overflow))] : closing);
    client.close();
  }

  return { body: client.body, finished: relay() };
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
