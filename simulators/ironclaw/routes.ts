import { z } from "zod";
import { type Faults, HangUp } from "../faults.ts";
import { badGateway, parseJson } from "../http.ts";
import { parseCreate } from "./create-request.ts";
import { invalidField, plainError, rateLimited, responsesError, stillBooting, webchatError } from "./errors.ts";
import type { EventStreams } from "./events.ts";
import { type Caller, type Members, roles } from "./members.ts";
import type { Responses } from "./responses.ts";
import { toolStates } from "./tool-settings.ts";
import { type IronClawFault, type Operation, runFaults, type Settings } from "./types.ts";

export interface Call {
  caller: Caller;
  /** The values of the path's `*` segments. */
  ids: [string, string];
  query: URLSearchParams;
  headers: Headers;
  bytes: Buffer;
  /** Aborts when the client leaves. */
  signal: AbortSignal;
}

export interface Route {
  name: string;
  method: string;
  pattern: RegExp;
  maxBytes: number;
  /** Anything but a Response is sent as JSON. */
  handle(call: Call): object | Promise<object>;
}

interface Server extends Settings {
  readonly faults: Faults<Operation, IronClawFault>;
  retryAfterSeconds: number;
}

const WEBCHAT = "/api/webchat/v2";
const USERS = `${WEBCHAT}/admin/users`;
const TOOLS = `${WEBCHAT}/settings/tools`;
const TOOL_WRITE_BYTES = 4096;

const displayName = z.string().optional();
const newUser = z.object({ role: z.enum(roles), display_name: displayName, email: z.string().optional() });
const userPatch = z.object({ display_name: displayName, metadata: z.record(z.string(), z.unknown()).optional() });
const userStatus = z.object({ status: z.enum(["active", "suspended"]) });
const toolWrite = z.object({ state: z.enum(toolStates) });
const autoApproveWrite = z.object({ enabled: z.boolean() });
const modelPolicy = z.object({ workspace_default: z.string(), allowed_models: z.array(z.string()) });
const runCancel = z.object({
  client_action_id: z.string().min(1),
  reason: z.enum(["user_requested", "superseded", "timeout", "operator_requested", "policy"]).optional(),
});

export function responsesRoutes(server: Server, responses: Responses, streams: EventStreams): Route[] {
  async function create({ caller: { userId }, headers, bytes }: Call): Promise<Response> {
    const key = headers.get("idempotency-key") ?? undefined;
    const isReplay = responses.isReplay(userId, key);
    const needsNewRun = (fault: string) => ["capacity-429", ...runFaults].includes(fault);
    const fault = server.faults.take("create", (fault) => !(isReplay && needsNewRun(fault)), bytes.toString());
    if (fault === "hang-up-before-run") throw new HangUp();
    if (fault === "boot-503") throw stillBooting();
    if (fault === "plain-429") throw rateLimited(server.retryAfterSeconds);

    const request = parseCreate(bytes.toString(), key, server.allowedModels);
    const reservation = responses.reserve(userId, request, bytes);
    const started = responses.submit(reservation, request, fault);
    if (fault === "run-then-hang-up") throw new HangUp();
    if (fault === "run-then-502") return badGateway();
    if (started) await responses.waitFor(started);
    return responses.describe(reservation, request.model);
  }

  function retrieve({ caller, ids }: Call): Response {
    const fault = server.faults.take("retrieve");
    if (fault === "hang-up") throw new HangUp();
    if (fault === "503") throw responsesError(503);
    if (fault === "plain-429") throw rateLimited(server.retryAfterSeconds);
    return responses.describe(responses.find(caller.userId, ids[0]), "reborn");
  }

  function events({ caller, ids, signal }: Call): Response | Promise<Response> {
    const fault = server.faults.take("events");
    if (fault === "hang-up") throw new HangUp();
    if (fault === "silence") return new Promise(() => {});
    return streams.open(responses.thread(caller.userId, ids[0]), signal, fault === "held-back");
  }

  /** The real route refuses every turn that it finds. Only the webchat route cancels. */
  function cancel({ caller, ids }: Call): never {
    responses.find(caller.userId, ids[0]);
    throw responsesError(400);
  }

  return [
    ...["/v1", "/api/v1"].flatMap((prefix) => [
      route("create", `POST ${prefix}/responses`, create),
      route("retrieve", `GET ${prefix}/responses/*`, retrieve),
      route("cancel", `POST ${prefix}/responses/*/cancel`, cancel),
    ]),
    route("timeline", `GET ${WEBCHAT}/threads/*/timeline`, ({ caller, ids }) =>
      responses.thread(caller.userId, ids[0]).timeline(),
    ),
    route("events", `GET ${WEBCHAT}/threads/*/events`, events),
    route("cancelRun", `POST ${WEBCHAT}/threads/*/runs/*/cancel`, ({ caller, ids, bytes }) => {
      parse(runCancel, bytes);
      const execution = responses.thread(caller.userId, ids[0]).executions.get(ids[1]);
      if (!execution) throw webchatError(404);
      return execution.cancel();
    }),
  ];
}

export function accountRoutes(server: Server, members: Members): Route[] {
  const adminRoute = (name: string, signature: string, handle: Route["handle"]) =>
    route(name, signature, (call) => {
      members.requireAdmin(call.caller);
      return handle(call);
    });
  const updateUser =
    (schema: typeof userPatch | typeof userStatus) =>
    ({ caller, ids, bytes }: Call) => ({ user: members.update(caller, ids[0], parse<object>(schema, bytes)) });
  const setTool = ({ caller, ids, bytes }: Call) => ({
    entry: caller.tools.setTool(ids[0], parse(toolWrite, bytes).state),
  });
  const setAutoApprove = ({ caller, bytes }: Call) => ({
    entry: caller.tools.setAutoApprove(parse(autoApproveWrite, bytes).enabled),
  });

  return [
    route("session", `GET ${WEBCHAT}/session`, ({ caller }) => ({
      tenant_id: "simulated",
      user_id: caller.userId,
      capabilities: { operator_webui_config: caller === members.operator },
      features: {},
      attachments: {},
    })),
    adminRoute("mint", `POST ${USERS}`, ({ caller, bytes }) => {
      const minted = members.mint({ ...parse(newUser, bytes), created_by: caller.userId });
      if (server.faults.take("mint") === "lost-reply") throw new HangUp();
      return minted;
    }),
    adminRoute("listUsers", `GET ${USERS}`, ({ query }) => members.list(query)),
    adminRoute("getUser", `GET ${USERS}/*`, ({ ids }) => ({ user: members.get(ids[0]) })),
    adminRoute("patchUser", `PATCH ${USERS}/*`, updateUser(userPatch)),
    adminRoute("setUserStatus", `POST ${USERS}/*/status`, updateUser(userStatus)),
    adminRoute("deleteUser", `DELETE ${USERS}/*`, ({ caller, ids }) => members.delete(caller, ids[0])),
    route("listTools", `GET ${TOOLS}`, ({ caller }) => ({ entries: caller.tools.entries() })),
    route("setTool", `POST ${TOOLS}/*`, setTool, TOOL_WRITE_BYTES),
    route("setAutoApprove", `POST ${TOOLS}`, setAutoApprove, TOOL_WRITE_BYTES),
    route("setModelPolicy", `PUT ${WEBCHAT}/llm/model-policy`, ({ caller, bytes }) => {
      if (caller !== members.operator) throw plainError(403, "Operator WebUI configuration privileges required");
      const policy = parse(modelPolicy, bytes);
      server.allowedModels = policy.allowed_models;
      return policy;
    }),
  ];
}

function route(name: string, signature: string, handle: Route["handle"], maxBytes = 1024 * 1024): Route {
  const [method = "", path = ""] = signature.split(" ");
  const pattern = new RegExp(`^${path.replaceAll("*", "([^/]+)")}$`);
  return { name, method, pattern, handle, maxBytes: method === "GET" || method === "DELETE" ? 0 : maxBytes };
}

function parse<Parsed>(schema: z.ZodType<Parsed>, bytes: Buffer): Parsed {
  const parsed = schema.safeParse(parseJson(bytes.toString()));
  if (!parsed.success) throw invalidField(parsed.error.issues[0]?.path.join(".") || "body");
  return parsed.data;
}
