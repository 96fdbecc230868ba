// Which model calls a job may make, and the most that one can cost.
// The request comes from a container that may be hostile, so every figure here is an upper bound.

import { digest } from "../util/digest.ts";
import { byteLength, isJson, type Json } from "../util/text.ts";

// What a job's model call may hold. Unknown fields pass, since agents are ahead of any schema. Unknown kinds of tool
// and of content do not, since each new one is a new thing for the provider to fetch, run or charge for.

const BECAUSE = {
  hosted: "it has the provider run or fetch something, outside the job's network rule",
  stored: "it reaches what is stored at the provider, where tenants may share a key",
  unbounded: "its cost cannot be bounded beforehand",
  priced: "it is not charged at the model's usual price",
  unpinned: "it could choose another model or provider",
};

interface FieldRule {
  because: string;
  /** Values that ask for nothing. Null always does. */
  harmless?: unknown[];
}

const hosted = { because: BECAUSE.hosted, harmless: [false, []] };
const stored = { because: BECAUSE.stored };
const unbounded = { because: BECAUSE.unbounded, harmless: [false, []] };
const single = { because: BECAUSE.unbounded, harmless: [1] };
const unpinned = { because: BECAUSE.unpinned };
const KEEP_EVERYTHING = { edits: [{ type: "clear_thinking_20251015", keep: "all" }] };

/** One list for every API, because compatible servers borrow each other's fields. */
const REFUSED_FIELDS = new Map<string, FieldRule>(
  Object.entries({
    mcp_servers: hosted,
    container: hosted,
    web_search_options: hosted,
    search_parameters: hosted,
    enable_search: hosted,
    plugins: hosted,
    data_sources: hosted,
    chat_template: hosted,
    background_options: hosted,
    background: { because: BECAUSE.stored, harmless: [false] },
    previous_response_id: stored,
    conversation: stored,
    thread: stored,
    prompt: stored,
    cached_content: stored,
    fallback_credit_token: stored,
    user_profile_id: stored,
    workspace_id: stored,
    n: single,
    n_cmpl: single,
    best_of: single,
    use_beam_search: unbounded,
    prediction: unbounded,
    context_management: { because: BECAUSE.unbounded, harmless: [false, [], KEEP_EVERYTHING] },
    compaction: unbounded,
    service_tier: { because: BECAUSE.priced, harmless: ["auto", "default", "standard_only"] },
    speed: { because: BECAUSE.priced, harmless: ["standard"] },
    inference_geo: { because: BECAUSE.priced, harmless: ["global"] },
    modalities: { because: BECAUSE.priced, harmless: [["text"]] },
    audio: { because: BECAUSE.priced },
    image: { because: BECAUSE.priced },
    access_programs: unpinned,
    models: unpinned,
    fallbacks: unpinned,
    route: unpinned,
    preset: unpinned,
    provider: unpinned,
    provideroptions: unpinned,
  }),
);

/** Every name that some server reads as the output limit. */
const OUTPUT_LIMIT_FIELDS = ["max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "n_predict"];

/** An agent's labels for a call, which can differ from each call to the next. */
const LABEL_FIELDS = ["metadata", "client_metadata"];

/** Tools that the caller runs. Anthropic's have no type. A namespace is a group, whose tools are each judged. */
export const OWN_TOOLS = new Set<unknown>([undefined, null, "function", "custom", "namespace"]);

export const IMAGES = new Set<unknown>(["image", "image_url", "input_image"]);

const TOOL_RESULTS = new Set<unknown>([
  "tool_result",
  "function_call_output",
  "custom_tool_call_output",
  "tool_search_output",
]);

/** Messages, items and blocks that carry all their content with them. */
const INLINE_CONTENT = new Set<unknown>([
  ...IMAGES,
  ...["message", "text", "input_text", "output_text", "refusal"],
  ...["thinking", "redacted_thinking", "reasoning", "reasoning_text", "configuration_update"],
  ...["tool_use", "function_call", "custom_tool_call", "tool_search_call"],
  ...TOOL_RESULTS,
  ...["additional_tools", "tool_addition", "tool_removal", "tool_definition", "tool_reference"],
]);

/** Providers add a preamble of their own, mostly about tools. */
const PREAMBLE_TOKENS = 1024;
/** An image is charged by its area, which its bytes do not bound. The dearest known comes to 48,169. */
const IMAGE_TOKENS = 50_000;
const MIN_THINKING_TOKENS = 1024;
const MAX_DEPTH = 100;
const MAX_PREFIXES = 64;
const CACHE_MARK = /^\{("ttl":"5m",)?"type":"ephemeral"\}$/;

type Api = "anthropic" | "responses" | "chat-completions";

/** The prompt up to the end of one message. */
export interface Prefix {
  digest: string;
  /** The most by which the request's input can exceed what was reported for a call that ended here. */
  addedTokens: number;
}

export type CallVerdict =
  | {
      kind: "allowed";
      body: Json;
      /** A digest that is the same for every try at one call. */
      conversation: string;
      inputTokens: number;
      outputTokens: number | null;
      prefixes: Prefix[];
    }
  /** The reason never quotes the request, since an agent decides whether to retry by the words of an error. */
  | { kind: "refused"; reason: string };

export function judgeCall(api: Api, request: unknown, headers: Record<string, string> = {}): CallVerdict {
  if (!isJson(request) || isTooDeep(request)) {
    return { kind: "refused", reason: `The body must be a JSON object, at most ${MAX_DEPTH} levels deep.` };
  }
  // pi lists fallbacks unasked for some of Anthropic's models, so refusing them would rule those models out.
  const body = api === "anthropic" ? without(request, ["fallbacks"]) : request;
  const parts = [body.system, body.instructions, body.messages, body.input].flatMap(partsOf);
  const tools = [body, ...parts].flatMap(toolsOf);
  const reason =
    fieldObjection(body) ??
    tools.map(toolObjection).find(Boolean) ??
    parts.map(partObjection).find(Boolean) ??
    [body, ...tools, ...parts].map(cacheObjection).find(Boolean);
  if (reason) return { kind: "refused", reason };

  const sizes = new Map<unknown, number>();
  for (const tool of tools) sizes.set(tool.name, (sizes.get(tool.name) ?? 0) + jsonBytes(tool));
  // The provider puts a tool's whole definition in the place of each reference to it.
  const referenced = (part: Json) => (part.type === "tool_reference" && sizes.get(part.tool_name ?? part.name)) || 0;
  const beyondBytes = (part: Json) =>
    IMAGES.has(part.type) ? IMAGE_TOKENS - (imageData(part)?.length ?? 0) : referenced(part);
  // No tokenizer makes more than one token of a byte.
  const inputTokens = jsonBytes(body) + PREAMBLE_TOKENS + sum(parts, beyondBytes);
  const deferredTokens = sum(tools, (tool) => (tool.defer_loading ? jsonBytes(tool) : 0)) + sum(parts, referenced);
  const prefixes = prefixesOf(api, body, headers, { inputTokens, deferredTokens, beyondBytes });
  const limits = OUTPUT_LIMIT_FIELDS.map((field) => body[field]).filter(isCount);
  const outputTokens = limits.length > 0 ? Math.min(...limits) : null;
  return { kind: "allowed", body, conversation: conversationOf(body), inputTokens, outputTokens, prefixes };
}

/**
 * What the model is asked, and in which form. An agent may change any other field when it tries again.
 * Reasoning at the very end is what an agent kept of a reply that broke off, so that is left out too.
 */
function conversationOf(body: Json): string {
  const items = [body.input].flat();
  const input = items.slice(0, items.findLastIndex((item) => !isJson(item) || item.type !== "reasoning") + 1);
  const formats = [body.text, body.output_config].map((settings) => (isJson(settings) ? settings.format : null));
  const form = [body.tool_choice, body.response_format, ...formats];
  return digest(canonical([...[body.system, body.instructions, body.tools, body.messages, input].map(plain), ...form]));
}

/** JSON in which the order of keys makes no difference. */
function canonical(value: unknown): string {
  const sorted = (json: Json) => Object.fromEntries(Object.entries(json).sort(([a], [b]) => (a < b ? -1 : 1)));
  return JSON.stringify(value, (_, inner) => (isJson(inner) ? sorted(inner) : inner));
}

interface Sizes {
  inputTokens: number;
  /** Tool definitions that count only once later content loads them. */
  deferredTokens: number;
  beyondBytes(part: Json): number;
}

/**
 * Shortest first, and ending with the whole request. What a provider reported for a prefix leaves out whatever it
 * dropped from that prompt, so all that it may have dropped is counted again.
 */
function prefixesOf(
  api: Api,
  body: Json,
  headers: object,
  { inputTokens, deferredTokens, beyondBytes }: Sizes,
): Prefix[] {
  const field = api === "responses" ? "input" : "messages";
  const messages: unknown[] = [body[field] ?? null].flat();
  // The list's field keeps its place, since a server that ignores case takes the last of two spellings.
  const head = without({ ...body, [field]: Array.isArray(body[field]) }, [...OUTPUT_LIMIT_FIELDS, "model"]);
  const mayTruncate = body.truncation === "auto" || body.transforms || body.truncate_prompt_tokens;
  // A low output limit turns such thinking off, and the provider then drops all reasoning.
  const mayNotThink = isJson(body.thinking) && "budget_tokens" in body.thinking;
  const plainHead = plain(without(head, LABEL_FIELDS));
  let prefix = digest(headers, plainHead);
  let respelled = jsonBytes(head) - jsonBytes(plainHead);
  let tokensSoFar = 0;
  let hasQuestion = false;
  // Reasoning surely counted only if a tool's result follows it, and no later question does.
  const reasoning = { all: 0, beforeQuestion: 0, beforeResult: 0 };

  const boundaries = messages.map((message) => {
    const [parts, bytes, plainly] = [partsOf(message), jsonBytes(message), plain(message)];
    prefix = digest(prefix, plainly);
    respelled += bytes - jsonBytes(plainly);
    tokensSoFar += bytes + sum(parts, beyondBytes);
    reasoning.all += reasoningBytes(message);
    if (parts.some(isToolResult)) reasoning.beforeResult = reasoning.all;
    if (isQuestion(message)) [hasQuestion, reasoning.beforeQuestion] = [true, reasoning.all];
    const counted = mayNotThink ? 0 : Math.max(0, reasoning.beforeResult - reasoning.beforeQuestion);
    // Some chat templates put the tools and the system prompt inside a question, and drop them if there is none.
    return {
      prefix,
      tokensSoFar,
      respelled,
      uncounted: reasoning.all - counted,
      isUseless: mayTruncate || !hasQuestion,
    };
  });
  if (boundaries.length === 0) return [{ digest: prefix, addedTokens: inputTokens }];
  return boundaries.slice(-MAX_PREFIXES).map((at) => {
    const rest = tokensSoFar - at.tokensSoFar;
    const added = rest > 0 || mayNotThink ? rest + PREAMBLE_TOKENS + deferredTokens + at.uncounted : 0;
    return { digest: at.prefix, addedTokens: at.isUseless ? inputTokens : added + at.respelled };
  });
}

/** The shortest spelling of the same prompt. It does not enter tool arguments and schemas, where every key counts. */
function plain(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(plain);
  if (!isJson(value)) return value;
  const same = { ...value };
  if (same.cache_control && CACHE_MARK.test(canonical(same.cache_control))) delete same.cache_control;
  for (const field of ["tools", "system", "content"].filter((name) => name in same)) {
    const inner = plain(same[field]);
    const [only] = Array.isArray(inner) && inner.length === 1 ? inner : [];
    const isText =
      ["text", "input_text"].includes(only?.type) && typeof only.text === "string" && Object.keys(only).length === 2;
    same[field] = isText ? only.text : inner;
  }
  return same;
}

/** An API keeps reasoning in an item of its own, in a field of a message, or in one of its blocks. */
function reasoningBytes(message: unknown): number {
  const holds = (part: Json) =>
    [part.type, ...Object.keys(part)].some((name) => typeof name === "string" && /thinking|reasoning/.test(name));
  if (!isJson(message)) return 0;
  return holds(message) ? jsonBytes(message) : sum([message.content].flat().filter(isJson).filter(holds), jsonBytes);
}

function isToolResult({ role, type }: Json): boolean {
  return role === "tool" || TOOL_RESULTS.has(type);
}

function isQuestion(message: unknown): boolean {
  return (
    isJson(message) &&
    message.role === "user" &&
    [message.content].flat().some((block) => !isJson(block) || !isToolResult(block))
  );
}

function jsonBytes(value: unknown): number {
  return byteLength(JSON.stringify(value));
}

function sum(parts: Json[], size: (part: Json) => number): number {
  return parts.reduce((total, part) => total + size(part), 0);
}

export interface Pins {
  model: string;
  outputLimitField: string;
  outputTokens: number;
  priceFields?: object;
}

/** The body to send: the agent's own, held to what was reserved. */
export function pinCall(api: Api, body: Json, { model, outputLimitField, outputTokens, priceFields }: Pins): Json {
  const pinned: Json = { ...priceFields, model, [outputLimitField]: outputTokens };
  // Only Responses stores by default, and some compatible servers refuse the field.
  if (api === "responses") pinned.store = false;
  if (api === "chat-completions" && body.stream) pinned.stream_options = { include_usage: true };
  if (isJson(body.thinking)) pinned.thinking = thinkingWithin(body.thinking, outputTokens);
  return { ...without(body, [...OUTPUT_LIMIT_FIELDS, "store", ...Object.keys(pinned)]), ...pinned };
}

function thinkingWithin(thinking: Json, outputTokens: number): Json {
  if (typeof thinking.budget_tokens !== "number" || thinking.budget_tokens < outputTokens) return thinking;
  if (outputTokens <= MIN_THINKING_TOKENS) return { type: "disabled" };
  return { ...thinking, budget_tokens: Math.max(MIN_THINKING_TOKENS, Math.floor(outputTokens / 2)) };
}

function fieldObjection(body: Json): string | undefined {
  for (const [field, value] of Object.entries(body)) {
    const rule = REFUSED_FIELDS.get(folded(field));
    if (!rule || value === null) continue;
    const isHarmless = rule.harmless?.some((harmless) => canonical(harmless) === canonical(value));
    if (!isHarmless) return leaveOut(`\`${folded(field)}\``, rule.because);
  }
  const mode = isJson(body.reasoning) ? body.reasoning.mode : null;
  return (mode ?? "standard") === "standard" ? undefined : leaveOut("`reasoning.mode`", BECAUSE.unbounded);
}

function toolObjection(tool: Json): string | undefined {
  const isOwn = OWN_TOOLS.has(tool.type) || (tool.type === "tool_search" && tool.execution === "client");
  return isOwn ? undefined : leaveOut("any tool that the agent does not run itself", BECAUSE.hosted);
}

function partObjection(part: Json): string | undefined {
  // An item with neither a type nor a role is taken for a reference.
  const type = part.type ?? (part.role ? "message" : "item_reference");
  const isBareReasoning = type === "reasoning" && !part.encrypted_content && partsOf(part.content).length === 0;
  if (type === "item_reference" || isBareReasoning || part.file_id || part.audio) {
    return leaveOut("any reference to a stored item or file", BECAUSE.stored);
  }
  if (!INLINE_CONTENT.has(type)) return leaveOut("content other than text, images and tool calls", BECAUSE.unbounded);
  if (IMAGES.has(type) && imageData(part) === null) return leaveOut("any image that is not inline", BECAUSE.hosted);
  if (part.execution && part.execution !== "client") return leaveOut("the provider's tool search", BECAUSE.hosted);
  return undefined;
}

function cacheObjection({ cache_control: mark, prompt_cache_options: options }: Json): string | undefined {
  if (isJson(mark) && (mark.ttl ?? "5m") !== "5m") return leaveOut("`cache_control.ttl`", BECAUSE.priced);
  const isLonger = isJson(options) && (options.ttl ?? "30m") !== "30m";
  return isLonger ? leaveOut("`prompt_cache_options.ttl`", BECAUSE.priced) : undefined;
}

function leaveOut(what: string, because: string): string {
  return `A job's model call must leave out ${what}: ${because}.`;
}

/** Every message, item and block. Tool arguments and schemas are the agent's own data, so they are not entered. */
function partsOf(value: unknown): Json[] {
  if (Array.isArray(value)) return value.flatMap(partsOf);
  return isJson(value) ? [value, ...[value.content, value.output, value.tool].flatMap(partsOf)] : [];
}

/** The tools that a request or an item declares, with those inside each group. */
function toolsOf({ tools, definition }: Json): Json[] {
  return [tools, definition]
    .flat()
    .filter(isJson)
    .flatMap((tool) => [tool, ...toolsOf(tool)]);
}

/** Null unless the image is in the request itself. */
function imageData({ type, source, image_url: link }: Json): string | null {
  if (type === "image") {
    return !link && isJson(source) && source.type === "base64" && typeof source.data === "string" ? source.data : null;
  }
  const url = isJson(link) ? link.url : link;
  return typeof url === "string" && url.startsWith("data:image/") ? url : null;
}

function without(body: Json, fields: string[]): Json {
  return Object.fromEntries(Object.entries(body).filter(([field]) => !fields.includes(folded(field))));
}

/** Servers written in Go match a field's name whatever its case. */
function folded(field: string): string {
  return field.toUpperCase().toLowerCase();
}

function isCount(value: unknown): value is number {
  return Number.isSafeInteger(value) && (value as number) > 0;
}

function isTooDeep(value: unknown, depth = 0): boolean {
  if (typeof value !== "object" || value === null) return false;
  return depth >= MAX_DEPTH || Object.values(value).some((inner) => isTooDeep(inner, depth + 1));
}
