// Whether a model API's server is up. A request to one that is down throws just as a call that was cut off does, so
// only asking something free beforehand can tell that a call never ran.

import type { RunResult } from "../domain/chat/run.ts";
import { KIB } from "../domain/util/limits.ts";
import { readText, send } from "../platform/http.ts";
import { orTimeout } from "../platform/timing.ts";
import { type RuntimeTarget, runtimeKind } from "./index.ts";

/** These are reached over the internet, where Cloudflare answers a failed connection with a status of its own. */
const VENDORS =
  /(^|\.)(openai\.com|anthropic\.com|cloudflare\.com|openrouter\.ai|googleapis\.com|azure\.com|amazonaws\.com|groq\.com|mistral\.ai|x\.ai|deepseek\.com)$/;

const READ_BYTES = 64 * KIB;
const READ_MS = 100;

export function isSelfHosted({ url }: RuntimeTarget): boolean {
  return !VENDORS.test(new URL(url).hostname);
}

/** Another route of the API that takes calls at `url`. */
export function routeBeside(url: string, path: string): string {
  return url.replace(/(messages|responses|chat\/completions)$/, path);
}

/** Null if the server is up. Any reply of its own will do, but a gateway's error is about the server behind it. */
export async function probeServer(target: RuntimeTarget, signal: AbortSignal): Promise<RunResult | null> {
  const endpoint = runtimeKind(target).wire?.endpoint(target);
  if (!endpoint) return null;
  const url = routeBeside(endpoint.url, "models");
  const unread = new AbortController();
  const request = { headers: endpoint.headers, signal: AbortSignal.any([signal, unread.signal]) };
  const response = await send(url, request).catch(() => null);
  // A reply that is read to its end leaves its connection open for the call.
  await orTimeout(READ_MS, readText(response?.body ?? null, READ_BYTES), null).catch(() => null);
  unread.abort();
  const status = response?.status ?? null;
  const isDown =
    status === null || status === 502 || status === 504 || (status >= 520 && status <= 530 && status !== 529);
  return isDown ? { kind: "deferred", cause: "unreachable", error: { status, code: "unreachable" } } : null;
}
