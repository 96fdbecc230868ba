import { HangUp } from "../faults.ts";
import type { Timers } from "../timers.ts";

const [CARRIAGE_RETURN, FIRST_LEAD_BYTE] = [0x0d, 0xc0];
const AWKWARD_CHUNK_BYTES = 37;
const KEEP_ALIVE_MS = 45_000;

export function dataFrame(data: object): string {
  return `data: ${JSON.stringify(data)}\n\n`;
}

export function eventFrame<Event extends { type: string }>(event: Event): string {
  return `event: ${event.type}\n${dataFrame(event)}`;
}

/** Two deltas, so that a reader has to join them, each a well-formed string. */
export function deltasOf(text: string): string[] {
  const characters = [...text];
  const half = Math.ceil(characters.length / 2);
  return [characters.slice(0, half).join(""), characters.slice(half).join("")].filter(Boolean);
}

/** Legal but unkind: CRLF, comment lines, and cuts inside line endings and multi-byte characters. */
export function awkwardChunksOf(frames: string[]): Uint8Array[] {
  const bytes = Buffer.from(frames.map((frame) => `: keep-alive\n\n${frame}`.replaceAll("\n", "\r\n")).join(""));
  const chunks: Uint8Array[] = [];
  let start = 0;
  for (const [index, byte] of bytes.entries()) {
    const end = index + 1;
    if (
      byte === CARRIAGE_RETURN ||
      byte >= FIRST_LEAD_BYTE ||
      end % AWKWARD_CHUNK_BYTES === 0 ||
      end === bytes.length
    ) {
      chunks.push(bytes.subarray(start, end));
      start = end;
    }
  }
  return chunks;
}

export type BodyEnd = "closed" | "cut" | "left-open";

export function forever(): Promise<never> {
  return new Promise(() => {});
}

/** A server that is at work says so now and then, in a comment. */
export function keptAlive(
  body: ReadableStream<Uint8Array>,
  turnMs: number,
  timers: Timers,
): ReadableStream<Uint8Array> {
  if (turnMs <= KEEP_ALIVE_MS) return body;
  async function* chunks() {
    for (let leftMs = turnMs; leftMs > KEEP_ALIVE_MS; leftMs -= KEEP_ALIVE_MS) {
      await timers.sleep(KEEP_ALIVE_MS);
      yield new TextEncoder().encode(": keep-alive\n\n");
    }
    yield* body;
  }
  const remaining = chunks();
  return new ReadableStream(
    {
      async pull(controller) {
        const { value } = await remaining.next();
        if (value) controller.enqueue(value);
        else controller.close();
      },
    },
    { highWaterMark: 0 },
  );
}

/** Hands over one chunk a read, because erroring a stream throws away whatever is still queued in it. */
export function bodyOf(chunks: Uint8Array[], ready: Promise<void>, end: BodyEnd): ReadableStream<Uint8Array> {
  const remaining = chunks.values();
  return new ReadableStream(
    {
      async pull(controller) {
        await ready;
        const { value } = remaining.next();
        if (value) controller.enqueue(new Uint8Array(value));
        else if (end === "cut") controller.error(new HangUp());
        else if (end === "closed") controller.close();
        else await forever();
      },
    },
    { highWaterMark: 0 },
  );
}
