// The broker's route for a job's model calls: check the request, reserve its worst case, send it with the gateway's
// key, and settle what it cost.

import type { CallOutcome } from "../../shared/domain/billing/bill.ts";
import { judgeCall, pinCall } from "../../shared/domain/broker/model-policy.ts";
import type { RunResult } from "../../shared/domain/chat/run.ts";
import { CALL_HEARTBEAT_MS, type CallEnd } from "../../shared/domain/jobs/calls.ts";
import { marksIn } from "../../shared/domain/jobs/steering.ts";
import { KIB, MINUTE_MS, SECOND_MS } from "../../shared/domain/util/limits.ts";
import { backoffMs } from "../../shared/domain/util/retry.ts";
import type { Json } from "../../shared/domain/util/text.ts";
import type { ModelApi } from "../../shared/jobs/protocol.ts";
import type { BrokerSession, CallGrant, CallRequest } from "../../shared/jobs/session.ts";
import { parseJson, readText } from "../../shared/platform/http.ts";
import { logError } from "../../shared/platform/log.ts";
import { orTimeout, sleep, withTimeout } from "../../shared/platform/timing.ts";
import { runtimeKind } from "../../shared/runtimes/index.ts";
import { callModel } from "../../shared/runtimes/model-api/call.ts";
import { probeServer } from "../../shared/runtimes/reachability.ts";
import { invalid, JOB_OVER, modelErrorResponse, NO_ROUTE, REFUSALS, TOO_LARGE } from "./model-errors.ts";
import { isFitToPassOn, relayReply } from "./model-stream.ts";
import { hasTooManyValues, pickHeaders, type WaitUntil } from "./proxy.ts";

const MAX_REQUEST_BYTES = 8 * KIB * KIB;
const CALL_MS = 60 * MINUTE_MS;
/** Less than the five minutes that a client waits for headers. With its retries, that outlasts the longest drain. */
const HOLD_MS = 4 * MINUTE_MS;
const PROBE_MS = 5 * SECOND_MS;
const SETTLE_ATTEMPTS = 3;
const SERVER_ERROR_RETRIES = 2;
const APIS = new Map<string, ModelApi>([
  ["/v1/messages", "anthropic"],
  ["/v1/responses", "responses"],
  ["/v1/chat/completions", "chat-completions"],
]);
/** Those that say how the body is to be read. */
const PASSED_HEADERS: Record<ModelApi, string[]> = {
  anthropic: ["anthropic-version", "anthropic-beta"],
  responses: ["x-openai-internal-codex-responses-lite"],
  "chat-completions": [],
};

interface Call {
  api: ModelApi;
  body: Json;
  headers: Record<string, string>;
}

export async function proxyModel(
  request: Request,
  path: string,
  session: BrokerSession,
  waitUntil: WaitUntil,
): Promise<Response> {
  const api = APIS.get(path);
  if (!api || request.method !== "POST") return modelErrorResponse(api ?? "responses", NO_ROUTE);
  const text = await readText(request.body, MAX_REQUEST_BYTES);
  if (text === null || hasTooManyValues(text)) return modelErrorResponse(api, TOO_LARGE);
  const headers = pickHeaders(request, PASSED_HEADERS[api]);
  const verdict = judgeCall(api, parseJson(text), headers);
  if (verdict.kind === "refused") return modelErrorResponse(api, invalid(verdict.reason));

  const { kind, body, conversation, ...sizes } = verdict;
  const marks = marksIn(text);
  const response = reserveAndForward(
    { api, body, headers },
    { api, request: conversation, ...sizes, ...(marks.length > 0 && { marks }) },
    session,
    waitUntil,
  );
  // A client that leaves before the first byte must not stop the call from being settled.
  waitUntil(response.catch(() => {}));
  return response;
}

/** A quick 500 is tried again here and not by the agent, which would not stop at two. Each try is reserved anew. */
async function reserveAndForward(
  call: Call,
  wanted: CallRequest,
  session: BrokerSession,
  waitUntil: WaitUntil,
): Promise<Response> {
  for (let retries = 0; ; retries++) {
    const grant = await reserve(session, wanted);
    if (grant?.kind !== "granted") return modelErrorResponse(call.api, grant ? REFUSALS[grant.kind] : JOB_OVER);
    const { response, isServerError } = await forward(call, grant, session, waitUntil);
    if (!isServerError || retries === SERVER_ERROR_RETRIES) return response;
    await sleep((retries + 1) * SECOND_MS);
  }
}

async function reserve(session: BrokerSession, wanted: CallRequest): Promise<CallGrant | null> {
  for (const endMs = Date.now() + HOLD_MS; ; await sleep(SECOND_MS)) {
    const grant = await session.reserveCall(wanted);
    if (grant?.kind !== "held" || Date.now() >= endMs) return grant;
  }
}

async function forward(
  { api, body, headers }: Call,
  { call, runtime, outputTokens, isRepeat }: Extract<CallGrant, { kind: "granted" }>,
  session: BrokerSession,
  waitUntil: WaitUntil,
): Promise<{ response: Response; isServerError: boolean }> {
  const { wire } = runtimeKind(runtime);
  let isServerError = false;
  if (wire?.api !== api || !runtime.model) {
    await settleCall(session, call, "not-run", { kind: "runtime-rejected" });
    return { response: modelErrorResponse(api, REFUSALS["wrong-api"]), isServerError };
  }
  const pinned = pinCall(api, body, {
    model: runtime.model,
    outputLimitField: wire.outputLimitField(runtime),
    outputTokens,
    priceFields: wire.priceFields?.(runtime),
  });
  const request = {
    key: `${call}`,
    body: JSON.stringify(pinned),
    headers,
    signal: AbortSignal.timeout(CALL_MS),
    firstByteMs: body.stream ? undefined : CALL_MS,
  };
  const { response, finished } = relayReply(
    api,
    async (observer) => {
      // A server that is down would use up the call's repeats in seconds, since a refused connection looks like a cut one.
      const down = isRepeat ? await withTimeout(PROBE_MS, (signal) => probeServer(runtime, signal)) : null;
      return down ?? callModel(wire, runtime, request, observer);
    },
    (result) => {
      isServerError = result.kind === "deferred" && result.cause === "server-error";
      return settleCall(session, call, outcomeOf(result), endOf(result));
    },
  );
  waitUntil(keepCallUntil(finished, session, call));
  return { response: await response, isServerError };
}

async function keepCallUntil(finished: Promise<void>, session: BrokerSession, call: number): Promise<void> {
  const isOver = finished.then(() => true);
  while (!(await orTimeout(CALL_HEARTBEAT_MS, isOver, false)))
    void session.keepCall(call).catch((error) => logError("call-not-kept", error, { call }));
}

function endOf(result: RunResult): CallEnd {
  if (result.kind === "rejected") return { kind: result.cause, error: result.error };
  if (result.kind === "deferred") return { kind: "runtime-unavailable", error: result.error };
  return { kind: isFitToPassOn(result) ? "finished" : "lost" };
}

function outcomeOf(result: RunResult): CallOutcome {
  if (result.kind === "rejected" || result.kind === "deferred") return "not-run";
  return ("usage" in result && result.usage) || "unmetered";
}

/** Never throws: the answer is paid for, and a call that is not settled only keeps its reservation. */
async function settleCall(session: BrokerSession, call: number, outcome: CallOutcome, end: CallEnd): Promise<void> {
  for (let failures = 0; failures < SETTLE_ATTEMPTS; failures++) {
    if (failures > 0) await sleep(backoffMs(failures - 1, SECOND_MS));
    try {
      return await session.settleCall(call, outcome, end);
    } catch (error) {
      logError("call-not-settled", error, { call });
    }
  }
}
