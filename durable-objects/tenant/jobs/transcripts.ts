import { digest } from "../../../shared/domain/digest.ts";
import type { OpenEntry } from "../../../shared/domain/entry.ts";
import { resumeBranch } from "../../../shared/domain/job-request.ts";
import { KIB, THREAD_KEPT_MS } from "../../../shared/domain/limits.ts";
import type { Journal } from "../journal.ts";
import { contentsOf } from "./contents.ts";

/** As JSON a character can take six bytes, and a row holds 2 MB. */
const CHUNK_CHARACTERS = 256 * KIB;

/** A branch's row names the chunks of one job, so that replacing a transcript is one write. */
const chunksOf = ({ id }: OpenEntry) => `job ${id} `;

/** Null for a job that does not resume, and for any on a fork. */
export function transcriptKey(journal: Journal, entry: OpenEntry): string | null {
  const branch = resumeBranch(contentsOf(journal, entry).request);
  return branch && `branch ${digest(entry.repository, branch)}`;
}

export function readTranscript(journal: Journal, entry: OpenEntry): string {
  const { transcripts, nowMs } = journal;
  const key = transcriptKey(journal, entry);
  const chunks = key && transcripts.get(key, nowMs);
  return chunks ? transcripts.joined(chunks, nowMs) : "";
}

export function stageTranscript(journal: Journal, entry: OpenEntry, text: string): void {
  const { transcripts, nowMs } = journal;
  transcripts.deleteAll(chunksOf(entry));
  for (let at = 0; at < text.length; at += CHUNK_CHARACTERS) {
    const name = chunksOf(entry) + String(at).padStart(9, "0");
    transcripts.put(name, text.slice(at, at + CHUNK_CHARACTERS), nowMs + THREAD_KEPT_MS);
  }
}

/** Only a job that is done replaces its branch's transcript. */
export function closeTranscript(journal: Journal, entry: OpenEntry, isDone: boolean): void {
  const { transcripts, nowMs } = journal;
  const key = transcriptKey(journal, entry);
  if (!key || transcripts.names(chunksOf(entry)).length === 0) return;
  const dropped = isDone ? transcripts.get(key, 0) : chunksOf(entry);
  if (dropped) transcripts.deleteAll(dropped);
  if (isDone) transcripts.put(key, chunksOf(entry), nowMs + THREAD_KEPT_MS);
}
