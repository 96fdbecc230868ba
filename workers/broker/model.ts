import type { CallOutcome } from "../../shared/domain/billing/calls.ts";
import { judgeCall, pinCall } from "../../shared/domain/broker/model-policy.ts";
import type { RunResult } from "../../shared/domain/chat/run.ts";
import { digest } from "../../shared/domain/util/digest.ts";
import { backoffMs, KIB, MINUTE_MS, SECOND_MS } from "../../shared/domain/util/limits.ts";
import type { Json } from "../../shared/domain/util/text.ts";
import type { ModelApi } from "../../shared/jobs/protocol.ts";
import type { BrokerSession, CallGrant, CallRequest } from "../../shared/jobs/session.ts";
import { parseJson, readAnswer, readText, send } from "../../shared/platform/http.ts";
import { logError } from "../../shared/platform/log.ts";
import { sleep } from "../../shared/platform/timing.ts";
import { runtimeKind } from "../../shared/runtimes/index.ts";
import { isWhole } from "../../shared/runtimes/model-api/index.ts";
import { overflowIn } from "../../shared/runtimes/model-api/refusals.ts";
import { hasTooManyValues } from "./json-size.ts";
import {
  errorFor,
  errorResponse,
  invalid,
  JOB_OVER,
  NO_ROUTE,
  PROVIDER_FAILED,
  REFUSALS,
  TOO_LARGE,
} from "./model-errors.ts";
import { hasFailed, relayStream } from "./model-stream.ts";
import { pickHeaders, type WaitUntil } from "./proxy.ts";

const MAX_REQUEST_BYTES = 8 * KIB * KIB;
const CALL_MS = 60 * MINUTE_MS;
/** Less than the five minutes that a client waits for headers. With its retries, that outlasts the longest drain. */
const HOLD_MS = 4 * MINUTE_MS;
const SETTLE_ATTEMPTS = 3;
const APIS = new Map<string, ModelApi>([
  ["/v1/messages", "anthropic"],
  ["/v1/responses", "responses"],
  ["/v1/chat/completions", "chat-completions"],
]);
const ANTHROPIC_HEADERS = ["anthropic-version", "anthropic-beta"];

interface Call {
  api: ModelApi;
  body: Json;
  headers: Record<string, string>;
  grant: Extract<CallGrant, { kind: "granted" }>;
}

export async function proxyModel(
  request: Request,
  path: string,
  session: BrokerSession,
  waitUntil: WaitUntil,
): Promise<Response> {
  const api = APIS.get(path);
  if (!api || request.method !== "POST") return errorResponse(api ?? "responses", NO_ROUTE);
  const text = await readText(request.body, MAX_REQUEST_BYTES);
  if (text === null || hasTooManyValues(text)) return errorResponse(api, TOO_LARGE);
  const verdict = judgeCall(api, parseJson(text));
  if (verdict.kind === "refused") return errorResponse(api, invalid(verdict.reason));

  const { body, inputTokens, outputTokens } = verdict;
  const headers = pickHeaders(request, api === "anthropic" ? ANTHROPIC_HEADERS : []);
  const response = reserve(session, { api, request: digest(text), inputTokens, outputTokens }).then((grant) => {
    if (grant?.kind === "granted") return forward({ api, body, headers, grant }, session, waitUntil);
    return errorResponse(api, grant ? REFUSALS[grant.kind] : JOB_OVER);
  });
  // A client that leaves before the first byte must not stop the call from being settled.
  waitUntil(response.catch(() => {}));
  return response;
}

async function reserve(session: BrokerSession, wanted: CallRequest): Promise<CallGrant | null> {
  for (const endMs = Date.now() + HOLD_MS; ; await sleep(SECOND_MS)) {
    const grant = await session.reserveCall(wanted);
    if (grant?.kind !== "held" || Date.now() >= endMs) return grant;
  }
}

async function forward(
  { api, body, headers, grant }: Call,
  session: BrokerSession,
  waitUntil: WaitUntil,
): Promise<Response> {
  const { call, runtime, outputTokens } = grant;
  const kind = runtimeKind(runtime);
  if (!("api" in kind) || kind.api !== api || !runtime.model) {
    await settleCall(session, call, "not-run");
    return errorResponse(api, REFUSALS["wrong-api"]);
  }
  const settle = (result: RunResult | null) => settleCall(session, call, outcomeOf(result));
  const endpoint = kind.endpoint(runtime);
  const pins = { model: runtime.model, outputLimitField: kind.outputLimitField(runtime), outputTokens };
  try {
    const upstream = await send(endpoint.url, {
      headers: { ...endpoint.headers, ...headers },
      body: JSON.stringify(pinCall(api, body, pins)),
      signal: AbortSignal.timeout(CALL_MS),
    });
    if (upstream.ok && !isWhole(upstream)) {
      const stream = relayStream(api, upstream, kind.reader(`${call}`), settle);
      waitUntil(stream.finished);
      return new Response(stream.body, {
        headers: { "content-type": "text/event-stream", "cache-control": "no-store" },
      });
    }
    const answer = await readAnswer(upstream);
    const result = upstream.ok ? kind.readWhole(`${call}`, answer.json) : kind.readRefusal(answer);
    await settle(result);
    if (!upstream.ok) return errorResponse(api, errorFor(result));
    if (!result || hasFailed(result)) return errorResponse(api, errorFor(overflowIn(answer.json)));
    return new Response(answer.text, { headers: { "content-type": "application/json" } });
  } catch {
    await settleCall(session, call, "unmetered");
    return errorResponse(api, PROVIDER_FAILED);
  }
}

function outcomeOf(result: RunResult | null): CallOutcome {
  if (result?.kind === "rejected" || result?.kind === "deferred") return "not-run";
  return (result && "usage" in result && result.usage) || "unmetered";
}

/** Never throws: the answer is paid for, and a call that is not settled only keeps its reservation. */
async function settleCall(session: BrokerSession, call: number, outcome: CallOutcome): Promise<void> {
  for (let failures = 0; failures < SETTLE_ATTEMPTS; failures++) {
    if (failures > 0) await sleep(backoffMs(failures - 1, SECOND_MS));
    try {
      return await session.settleCall(call, outcome);
    } catch (error) {
      logError("call-not-settled", error, { call });
    }
  }
}
