// The replies that stand in for an answer: from the vendor, from a proxy in front of it, or inside a 200.

import { badGateway, proxyPage } from "../http.ts";
import { type Dialect, type ErrorKind, type ModelApiFault, messageFor, TIMED_OUT } from "./dialect.ts";
import { dataFrame, eventFrame } from "./wire.ts";

const TOO_LARGE = "Request too large for the model on tokens per min (TPM): Limit 6000, Requested 9000.";
const ENVOY_RESET = "upstream connect error or disconnect/reset before headers. reset reason: connection termination";

export function canBefall(fault: ModelApiFault, api: Dialect["api"], isStream: boolean): boolean {
  switch (fault) {
    case "commentary":
      return api === "responses";
    case "no-finish-reason":
      return api !== "responses";
    case "think-tags":
    case "list-content":
    case "reasoning-in-total":
      return api === "chat-completions" || api === "workers-ai";
    case "overload-event":
    case "rate-limit-event":
    case "quota-event":
    case "unreadable-chunk":
    case "left-open":
      return isStream;
    default:
      return true;
  }
}

/** Null unless the fault turns the request away before the model runs. */
export async function refusalFor(
  fault: ModelApiFault | undefined,
  dialect: Dialect,
  retryAfterSeconds: number,
): Promise<Response | null> {
  const withWait = (response: Response) => {
    response.headers.set("retry-after", `${retryAfterSeconds}`);
    return response;
  };
  switch (fault) {
    case "overloaded":
    case "quota":
    case "bad-request":
    case "500":
      return dialect.error(fault).response;
    case "rate-limit":
      return withWait(dialect.error(fault).response);
    case "request-too-large":
      return dialect.error("rate-limit", TOO_LARGE).response;
    case "429-html":
      return withWait(proxyPage(429, "Too Many Requests"));
    case "429-message":
      return Response.json({ message: messageFor("rate-limit") }, { status: 429 });
    case "429-list":
      return Response.json(
        [{ error: { code: 429, message: messageFor("rate-limit"), status: "RESOURCE_EXHAUSTED" } }],
        { status: 429 },
      );
    case "503-html":
      return proxyPage(503, "Service Unavailable");
    case "503-plain":
      return new Response("no healthy upstream", { status: 503 });
    case "529-plain":
      return new Response("Overloaded", { status: 529 });
    case "522-html":
      return proxyPage(522, "Connection timed out");
    case "404-plain":
      return new Response("404 page not found", { status: 404 });
    case "overload-event":
      return refusalInStream(dialect, "overloaded");
    case "rate-limit-event":
      return refusalInStream(dialect, "rate-limit");
    case "quota-event":
      return refusalInStream(dialect, "quota");
    default:
      return null;
  }
}

/** A 200 whose stream holds the error that the status would have carried, and no output. */
async function refusalInStream(dialect: Dialect, kind: ErrorKind): Promise<Response> {
  const { response } = dialect.error(kind);
  const body = (await response.json()) as { type: string; error: object };
  const header = { id: "resp_refused", object: "response", output: [], usage: null };
  const frames = {
    anthropic: [eventFrame(body)],
    responses: [
      { type: "response.created", response: { ...header, status: "in_progress" } },
      { type: "error", error: body.error },
      { type: "response.failed", response: { ...header, status: "failed", error: body.error } },
    ].map(eventFrame),
    "chat-completions": [{ choices: [{ index: 0, delta: { role: "assistant", content: "" } }] }, body].map(dataFrame),
    "workers-ai": [dataFrame(body)],
  }[dialect.api];
  return new Response(frames.join(""), { headers: { "content-type": "text/event-stream" } });
}

/** Null unless the fault puts an error in the place of an answer that was billed. */
export function failureAfterRunning(fault: ModelApiFault | undefined, dialect: Dialect): Response | null {
  switch (fault) {
    case "408":
      return proxyPage(408, "Request Timeout");
    case "500-timeout":
      return dialect.error("500", TIMED_OUT).response;
    case "500-html":
      return proxyPage(500, "Internal Server Error");
    case "502-html":
      return badGateway();
    case "503-reset":
      return new Response(ENVOY_RESET, { status: 503 });
    case "504-html":
      return proxyPage(504, "Gateway Timeout");
    default:
      return null;
  }
}

/** Breaks off the JSON of the last frame that carries a piece of the text. The stream goes on to its usual end. */
export function withUnreadableChunk(frames: string[]): string[] {
  const last = frames.findLastIndex((frame) => /"delta":(\{"content"|\{"type":"text_delta"|")/.test(frame));
  return frames.map((frame, index) => (index === last ? frame.replace(/\}\n\n$/, "\n\n") : frame));
}
