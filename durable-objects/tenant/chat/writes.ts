// Carrying out a write that was approved. MCP has no key that makes a call safe to repeat, so the step commits that it is
// about to send, and after that commit the call is never handed out again. Until then it may be tried freely.

import {
  type DecidedWrite,
  endOfWrite,
  outcomeOfReply,
  type ServerReply,
  type ServerTrouble,
} from "../../../shared/domain/chat/approval.ts";
import { type ToolOutcome, usesIn } from "../../../shared/domain/chat/tools.ts";
import { type ChatEntry, holdsLease, isIn, type OpenEntry } from "../../../shared/domain/entry/entry.ts";
import { MINUTE_MS, SECOND_MS } from "../../../shared/domain/util/limits.ts";
import type { WriteTask } from "../../../shared/protocol/tasks.ts";
import { serverTool } from "../../../shared/tools/settings.ts";
import { end, notice, placeOf } from "../engine/delivery.ts";
import { alert, retryLater, type Transaction, waiting } from "../engine/transaction.ts";
import { serverOf } from "./approvals.ts";
import { turnDeadlineMs } from "./endings.ts";
import { startProposed } from "./jobs.ts";
import { recordOutcome, roundsOf } from "./tools.ts";

/** For a server that cannot be reached. Somebody is waiting, and can ask again. */
const KEEP_TRYING_MS = 30 * SECOND_MS;
const NOT_RUN: ServerReply = { kind: "not-run", cause: "unreachable", wasSent: false };

type Writing = ChatEntry<"writing">;

/** Null unless the entry was made by a decision, and has yet to act on it. */
export function takeUpDecision(tx: Transaction, entry: ChatEntry<"queued">): OpenEntry | null {
  const { awaited, request, ...payload } = tx.payloads.get(entry, "ask");
  if (!awaited || !entry.decision) return null;
  // The thread may have let a file go during the wait. The request is then made afresh.
  const stored = tx.files.inLane(entry.lane).map(({ id }) => id);
  const isWhole = request?.files?.sent.every(({ id }) => stored.includes(id)) ?? true;
  tx.payloads.put(entry, { ...payload, request: isWhole ? request : undefined });
  if (entry.decision.is !== "approve") return goOn(tx, entry, { kind: "error", cause: "denied" });
  const write = latestWrite(tx, entry);
  if (write.approver) {
    const outcome = startProposed(tx, entry, write, write.approver);
    if (outcome.kind === "result") amendWrite(tx, entry, { end: "done" });
    return goOn(tx, entry, outcome);
  }
  return { ...entry, progress: { phase: "writing", failures: 0, giveUpAtMs: tx.nowMs + KEEP_TRYING_MS } };
}

export function writeTask(tx: Transaction, entry: Writing): WriteTask | OpenEntry {
  const { maybeSent, isStopped } = entry.progress;
  if (maybeSent) return finish(tx, entry, { kind: "unknown" });
  const write = latestWrite(tx, entry);
  const server = serverOf(tx, write);
  const tool = server && serverTool(server, write.tool);
  const { suspension, isLeaving } = tx.tenant.config;
  if (!tool || isStopped || isLeaving) return finish(tx, entry, NOT_RUN);
  if (suspension) return waiting(tx, entry, MINUTE_MS);
  return { kind: "write", ...placeOf(tx, entry), tool, arguments: write.arguments };
}

/** The step's last question before it sends. It may ask again under the same lease, if the answer was lost. */
export function commitToSend(tx: Transaction, id: number, epoch: number): boolean {
  const entry = tx.entries.get(id);
  if (!isIn(entry, "writing") || !holdsLease(entry, epoch) || entry.progress.isStopped) return false;
  if (!serverOf(tx, latestWrite(tx, entry))) return false;
  tx.entries.put({ ...entry, progress: { ...entry.progress, maybeSent: true } });
  amendWrite(tx, entry, { end: "unknown" });
  return true;
}

export function recordWrite(tx: Transaction, entry: Writing, reply: ServerReply): OpenEntry {
  if (reply.kind !== "not-run") return finish(tx, entry, reply);
  // Only the holder of the lease could have sent it, and it says that it has not.
  const { maybeSent, ...unsent } = entry.progress;
  const mayPass = !reply.wasSent && reply.cause === "unreachable" && !unsent.isStopped;
  const policy = { maxWaitMs: 10 * SECOND_MS, giveUpAtMs: unsent.giveUpAtMs };
  const later = mayPass && retryLater(tx, { ...entry, progress: unsent }, policy);
  if (later) amendWrite(tx, entry, { end: "not-run" });
  else if (!unsent.isStopped) alertOfServer(tx, latestWrite(tx, entry).server, reply.cause);
  return later || finish(tx, entry, reply);
}

export function alertOfServer(tx: Transaction, server: string, cause: ServerTrouble): void {
  alert(tx, cause === "credential" ? "tool-credential" : "tool-unavailable", `tools.${server}`);
}

function finish(tx: Transaction, entry: Writing, reply: ServerReply): OpenEntry {
  amendWrite(tx, entry, { end: endOfWrite(reply) });
  if (reply.kind === "unknown") alert(tx, "write-unknown", `tools.${latestWrite(tx, entry).server}`);
  if (entry.progress.isStopped) return end(tx, entry, notice(tx, "cancelled", "stopped"));
  return goOn(tx, entry, outcomeOfReply(reply, true));
}

/** Back into the loop, with a whole turn's time. */
function goOn(tx: Transaction, entry: ChatEntry, outcome: ToolOutcome): ChatEntry<"using"> {
  recordOutcome(tx, entry, outcome);
  amendWrite(tx, entry, { use: usesIn(roundsOf(tx, entry)).at(-1) });
  return { ...entry, progress: { phase: "using", deadlineMs: turnDeadlineMs(tx) } };
}

function latestWrite({ payloads }: Transaction, entry: ChatEntry): DecidedWrite {
  const write = payloads.get(entry, "ask").writes?.at(-1);
  if (!write) throw new RangeError("Nothing was decided for this turn");
  return write;
}

function amendWrite(tx: Transaction, entry: ChatEntry, change: Partial<DecidedWrite>): void {
  const payload = tx.payloads.get(entry, "ask");
  tx.payloads.put(entry, { ...payload, writes: payload.writes?.with(-1, { ...latestWrite(tx, entry), ...change }) });
}
