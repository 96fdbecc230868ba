import * as z from "zod";
import { baseUrl, count, model } from "../../config/fields.ts";
import { type Answer, exchange, type Outbound } from "../../outbound.ts";
import type { Targeted } from "../runtime.ts";

/** Bot protection answers other agents with a 403, which is also what proves a member sealed. */
const BROWSER = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0 Safari/537.36";

export const WEBCHAT = "/api/webchat/v2";

export function ironclawSettings() {
  return z.strictObject({ kind: z.literal("ironclaw"), url: baseUrl, model, requests_per_minute: count.default(30) });
}
export type Member = Targeted<z.output<ReturnType<typeof ironclawSettings>>>;

export function asMember({ url, credential }: Member, path: string, request: Outbound): Promise<Answer | null> {
  const headers = { authorization: `Bearer ${credential}`, "user-agent": BROWSER, ...request.headers };
  return exchange(url + path, { ...request, headers });
}
