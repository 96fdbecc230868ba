// What becomes of a conversation when a record, a document or a speaker is removed. Any of its answers may repeat what
// was removed, so they go with the records and the tools' results. Everybody else's own questions stay.

import { type DrawnOn, drawingOn, hasLostAny, latestIn, nothingDrawn, type RemovalLog } from "../records/removals.ts";
import { ACCOUNTS } from "../records/tables.ts";
import type { ModelMessage, Part } from "./content.ts";
import { turnsOf, wordsOnly } from "./memory.ts";
import { withOnlyQuestion } from "./prompt.ts";
import { freshThread, type Thread } from "./thread.ts";

/** The thread as it stands after these removals. */
export function afterRemovals(thread: Thread, log: RemovalLog): Thread {
  const drawnOn = thread.drawnOn ?? guessedFor(thread);
  if (hasLostAny(drawnOn, log)) return forgetting(thread, log);
  return { ...thread, drawnOn: { ...drawnOn, checkedUpTo: latestIn(log) } };
}

export function hasToForget(thread: Thread, log: RemovalLog): boolean {
  return hasLostAny(thread.drawnOn ?? guessedFor(thread), log);
}

/** A thread that the runtime keeps cannot be edited, so it ends. */
export function forgetting(thread: Thread, log: RemovalLog): Thread {
  const { owner, reader, turns, everSupplied, hasFaded, heardUpTo, startsAfter } = thread;
  const fresh = { ...freshThread(owner, null), reader, heardUpTo, startsAfter, drawnOn: nothingDrawn(log) };
  const history = wordsOnly(thread.history).map(withOnlyQuestion);
  return history.length > 0 ? { ...fresh, turns, history, everSupplied, hasFaded } : fresh;
}

/** A question as its thread keeps it. The mark is on its last part, which outlasts the others. */
export function signed(input: readonly Part[], speaker: string | null): readonly Part[] {
  const last = input.at(-1);
  return speaker && last?.kind === "text" ? input.with(-1, { ...last, speaker }) : input;
}

export function holdsSpeaker({ history }: Thread, speaker: string): boolean {
  return history.some((message) => speakerOf(message) === speaker);
}

/** A turn that does not say whose it is goes too. */
export function withoutSpeaker(thread: Thread, speaker: string, log: RemovalLog): Thread {
  const history = turnsOf(thread.history).flatMap(({ messages }) =>
    (speakerOf(messages[0]) ?? speaker) === speaker ? [] : messages,
  );
  return forgetting({ ...thread, history }, log);
}

function speakerOf(message: ModelMessage | undefined): string | undefined {
  const last = message?.parts.at(-1);
  return last?.kind === "text" ? last.speaker : undefined;
}

/** An earlier release kept only the records that its present history was given. */
function guessedFor({ supplied, last }: Thread): DrawnOn {
  if (!supplied) return { marks: last ? "any" : [], checkedUpTo: 0 };
  return drawingOn(nothingDrawn([]), [{ table: ACCOUNTS, ids: supplied.given.map(([id]) => id) }]);
}
