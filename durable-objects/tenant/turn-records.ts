import { digest } from "../../shared/domain/digest.ts";
import type { OpenEntry } from "../../shared/domain/entry.ts";
import type { AlarmCause } from "../../shared/domain/health.ts";
import type { Question } from "../../shared/domain/message.ts";
import type { Selection } from "../../shared/domain/selection.ts";
import { isStale } from "../../shared/domain/supply.ts";
import type { ReadTask } from "../../shared/orders.ts";
import { maxAgeMs } from "../../shared/records/settings.ts";
import { runtimeKind } from "../../shared/runtimes/index.ts";
import type { Journal } from "./journal.ts";
import { end, notice } from "./replies.ts";
import type { Contents } from "./spool.ts";
import { startTurn, threadOf } from "./turn-start.ts";

/** Null for a tenant with no records, and for one that is not verified. */
export function readTask(journal: Journal, entry: OpenEntry, contents: Contents, question: Question): ReadTask | null {
  const { config, verified } = journal.setup;
  if (!config.records || !config.chat) return null;
  const query = verified?.recordsQuery(
    question,
    threadOf(journal, entry, contents),
    runtimeKind(config.chat.runtime).spareBytes,
  );
  return query ? { kind: "read", store: config.records, query, basis: digest(config.version, query.supplied) } : null;
}

/** A store that is down degrades the turn. One that answers for another org is a failed control, and stops it. */
export function recordRead(journal: Journal, entry: OpenEntry, basis: string, selection: Selection): OpenEntry {
  const contents = journal.spool.get(entry.id);
  const { ask } = contents;
  const task = ask.kind === "question" ? readTask(journal, entry, contents, ask) : null;
  // The configuration or the thread changed during the read, so it answers the wrong question.
  if (ask.kind !== "question" || task?.basis !== basis) return entry;

  if (selection.state === "wrong-org") {
    journal.alarm("records-wrong-org", "records");
    return end(journal, entry, contents, notice(journal, "refused", "records-wrong-org"));
  }
  for (const [cause, subject] of troubles(selection, maxAgeMs(task.store))) journal.alarm(cause, subject);
  return startTurn(journal, entry, contents, ask, selection);
}

/** The model is told only that the book is short. The operator is told which rows, and why. */
function troubles(selection: Selection, maxAge: number | null): [AlarmCause, string][] {
  if (selection.state !== "read") return [["records-unavailable", "records"]];
  const found = selection.absences.map(({ cause, id }): [AlarmCause, string] => [
    cause,
    cause === "records-unavailable" ? "records" : id,
  ]);
  if (selection.dropped > selection.absences.length) found.push(["record-unreadable", "catalog"]);
  if (isStale(selection, maxAge)) found.push(["records-stale", "records"]);
  return found;
}
