// What one job leaves for the next on its branch, in one form for every agent.
//
// A job writes its own transcript, so it must not get to write the next job's system prompt. This form has no place for
// one, nor for what an agent or a provider would make one from: a compaction, an extension's entry, or a thinking
// block's signature, which the Responses API takes as an input item of any role. Parsing drops every other field.

import * as z from "zod";
import { AGENT_NAMES } from "./agents.ts";

/** No context holds this many. */
const MAX_TURNS = 20_000;

const text = z.object({ type: z.literal("text"), text: z.string() });
const image = z.object({ type: z.literal("image"), mimeType: z.string(), data: z.string() });
const call = z.object({
  type: z.literal("call"),
  id: z.string(),
  name: z.string(),
  input: z.record(z.string(), z.unknown()),
});
const shown = z.array(z.discriminatedUnion("type", [text, image]));

const turn = z.discriminatedUnion("role", [
  z.object({ role: z.literal("user"), content: shown }),
  z.object({ role: z.literal("assistant"), content: z.array(z.discriminatedUnion("type", [text, call])) }),
  /** The result of the call with this id and name. */
  z.object({ role: z.literal("tool"), id: z.string(), name: z.string(), content: shown, isError: z.boolean() }),
]);
export type Turn = z.output<typeof turn>;

const transcript = z.object({
  agent: z.enum(AGENT_NAMES),
  version: z.string().regex(/^\d[\w.+-]{0,39}$/),
  turns: z.array(z.unknown()).max(MAX_TURNS).pipe(z.array(turn)),
});
export type Transcript = z.output<typeof transcript>;

/** Null if it is not a transcript. */
export function rebuiltTranscript(json: string): string | null {
  try {
    return JSON.stringify(transcript.parse(JSON.parse(json)));
  } catch {
    // That includes a call whose input nests deeper than the stack.
    return null;
  }
}
