import * as z from "zod";
import type { RunResult } from "../domain/chat/run.ts";
import { cacheDetails, resultOf, splitUsage, tokens } from "./answers.ts";

/** The response object of OpenAI's Responses API, which IronClaw speaks too. */
export const responseObject = z.object({
  id: z.string().regex(/^[\w-]{1,128}$/),
  status: z.string(),
  incomplete_details: z.object({ reason: z.string().nullish() }).nullish(),
  output: z
    .array(
      z.object({
        type: z.string(),
        phase: z.string().nullish(),
        content: z.array(z.object({ type: z.string(), text: z.string().optional() })).nullish(),
      }),
    )
    .default([]),
  usage: z
    .object({ input_tokens: tokens, output_tokens: tokens, input_tokens_details: cacheDetails })
    .nullish()
    .catch(null),
});

export function readResponse(response: z.output<typeof responseObject>): RunResult {
  const { id, status, output, incomplete_details, usage: counted } = response;
  if (status === "queued" || status === "in_progress") return { kind: "running", id };
  const usage = counted ? splitUsage(counted.input_tokens, counted.output_tokens, counted.input_tokens_details) : null;
  // A run that waits for a tool result says "completed", and we never run tools.
  if (status === "completed" && output.at(-1)?.type === "function_call")
    return { kind: "stuck", cause: "run-parked", usage };

  const parts = output.flatMap((item) =>
    item.type === "message" && item.phase !== "commentary" ? (item.content ?? []) : [],
  );
  const text = parts.map((part) => (part.type === "output_text" ? (part.text ?? "") : "")).join("");
  const declined = parts.some((part) => part.type === "refusal") || incomplete_details?.reason === "content_filter";
  const ended = declined
    ? "declined"
    : status === "completed"
      ? "whole"
      : status === "incomplete"
        ? "cut-short"
        : "failed";
  return resultOf({ id, text, ended, usage });
}
