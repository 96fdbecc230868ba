import * as z from "zod";
import type { Usage } from "../../domain/billing/price.ts";
import type { ProviderError, RunResult } from "../../domain/chat/run.ts";
import { SECOND_MS } from "../../domain/util/limits.ts";
import { type HttpReply, retryAfterMs } from "../../platform/http.ts";
import { withTimeout } from "../../platform/timing.ts";
import { errorIn } from "../provider-errors.ts";
import { readResponse, responseObject } from "../responses-format.ts";
import type { Runtime, Submission, WaitOptions } from "../runtime.ts";
import { asMember, type Member } from "./client.ts";
import { cancelNewestRun, PollPause } from "./runs.ts";

const RESPONSES = "/v1/responses";
const POLL_NEEDS_MS = 2 * SECOND_MS;
const REPLAY_MS = SECOND_MS;

const failure = z.object({ error: z.object({ param: z.string().nullish() }) });
const chained = z.object({ previous_response_id: z.string() });

export function connectMember(member: Member): Runtime {
  return {
    submit: (submission, { waitMs }) => withTimeout(waitMs, (signal) => create(member, submission, signal)),
    fetch({ threadId }, id, options) {
      const pause = new PollPause(member, threadId ?? id);
      return poll(member, id, pause, options).finally(() => pause.close());
    },
    cancel: (submission, id, { waitMs }) => withTimeout(waitMs, (signal) => cancel(member, submission, id, signal)),
  };
}

async function create(member: Member, { key, body }: Submission, signal: AbortSignal): Promise<RunResult> {
  const answer = await asMember(member, RESPONSES, { headers: { "idempotency-key": key }, body, signal });
  if (answer?.status === 200) return readAnswer(answer);
  const error = errorOf(answer);
  if (!answer) return { kind: "unknown", error, ...(signal.aborted && { wasLetGo: true }) };
  return { ...(await readRefusal(member, body, answer, signal)), error };
}

async function readRefusal(member: Member, body: string, answer: HttpReply, signal: AbortSignal): Promise<RunResult> {
  const error = failure.safeParse(answer.json).data?.error;

  switch (answer.status) {
    case 401:
    case 403:
      return { kind: "rejected", cause: "runtime-credential" };
    case 400:
    case 413:
    case 501:
      return { kind: "rejected", cause: "runtime-rejected" };
    case 404:
      return error?.param === "response_id"
        ? checkPointer(member, body, signal)
        : { kind: "rejected", cause: "runtime-rejected" };
    case 409:
      return { kind: "stuck", cause: "key-conflict", usage: null };
    case 429:
      // Only the limiter's plain-text 429 comes before the message is stored.
      return error ? { kind: "thread-busy" } : { kind: "deferred", retryAfterMs: retryAfterMs(answer.headers) };
    case 503:
      // A proxy's 503 is not JSON either, and proves nothing.
      return answer.text.startsWith("Reborn runtime is starting") ? { kind: "deferred" } : { kind: "unknown" };
    default:
      return { kind: "unknown" };
  }
}

/** This 404 is given both before and after submitting. Only a pointer that is really dead proves it was before. */
async function checkPointer(member: Member, body: string, signal: AbortSignal): Promise<RunResult> {
  const previous = chained.safeParse(JSON.parse(body)).data?.previous_response_id;
  const answer = previous ? await asMember(member, `${RESPONSES}/${previous}`, { signal }) : null;
  return isNotFound(answer) ? { kind: "thread-gone" } : { kind: "unknown" };
}

async function poll(member: Member, id: string, pause: PollPause, { waitMs, pollMs }: WaitOptions): Promise<RunResult> {
  const endMs = Date.now() + waitMs;
  for (;;) {
    const answer = await withTimeout(endMs - Date.now(), (signal) =>
      asMember(member, `${RESPONSES}/${id}`, { signal }),
    );
    if (isNotFound(answer)) return { kind: "stuck", cause: "response-missing", usage: null, error: errorOf(answer) };
    if (answer?.status === 429) return { kind: "running", id, retryAfterMs: retryAfterMs(answer.headers) ?? pollMs };
    const result: RunResult = answer?.status === 200 ? readAnswer(answer) : { kind: "unknown", error: errorOf(answer) };
    if (result.kind !== "running") return result;
    if (Date.now() + pollMs > endMs) return { ...result, retryAfterMs: pollMs };
    // The last pause is made here too, since nothing hears of the run's end between two steps.
    await pause.wait(pollMs);
    if (Date.now() + POLL_NEEDS_MS > endMs) return result;
  }
}

async function cancel(
  member: Member,
  submission: Submission,
  knownId: string | null,
  signal: AbortSignal,
): Promise<Usage | null> {
  let id = knownId;
  if (id === null && submission.threadId === null) {
    const replay = await reveal(member, submission, signal);
    if (replay.kind !== "running") return usageOf(replay);
    id = replay.id;
  }
  const threadId = submission.threadId ?? id;
  if (threadId !== null) await cancelNewestRun(member, threadId, submission.key, signal);
  const answer = id === null ? null : await asMember(member, `${RESPONSES}/${id}`, { signal });
  return answer?.status === 200 ? usageOf(readAnswer(answer)) : null;
}

/**
 * A new thread is named after its first response, and only a replay reveals that. A replay is answered at once,
 * unless the first attempt never arrived: then it starts the run and waits, and it takes a second one to learn the id.
 */
async function reveal(member: Member, submission: Submission, signal: AbortSignal): Promise<RunResult> {
  const first = await withTimeout(REPLAY_MS, (soon) => create(member, submission, AbortSignal.any([signal, soon])));
  return first.kind === "unknown" ? create(member, submission, signal) : first;
}

function readAnswer({ json }: HttpReply): RunResult {
  const response = responseObject.safeParse(json).data;
  if (!response) return { kind: "unknown", error: { status: 200, code: "unreadable" } };
  // Its `model` is an echo of the request's at first, and the word "reborn" when it is read again.
  return readResponse({ ...response, model: undefined });
}

function errorOf(answer: HttpReply | null): ProviderError {
  return answer
    ? { status: answer.status, code: errorIn(answer.json)?.code ?? null }
    : { status: null, code: "no-reply" };
}

function usageOf(result: RunResult): Usage | null {
  return "usage" in result ? result.usage : null;
}

function isNotFound(answer: HttpReply | null): boolean {
  return answer?.status === 404 && failure.safeParse(answer.json).success;
}
