import * as z from "zod";
import type { Change, Observation, Unseen } from "../../domain/tenancy/member.ts";
import type { HttpReply } from "../../platform/http.ts";
import type { Bearer, Membership } from "../membership.ts";
import { asMember, bodyIf, session, WEBCHAT } from "./client.ts";

const TOOLS = `${WEBCHAT}/settings/tools`;
const APPROVAL = "agent.auto_approve_tools";
const USE_A_MEMBER = "Give the tenant the token of an IronClaw account of its own, with the role `member`.";

const forbidden = z.object({ error: z.literal("forbidden") });
const toolRow = z.object({
  key: z.string().startsWith("tool."),
  value: z.object({ state: z.string(), locked: z.boolean() }),
});
/** A tool's row that cannot be read must not be passed over, since it may be the one that is on. */
const otherRow = z.object({ key: z.string().refine((key) => !key.startsWith("tool.")), value: z.unknown() });
const catalogue = z.object({ entries: z.array(z.union([toolRow, otherRow])) });
const written = z.object({ entry: z.object({ value: z.union([z.boolean(), z.object({ state: z.string() })]) }) });

/** Asks the runtime itself, since nothing in our own environment can say what a token is. */
export async function observe(member: Bearer, signal: AbortSignal): Promise<Observation> {
  const get = (path: string) => asMember(member, path, { signal });

  const identity = await get(`${WEBCHAT}/session`);
  // A proxy's 401 says nothing about the token.
  if (identity?.status === 401 && identity.text.startsWith("Invalid or missing auth token"))
    return {
      kind: "rejected",
      problem: "IronClaw does not accept the token.",
      fix: `${USE_A_MEMBER} For one that Tollgate created, run \`tollgate rotate member\`.`,
    };
  const who = bodyIf(identity, 200, session);
  if (!who) return unreachable("say whose the token is", identity);

  // The session's flag is false for admins too, so only the admin route can tell a member from one.
  const users = await get(`${WEBCHAT}/admin/users?limit=1`);
  if (who.capabilities.operator_webui_config || users?.status === 200)
    return {
      kind: "unsealed",
      problem: "The token is an operator's or an admin's, not an ordinary account's.",
      fix: USE_A_MEMBER,
    };
  if (!bodyIf(users, 403, forbidden)) return unreachable("show that the token is an ordinary account's", users);

  const settings = await get(TOOLS);
  const rows = bodyIf(settings, 200, catalogue)?.entries;
  if (!rows) return unreachable("list the IronClaw account's tools", settings);
  const tools = rows
    .flatMap((row) => toolRow.safeParse(row).data ?? [])
    .map(({ key, value }) => ({ id: key.slice("tool.".length), state: value.state, isLocked: value.locked }));
  const approval = rows.find(({ key }) => key === APPROVAL)?.value;
  return {
    kind: "seen",
    member: { runtimeTenant: who.tenant_id, userId: who.user_id },
    catalogue: { tools, approvesAll: typeof approval === "boolean" ? approval : null },
  };
}

/** A 200 proves nothing: a write that was made once before is taken for a repeat, and skipped. */
export async function change(member: Bearer, wanted: Change, signal: AbortSignal): ReturnType<Membership["change"]> {
  const [path, body] =
    wanted.kind === "tool"
      ? [`${TOOLS}/${encodeURIComponent(wanted.id)}`, { state: wanted.state }]
      : [TOOLS, { enabled: false }];
  const answer = await asMember(member, path, { body: JSON.stringify(body), signal });
  const value = bodyIf(answer, 200, written)?.entry.value;
  if (value === undefined) return answer?.status === 429 ? "throttled" : "failed";
  return (typeof value === "boolean" ? value : value.state) === (body.state ?? body.enabled) ? "made" : "ignored";
}

function unreachable(what: string, answer: HttpReply | null): Unseen {
  const problem = `IronClaw did not ${what} (${answer ? `HTTP ${answer.status}` : "no reply"}).`;
  return { kind: "unreachable", problem, fix: "Check the runtime's url and that it is up, then try again." };
}
