// What is said in a conversation with a model, as a list of parts that belongs to no API.
// prompt.ts builds the parts that a model reads, and each runtime's adapter spells them for its API.

import type { Json } from "../util/text.ts";

/** A stored file that a model gets as it is. `textBytes` is how much text we found in it. */
export type SentFile = Readonly<
  { id: string; mediaType: string; bytes: number } & (
    | { kind: "image" }
    | { kind: "pdf"; pages: number; textBytes: number }
  )
>;

export type Part = Readonly<
  /**
   * `isRecords` marks the records that came with a question, which leave a conversation before its words do.
   * `speaker` says whose question a thread holds, so that they can be erased from it. No model is sent that.
   */
  | { kind: "text"; text: string; isRecords?: true; speaker?: string }
  /** `note` stands in its place wherever the file is not sent. */
  | { kind: "attachment"; file?: SentFile; note: string }
  /** `arguments` is the model's own text, which may not be JSON. `extra` holds fields that the server wants back. */
  | { kind: "tool-call"; id: string; name: string; arguments: string; extra?: Json }
  | { kind: "tool-result"; callId: string; text: string; isError: boolean }
  /**
   * Such as signed reasoning. It goes back unchanged, and only to the server that wrote it. It is dropped when its turn
   * ends, unless it `isLasting`.
   */
  | { kind: "opaque"; api: string; block: Json; isLasting?: true }
>;

export type ToolCall = Extract<Part, { kind: "tool-call" }>;

/** A tool as a model is offered it. `parameters` is a JSON Schema. */
export type ToolDefinition = Readonly<{ name: string; description: string; parameters: Json }>;

export type ModelMessage = Readonly<{ role: "user" | "assistant"; parts: readonly Part[] }>;

/** All that a reader of plain text gets, with each part on its own line. */
export function textOf(parts: readonly Part[]): string {
  return parts
    .flatMap((part) => (part.kind === "text" ? part.text : part.kind === "attachment" ? part.note : []))
    .join("\n");
}
