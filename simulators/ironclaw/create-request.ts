import { z } from "zod";
import { parseJson } from "../http.ts";
import { contentSchema, lastUserText, textOf } from "../model.ts";
import { responsesError } from "./errors.ts";

const MAX_MESSAGE_BYTES = 65_536;
const MAX_CONTEXT_BYTES = 10_240;

const flatText = z.string().transform(flatten);
const message = z.object({
  type: z.literal("message").default("message"),
  role: z.enum(["system", "developer", "user", "assistant"]),
  content: contentSchema.transform((content) => flatten(textOf(content))),
});
const toolItem = z.looseObject({ type: z.enum(["function_call", "function_call_output"]), call_id: z.string() });
const bodySchema = z.object({
  model: z.string(),
  input: z.union([flatText, z.array(z.union([message, toolItem]))]),
  instructions: flatText.nullish(),
  previous_response_id: z
    .string()
    .max(96)
    .regex(/^resp_[\w-]+$/)
    .nullish(),
  temperature: z.number().nullish(),
  x_context: z.unknown().optional(),
  context: z.unknown().optional(),
  tools: z.array(z.unknown()).nullish(),
  tool_choice: z.unknown().optional(),
  stream: z.boolean().nullish(),
});

export type CreateRequest = ReturnType<typeof parseCreate>;

export function parseCreate(rawBody: string, key: string | undefined, allowedModels: string[] | undefined) {
  const body = bodySchema.safeParse(parseJson(rawBody)).data;
  if (!body) throw responsesError(400, "body");
  const { model, input, instructions = null, temperature, x_context: context = body.context } = body;
  if (key !== undefined && !isValidKey(key)) throw responsesError(400, "idempotency_key");
  if (!isValidModel(model) || (model !== "default" && allowedModels?.includes(model) === false)) {
    throw responsesError(400, "model");
  }
  if (typeof input === "string" ? input.trim() === "" : input.length < 1 || input.length > 1000) {
    throw responsesError(400, "input");
  }
  if (temperature && (temperature < 0 || temperature > 2)) throw responsesError(400, "temperature");
  if (Buffer.byteLength(JSON.stringify(context ?? null)) > MAX_CONTEXT_BYTES) throw responsesError(400);
  if (body.tools?.length) throw responsesError(400, "tools");
  if (body.tool_choice) throw responsesError(400, "tool_choice");
  // Streaming is not simulated, and a JSON answer would hide that.
  if (body.stream) throw responsesError(501);

  const items = typeof input === "string" ? [{ type: "message", role: "user", content: input } as const] : input;
  const envelope = { format: "openai_compat.responses_input.v1", instructions, input: items, temperature, context };
  return {
    key,
    rawBody,
    model,
    instructions,
    input: lastUserText(items.flatMap((item) => (item.type === "message" ? [item] : []))),
    message: JSON.stringify(envelope),
    previousId: body.previous_response_id ?? undefined,
    isToolOutput: items.every((item) => item.type === "function_call_output"),
  };
}

/** Apart from `parseCreate` because the server looks up the previous response in between. */
export function checkMessage({ message }: CreateRequest): void {
  if (Buffer.byteLength(message) > MAX_MESSAGE_BYTES || /[\u007f-\u009f]/.test(message)) throw responsesError(400);
}

function flatten(text: string): string {
  return text.replace(/[\n\r\u2028\u2029]/g, " ");
}

function isValidKey(key: string): boolean {
  return /^[!-~]{1,256}$/.test(key) && !/[:/\\]|sk-live|secret-token|SECRET_SENTINEL|RAW_PROMPT_SENTINEL/.test(key);
}

function isValidModel(model: string): boolean {
  return model !== "" && model === model.trim() && Buffer.byteLength(model) <= 256 && !/\p{Cc}/u.test(model);
}
