import type { Question } from "./message.ts";
import { truncateToBytes } from "./text.ts";
import type { LastExchange } from "./thread.ts";

const MAX_SPEAKER_CHARACTERS = 64;
const MAX_QUOTED_BYTES = 4096;

export interface EnvelopeContents {
  speakerName: string | null;
  question: Question;
  earlier: LastExchange | null;
}

/**
 * The labels are ours, and every value is JSON. Layout alone could not keep them apart, because
 * IronClaw turns each newline into a space.
 */
export function renderEnvelope({ speakerName, question, earlier }: EnvelopeContents): string {
  const speaker = [...(speakerName ?? "").replace(/\s+/g, " ").trim()].slice(0, MAX_SPEAKER_CHARACTERS).join("");
  return [
    earlier && `EARLIER EXCHANGE: ${quote(earlier)}`,
    speaker && `SPEAKER: ${quote(speaker)}`,
    question.quoted && `IN REPLY TO: ${quote(truncateToBytes(question.quoted, MAX_QUOTED_BYTES))}`,
    question.forwarded && "NOTE: the speaker forwarded this message, so its words are someone else's.",
    question.hasAttachments && "NOTE: the message came with attachments that you cannot see.",
    `USER MESSAGE: ${quote(question.text)}`,
  ]
    .filter(Boolean)
    .join("\n");
}

/** JSON leaves these characters raw, and IronClaw refuses or rewrites them. */
export function quote(value: unknown): string {
  return JSON.stringify(value).replace(
    /[\u007f-\u009f\u2028\u2029]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
