import * as z from "zod";
import { baseUrl, count, model } from "../../config/fields.ts";
import { exchange, type HttpReply, type Outbound } from "../../platform/http.ts";
import type { Bearer } from "../membership.ts";
import type { Targeted } from "../runtime.ts";

/** Bot protection answers other agents with a 403, which is also what proves a member sealed. */
const BROWSER = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0 Safari/537.36";

export const WEBCHAT = "/api/webchat/v2";

export function ironclawSettings() {
  return z.strictObject({
    kind: z
      .literal("ironclaw")
      .describe("An IronClaw server, on which each tenant has its own account. See docs/guides/lifecycle.md."),
    url: baseUrl.describe("The server's address."),
    model: model.describe("The model's exact name."),
    requests_per_minute: count
      .default(30)
      .describe("The most turns that one tenant may start in a minute. The rest wait."),
  });
}
export type Member = Targeted<z.output<ReturnType<typeof ironclawSettings>>>;

export function headersOf({ credential }: Bearer): Record<string, string> {
  return { authorization: `Bearer ${credential}`, "user-agent": BROWSER };
}

export function asMember(member: Bearer, path: string, request: Outbound): Promise<HttpReply | null> {
  return exchange(member.url + path, { ...request, headers: { ...headersOf(member), ...request.headers } });
}

export const session = z.object({
  tenant_id: z.string().max(256),
  user_id: z.string().max(256),
  capabilities: z.object({ operator_webui_config: z.boolean() }),
});

export function bodyIf<Value>(answer: HttpReply | null, status: number, schema: z.ZodType<Value>): Value | undefined {
  return answer?.status === status ? schema.safeParse(answer.json).data : undefined;
}
