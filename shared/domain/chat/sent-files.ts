// The pictures and PDFs that a request holds as they are. They stay in a thread's history, so each turn sends and pays
// for them again, until newer ones need their place.

import { MAX_FILE_BYTES } from "../util/limits.ts";
import type { FileTraits } from "./attachments.ts";
import type { ModelMessage, Part, SentFile } from "./content.ts";
import { withoutOpaque } from "./memory.ts";
import type { Thread } from "./thread.ts";

/** Above this, Anthropic takes only small pictures. */
const MAX_SENT_FILES = 20;
/** The most that Claude reads from a page. A provider may find text where we found none. */
const PAGE_TEXT_TOKENS = 3000;

/** Stands for a file's base64 in a committed request. An id is secret, so no outside text can hold one. */
export const markOf = ({ id }: Pick<SentFile, "id">) => `<file ${id}>`;

export function filesIn(messages: readonly Pick<ModelMessage, "parts">[]): SentFile[] {
  return messages.flatMap(({ parts }) => parts.flatMap((part) => (part.kind === "attachment" && part.file) || []));
}

/** The most that they can be billed for. Their bytes say nothing of that. */
export function worstTokens(files: readonly SentFile[], { imageTokens }: FileTraits): number {
  const tokensOf = (file: SentFile) =>
    file.kind === "image" ? imageTokens : file.pages * (imageTokens + PAGE_TEXT_TOKENS) + file.textBytes;
  return files.reduce((sum, file) => sum + tokensOf(file), 0);
}

/** The thread with its newest files that may be sent beside `added`. */
export function withRoomFor(thread: Thread, added: readonly SentFile[], maySend: (file: SentFile) => boolean): Thread {
  const held = filesIn(thread.history);
  let leftBytes = added.reduce((left, { bytes }) => left - bytes, MAX_FILE_BYTES);
  const kept = held
    .filter(maySend)
    .toReversed()
    .filter(({ bytes }, index) => {
      leftBytes -= bytes;
      return leftBytes >= 0 && added.length + index < MAX_SENT_FILES;
    });
  return kept.length === held.length ? thread : { ...thread, history: withOnly(thread.history, kept), lastCall: null };
}

/** Each other file leaves its note in its place. */
export function withOnly(history: readonly ModelMessage[], kept: readonly SentFile[]): ModelMessage[] {
  const isDropped = (file?: SentFile) => file && !kept.some(({ id }) => id === file.id);
  if (!filesIn(history).some(isDropped)) return [...history];
  const lighten = (part: Part): Part =>
    part.kind === "attachment" && isDropped(part.file) ? { kind: "text", text: part.note } : part;
  // A provider's thinking blocks are signed over all that came before them.
  return withoutOpaque(history.map((message) => ({ ...message, parts: message.parts.map(lighten) })));
}
