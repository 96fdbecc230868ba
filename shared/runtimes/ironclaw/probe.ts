import * as z from "zod";
import type { Answer } from "../../outbound.ts";
import type { Probe } from "../runtime.ts";
import { asMember, type Member, WEBCHAT } from "./client.ts";

const session = z.object({ capabilities: z.object({ operator_webui_config: z.boolean() }) });
const forbidden = z.object({ error: z.literal("forbidden") });
const catalogue = z.object({ entries: z.array(z.object({ key: z.string(), value: z.unknown() })) });
const disabled = z.object({ state: z.literal("disabled") });

const USE_A_MEMBER = "Give the tenant the token of an IronClaw member of its own, with the role `member`.";

/** Asks the runtime itself, since nothing in our own environment can say what a token is. */
export async function probeMember(member: Member, signal: AbortSignal): Promise<Probe> {
  const get = (path: string) => asMember(member, WEBCHAT + path, { signal });

  const identity = await get("/session");
  if (identity?.status === 401)
    return { kind: "refused", problem: "IronClaw does not accept the token.", fix: USE_A_MEMBER };
  const capabilities = read(identity, 200, session)?.capabilities;
  if (!capabilities) return unreachable("say whose the token is", identity);

  // The session's flag is false for admins too, so only the admin route can tell a member from one.
  const users = await get("/admin/users?limit=1");
  if (capabilities.operator_webui_config || users?.status === 200) {
    return {
      kind: "refused",
      problem: "The token is an operator's or an admin's, not a sealed member's.",
      fix: USE_A_MEMBER,
    };
  }
  if (!read(users, 403, forbidden)) return unreachable("show that the token is a sealed member's", users);

  const settings = await get("/settings/tools");
  const tools = read(settings, 200, catalogue);
  if (!tools) return unreachable("list the member's tools", settings);
  const http = tools.entries.find(({ key }) => key === "tool.builtin.http");
  if (disabled.safeParse(http?.value).success) return { kind: "verified" };
  return {
    kind: "refused",
    problem: http
      ? "The member's builtin.http tool is enabled, so a prompt could send the tenant's data anywhere."
      : "The member's tools do not list builtin.http, so it cannot be shown to be off.",
    fix: `With the member's token, POST {"state":"disabled"} to ${WEBCHAT}/settings/tools/builtin.http.`,
  };
}

function read<Value>(answer: Answer | null, status: number, schema: z.ZodType<Value>): Value | undefined {
  return answer?.status === status ? schema.safeParse(answer.json).data : undefined;
}

function unreachable(what: string, answer: Answer | null): Probe {
  const problem = `IronClaw did not ${what} (${answer ? `HTTP ${answer.status}` : "no reply"}).`;
  return { kind: "unreachable", problem, fix: "Check the runtime's url and that it is up, then apply again." };
}
