// Reads a request to OpenAI's Chat Completions as a question. Whatever it asks for and would not get is refused by name.

import { Buffer } from "node:buffer";
import * as z from "zod";
import { uploaded, withFiles } from "../../domain/chat/attachments.ts";
import { MAX_CONVERSATION_BYTES, type Said } from "../../domain/chat/conversation.ts";
import type { Question } from "../../domain/chat/message.ts";
import { sha256 } from "../../domain/util/digest.ts";
import { KIB, MAX_FILE_BYTES, MAX_FILES } from "../../domain/util/limits.ts";
import { byteLength } from "../../domain/util/text.ts";
import type { ApiError } from "./errors.ts";

/** The files in base64, and the conversation. */
export const MAX_REQUEST_BYTES = 28 * KIB * KIB;
/** OpenAI's Responses refuses less, and a refusal would alert the operator. */
const LEAST_OUTPUT_TOKENS = 16;
const DATA_URL = /^data:([^,;]{0,100})(?:;[^,;]{1,100}){0,4};base64,/;

const OPERATORS = "The assistant's operator chooses its model and how that is run.";
const OWN_TOOLS = "The assistant calls its own tools, and cannot call the caller's.";
const TEXT_ONLY = "The assistant gives one answer, in text.";

/** Those that may only ask for what happens anyway, as many clients do. */
const FIXED: Record<string, [why: string, ...harmless: unknown[]]> = {
  temperature: [OPERATORS, 1],
  top_p: [OPERATORS, 1],
  frequency_penalty: [OPERATORS, 0],
  presence_penalty: [OPERATORS, 0],
  logit_bias: [OPERATORS, {}],
  seed: [OPERATORS],
  stop: [OPERATORS, []],
  reasoning_effort: [OPERATORS],
  service_tier: [OPERATORS, "auto", "default"],
  store: ["The assistant's operator chooses what is kept.", false],
  tools: [OWN_TOOLS, []],
  functions: [OWN_TOOLS, []],
  tool_choice: [OWN_TOOLS, "auto"],
  parallel_tool_calls: [OWN_TOOLS, true],
  n: [TEXT_ONLY, 1],
  logprobs: [TEXT_ONLY, false],
  modalities: [TEXT_ONLY, ["text"]],
  response_format: [TEXT_ONLY, { type: "text" }],
};

const dataUrl = z
  .string("Send the file itself, as a base64 data: URL. The gateway fetches no address or file_id.")
  .regex(DATA_URL);
const textPart = z.object({ type: z.literal("text"), text: z.string() });
const userPart = z.discriminatedUnion("type", [
  textPart,
  z.object({ type: z.literal("image_url"), image_url: z.object({ url: dataUrl }) }),
  z.object({ type: z.literal("file"), file: z.object({ file_data: dataUrl, filename: z.string().optional() }) }),
]);
const partsOf = <Part extends z.ZodType>(part: Part) =>
  z.preprocess((given) => (typeof given === "string" ? [{ type: "text", text: given }] : given), z.array(part));

const message = z.discriminatedUnion(
  "role",
  [
    z.object({ role: z.enum(["system", "developer"]), content: partsOf(textPart) }),
    z.object({ role: z.literal("user"), content: partsOf(userPart) }),
    z.object({
      role: z.literal("assistant"),
      content: partsOf(textPart).nullish(),
      tool_calls: z.array(z.unknown()).max(0, OWN_TOOLS).nullish(),
    }),
  ],
  `The role must be system, developer, user or assistant. ${OWN_TOOLS}`,
);
const outputLimit = z.int().min(LEAST_OUTPUT_TOKENS).nullish();
const speaker = z.string().max(256).nullish();
const body = z.object({
  model: z.string(),
  messages: z.array(message).max(10_000),
  stream: z.boolean().nullish(),
  stream_options: z.object({ include_usage: z.boolean().nullish() }).nullish(),
  max_tokens: outputLimit,
  max_completion_tokens: outputLimit,
  user: speaker,
  safety_identifier: speaker,
});

type UserPart = z.output<typeof userPart>;

export interface InlineFile {
  name: string;
  type: string;
  base64: string;
  /** Names its upload, so that a repeat with other bytes is another request. */
  digest: string;
  isEarlier: boolean;
}

export interface CompletionRequest {
  model: string;
  speaker: string | null;
  /** Null for a whole answer. */
  stream: { withUsage: boolean } | null;
  question: Question;
  files: InlineFile[];
}

export function readRequest(json: unknown): CompletionRequest | ApiError {
  if (typeof json !== "object" || json === null || Array.isArray(json))
    return invalid(null, "The body must be a JSON object, with model and messages.");
  const unsupported = unsupportedIn(json);
  if (unsupported) return unsupported;
  const parsed = body.safeParse(json);
  if (!parsed.success) {
    const { path = [], message } = parsed.error.issues[0] ?? {};
    return invalid(z.core.toDotPath(path), `${z.core.toDotPath(path)}: ${message}`);
  }
  const { model, messages, stream, stream_options, max_tokens, max_completion_tokens, user } = parsed.data;
  const wishes = messages.flatMap(({ role, content }) =>
    role === "system" || role === "developer" ? textIn(content) || [] : [],
  );
  const { said, files } = turnsIn(messages);
  const last = said.pop();
  if (last?.role !== "user") return invalid("messages", "The last message must be the user's.");
  const conversation = { earlier: said, wishes };
  if (byteLength(JSON.stringify(conversation)) > MAX_CONVERSATION_BYTES) {
    const message = `The conversation is over the limit of ${MAX_CONVERSATION_BYTES / KIB} KiB. Leave out its oldest messages.`;
    return { status: 400, code: "context_length_exceeded", param: "messages", message };
  }
  const sent = filesToSend(files, last.files?.length ?? 0);
  if (!Array.isArray(sent)) return sent;
  const maxOutputTokens = max_completion_tokens ?? max_tokens;
  return {
    model,
    speaker: parsed.data.safety_identifier || user || null,
    stream: stream ? { withUsage: stream_options?.include_usage === true } : null,
    question: { kind: "question", text: last.text, conversation, ...(maxOutputTokens && { maxOutputTokens }) },
    files: sent,
  };
}

/** Its files are named for the act that they are uploaded under. */
export function questionUnder(act: string, { question, files }: CompletionRequest): Question {
  const attached = files.map(({ digest, name, type, isEarlier }) => ({
    ...uploaded(act, digest, name, type),
    ...(isEarlier && { isQuoted: true as const }),
  }));
  return { ...question, ...withFiles(attached) };
}

function unsupportedIn(json: object): ApiError | null {
  for (const [param, value] of Object.entries(json)) {
    if (value === null || Object.hasOwn(body.shape, param)) continue;
    const [why = "Leave it out.", ...harmless] = (Object.hasOwn(FIXED, param) && FIXED[param]) || [];
    if (!harmless.some((each) => JSON.stringify(each) === JSON.stringify(value)))
      return { status: 400, code: "unsupported_parameter", param, message: `${param} is not supported. ${why}` };
  }
  return null;
}

type UnreadFile = Pick<InlineFile, "name"> & { url: string };

/** Neighbours of one role become one message, since some models take only turns that alternate. */
function turnsIn(messages: z.output<typeof message>[]): { said: Said[]; files: UnreadFile[] } {
  const said: Said[] = [];
  const files: UnreadFile[] = [];
  for (const { role, content } of messages) {
    if (role !== "user" && role !== "assistant") continue;
    const text = textIn(content);
    if (role === "assistant" && text.trim() === "") continue;
    const turn: Said = (said.at(-1)?.role === role && said.pop()) || { role, text: "" };
    turn.text += turn.text && text ? `\n\n${text}` : text;
    for (const part of content ?? []) {
      if (part.type === "text") continue;
      const file = fileIn(part, files.length + 1);
      files.push(file);
      turn.files ??= [];
      turn.files.push(file.name);
    }
    said.push(turn);
  }
  return { said, files };
}

function textIn(parts: UserPart[] | null | undefined): string {
  return (parts ?? []).flatMap((part) => (part.type === "text" ? part.text : [])).join("\n");
}

function fileIn(part: Exclude<UserPart, { type: "text" }>, number: number): UnreadFile {
  return part.type === "file"
    ? { name: part.file.filename || `file ${number}`, url: part.file.file_data }
    : { name: `image ${number}`, url: part.image_url.url };
}

/** The question's `own`, which are the last, and as many of the newest before them as the limits leave room for. */
function filesToSend(all: UnreadFile[], own: number): InlineFile[] | ApiError {
  const sent: InlineFile[] = [];
  let bytes = 0;
  for (const { name, url } of all.toReversed()) {
    const [start = "", type = ""] = DATA_URL.exec(url) ?? [];
    const base64 = url.slice(start.length);
    const isEarlier = sent.length >= own;
    bytes += Buffer.byteLength(base64, "base64");
    if (sent.length === MAX_FILES || bytes > MAX_FILE_BYTES) {
      if (isEarlier) break;
      return invalid("messages", `A message may have ${MAX_FILES} files, of ${MAX_FILE_BYTES / KIB / KIB} MiB in all.`);
    }
    sent.unshift({ name, type, base64, digest: sha256(base64), isEarlier });
  }
  return sent;
}

function invalid(param: string | null, message: string): ApiError {
  return { status: 400, code: "invalid_value", param, message };
}
