// Whether a model API's server is up. A request to one that is down throws just as a call that was cut off does, so
// only asking something free beforehand can tell that a call never ran.

import type { RunResult } from "../domain/chat/run.ts";
import { send } from "../platform/http.ts";
import { type RuntimeTarget, runtimeKind } from "./index.ts";

/** These are reached over the internet, where Cloudflare answers a failed connection with a status of its own. */
const VENDORS =
  /(^|\.)(openai\.com|anthropic\.com|cloudflare\.com|openrouter\.ai|googleapis\.com|azure\.com|amazonaws\.com|groq\.com|mistral\.ai|x\.ai|deepseek\.com)$/;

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
  const response = await send(url, { headers: endpoint.headers, signal }).catch(() => null);
  await response?.body?.cancel().catch(() => {});
  const status = response?.status ?? null;
  const isDown =
    status === null || status === 502 || status === 504 || (status >= 520 && status <= 530 && status !== 529);
  return isDown ? { kind: "deferred", cause: "unreachable", error: { status, code: "unreachable" } } : null;
}
