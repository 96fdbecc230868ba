import * as z from "zod";
import { textOf } from "../../domain/chat/content.ts";
import type { ModelRequest } from "../../domain/chat/prompt.ts";
import { type Completion, cacheDetails, resultOf, splitUsage, tokens } from "../answers.ts";
import type { StreamReader } from "../runtime.ts";
import { conversation, type SentPart } from "./index.ts";

const ENDINGS: Record<string, Completion["ended"]> = {
  length: "cut-short",
  content_filter: "declined",
  error: "failed",
};

/** Workers AI sends a token such as `6` or `true` as that JSON value, and not as a string. */
const content = z.union([z.string(), z.number(), z.boolean()]).nullish();
const words = z.object({ content, refusal: z.string().nullish() }).nullish();
const chunk = z.object({
  choices: z.array(z.object({ delta: words, message: words, finish_reason: z.string().nullish() })).nullish(),
  usage: z
    .object({ prompt_tokens: tokens, completion_tokens: tokens, prompt_tokens_details: cacheDetails })
    .nullish()
    .catch(null),
  error: z.unknown().optional(),
});

export function chatBody(request: ModelRequest): object {
  return {
    model: request.model,
    stream: true,
    stream_options: { include_usage: true },
    messages: [
      { role: "system", content: request.instructions },
      ...conversation(request, "chat-completions").flatMap(messagesOf),
    ],
  };
}

/** Each tool result is a message of its own. The other parts are fields of one message. */
function messagesOf({ role, parts }: { role: string; parts: SentPart[] }): object[] {
  const results: object[] = [];
  const message: { role: string; content: string | null; tool_calls?: object[] } = {
    role,
    content: textOf(parts) || null,
  };
  for (const part of parts) {
    if (part.kind === "tool-result") results.push({ role: "tool", tool_call_id: part.callId, content: part.text });
    else if (part.kind === "opaque") Object.assign(message, part.block);
    else if (part.kind === "tool-call") {
      const call = { id: part.id, type: "function", function: { name: part.name, arguments: part.arguments } };
      message.tool_calls = [...(message.tool_calls ?? []), { ...part.extra, ...call }];
    } else part.kind satisfies "text";
  }
  return results.length === parts.length ? results : [...results, message];
}

export function chatReader(id: string): StreamReader {
  let text = "";
  let declined = false;
  let ended: Completion["ended"] | undefined;
  let usage: Completion["usage"] = null;
  return {
    read(event) {
      if (event === "[DONE]") ended ??= "whole";
      const { choices, usage: counted, error } = chunk.safeParse(event).data ?? {};
      const choice = choices?.[0];
      const said = choice?.delta ?? choice?.message;
      text += said?.content ?? "";
      declined ||= Boolean(said?.refusal);
      if (choice?.finish_reason) ended ??= ENDINGS[choice.finish_reason] ?? "whole";
      if (error) ended = "failed";
      // Workers AI also counts each chunk by itself. Only a count of the prompt, given at the end, is the total.
      if (counted?.prompt_tokens && (ended || !choice)) {
        usage = splitUsage(counted.prompt_tokens, counted.completion_tokens, counted.prompt_tokens_details);
      }
    },
    result: () => (ended ? resultOf({ id, text, usage, ended: declined ? "declined" : ended }) : null),
  };
}

export function readWholeChat(id: string, json: unknown) {
  const reader = chatReader(id);
  reader.read(json);
  return reader.result();
}
