import type { ApiClient } from "../shared/api/client.ts";
import type { ReplyOf } from "../shared/api/route.ts";
import type { Routes } from "../shared/api/routes.ts";
import { FILE_CHUNK_BYTES, MAX_FILE_BYTES, MAX_FILES } from "../shared/domain/util/limits.ts";
import { sleep } from "../shared/platform/timing.ts";

/** Over HTTP/1.1 a browser has six connections to the gateway, so waiting questions must give theirs up now and then. */
const STREAM_MS = 20_000;
const RECONNECT_MS = 1000;

export type Answer = NonNullable<ReplyOf<Routes["getPlaygroundReply"]>["reply"]> & {
  entry: number;
  explanation: string | null;
};

export interface Question {
  request_id: string;
  thread: string;
  text: string;
  files: File[];
  entry?: number;
  /** Why it could not be sent. It is then sent only when its asker says so again. */
  unsent?: Error;
  answer?: Answer;
}

interface Chat {
  thread: string;
  questions: Question[];
}

/** By tenant. They outlive the playground's page, so that one can look at an entry and come back. */
export type Chats = Map<string, Chat>;

export function chatWith(chats: Chats, tenant: string): Chat {
  const chat = chats.get(tenant) ?? { thread: crypto.randomUUID(), questions: [] };
  chats.set(tenant, chat);
  return chat;
}

/** Carries on from wherever the question had got to. Its request id is fixed, so it is never paid for twice. */
export async function answerTo(
  api: ApiClient,
  tenant: string,
  question: Question,
  onDraft: (text: string) => void,
  signal: AbortSignal,
): Promise<Answer> {
  const { request_id } = question;
  if (question.unsent) throw question.unsent;
  question.entry ??= await ask(api, tenant, question).catch((error) => {
    question.unsent = error;
    throw error;
  });
  while (!question.answer) {
    signal.throwIfAborted();
    const timeout = AbortSignal.timeout(STREAM_MS);
    const reply = await api
      .follow("streamPlaygroundReply", { tenant, request_id }, onDraft, AbortSignal.any([signal, timeout]))
      .catch((error) => (timeout.aborted ? null : Promise.reject(error)));
    if (!reply) {
      if (!timeout.aborted) await sleep(RECONNECT_MS, signal);
      continue;
    }
    const { explanation } = await api.call("getEntry", { tenant, id: question.entry });
    question.answer = { ...reply, entry: question.entry, explanation };
  }
  return question.answer;
}

/** Moves a failed question on to the entry in which an operator had it run again, once that has ended. */
export async function followRerun(api: ApiClient, tenant: string, question: Question, chat: Chat): Promise<void> {
  const { answer } = question;
  if (!answer || answer.outcome === "answered") return;
  const id = (await api.call("getEntry", { tenant, id: answer.entry })).resolution?.entry;
  // The answer to a Retry is shown under the Retry.
  if (!id || chat.questions.some(({ entry }) => entry === id)) return;
  if (!(await api.call("getEntry", { tenant, id })).open) Object.assign(question, { entry: id, answer: undefined });
}

/** Why a question cannot have these files, if it cannot. */
export function excessIn(files: File[]): string | null {
  if (files.length > MAX_FILES) return `A question may have ${MAX_FILES} files at most.`;
  const bytes = files.reduce((sum, { size }) => sum + size, 0);
  return bytes > MAX_FILE_BYTES ? `A question's files may hold ${MAX_FILE_BYTES / 1024 / 1024} MiB at most.` : null;
}

/** Gives the question's entry. Every request in it is safe to repeat. */
async function ask(api: ApiClient, tenant: string, { request_id, thread, text, files }: Question): Promise<number> {
  for (const [file, blob] of files.entries())
    for (let chunk = 0, last = false; !last; chunk++) {
      last = (chunk + 1) * FILE_CHUNK_BYTES >= blob.size;
      const bytes = new Uint8Array(
        await blob.slice(chunk * FILE_CHUNK_BYTES, (chunk + 1) * FILE_CHUNK_BYTES).arrayBuffer(),
      );
      const base64 = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
      await api.call("uploadInPlayground", { tenant, request_id, body: { file, chunk, base64, last } });
    }
  const body = { request_id, thread, text, files: files.map(({ name, type }) => ({ name, type })) };
  return (await api.call("askInPlayground", { tenant, body })).entry;
}
