import { HangUp } from "../faults.ts";
import { badGateway } from "../http.ts";
import type { Timers } from "../timers.ts";
import type { Reply } from "./dialect.ts";
import { openAiError, openAiRefusal } from "./openai-errors.ts";
import { bodyOf } from "./wire.ts";

const REPLAY_KEPT_MS = 300_000;

/** What can befall a request that reads or cancels a run. None of them touches the run. */
export const pollFaults = [
  "rate-limit",
  "overloaded",
  "unauthorized",
  "500",
  "502-html",
  "200-html",
  "hang-up",
  "silence",
] as const;
export type PollFault = (typeof pollFaults)[number];

export function failPoll(fault: PollFault): Response | Promise<Response> {
  if (fault === "hang-up") throw new HangUp();
  if (fault === "silence") return new Promise(() => {});
  if (fault === "502-html") return badGateway();
  if (fault === "200-html") return new Response("<h1>Back soon</h1>", { headers: { "content-type": "text/html" } });
  return openAiError(fault).response;
}

/** Sends `opening` at once, and the rest of the stream when that is ready. */
export function withOpening(opening: string, response: Response): Response {
  const rest = response.body?.getReader();
  const body = new ReadableStream<Uint8Array>(
    {
      start: (controller) => controller.enqueue(new TextEncoder().encode(opening)),
      async pull(controller) {
        const next = await rest?.read();
        if (next?.value) controller.enqueue(next.value);
        else controller.close();
      },
    },
    { highWaterMark: 0 },
  );
  return new Response(body, response);
}

/** llama.cpp's buffer of streams by conversation id. Any caller who knows an id can read it. */
export class StreamReplays {
  /** Where this build takes the id. With "none" it is a server that has no such routes. */
  route: "query" | "path" | "none" = "query";
  /** The ids of the runs that were stopped before their end. */
  readonly cancelled: string[] = [];
  readonly #streams = new Map<string, { text: string; readyAtMs: number }>();
  readonly #timers: Timers;

  constructor(timers: Timers) {
    this.#timers = timers;
  }

  record(headers: Headers, reply: Reply, readyAtMs: number): void {
    const id = headers.get("x-conversation-id");
    if (id && "frames" in reply) this.#streams.set(id, { text: reply.frames.join(""), readyAtMs });
  }

  /** The id that a request names, if it is for one of these routes. */
  idIn({ pathname, searchParams }: URL): string | null {
    if (this.route === "query") return pathname === "/v1/stream" ? searchParams.get("conv_id") : null;
    return this.route === "path" ? (pathname.match(/^\/v1\/stream\/([^/]+)$/)?.[1] ?? null) : null;
  }

  read(id: string): Response {
    const stream = this.#streams.get(id);
    if (!stream || Date.now() > stream.readyAtMs + REPLAY_KEPT_MS)
      throw openAiRefusal(404, { type: "not_found_error", code: 404, message: "No such stream" });
    const body = bodyOf([Buffer.from(stream.text)], this.#timers.sleep(stream.readyAtMs - Date.now()), "closed");
    return new Response(body, { headers: { "content-type": "text/event-stream" } });
  }

  cancel(id: string): Response {
    if (Date.now() < (this.#streams.get(id)?.readyAtMs ?? 0)) this.cancelled.push(id);
    this.#streams.delete(id);
    return new Response(null, { status: 204 });
  }
}
