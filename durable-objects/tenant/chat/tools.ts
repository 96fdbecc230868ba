// The tool loop. A call to the model that ends by asking for tools leaves the turn `using` them, one to a task. It is then
// `queued` again, so each round passes the checks that the first did, and commits its own bytes, key and reservation.
//
// A round's request is the last one with more messages at its end, since signed reasoning is bound to all before it.
// Where that cannot be, as on the fallback, the request is made afresh, with the results so far quoted in the question.

import { SEARCH_DOCUMENTS } from "../../../shared/documents/search-tool.ts";
import { settleCall } from "../../../shared/domain/billing/bill.ts";
import { type ToolDefinition, textOf } from "../../../shared/domain/chat/content.ts";
import type { Reply } from "../../../shared/domain/chat/notices.ts";
import type { NotRun } from "../../../shared/domain/chat/outage.ts";
import type { RunResult } from "../../../shared/domain/chat/run.ts";
import { WRITE_NOTICE } from "../../../shared/domain/chat/tool-wording.ts";
import {
  callsMadeIn,
  DEFAULT_TOOL_ROUNDS,
  nextCall,
  objectionTo,
  type Round,
  sourcesIn,
  type ToolOutcome,
  withOutcome,
  withoutSourced,
  withShorterResults,
} from "../../../shared/domain/chat/tools.ts";
import { type ChatEntry, NEWLY_QUEUED, type OpenEntry } from "../../../shared/domain/entry/entry.ts";
import { type DrawnOn, drawingOn, hasLostAny, nothingDrawn } from "../../../shared/domain/records/removals.ts";
import { mayReach } from "../../../shared/domain/tenancy/ask-tokens.ts";
import { digest } from "../../../shared/domain/util/digest.ts";
import { DAY_MS, MINUTE_MS, SECOND_MS } from "../../../shared/domain/util/limits.ts";
import { byteLength } from "../../../shared/domain/util/text.ts";
import type { ToolTarget, ToolTask } from "../../../shared/protocol/tasks.ts";
import { QUERY_RECORDS } from "../../../shared/records/query-tool.ts";
import { addressOf, type RuntimeTarget, runtimeKind } from "../../../shared/runtimes/index.ts";
import { offeredName, serverTool, type ToolServer } from "../../../shared/tools/settings.ts";
import { estimateUsage, rebilled } from "../engine/billing.ts";
import { PLAYGROUND } from "../engine/config.ts";
import { placeOf } from "../engine/delivery.ts";
import { alert, type Transaction } from "../engine/transaction.ts";
import type { CommittedRequest, Offer } from "../store/payloads.ts";
import { type Approvable, askApproval } from "./approvals.ts";
import { released } from "./endings.ts";
import { proposalTool, readJobCall } from "./jobs.ts";
import { alertSubjectOf, modelOf } from "./outage.ts";
import { removalsOf } from "./removals.ts";

/** A call that kills its step would otherwise wedge the entry. */
const MOST_LOST_STEPS = 3;
const REFUSAL_KEPT_MS = DAY_MS;
const LONGEST_LAST_ROUND_MS = 2 * MINUTE_MS;

type Called = Extract<RunResult, { kind: "called" }>;

export interface Tool {
  definition: ToolDefinition;
  /** A tool that writes has none that a task could name. */
  target: ToolTarget | { kind: "approval"; write: Approvable } | { kind: "job" };
}

/** All that the tenant has and the turn may reach, in a fixed order, since a provider caches the list. */
function toolsOf(tx: Transaction, entry: ChatEntry): Tool[] {
  const { tenant, documentsHeld } = tx;
  const { terms } = entry;
  const tools: Tool[] = [];
  if (tenant.config.records?.store === "builtin" && mayReach(terms, "records"))
    tools.push({ definition: QUERY_RECORDS, target: { kind: "records" } });
  if (documentsHeld.get()?.documents && mayReach(terms, "documents"))
    tools.push({ definition: SEARCH_DOCUMENTS, target: { kind: "documents" } });
  const job = proposalTool(tx, entry);
  if (job) tools.push({ definition: asWrite(job), target: { kind: "job" } });
  return mayReach(terms, "tools") ? [...tools, ...(tenant.config.tools ?? []).flatMap(serverToolsOf)] : tools;
}

function serverToolsOf(server: ToolServer): Tool[] {
  return server.definitions.map((own) => {
    const definition = { ...own, name: offeredName(server.name, own.name) };
    const tool = server.read.includes(own.name) && serverTool(server, own.name);
    if (tool) return { definition, target: { kind: "server", tool } };
    const write = { server: server.name, address: digest(server.url), tool: own.name, approvers: server.approvers };
    return { definition: asWrite(definition), target: { kind: "approval", write } };
  });
}

function asWrite(definition: ToolDefinition): ToolDefinition {
  return { ...definition, description: `${definition.description}\n\n${WRITE_NOTICE}` };
}

/** Those that a new request of this turn offers. */
export function toolsToOffer(tx: Transaction, entry: ChatEntry): Tool[] {
  const { chat } = tx.tenant.config;
  if (!chat || entry.liveCheck || mostRounds(tx) === 1) return [];
  const { runtime } = modelOf(chat, entry);
  const tools = runtimeKind(runtime).takesTools?.(runtime) ? toolsOf(tx, entry) : [];
  const hasRefused = tools.length > 0 && tx.nowMs < (tx.toolRefusals.get()?.[refuserOf(tx, runtime)] ?? 0);
  return hasRefused ? [] : tools;
}

export function roundsOf({ payloads }: Transaction, entry: ChatEntry): Round[] {
  return payloads.get(entry, "ask").loop?.rounds ?? [];
}

/** It has had a round, or acted on a decision. Rounds that it took over from an earlier entry do not count. */
export function isUnderWay({ payloads }: Transaction, entry: ChatEntry): boolean {
  const { loop, awaited } = payloads.get(entry, "ask");
  return loop !== undefined && (entry.decision ? !awaited : Boolean(entry.bill?.calls.length));
}

/** For the reply. Only an operator is told, and not a room. */
export function callsToTell(tx: Transaction, entry: ChatEntry): Pick<Reply, "calls"> {
  const calls = entry.room === PLAYGROUND ? callsMadeIn(roundsOf(tx, entry)) : [];
  return calls.length > 0 ? { calls } : {};
}

/** The committed request, if the next round can be that with more at its end. */
export function requestToContinue(tx: Transaction, entry: ChatEntry): (CommittedRequest & { offer: Offer }) | null {
  const { chat } = tx.tenant.config;
  const { request, loop } = tx.payloads.get(entry, "ask");
  if (!chat || !loop || !request?.offer) return null;
  const [before, now] = [request.runtime, modelOf(chat, entry).runtime];
  return addressOf(before) === addressOf(now) && before.model === now.model
    ? { ...request, offer: request.offer }
    : null;
}

/** All that the turn's request and its tools' results hold. */
export function drawnOnBy({ thread }: CommittedRequest, rounds: readonly Round[]): DrawnOn {
  return drawingOn(thread.drawnOn ?? nothingDrawn([]), sourcesIn(rounds));
}

function hasReadRemoved(tx: Transaction, entry: ChatEntry): boolean {
  const { request, loop } = tx.payloads.get(entry, "ask");
  return Boolean(request && loop && hasLostAny(drawnOnBy(request, loop.rounds), removalsOf(tx)));
}

/** What has been removed since the turn read it goes into no further round. */
export function withdrawRemoved(tx: Transaction, entry: ChatEntry): void {
  if (!hasReadRemoved(tx, entry)) return;
  const { request, ...payload } = tx.payloads.get(entry, "ask");
  tx.payloads.put(entry, { ...payload, loop: { rounds: withoutSourced(roundsOf(tx, entry)) } });
}

/** Calls that the request did not allow are not made. The reply then counts for its words alone. */
export function withoutForbiddenCalls(tx: Transaction, entry: ChatEntry, result: RunResult): RunResult {
  if (result.kind !== "called") return result;
  if (tx.payloads.get(entry, "ask").request?.offer && !roundsOf(tx, entry).at(-1)?.isBeforeLast) return result;
  const { parts, ...reported } = result;
  const text = textOf(parts);
  return text
    ? { ...result, kind: "answered", parts: [{ kind: "text", text }], cutShort: false }
    : { ...reported, kind: "failed", cause: "empty-answer", error: { status: 200, code: "tool_call" } };
}

/** Settles the round's call, and leaves the bill open for the next. */
export function startUsing(tx: Transaction, entry: ChatEntry<"running">, result: Called): ChatEntry<"using"> {
  const { request, loop, ...payload } = tx.payloads.get(entry, "ask");
  if (!request?.offer) throw new RangeError("The turn was offered no tools");
  const { parts, usage, model = entry.model } = result;
  const latest = { bodyBytes: byteLength(request.body), usage };
  const offer = { ...request.offer, opening: request.offer.opening ?? latest, latest };
  const rounds = [...(loop?.rounds ?? []), { said: parts, outcomes: [] }];
  tx.payloads.put(entry, { ...payload, request: { ...request, body: "", offer }, loop: { rounds } });
  const { call, deadlineMs } = entry.progress.run;
  const paid = rebilled(tx, entry, (bill) => settleCall(bill, call, usage ?? estimateUsage(request, parts)));
  return { ...paid, model, outage: undefined, progress: { phase: "using", deadlineMs } };
}

/** The task for the round's next call, or the entry with a call dealt with that needs none. */
export function useNextTool(tx: Transaction, entry: ChatEntry<"using">): ToolTask | OpenEntry {
  const rounds = roundsOf(tx, entry);
  const call = nextCall(rounds);
  if (!call) return queueNextRound(tx, entry);
  // The tenant may have lost the tool since it was offered.
  const isNamed = ({ name }: ToolDefinition) => name === call.name;
  const wasOffered = tx.payloads.get(entry, "ask").request?.offer?.tools.some(isNamed);
  const tool = wasOffered && toolsOf(tx, entry).find(({ definition }) => isNamed(definition));
  if (!tool) return recordOutcome(tx, entry, { kind: "error", cause: "not-offered" });
  const cause = objectionTo(call, rounds) ?? (entry.failedSteps >= MOST_LOST_STEPS ? "unavailable" : null);
  if (cause) return recordOutcome(tx, { ...entry, failedSteps: 0 }, { kind: "error", cause });
  // Its arguments may quote what is gone, and would take that to another system.
  const isOutward = ["approval", "server", "job"].includes(tool.target.kind);
  if (isOutward && hasReadRemoved(tx, entry)) return recordOutcome(tx, entry, { kind: "error", cause: "outdated" });
  if (tool.target.kind === "approval") return askApproval(tx, entry, call, tool.target.write);
  if (tool.target.kind === "job") {
    const read = readJobCall(tx, entry, call);
    return "kind" in read ? recordOutcome(tx, entry, read) : askApproval(tx, entry, call, read);
  }
  return { kind: "tool", ...placeOf(tx, entry), name: call.name, target: tool.target, arguments: call.arguments };
}

/** Gives the round's next call its outcome. */
export function recordOutcome<Of extends ChatEntry>(tx: Transaction, entry: Of, outcome: ToolOutcome): Of {
  keepRounds(tx, entry, withOutcome(roundsOf(tx, entry), outcome));
  return entry;
}

/** The rounds share the turn's deadline. The last begins with this much of it left, and is given this much in any case. */
export function lastRoundMs({ tenant }: Transaction): number {
  return Math.min(LONGEST_LAST_ROUND_MS, (tenant.config.limits.turn_seconds * SECOND_MS) / 4);
}

/** Null unless the tools may be why the request was turned away. It is then made again with less of them. */
export function retryWithLessOfTools(tx: Transaction, entry: ChatEntry<"running">, result: NotRun): OpenEntry | null {
  const payload = tx.payloads.get(entry, "ask");
  if (result.kind !== "rejected" || !payload.request) return null;
  const { offer, ...request } = payload.request;
  const rounds = roundsOf(tx, entry);
  // Whatever is tried next, it cannot be these bytes with more at their end.
  if (offer) tx.payloads.put(entry, { ...payload, request });

  if (result.cause === "context-full" || result.cause === "over-rate-limit") {
    const shorter = withShorterResults(rounds);
    if (!shorter) return null;
    keepRounds(tx, entry, shorter);
  } else if (!offer || result.cause !== "runtime-rejected") return null;
  else if (rounds.length === offer.quotedRounds) {
    if (!result.blamesTools) return null;
    noteRefusal(tx, entry, request.runtime);
  }
  return { ...released(tx, entry), progress: { ...NEWLY_QUEUED, deadlineMs: entry.progress.run.deadlineMs } };
}

function queueNextRound(tx: Transaction, entry: ChatEntry<"using">): ChatEntry<"queued"> {
  const { deadlineMs } = entry.progress;
  const rounds = roundsOf(tx, entry);
  const last = rounds.at(-1);
  if (last && (rounds.length + 1 >= mostRounds(tx) || tx.nowMs + lastRoundMs(tx) >= deadlineMs))
    keepRounds(tx, entry, rounds.with(-1, { ...last, isBeforeLast: true }));
  return { ...entry, progress: { ...NEWLY_QUEUED, deadlineMs } };
}

function keepRounds({ payloads }: Transaction, entry: ChatEntry, rounds: Round[]): void {
  payloads.put(entry, { ...payloads.get(entry, "ask"), loop: { rounds } });
}

function mostRounds({ tenant }: Transaction): number {
  return tenant.config.chat?.toolRounds ?? DEFAULT_TOOL_ROUNDS;
}

function noteRefusal(tx: Transaction, entry: ChatEntry, runtime: RuntimeTarget): void {
  const standing = Object.entries(tx.toolRefusals.get() ?? {}).filter(([, untilMs]) => tx.nowMs < untilMs);
  tx.toolRefusals.set({ ...Object.fromEntries(standing), [refuserOf(tx, runtime)]: tx.nowMs + REFUSAL_KEPT_MS });
  alert(tx, "tools-refused", alertSubjectOf(entry, runtime));
}

/** With the version, so that a change to the tenant's configuration has the tools tried again. */
function refuserOf({ tenant }: Transaction, runtime: RuntimeTarget): string {
  return digest(tenant.config.version, addressOf(runtime), runtime.model);
}
