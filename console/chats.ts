import type { ApiClient } from "../shared/api/client.ts";
import type { ReplyOf } from "../shared/api/route.ts";
import type { Routes } from "../shared/api/routes.ts";

export type Answer = NonNullable<ReplyOf<Routes["getPlaygroundReply"]>["reply"]> & {
  entry: number;
  explanation: string | null;
};

export interface Question {
  request_id: string;
  thread: string;
  text: string;
  entry?: number;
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
  signal: AbortSignal,
): Promise<Answer> {
  const { request_id, thread, text } = question;
  question.entry ??= (await api.call("askInPlayground", { tenant, body: { request_id, thread, text } })).entry;
  while (!question.answer) {
    signal.throwIfAborted();
    const { reply } = await api.call("getPlaygroundReply", { tenant, request_id });
    if (!reply) continue;
    const { explanation } = await api.call("getEntry", { tenant, id: question.entry });
    question.answer = { ...reply, entry: question.entry, explanation };
  }
  return question.answer;
}
