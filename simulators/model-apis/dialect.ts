import type { z } from "zod";
import type { Refusal } from "../http.ts";

export const modelApiFaults = [
  "rate-limit",
  "overloaded",
  "quota",
  "bad-request",
  "500",
  "502-html",
  "run-then-hang-up",
  "cut-stream",
  "error-in-stream",
  "no-usage",
  "length",
  "refusal",
  "empty-answer",
  "commentary",
] as const;
export type ModelApiFault = (typeof modelApiFaults)[number];

export type ErrorKind = "unauthorized" | "bad-request" | "rate-limit" | "quota" | "overloaded" | "500";

/** What was billed. Cached tokens are counted apart from `inputTokens`, whatever the dialect reports. */
export interface Usage {
  inputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
  outputTokens: number;
}

/** What the model made of a request, before a dialect words it. */
export interface Outcome {
  number: number;
  text: string;
  ending: "complete" | "length" | "refusal" | "error";
  usage: Usage;
  reportsUsage: boolean;
  withCommentary: boolean;
  readyAtMs: number;
}

/** A request that the service has agreed to run. */
export interface Accepted {
  model: string;
  input: string;
  maxTokens: number | null | undefined;
  promptUsage: Omit<Usage, "outputTokens">;
  reply(outcome: Outcome): Reply;
}

/** Either the frames of an event stream, or a JSON body that is due with the outcome or at once. */
export type Reply =
  | { frames: string[] /** A frame that is sent at once, ahead of them. */; opening?: string }
  | { json: object; atOnce?: true };

export interface Dialect {
  readonly api: "responses" | "chat-completions" | "workers-ai" | "anthropic";
  readonly requestIdHeader: string;
  keyOf(headers: Headers): string | undefined;
  error(kind: ErrorKind, message?: string): Refusal;
  /** Throws the refusal that a bad request earns. */
  accept(body: unknown, key: string | undefined, headers: Headers): Accepted;
}

export function parseBody<Body>(dialect: Dialect, schema: z.ZodType<Body>, body: unknown): Body {
  const parsed = schema.safeParse(body);
  if (parsed.success) return parsed.data;
  const { path = [], message } = parsed.error.issues[0] ?? {};
  throw dialect.error("bad-request", `${path.join(".") || "body"}: ${message}`);
}

export function uncached(inputTokens: number): Accepted["promptUsage"] {
  return { inputTokens, cacheReadTokens: 0, cacheWriteTokens: 0 };
}

export function messageFor(kind: ErrorKind): string {
  return `Simulated error: ${kind}`;
}
