// Writes a turn's answer as a chat completion, whole or in chunks.

import { totalTokens } from "../../domain/billing/price.ts";
import type { Reply } from "../../domain/chat/notices.ts";
import { type ApiError, errorBody } from "./errors.ts";

/** The same in every replay. */
export interface Heading {
  id: string;
  created: number;
  model: string;
  /** Replays the turn, even if its request came with no key. */
  idempotencyKey: string;
}

export function wholeCompletion({ idempotencyKey, ...heading }: Heading, reply: Reply) {
  const message = { role: "assistant", content: contentOf(reply), refusal: null };
  const choice = { index: 0, message, logprobs: null, finish_reason: finishOf(reply) };
  const remarks = remarksOn(reply, idempotencyKey);
  return { ...heading, object: "chat.completion", choices: [choice], usage: usageOf(reply), ...remarks };
}

/** Makes the server-sent events of one stream. */
export class Chunks {
  readonly #heading: Heading;
  readonly #withUsage: boolean;
  /** What has been sent of the model's latest message. */
  #sent = "";

  constructor(heading: Heading, withUsage: boolean) {
    this.#heading = heading;
    this.#withUsage = withUsage;
  }

  opening(): string {
    return this.#delta({ role: "assistant", content: "" });
  }

  /** A stream cannot take words back. So what a model said before it used a tool stays, and its next message follows. */
  draft(whole: string): string {
    const [text, sent] = [whole.trimStart(), this.#sent.trimStart()];
    if (sent.startsWith(text)) return "";
    return this.#send(whole, sent === "" ? whole : text.startsWith(sent) ? text.slice(sent.length) : `\n\n${text}`);
  }

  /** The words of the answer that no draft had. */
  rest(reply: Reply): string {
    const whole = contentOf(reply);
    const [text, sent] = [whole.trim(), this.#sent.trim()];
    // "No" is not the start of "Now I will look", which came before a tool.
    const isAnother = !reply.isCutShort && text !== "" && text.length < sent.length;
    return isAnother ? this.#send(whole, `\n\n${whole.trimStart()}`) : this.draft(whole);
  }

  ending(reply: Reply): string {
    const finish = this.#delta({}, finishOf(reply), remarksOn(reply, this.#heading.idempotencyKey));
    const usage = this.#withUsage ? this.#chunk({ choices: [], usage: usageOf(reply) }) : "";
    return `${finish}${usage}data: [DONE]\n\n`;
  }

  failure(error: ApiError): string {
    return event(errorBody(error));
  }

  #send(whole: string, content: string): string {
    this.#sent = whole;
    return this.#delta({ content });
  }

  #delta(delta: object, finish_reason: string | null = null, more: object = {}): string {
    return this.#chunk({ choices: [{ index: 0, delta, logprobs: null, finish_reason }], ...more });
  }

  #chunk(fields: object): string {
    const usage = this.#withUsage && { usage: null };
    const { idempotencyKey, ...heading } = this.#heading;
    return event({ ...heading, object: "chat.completion.chunk", ...usage, ...fields });
  }
}

const event = (data: object) => `data: ${JSON.stringify(data)}\n\n`;

function contentOf({ ending, text }: Reply): string {
  return ending.outcome === "answered" ? text : "";
}

function finishOf({ ending, isCutShort }: Reply): string {
  return isCutShort || ending.outcome !== "answered" ? "length" : "stop";
}

function usageOf({ completion }: Reply) {
  if (!completion) return undefined;
  const { usage } = completion;
  return {
    prompt_tokens: totalTokens(usage) - usage.output,
    completion_tokens: usage.output,
    total_tokens: totalTokens(usage),
    prompt_tokens_details: { cached_tokens: usage.cacheRead },
  };
}

/** Our own words stay apart from the model's, which a program may parse. */
function remarksOn({ notes, approval }: Reply, idempotency_key: string) {
  if (approval) return { tollgate: { notes, approval: { ...approval, idempotency_key } } };
  return notes.length > 0 ? { tollgate: { notes } } : {};
}
