import { z } from "zod";
import { contentSchema, textOf } from "../model.ts";
import { dataFrame, deltasOf, eventFrame } from "../model-apis/wire.ts";
import { nowSeconds } from "../timers.ts";
import { type OfferedTool, offeredTools, type ToolCall } from "./tools.ts";

export type AgentApi = "anthropic" | "responses" | "chat-completions";
export type Move = ToolCall | { text: string };

export interface Tokens {
  inputTokens: number;
  outputTokens: number;
}

export interface Conversation {
  system: string;
  /** What the user said before the model's first reply. Some agents put a message of their own first. */
  prompt: string;
  tools: OfferedTool[];
  toolResults: string[];
}

interface Turn {
  number: number;
  body: { model?: unknown; stream_options?: { include_usage?: boolean } };
  move: Move;
  usage: Tokens;
}

interface AgentDialect {
  api: AgentApi;
  path: string;
  read(body: unknown): Conversation | undefined;
  reply(turn: Turn): { whole: object; frames: string[] };
}

const messageSchema = z.object({
  role: z.string().optional(),
  content: contentSchema.nullish(),
  output: contentSchema.optional(),
  tools: z.unknown().optional(),
});
type Message = z.infer<typeof messageSchema>;

const messagesRequest = z.object({
  system: contentSchema.optional(),
  messages: z.array(messageSchema),
  tools: z.unknown().optional(),
});
const responsesRequest = z.object({
  tools: z.unknown().optional(),
  input: z.preprocess(
    (input) => (typeof input === "string" ? [{ role: "user", content: input }] : input),
    z.array(messageSchema),
  ),
});

function opening(messages: Message[], declared: unknown): Omit<Conversation, "toolResults"> {
  const firstReply = messages.findIndex(({ role = "assistant" }) => role === "assistant");
  const said = (...roles: string[]) =>
    messages
      .slice(0, firstReply < 0 ? undefined : firstReply)
      .filter(({ role = "", content }) => content && roles.includes(role))
      .map(({ content }) => textOf(content))
      .join("\n\n");
  const tools = [declared, ...messages.map(({ tools }) => tools)].flatMap((each) => offeredTools(each));
  return { system: said("system", "developer"), prompt: said("user"), tools };
}

function piecesOf(move: Move): string[] {
  return deltasOf("tool" in move ? (move.input ?? JSON.stringify(move.args)) : move.text);
}

const anthropic: AgentDialect = {
  api: "anthropic",
  path: "/v1/messages",
  read(body) {
    const request = messagesRequest.safeParse(body).data;
    if (!request) return undefined;
    const toolResults = request.messages
      .flatMap(({ content }) => (Array.isArray(content) ? content : []))
      .filter(({ type }) => type === "tool_result")
      .map(({ content }) => textOf(contentSchema.safeParse(content).data));
    return { ...opening(request.messages, request.tools), system: textOf(request.system), toolResults };
  },
  reply({ number, body, move, usage: { inputTokens, outputTokens } }) {
    const isTool = "tool" in move;
    const header = { id: `msg_${number}`, type: "message", role: "assistant", model: body.model };
    const block = isTool
      ? { type: "tool_use", id: `toolu_${number}`, name: move.tool, input: move.args }
      : { type: "text", text: move.text };
    const stop = { stop_reason: isTool ? "tool_use" : "end_turn", stop_sequence: null };
    const usage = { input_tokens: inputTokens, output_tokens: outputTokens };
    const events = [
      { type: "message_start", message: { ...header, content: [], usage: { ...usage, output_tokens: 1 } } },
      {
        type: "content_block_start",
        index: 0,
        content_block: { ...block, ...(isTool ? { input: {} } : { text: "" }) },
      },
      ...piecesOf(move).map((piece) => ({
        type: "content_block_delta",
        index: 0,
        delta: isTool ? { type: "input_json_delta", partial_json: piece } : { type: "text_delta", text: piece },
      })),
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", delta: stop, usage },
      { type: "message_stop" },
    ];
    return { whole: { ...header, content: [block], ...stop, usage }, frames: events.map(eventFrame) };
  },
};

function outputItem(number: number, move: Move) {
  if ("text" in move) {
    return {
      begun: { type: "message", id: `msg_${number}`, role: "assistant", content: [] },
      filling: { content: [{ type: "output_text", text: move.text, annotations: [] }] },
      deltaType: "response.output_text.delta",
    };
  }
  const call = { call_id: `call_${number}`, name: move.tool, namespace: move.namespace };
  if (move.input !== undefined) {
    return {
      begun: { type: "custom_tool_call", id: `ctc_${number}`, ...call, input: "" },
      filling: { input: move.input },
      deltaType: "response.custom_tool_call_input.delta",
    };
  }
  return {
    begun: { type: "function_call", id: `fc_${number}`, ...call, arguments: "" },
    filling: { arguments: JSON.stringify(move.args) },
    deltaType: "response.function_call_arguments.delta",
  };
}

const responses: AgentDialect = {
  api: "responses",
  path: "/responses",
  read(body) {
    const request = responsesRequest.safeParse(body).data;
    if (!request) return undefined;
    const toolResults = request.input.flatMap(({ output }) => (output === undefined ? [] : textOf(output)));
    return { ...opening(request.input, request.tools), toolResults };
  },
  reply({ number, body, move, usage: { inputTokens, outputTokens } }) {
    const header = { id: `resp_${number}`, object: "response", created_at: nowSeconds(), model: body.model };
    const { begun, filling, deltaType } = outputItem(number, move);
    const item = { ...begun, ...filling, status: "completed" };
    const usage = { input_tokens: inputTokens, output_tokens: outputTokens, total_tokens: inputTokens + outputTokens };
    const whole = { ...header, status: "completed", output: [item], usage };
    const events = [
      { type: "response.created", response: { ...header, status: "in_progress", output: [] } },
      { type: "response.output_item.added", output_index: 0, item: begun },
      ...piecesOf(move).map((delta) => ({
        type: deltaType,
        item_id: item.id,
        output_index: 0,
        content_index: 0,
        delta,
      })),
      { type: "response.output_item.done", output_index: 0, item },
      { type: "response.completed", response: whole },
    ];
    return { whole, frames: events.map((event, sequence_number) => eventFrame({ ...event, sequence_number })) };
  },
};

const chatCompletions: AgentDialect = {
  api: "chat-completions",
  path: "/chat/completions",
  read(body) {
    const { messages, tools } = messagesRequest.safeParse(body).data ?? {};
    if (!messages) return undefined;
    const toolResults = messages.filter(({ role }) => role === "tool").map(({ content }) => textOf(content));
    return { ...opening(messages, tools), toolResults };
  },
  reply({ number, body, move, usage: { inputTokens, outputTokens } }) {
    const isTool = "tool" in move;
    const header = { id: `chatcmpl-${number}`, created: nowSeconds(), model: body.model };
    const finish_reason = isTool ? "tool_calls" : "stop";
    const usage = {
      prompt_tokens: inputTokens,
      completion_tokens: outputTokens,
      total_tokens: inputTokens + outputTokens,
    };
    const messageWith = (text: string) => ({
      role: "assistant",
      ...(isTool
        ? {
            tool_calls: [
              { index: 0, id: `call_${number}`, type: "function", function: { name: move.tool, arguments: text } },
            ],
          }
        : { content: text }),
    });
    const chunk = (fields: object) => dataFrame({ ...header, object: "chat.completion.chunk", ...fields });
    const delta = (delta: object, finish_reason: string | null = null) =>
      chunk({ choices: [{ index: 0, delta, finish_reason }] });
    const pieces = piecesOf(move);
    const frames = [
      delta(messageWith("")),
      ...pieces.map((piece) =>
        delta(isTool ? { tool_calls: [{ index: 0, function: { arguments: piece } }] } : { content: piece }),
      ),
      delta({}, finish_reason),
      ...(body.stream_options?.include_usage ? [chunk({ choices: [], usage })] : []),
      "data: [DONE]\n\n",
    ];
    const choices = [{ index: 0, message: messageWith(pieces.join("")), finish_reason }];
    return { whole: { ...header, object: "chat.completion", choices, usage }, frames };
  },
};

export const DIALECTS = [anthropic, responses, chatCompletions];
