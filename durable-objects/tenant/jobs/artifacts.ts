// What a job leaves behind for 14 days: its log, and its agent's transcript for the next job on its branch.

import type { JobEntry } from "../../../shared/domain/entry/entry.ts";
import type { Actor } from "../../../shared/domain/forge/event.ts";
import { resumeBranch } from "../../../shared/domain/jobs/request.ts";
import { splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import { digest } from "../../../shared/domain/util/digest.ts";
import { KIB, THREAD_KEPT_MS } from "../../../shared/domain/util/limits.ts";
import { byteLength } from "../../../shared/domain/util/text.ts";
import type { SubmoduleTerms } from "../../../shared/jobs/submodule-access.ts";
import type { Transaction } from "../engine/transaction.ts";
import { jobOf } from "./payload.ts";

const MAX_LOG_BYTES = 1024 * KIB;
/** Each chunk is a row that is billed, so a small one counts as this much. */
const LEAST_CHUNK_BYTES = 512;

const prefixOf = (entry: number) => `${entry} `;

/** Names sort in the order of writing: by claim, then by chunk, with our own remarks last. */
export function writeLog(
  { jobLogs, nowMs }: Transaction,
  entry: JobEntry,
  part: number | "cut" | "exit" | "ending",
  text: string,
): void {
  jobLogs.put(nameOf(entry, part), text, nowMs + THREAD_KEPT_MS);
}

export function appendLog(tx: Transaction, entry: JobEntry, chunk: number, text: string): JobEntry {
  const { work } = entry;
  if (!work || work.logBytes > MAX_LOG_BYTES || tx.jobLogs.get(nameOf(entry, chunk), 0) !== null) return entry;
  const logBytes = work.logBytes + Math.max(LEAST_CHUNK_BYTES, byteLength(text));
  if (logBytes > MAX_LOG_BYTES) writeLog(tx, entry, "cut", "\n[The log reached its limit of 1 MiB.]\n");
  else writeLog(tx, entry, chunk, text);
  return { ...entry, work: { ...work, logBytes } };
}

export function readLog({ jobLogs, nowMs }: Transaction, entry: number): string {
  return jobLogs.joined(prefixOf(entry), nowMs);
}

export function eraseLog({ jobLogs }: Transaction, entry: number): void {
  for (const name of jobLogs.names(prefixOf(entry))) jobLogs.delete(name);
}

function nameOf(entry: JobEntry, part: number | "cut" | "exit" | "ending"): string {
  const place = typeof part === "number" ? String(part).padStart(8, "0") : { cut: "a", exit: "b", ending: "c" }[part];
  return `${prefixOf(entry.id)}${entry.work?.claims ?? 0} ${place}`;
}

/** As JSON a character can take six bytes, and a row holds 2 MB. */
const CHUNK_CHARACTERS = 256 * KIB;

/** A branch's row names the chunks of one job, so that replacing a transcript is one write. */
const chunksOf = ({ id }: JobEntry) => `job ${id} `;

/** Null for a job that does not resume, and for any on a fork. */
export function transcriptKey(tx: Transaction, entry: JobEntry): string | null {
  const branch = resumeBranch(jobOf(tx, entry).request);
  return branch && `branch ${digest(entry.repository, branch)}`;
}

export function readTranscript(tx: Transaction, entry: JobEntry): string {
  const { transcripts, nowMs } = tx;
  const key = transcriptKey(tx, entry);
  const chunks = key && transcripts.get(key, nowMs);
  return chunks ? transcripts.joined(chunks, nowMs) : "";
}

export function stageTranscript(tx: Transaction, entry: JobEntry, text: string): void {
  const { transcripts, nowMs } = tx;
  transcripts.deleteAll(chunksOf(entry));
  for (let at = 0; at < text.length; at += CHUNK_CHARACTERS) {
    const name = chunksOf(entry) + String(at).padStart(9, "0");
    transcripts.put(name, text.slice(at, at + CHUNK_CHARACTERS), nowMs + THREAD_KEPT_MS);
  }
}

/** However a job ends, the last transcript that it sent becomes its branch's. */
export function closeTranscript(tx: Transaction, entry: JobEntry): void {
  const { transcripts, nowMs } = tx;
  const key = transcriptKey(tx, entry);
  if (!key || transcripts.names(chunksOf(entry)).length === 0) return;
  const dropped = transcripts.get(key, 0);
  if (dropped) transcripts.deleteAll(dropped);
  transcripts.put(key, chunksOf(entry), nowMs + THREAD_KEPT_MS);
}

/**
 * Whose right to read submodules a job uses. The actor of a failed check is our own account, which can read more than
 * people can, so that job uses the right of whoever last asked for work on its branch.
 */
export function askerOnBranch(
  tx: Transaction,
  entry: JobEntry,
  branch: string,
  actor: Actor | null,
): SubmoduleTerms["asker"] {
  const { transcripts, tenant, nowMs } = tx;
  const key = `asker ${digest(entry.repository, branch)}`;
  if (actor?.id === tenant.forges.ourId(splitRoomName(entry.room).channel))
    return JSON.parse(transcripts.get(key, nowMs) ?? '"unknown"');
  transcripts.put(key, JSON.stringify(actor), nowMs + THREAD_KEPT_MS);
  return actor;
}
