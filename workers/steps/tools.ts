// Carries out one call of a tool. Whose data it reaches, and with which credential, follows from the tenant
// alone, and never from the model's arguments.

import { callTool } from "#mcp";
import type { Env } from "../../durable-objects/env.ts";
import { outcomeOfReply, type ServerReply, troubleIn } from "../../shared/domain/chat/approval.ts";
import type { ToolOutcome } from "../../shared/domain/chat/tools.ts";
import type { SearchResult } from "../../shared/domain/documents/search.ts";
import type { QueryResult } from "../../shared/domain/records/query.ts";
import { DOCUMENTS } from "../../shared/domain/records/removals.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import { logError } from "../../shared/platform/log.ts";
import { orTimeout, withTimeout } from "../../shared/platform/timing.ts";
import type { ReportOf, ToolTask, WakeUp, WriteTask } from "../../shared/protocol/tasks.ts";
import type { ServerTool } from "../../shared/tools/settings.ts";
import { bookObject, retryOnce, tenantObject } from "../objects.ts";

type Used = Pick<ReportOf<"tool">, "outcome" | "trouble">;
type BuiltInTask = ToolTask & { target: Exclude<ToolTask["target"], { kind: "server" }> };

/** For ending the connection, after the time for a reply is over. */
const CLOSING_MS = 500;
/** With less time left, a write waits for another step: one that is cut off is in doubt for good. */
const LEAST_WRITE_MS = 10 * SECOND_MS;
const UNAVAILABLE: ToolOutcome = { kind: "error", cause: "unavailable" };

/** A tool that fails or is too slow degrades the answer: the model is told, and goes on. */
export async function useTool(env: Env, wakeUp: WakeUp, task: ToolTask, waitMs: number): Promise<Used> {
  const { target } = task;
  if (target.kind === "server") return read(target.tool, task.arguments, waitMs);
  const outcome = retryOnce(() => attempt(env, wakeUp.tenant, { ...task, target })).catch((error) => {
    logError("tool-failed", error, { ...wakeUp });
    return UNAVAILABLE;
  });
  return { outcome: await orTimeout(waitMs, outcome, UNAVAILABLE) };
}

/** The call leaves only once the journal has committed that it may have. */
export function performWrite(
  env: Env,
  lease: WakeUp & { epoch: number },
  task: WriteTask,
  waitMs: number,
): Promise<ServerReply> {
  const sendByMs = Date.now() + waitMs - LEAST_WRITE_MS;
  const commit = () => tenantObject(env, lease.tenant).commitToSend(lease.entry, lease.epoch);
  const maySend = async () => Date.now() < sendByMs && (await retryOnce(commit)) && Date.now() < sendByMs;
  return withTimeout(waitMs - CLOSING_MS, (signal) => callTool(task.tool, JSON.parse(task.arguments), signal, maySend));
}

/** It changes nothing, so one that got no reply is tried once more. */
function read(tool: ServerTool, given: string, waitMs: number): Promise<Used> {
  return withTimeout(waitMs - CLOSING_MS, async (signal) => {
    const call = () => callTool(tool, JSON.parse(given), signal);
    const first = await call();
    const reply = troubleIn(first) === "unreachable" && !signal.aborted ? await call() : first;
    const cause = troubleIn(reply);
    return { outcome: outcomeOfReply(reply, false), ...(cause && { trouble: { server: tool.server, cause } }) };
  });
}

async function attempt(env: Env, tenant: string, { target, arguments: given }: BuiltInTask): Promise<ToolOutcome> {
  switch (target.kind) {
    case "records":
      return outcomeOfQuery(await bookObject(env, tenant).queryRecords(given));
    case "documents":
      return outcomeOfSearch(await bookObject(env, tenant).searchDocuments(given));
  }
}

function outcomeOfQuery(result: QueryResult): ToolOutcome {
  if (result.kind === "refused") return { kind: "error", cause: "refused", detail: result.detail };
  const { answer, sources } = result;
  const ids = sources.find(({ table }) => table === answer.table)?.ids;
  const found = { count: answer.matched, names: Array.isArray(ids) ? ids : [] };
  return { kind: "result", value: answer, sources, found };
}

function outcomeOfSearch(result: SearchResult): ToolOutcome {
  if (result.kind === "refused") return { kind: "error", cause: "refused", detail: result.detail };
  const { answer, documents } = result;
  const names = [...new Set(answer.passages.map(({ source }) => source))];
  const sources = [{ table: DOCUMENTS, ids: documents }];
  return { kind: "result", value: answer, sources, found: { count: names.length, names } };
}
