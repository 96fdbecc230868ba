// The OpenAI-compatible API. A request is admitted like any message, and then follows its turn. Leaving cancels nothing:
// the journal is only told of it, so that it can know the caller's retry when that comes.

import { Buffer } from "node:buffer";
import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import type { Env } from "../../durable-objects/env.ts";
import { Chunks, type Heading, wholeCompletion } from "../../shared/channels/openai/completion.ts";
import {
  type ApiError,
  errorOfAdmission,
  errorOfReply,
  errorResponse,
  KEY_EXPIRED,
  UNREACHABLE,
} from "../../shared/channels/openai/errors.ts";
import {
  type CompletionRequest,
  MAX_REQUEST_BYTES,
  questionUnder,
  readRequest,
} from "../../shared/channels/openai/request.ts";
import {
  apiAct,
  idempotencyKeyOf,
  type Parting,
  RETRY_WINDOW_MS,
  type Sameness,
} from "../../shared/domain/chat/conversation.ts";
import type { Message } from "../../shared/domain/chat/message.ts";
import { actKey } from "../../shared/domain/entry/admission.ts";
import type { AskToken } from "../../shared/domain/tenancy/ask-tokens.ts";
import { digest } from "../../shared/domain/util/digest.ts";
import { KIB, MAX_FILE_BYTES, SECOND_MS, STEP_MS } from "../../shared/domain/util/limits.ts";
import { parseJson } from "../../shared/platform/http.ts";
import { log, logError } from "../../shared/platform/log.ts";
import { orTimeout } from "../../shared/platform/timing.ts";
import { chunksOf } from "../../shared/protocol/files.ts";
import { verifyAskToken } from "../ask-tokens.ts";
import { eventStream, WAITING } from "../event-stream.ts";
import { followFrom, type Update } from "../following.ts";
import { retryOnce, tenantObject } from "../objects.ts";
import { continueStep, maySkipQueue } from "../steps/index.ts";

const MAX_KEY_LENGTH = 256;

type Api = { Bindings: Env; Variables: { token: AskToken; arrivedAtMs: number } };
type Updates = AsyncGenerator<Update, void>;

const limitRequest = bodyLimit({
  maxSize: MAX_REQUEST_BYTES,
  onError: () =>
    errorResponse({
      status: 413,
      code: "request_too_large",
      message: `The body is over the limit of ${MAX_REQUEST_BYTES / KIB / KIB} MiB.`,
    }),
});

export const openAi = new Hono<Api>()
  .onError((error) => {
    logError("request-failed", error);
    return errorResponse(UNREACHABLE);
  })
  // Before the body is read, so a stranger's is never held.
  .use(async (c, next) => {
    c.set("arrivedAtMs", Date.now());
    const token = await verifyAskToken(c.env, c.req.raw.headers);
    if ("status" in token) return errorResponse(token);
    c.set("token", token);
    return next();
  })
  .get("/models", (c) => c.json({ object: "list", data: [modelOf(c.get("token"))] }))
  .get("/models/:model", (c) => {
    const token = c.get("token");
    return c.req.param("model") === token.tenant ? c.json(modelOf(token)) : errorResponse(noSuchModel(token));
  })
  .post("/chat/completions", limitRequest, complete)
  .all("/responses/*", (c) =>
    unknownUrl(
      `The Responses API is not served, so use Chat Completions: with the Vercel AI SDK, createOpenAI(…).chat("${c.get("token").tenant}"), and with OpenAI's, client.chat.completions.create.`,
    ),
  )
  .all("*", () => unknownUrl("This API has POST /v1/chat/completions and GET /v1/models."));

function unknownUrl(message: string): Response {
  return errorResponse({ status: 404, code: "unknown_url", message });
}

function modelOf({ tenant }: AskToken) {
  return { id: tenant, object: "model", created: 0, owned_by: tenant };
}

/** The same for another tenant's name as for nobody's. */
function noSuchModel({ tenant }: AskToken): ApiError {
  return { status: 404, code: "model_not_found", param: "model", message: `This key's only model is "${tenant}".` };
}

async function complete(c: Context<Api>): Promise<Response> {
  const { env, executionCtx } = c;
  const { tenant } = c.get("token");
  const received = await receive(c);
  if ("status" in received) return errorResponse(received);
  const { message, sameness, stream } = received;

  const caller = new Caller(c, sameness, message.act);
  try {
    const stepEndsAtMs = Date.now() + STEP_MS;
    const stepMs = () => (maySkipQueue(env) ? stepEndsAtMs - Date.now() : null);
    const admission = await retryOnce(() => tenantObject(env, tenant).askOverApi(message, sameness, stepMs()));
    if (!admission) return errorResponse(UNREACHABLE);
    if (admission.kind !== "following") {
      log("message-refused", { tenant, reason: admission.kind === "declined" ? admission.reason : admission.kind });
      return errorResponse(errorOfAdmission(admission));
    }
    const { act, started, found, source, admittedAtMs } = admission;
    if (started) continueStep(env, executionCtx, tenant, started, stepEndsAtMs);
    caller.follows(act);
    const updates = followFrom(env, tenant, act, { found, source: stream && source })(caller.signal);
    const created = Math.floor(admittedAtMs / SECOND_MS);
    const heading = { id: `chatcmpl-${actKey(act)}`, created, model: tenant, idempotencyKey: idempotencyKeyOf(act) };
    return await (stream
      ? respondInChunks(updates, caller, new Chunks(heading, stream.withUsage))
      : respondWhole(updates, caller, heading));
  } catch (error) {
    caller.leave();
    throw error;
  }
}

/** Reads the request and stores its files. Nothing that it gives holds them, so they do not stay for the whole turn. */
async function receive(c: Context<Api>) {
  const token = c.get("token");
  const request = readRequest(parseJson(await c.req.raw.text()));
  if ("status" in request) return request;
  if (request.model !== token.tenant) return noSuchModel(token);
  const key = c.req.header("idempotency-key");
  if (key !== undefined && (key === "" || key.length > MAX_KEY_LENGTH))
    return { status: 400, code: "invalid_value", message: `An Idempotency-Key has 1 to ${MAX_KEY_LENGTH} characters.` };

  const act = apiAct(token.owner, key ?? crypto.randomUUID());
  const speaker = token.speaker ?? request.speaker;
  const isRetry = Number(c.req.header("x-stainless-retry-count")) > 0;
  const sameness: Sameness = key
    ? { by: "key" }
    : {
        by: "content",
        request: digest(token.owner, speaker, request.stream, questionUnder("", request)),
        isRetry,
        arrivedAtMs: c.get("arrivedAtMs"),
      };
  const message: Message = {
    act,
    // A repeat does not say when it was first sent, so after a restore it is taken to be as old as it can be.
    sentAtMs: Date.now() - (isRetry && !key ? RETRY_WINDOW_MS : 0),
    ...(key && { isUndated: true }),
    address: { room: "completions", thread: null, replyTo: null, collectOnly: true },
    conversational: false,
    // Only the token's holder vouches for the speaker, who so can approve nothing.
    speaker: speaker === null ? null : { id: speaker, name: speaker, isShared: true },
    token: token.name,
    terms: token.terms,
    private: true,
    addressed: true,
    ask: questionUnder(act, request),
  };
  return (await upload(c.env, token.tenant, act, request)) ?? { message, sameness, stream: request.stream };
}

async function upload(env: Env, tenant: string, act: string, { files }: CompletionRequest): Promise<ApiError | null> {
  for (const file of new Map(files.map((each) => [each.digest, each])).values()) {
    for await (const chunk of chunksOf(new Response(Buffer.from(file.base64, "base64")).body, MAX_FILE_BYTES)) {
      const stored = await retryOnce(() => tenantObject(env, tenant).storeUpload(act, file.digest, chunk));
      if (stored === "unwanted") return null;
      if (stored === "no-room")
        return { status: 429, code: "storage_full", message: "The storage for files is full. Try again later." };
    }
  }
  return null;
}

async function respondWhole(updates: Updates, caller: Caller, heading: Heading): Promise<Response> {
  for await (const update of updates) {
    if (update.kind !== "ending") continue;
    await caller.serve();
    const error = errorOfReply(update.reply);
    if (error) return errorResponse(error);
    return Response.json(wholeCompletion(heading, update.reply), { headers: { "cache-control": "no-store" } });
  }
  return respondGone(caller);
}

/** That is an ending too, so the same question with no key is then a new one. */
async function respondGone(caller: Caller): Promise<Response> {
  await caller.serve();
  return errorResponse(KEY_EXPIRED);
}

/** Sends nothing until there is news. Until then a refusal can have its own status, and an SDK retries a cut by itself. */
async function respondInChunks(updates: Updates, caller: Caller, chunks: Chunks): Promise<Response> {
  const { value: first } = await updates.next();
  if (!first) return respondGone(caller);
  const error = first.kind === "ending" && errorOfReply(first.reply);
  if (error) {
    await Promise.all([updates.return(), caller.serve()]);
    return errorResponse(error);
  }
  return eventStream((left) => {
    left.addEventListener("abort", () => caller.leave());
    return frames(first, updates, caller, chunks);
  });
}

async function* frames(first: Update, rest: Updates, caller: Caller, chunks: Chunks) {
  try {
    let opening = chunks.opening();
    for (let update: Update | null = first; update; update = (await rest.next()).value ?? null) {
      if (update.kind === "ending") {
        const error = errorOfReply(update.reply);
        // The words need not wait for the journal. The end must, or the caller's next question could pass for a retry.
        const words = opening + (error ? "" : chunks.rest(update.reply));
        if (words) yield words;
        await Promise.all([rest.return(), caller.serve()]);
        yield error ? chunks.failure(error) : chunks.ending(update.reply);
        return;
      }
      yield opening + (update.kind === "draft" ? chunks.draft(update.text) : "") || WAITING;
      opening = "";
    }
  } catch (error) {
    logError("following-failed", error);
  }
  caller.leave();
  yield chunks.failure(UNREACHABLE);
}

/** Tells the journal how a caller with no key parted from its turn. If that fails, it counts as having left. */
class Caller {
  readonly #left = new AbortController();
  readonly #c: Context<Api>;
  readonly #sameness: Sameness;
  #act: string;
  #hasParted = false;

  constructor(c: Context<Api>, sameness: Sameness, act: string) {
    this.#c = c;
    this.#sameness = sameness;
    this.#act = act;
  }

  get signal(): AbortSignal {
    return this.#left.signal;
  }

  follows(act: string): void {
    this.#act = act;
    const { signal } = this.#c.req.raw;
    if (signal.aborted) this.leave();
    else signal.addEventListener("abort", () => this.leave());
  }

  leave(): void {
    this.#left.abort();
    if (!this.#hasParted) this.#c.executionCtx.waitUntil(orTimeout(STEP_MS, this.#part("left"), undefined));
  }

  async serve(): Promise<void> {
    if (this.#hasParted) return;
    await this.#part("served");
    // It may have gone while that was committed.
    if (this.signal.aborted) await this.#part("left");
  }

  async #part(parting: Parting): Promise<void> {
    this.#hasParted = true;
    if (this.#sameness.by === "key") return;
    const { request } = this.#sameness;
    const { tenant } = this.#c.get("token");
    await retryOnce(() => tenantObject(this.#c.env, tenant).recordParting(request, this.#act, parting)).catch((error) =>
      logError("parting-failed", error, { tenant }),
    );
  }
}
