import { bearerOf, parseJson } from "./http.ts";
import { countTokens } from "./model.ts";
import { type AgentApi, type Conversation, DIALECTS, type Move, type Tokens } from "./scripted-agent/dialects.ts";
import { asOffered } from "./scripted-agent/tools.ts";

interface AgentRequest extends Conversation {
  api: AgentApi;
  headers: Record<string, string>;
  body: Record<string, unknown>;
  arrivedAtMs: number;
}

/** A "500" is not billed. A "cut-stream" is, and stops before its last two events. */
type Play = Move & { usage?: Tokens; fault?: "500" | "cut-stream" };
/** A function may read the results so far, or hold the reply back. */
export type Step = Play | ((request: AgentRequest) => Play | Promise<Play>);
type Script = Step[] | ((request: AgentRequest) => Step[]);

/** A command, for whichever shell tool the agent offers. */
export const bash = (command: string): Step => ({ tool: "bash", args: { command } });

/**
 * A model that plays one step of a script for each request. It finds its place by counting the tool results in the
 * request, so several jobs can share it, and a repeated request gets the same reply.
 */
export class ScriptedAgent {
  /** Every billed call, from the moment it is accepted. */
  readonly calls: (AgentRequest & { usage: Tokens })[] = [];
  /** Undefined accepts any key, or none. */
  key: string | undefined;
  script: Script;
  /** Ids are never used twice, even if `calls` is emptied. */
  #requests = 0;

  constructor({ key, script = [] }: { key?: string; script?: Script } = {}) {
    this.key = key;
    this.script = script;
  }

  async fetch(incoming: Request): Promise<Response> {
    const arrivedAtMs = Date.now();
    const dialect = DIALECTS.find(({ path }) => new URL(incoming.url).pathname.endsWith(path));
    if (!dialect || incoming.method !== "POST") return refusal(404, "not_found_error", "No such route");
    const key = (dialect.api === "anthropic" && incoming.headers.get("x-api-key")) || bearerOf(incoming.headers);
    if (this.key !== undefined && key !== this.key) return refusal(401, "authentication_error", "Invalid API key");

    const text = await incoming.text();
    const body = parseJson(text) as Record<string, unknown>;
    const conversation = dialect.read(body);
    if (!conversation) return refusal(400, "invalid_request_error", "The body is not a request of this API");

    const request = { ...conversation, api: dialect.api, headers: Object.fromEntries(incoming.headers), body };
    const call = { ...request, arrivedAtMs, usage: { inputTokens: countTokens(text), outputTokens: 0 } };
    this.calls.push(call);
    const number = ++this.#requests;
    const steps = typeof this.script === "function" ? this.script(call) : this.script;
    const step = steps[call.toolResults.length] ?? { text: "Done." };
    const { usage, fault, ...scripted } = typeof step === "function" ? await step(call) : step;
    const move = "tool" in scripted ? asOffered(scripted, call.tools) : scripted;
    if (fault === "500") {
      this.calls.splice(this.calls.indexOf(call), 1);
      return refusal(500, "api_error", "Internal server error");
    }
    call.usage = usage ?? { ...call.usage, outputTokens: countTokens(JSON.stringify(move)) };

    const { whole, frames } = dialect.reply({ number, body, move, usage: call.usage });
    if (!body.stream) return Response.json(whole);
    // The tests compile this beside the Workers types, whose ReadableStream has no `from`.
    const streams = ReadableStream as unknown as { from(chunks: Uint8Array[]): ReadableStream };
    return new Response(streams.from((fault ? frames.slice(0, -2) : frames).map((frame) => Buffer.from(frame))), {
      headers: { "content-type": "text/event-stream" },
    });
  }
}

function refusal(status: number, type: string, message: string): Response {
  return Response.json({ type: "error", error: { type, message } }, { status });
}
