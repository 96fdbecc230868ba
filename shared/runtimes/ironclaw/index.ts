import { TAKES_NO_FILES } from "../../domain/chat/attachments.ts";
import { textOf } from "../../domain/chat/content.ts";
import { KIB } from "../../domain/util/limits.ts";
import { byteLength } from "../../domain/util/text.ts";
import type { Membership } from "../membership.ts";
import type { AgentKind } from "../runtime.ts";
import { ironclawSettings, type Member } from "./client.ts";
import { connectOperator } from "./operator.ts";
import { change, observe } from "./settings-catalogue.ts";
import { connectMember } from "./turns.ts";

const MAX_MESSAGE_BYTES = 64 * KIB;
/** IronClaw adds a prompt of its own, measured at about 13,000 tokens, and takes no limit on output. */
const OWN_PROMPT_TOKENS = 14_000;
const LIKELY_OUTPUT_TOKENS = 4000;
const BYTES_A_TOKEN = 3;

const ironclawMembership: Membership = { observe, change, operator: connectOperator };

export const ironclaw = {
  settings: ironclawSettings,
  traits: { keepsThread: true, dedupes: true, metersLate: true },
  membership: ironclawMembership,
  wire: null,
  connect: connectMember,
  // Its Responses route drops a file without a word.
  takes: () => TAKES_NO_FILES,

  /** The limit applies to the one message that IronClaw wraps the request in, with its newlines flattened. */
  spareBytes(instructions, input) {
    const flat = (text: string) => text.replace(/[\n\r\u2028\u2029]/g, " ");
    const message = {
      format: "openai_compat.responses_input.v1",
      instructions: flat(instructions),
      input: [{ type: "message", role: "user", content: flat(input) }],
    };
    return MAX_MESSAGE_BYTES - byteLength(JSON.stringify(message));
  },

  encode: (_member, { model, instructions, input, thread }) =>
    JSON.stringify({
      model,
      // IronClaw refuses a request that holds one of these.
      instructions: instructions.replace(/[\u007f-\u009f]/g, ""),
      input: textOf(input),
      previous_response_id: thread.pointer?.lastResponseId,
    }),

  /** An estimate: IronClaw replays the thread, and each earlier turn is taken to be as large as this one. */
  worstCase: (_member, body, { turns }) => ({
    input: OWN_PROMPT_TOKENS + Math.ceil(byteLength(body) / BYTES_A_TOKEN) * (turns + 1),
    output: LIKELY_OUTPUT_TOKENS,
  }),
} satisfies AgentKind<Member> & { settings: unknown };
