// Sends one request to a model API and reads its reply to the end, for a chat turn and for a job alike.
// It never repeats a request: the Call object and the job's ledger decide whether one may be sent.

import { createParser, type EventSourceMessage } from "eventsource-parser";
import type { RunResult } from "../../domain/chat/run.ts";
import { KIB } from "../../domain/util/limits.ts";
import { parseJson, readAnswer, send } from "../../platform/http.ts";
import { orTimeout } from "../../platform/timing.ts";
import type { Wire } from "../runtime.ts";
import { LOST, overflowIn } from "./refusals.ts";

/** A stream repeats its framing for every token, so it is many times the size of its text. */
const MAX_STREAM_BYTES = 48 * KIB * KIB;
/** An error among a stream's first events is about the prompt: the model had not got going. */
const OPENING_EVENTS = 3;

export interface ModelCall {
  /** Names the answer where the API does not. */
  key: string;
  body: string;
  headers?: Record<string, string>;
  signal: AbortSignal;
  /** Sees the body of a reply that is not 2xx, which no result may carry. */
  onRefusal?(text: string): void;
}

/** Sees a 2xx reply as it arrives. */
export interface ReplyObserver {
  /** How long a provider may stay silent, and connected, after it has said that the answer is over. */
  lingerMs: number;
  /** The reply is one JSON document. */
  whole(text: string): void;
  /** The reply is a stream. */
  opened(): void;
  /** `closing` holds the event that says how the answer ended, and all later ones. */
  events(passing: EventSourceMessage[], closing: EventSourceMessage[]): void;
}

/** Never throws, and never returns `unknown`: a call that cannot be repeated is `stuck`. */
export async function callModel<Target>(
  wire: Wire<Target>,
  target: Target,
  { key, body, headers, signal, onRefusal }: ModelCall,
  observer?: ReplyObserver,
): Promise<RunResult> {
  const endpoint = wire.endpoint(target);
  const reader = wire.reader(key);
  const opening: unknown[] = [];
  try {
    const response = await send(endpoint.url, { headers: { ...endpoint.headers, ...headers }, body, signal });
    if (!response.ok) {
      const answer = await readAnswer(response);
      onRefusal?.(answer.text);
      return wire.readRefusal(answer);
    }
    if (response.headers.get("content-type")?.includes("json")) {
      const { json, text } = await readAnswer(response);
      observer?.whole(text);
      return overflowIn(json) ?? wire.readWhole(key, json) ?? LOST;
    }
    observer?.opened();
    const batches = eventsOf(response);
    for (let hasEnded = false; ; ) {
      const next = await (hasEnded && observer ? orTimeout(observer.lingerMs, batches.next(), null) : batches.next());
      if (!next || next.done) break;
      let passing = 0;
      for (const event of next.value) {
        const data = parseJson(event.data) ?? event.data;
        if (opening.length < OPENING_EVENTS) opening.push(data);
        reader.read(data);
        hasEnded ||= reader.result() !== null;
        if (!hasEnded) passing++;
      }
      observer?.events(next.value.slice(0, passing), next.value.slice(passing));
    }
  } catch {
    // The stream may have broken after its last event, so the reader still decides.
  }
  const result = reader.result() ?? LOST;
  return result.kind === "failed" ? (opening.map(overflowIn).find(Boolean) ?? result) : result;
}

/** The events that each chunk of a stream completes. */
async function* eventsOf({ body }: Response): AsyncGenerator<EventSourceMessage[], void> {
  const events: EventSourceMessage[] = [];
  const parser = createParser({ onEvent: (event) => events.push(event) });
  const decoder = new TextDecoder();
  let bytes = 0;
  for await (const chunk of body ?? []) {
    parser.feed(decoder.decode(chunk, { stream: true }));
    yield events.splice(0);
    bytes += chunk.length;
    if (bytes > MAX_STREAM_BYTES) return;
  }
}
