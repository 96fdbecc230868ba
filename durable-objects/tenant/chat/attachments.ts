// A question's files, from its admission to its request. A step opens them one at a time, which is free and safe to
// repeat. What a model is then shown is decided in shared/domain/chat/attachments.ts.

import {
  type Attachment,
  type Cutback,
  type FileTraits,
  type OpenedFile,
  pastLimit,
  planFiles,
  SHORT_TEXT_BYTES,
  type ShownFile,
  showFiles,
  textBytesIn,
  unseen,
  uploadName,
  withFiles,
  withOpened,
} from "../../../shared/domain/chat/attachments.ts";
import type { SentFile } from "../../../shared/domain/chat/content.ts";
import { fileNotices } from "../../../shared/domain/chat/file-notices.ts";
import { type Ask, filesOf, type Message, type Question } from "../../../shared/domain/chat/message.ts";
import type { NotRun } from "../../../shared/domain/chat/outage.ts";
import type { ModelRequest } from "../../../shared/domain/chat/prompt.ts";
import { mayHaveRun } from "../../../shared/domain/chat/run.ts";
import { filesIn, withRoomFor } from "../../../shared/domain/chat/sent-files.ts";
import type { Thread } from "../../../shared/domain/chat/thread.ts";
import { actKey, contentRefusal } from "../../../shared/domain/entry/admission.ts";
import {
  type ChatEntry,
  type Entry,
  holdsLease,
  isOpen,
  NEWLY_QUEUED,
  type OpenEntry,
  type Refusal,
} from "../../../shared/domain/entry/entry.ts";
import { MINUTE_MS, SECOND_MS } from "../../../shared/domain/util/limits.ts";
import type { ChunkStored, FileChunk } from "../../../shared/protocol/files.ts";
import type { FileTask, ReportOf } from "../../../shared/protocol/tasks.ts";
import { end, notice, placeOf } from "../engine/delivery.ts";
import { ownedBy, storeChunk } from "../engine/files.ts";
import { retryLater, type Transaction, waiting } from "../engine/transaction.ts";
import type { CommittedRequest } from "../store/payloads.ts";
import { released } from "./endings.ts";

const MOST_FAILED_FETCHES = 5;
/** A file that kills its step would otherwise wedge the entry, and that ends the thread. */
const MOST_LOST_STEPS = 3;
const REFUSALS_FOR_SIZE: NotRun["cause"][] = ["context-full", "over-rate-limit"];

type Queued = ChatEntry<"queued">;

/** A question that is sent again with its files has been admitted already, and needs none of them. */
export function storeUpload(tx: Transaction, act: string, file: string | number, chunk: FileChunk): ChunkStored {
  return tx.acts.get(actKey(act)) ? "unwanted" : storeChunk(tx, tx.files.idOf(uploadName(act, file)), null, chunk);
}

export function storeDownload(
  tx: Transaction,
  entryId: number,
  epoch: number,
  id: string,
  chunk: FileChunk,
): ChunkStored {
  const entry = tx.entries.get(entryId);
  return isOpen(entry) && holdsLease(entry, epoch) ? storeChunk(tx, id, entry, chunk) : "unwanted";
}

export function claimUploads({ files }: Transaction, entry: Entry, ask: Ask): void {
  for (const { source } of filesOf(ask))
    if (source.kind === "upload") files.give(files.idOf(source.name), ownedBy(entry));
}

/** Erases those of its uploads that no entry has claimed. */
export function dropUploads({ files }: Transaction, ask: Ask): void {
  for (const { source } of filesOf(ask)) {
    const stored = source.kind === "upload" ? files.find(files.idOf(source.name)) : null;
    if (stored?.entry === null) files.erase(stored);
  }
}

/** A piece of an album that has been asked about already. It is no question of its own, so its sender is only told. */
export function asLatePiece(message: Message): Message {
  const own = filesOf(message.ask).filter(({ isQuoted }) => !isQuoted);
  const late = own.map((file): Attachment => ({ ...file, source: { kind: "none", cause: "late" } }));
  return { ...message, addressed: true, ask: { kind: "question", text: "", ...withFiles(late) } };
}

/** Null once every file has been opened or ruled out. */
export function openFiles(tx: Transaction, entry: Queued, question: Question): FileTask | OpenEntry | null {
  if (!question.files) return null;
  const files = question.files.map((file) => withStoredSize(tx, file));
  const payload = tx.payloads.get(entry, "ask");
  const { opened, next } = planFiles(files, payload.opened ?? []);
  const excess = pastLimit(files, opened);
  if (excess) return refuseWith(tx, entry, "too-long", [excess]);
  const file = next && files[next.index];
  if (!file) {
    if (opened.some((each, index) => each !== payload.opened?.[index])) tx.payloads.put(entry, { ...payload, opened });
    return null;
  }
  if (entry.failedSteps >= MOST_LOST_STEPS)
    return keep(tx, { ...entry, failedSteps: 0 }, next.index, unseen("not-fetched"));
  const id = tx.files.idOf(storedNameOf(entry, file));
  // It may be an earlier question's, and must now last as long as this one.
  if (tx.files.find(id)) tx.files.give(id, ownedBy(entry));
  return { kind: "file", ...placeOf(tx, entry), ...next, file, id, storedBytes: tx.files.find(id)?.bytes ?? null };
}

export function recordFile(tx: Transaction, entry: Queued, { index, result }: ReportOf<"file">): OpenEntry {
  if (result.kind === "busy") return waiting(tx, entry, SECOND_MS);
  if (result.kind !== "later") return keep(tx, entry, index, result);
  const { retryAfterMs } = result;
  const isWorthWaiting = entry.progress.failures < MOST_FAILED_FETCHES && (retryAfterMs ?? 0) <= MINUTE_MS;
  const later =
    isWorthWaiting && retryLater(tx, entry, { firstWaitMs: SECOND_MS / 2, maxWaitMs: MINUTE_MS, retryAfterMs });
  return later || keep(tx, entry, index, unseen("not-fetched"));
}

/** What this runtime gets of the question's files, and the thread with those of its own that may go with them. */
export function filesForTurn(
  tx: Transaction,
  entry: Queued,
  question: Question,
  takes: FileTraits,
  stored: Thread | null,
): { files: readonly ShownFile[]; thread: Thread | null } {
  const { cutbacks = [] } = entry;
  const { opened = [] } = tx.payloads.get(entry, "ask");
  const files = showFiles(question.files ?? [], opened, takes, cutbacks);
  const added = files.flatMap((shown) => (shown.kind === "file" ? shown.file : []));
  const maySend = ({ id, kind }: SentFile) =>
    !cutbacks.includes("history") && takes[kind === "pdf" ? "pdfs" : "images"] && tx.files.find(id) !== null;
  return { files, thread: stored && withRoomFor(stored, added, maySend) };
}

/** Null unless the files were the whole question, and the model would get none of them. */
export function refuseIfUnseen(
  tx: Transaction,
  entry: Queued,
  question: Question,
  files: readonly ShownFile[],
): OpenEntry | null {
  if (files.length === 0 || files.some(({ kind }) => kind !== "unseen")) return null;
  // Whoever replies with a voice note is not asking about the message that they reply to.
  const quoted = files.every(({ isQuoted }) => isQuoted) ? question.quoted : undefined;
  const hasWords = contentRefusal({ ...question, quoted, files: undefined }, tx.tenant.config.limits) !== "no-text";
  return hasWords ? null : refuseWith(tx, entry, "no-text", files);
}

export function committedFiles(
  { tenant }: Transaction,
  { history, input, files }: ModelRequest,
): CommittedRequest["files"] {
  const sent = filesIn([...history, { parts: input }]);
  if (sent.length + files.length === 0) return undefined;
  return { sent, textBytes: textBytesIn(files), notes: fileNotices(tenant.words, files) };
}

/**
 * Null unless a file may be why the request was turned away. It is then made again with less, a step at a time. A file
 * of the thread's that is refused would otherwise fail every later turn.
 */
export function retryWithLess(tx: Transaction, entry: ChatEntry<"running">, { cause }: NotRun): OpenEntry | null {
  const { run } = entry.progress;
  const { files, input = [] } = tx.payloads.get(entry, "ask").request ?? {};
  const isForSize = REFUSALS_FOR_SIZE.includes(cause);
  if (!files || mayHaveRun(run) || !(isForSize || cause === "runtime-rejected")) return null;
  const own = filesIn([{ parts: input }]).length;
  const helps: [Cutback, boolean][] = [
    ["history", own > 0 && files.sent.length > own],
    ["files", own > 0],
    ["text", isForSize && files.textBytes > SHORT_TEXT_BYTES],
    ["history", files.sent.length > 0],
  ];
  const [cutback] = helps.find(([, wouldHelp]) => wouldHelp) ?? [];
  if (!cutback) return null;
  const progress = { ...NEWLY_QUEUED, deadlineMs: run.deadlineMs };
  // The thread's files are tried again once the question's own are gone, so that neither is lost for the other's fault.
  const before = cutback === "files" ? [] : (entry.cutbacks ?? []);
  return { ...released(tx, entry), cutbacks: [...before, cutback], progress };
}

/** The same each time that a thread points at a file, so it is stored, sent and transcribed once. An edit changes its size. */
function storedNameOf(entry: Entry, { source, bytes }: Attachment): string {
  if (source.kind === "none") throw new RangeError("The file has no bytes");
  if (source.kind === "upload") return source.name;
  return JSON.stringify([ownedBy(entry).lane, source.uniqueId ?? source.id, bytes]);
}

function withStoredSize({ files }: Transaction, file: Attachment): Attachment {
  if (file.source.kind !== "upload") return file;
  const stored = files.find(files.idOf(file.source.name));
  return stored ? { ...file, bytes: stored.bytes } : { ...file, source: { kind: "none", cause: "not-uploaded" } };
}

function keep({ payloads }: Transaction, entry: Queued, index: number, file: OpenedFile): Queued {
  const payload = payloads.get(entry, "ask");
  payloads.put(entry, { ...payload, opened: withOpened(payload.opened ?? [], index, file) });
  return { ...entry, progress: { ...entry.progress, failures: 0 } };
}

function refuseWith(tx: Transaction, entry: Queued, reason: Refusal, files: readonly ShownFile[]): OpenEntry {
  return end(tx, entry, { ...notice(tx, "refused", reason), text: fileNotices(tx.tenant.words, files).join("\n\n") });
}
