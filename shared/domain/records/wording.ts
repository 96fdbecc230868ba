import { literal } from "../util/markdown.ts";
import { utcMinute } from "../util/time.ts";
import type { Provenance } from "./selection.ts";

/** For the model. Numbers, because it can act on "three" and cannot on "some". */
export function recordsStatus({ sentCount, earlierCount, outdatedCount, book }: Provenance): string {
  const earlier = earlierCount > 0 && `${earlierCount} given earlier in this conversation`;
  if (!book) {
    const standing = earlier ? ` The ${earlier} may be out of date.` : "";
    return `The records could not be read just now. Say so, and do not guess at what they hold.${standing}`;
  }
  const { scope, total, leftOut, dropped, listCut, stale, importedAtMs } = book;
  return [
    total === 0 && dropped === 0
      ? "The book is empty: there are no account records. Do not invent any."
      : `The book holds ${total} accounts.`,
    total > 0 &&
      (scope === "named"
        ? `${sentCount} follow, being those that the message names or that have changed.`
        : `${sentCount} follow.`),
    earlier && `The ${earlier} are unchanged.`,
    outdatedCount > 0 && `Another ${outdatedCount} given earlier may be out of date.`,
    sentCount > 0 && "A record here replaces any earlier copy of it.",
    leftOut > 0 &&
      `${leftOut} were left out for lack of room, those least like the message first. Say so if the answer could depend on them.`,
    dropped > 0 && `${dropped} more could not be read, so the book is short by that many.`,
    listCut && "The store lists only its first 50 accounts, so there may be more.",
    stale &&
      importedAtMs !== null &&
      `The book is out of date: it was last imported at ${utcMinute(importedAtMs)}. Say so.`,
  ]
    .filter(Boolean)
    .join(" ");
}

/** For the room, in answer to `/why`. */
export function explain(provenance: Provenance | null): string {
  if (!provenance) return "No answer in this conversation has been given any records.";
  const { sent, sentCount, earlier, earlierCount, outdatedCount, book } = provenance;
  const more = (shown: number, count: number) => (count > shown ? `and ${count - shown} more` : []);
  const lines = sent.map(
    ({ id, name, updatedAt }) =>
      `- ${literal(id)} ${literal(name)}${updatedAt ? `, updated ${literal(updatedAt)}` : ""}`,
  );
  const freshness = !book
    ? "The records could not be read for that question."
    : book.importedAtMs === null
      ? `The records were read at ${utcMinute(book.readAtMs)}.`
      : `The records were read at ${utcMinute(book.readAtMs)}, from a book imported at ${utcMinute(book.importedAtMs)}${book.stale ? ", which is out of date" : ""}.`;
  return [
    `The last answer was given ${sentCount} ${sentCount === 1 ? "record" : "records"} with its question${sentCount > 0 ? ":" : "."}`,
    lines.join("\n"),
    more(sent.length, sentCount),
    earlierCount > 0
      ? `It had ${earlierCount} from earlier in the conversation: ${[earlier.map(literal), more(earlier.length, earlierCount)].flat().join(", ")}.`
      : [],
    outdatedCount > 0 ? `It had ${outdatedCount} in an earlier copy that may be out of date.` : [],
    book?.leftOut ? `${book.leftOut} did not fit.` : [],
    book?.dropped ? `${book.dropped} could not be read.` : [],
    book?.listCut ? "The store lists only its first 50 accounts." : [],
    freshness,
  ]
    .flat()
    .filter(Boolean)
    .join("\n\n");
}
