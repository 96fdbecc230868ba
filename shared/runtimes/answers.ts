import * as z from "zod";
import type { Usage } from "../domain/billing/price.ts";
import type { RunResult } from "../domain/chat/run.ts";
import { MAX_ANSWER_BYTES } from "../domain/util/limits.ts";
import { truncateToBytes } from "../domain/util/text.ts";

export const tokens = z.int().nonnegative();

export const cacheDetails = z
  .object({ cached_tokens: tokens.nullish(), cache_write_tokens: tokens.nullish() })
  .nullish();

/** For the APIs whose input count includes cached tokens. */
export function splitUsage(input: number, output: number, details: z.output<typeof cacheDetails>): Usage {
  const cacheRead = details?.cached_tokens ?? 0;
  const cacheWrite = details?.cache_write_tokens ?? 0;
  return { input: Math.max(0, input - cacheRead - cacheWrite), cacheRead, cacheWrite, output };
}

export interface Completion {
  id: string;
  text: string;
  ended: "whole" | "cut-short" | "declined" | "failed";
  usage: Usage | null;
}

export function resultOf({ id, text, ended, usage }: Completion): RunResult {
  if (ended === "failed") return { kind: "failed", cause: "run-failed", usage };
  if (ended === "declined") return { kind: "failed", cause: "model-declined", usage };
  if (text.trim() === "") return { kind: "failed", cause: "empty-answer", usage };
  const kept = truncateToBytes(text, MAX_ANSWER_BYTES);
  const cutShort = ended === "cut-short" || kept !== text;
  // The answer is sent back as history, and an API refuses a request that holds half a character.
  return { kind: "answered", id, parts: [{ kind: "text", text: kept.toWellFormed() }], cutShort, usage };
}
