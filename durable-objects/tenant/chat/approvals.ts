// Asking a person before a tool writes. The turn ends with the request as its reply, and is kept for a day as a failed
// question is. So the wait holds no lease, lane, reservation or deadline. A decision makes a new entry, which takes the
// turn up where it stopped. The rules are in shared/domain/chat/approval.ts.

import type { ApprovalView } from "../../../shared/api/approval-routes.ts";
import { closeBill } from "../../../shared/domain/billing/bill.ts";
import { earn } from "../../../shared/domain/billing/charge.ts";
import {
  type Actor,
  APPROVAL_KEPT_MS,
  approvalNotice,
  approvalPrompt,
  approversKey,
  BUILT_IN,
  type Decision,
  hasApprover,
  mayApprove,
  objectionToAsking,
  shownArguments,
  TOKEN,
  tokenActor,
  type Write,
} from "../../../shared/domain/chat/approval.ts";
import type { ToolCall } from "../../../shared/domain/chat/content.ts";
import type { Message } from "../../../shared/domain/chat/message.ts";
import { usesIn } from "../../../shared/domain/chat/tools.ts";
import { actKey, firstLaneOf } from "../../../shared/domain/entry/admission.ts";
import { mayHaveBeenSeen, nextMessage } from "../../../shared/domain/entry/delivery.ts";
import { type ChatEntry, type Entry, isOpen, type OpenEntry } from "../../../shared/domain/entry/entry.ts";
import { API_ROOM, splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import { digest } from "../../../shared/domain/util/digest.ts";
import { KIB, SECOND_MS } from "../../../shared/domain/util/limits.ts";
import { byteLength } from "../../../shared/domain/util/text.ts";
import { isoTime } from "../../../shared/domain/util/time.ts";
import type { ToolServer } from "../../../shared/tools/settings.ts";
import { rebilled } from "../engine/billing.ts";
import { end } from "../engine/delivery.ts";
import { eraseUnusedFiles } from "../engine/files.ts";
import type { Transaction } from "../engine/transaction.ts";
import type { Enqueued } from "../jobs/enqueue.ts";
import type { ChatPayload } from "../store/payloads.ts";
import { approversOfJob } from "./jobs.ts";
import { rememberWaiting } from "./remembering.ts";
import { type Asker, followOn } from "./retry.ts";
import { callsToTell, recordOutcome, roundsOf } from "./tools.ts";

const KEPT = "approval ";
/** A row holds 2 MB. A turn that is kept without its request makes a new one. */
const MAX_KEPT_BYTES = 1536 * KIB;
/** A chat service dates a message to the second, by its own clock. */
const CLOCK_SLACK_MS = 2 * SECOND_MS;

/** A turn that waits for a decision. */
export interface Pending {
  entry: Entry;
  turn: ChatPayload & Required<Pick<ChatPayload, "awaited">>;
}

/** What a call would do, and who may let it. */
export type Approvable = Omit<Write, "arguments"> & { approvers: string[] };

interface Decider extends Actor {
  name: string;
}

/** Ends the turn with the request, or gives the call an error if nobody can be asked. */
export function askApproval(
  tx: Transaction,
  entry: ChatEntry<"using">,
  call: ToolCall,
  { approvers, ...wanted }: Approvable,
): OpenEntry {
  const { rendered, ...payload } = tx.payloads.get(entry, "ask");
  const uses = usesIn(roundsOf(tx, entry));
  const objection = objectionToAsking(call, uses, hasApprover(approvers, askerOf(entry, payload)));
  if (objection) return recordOutcome(tx, entry, objection);

  const write = { ...wanted, arguments: shownArguments(call.arguments) };
  const request = payload.request && rememberWaiting(tx, entry, payload.request, call);
  const awaited = { write, askedAtMs: tx.nowMs };
  const turn = { ...payload, request, awaited, askedUnder: payload.askedUnder ?? entry.standsFor ?? entry.key };
  const approvalUntilMs = tx.nowMs + APPROVAL_KEPT_MS;
  const fits = !request?.isOutdated && byteLength(JSON.stringify(turn)) <= MAX_KEPT_BYTES;
  tx.retries.put(nameOf(entry), fits ? turn : { ...turn, request: undefined }, approvalUntilMs);
  const asked = { ...rebilled(tx, entry, (bill) => closeBill(earn(bill))), approvalUntilMs };
  const replyOf = entry.room === API_ROOM ? approvalNotice : approvalPrompt;
  return end(tx, asked, { ...replyOf(tx.tenant.words, entry.id, write), ...callsToTell(tx, entry) });
}

/** The request that an `/approve` or a `/deny` means, if its speaker may decide it. Otherwise what they are told. */
export function findApproval(tx: Transaction, room: string, lane: string, message: Message, argument: string) {
  const { words } = tx.tenant;
  const found = argument.trim() === "" ? onlyOneIn(tx, lane, message) : numbered(tx, room, argument.trim());
  if (typeof found === "string") return found;
  const objection = objectionTo(tx, found, deciderOf(room, message));
  return objection ? words(objection) : found;
}

/** `act` is the message's own, under which a caller collects the answer. */
export function decideInChat(
  tx: Transaction,
  pending: Pending,
  decision: Decision,
  { room, lane, message }: { room: string; lane: string; message: Message },
  act: Asker,
): void {
  // A button is under the request, and a number may be typed in another thread. The answer belongs with the question.
  const repliesToIt = tx.tenant.collectsReplies(room) || (!message.isPress && lane === firstLaneOf(pending.entry));
  const turn = repliesToIt ? { ...pending.turn, address: message.address } : pending.turn;
  const decider = deciderOf(room, message);
  // A press may give only an id, and the asker's name has been looked up.
  const name = (decider.isPerson && decider.id === turn.speakerId && turn.speakerName) || decider.name;
  decide(tx, { ...pending, turn }, decision, { ...decider, name }, act);
}

/** From the admin API. The answer goes where the question was asked. */
export function decideByToken(tx: Transaction, id: number, decision: Decision, token: string): Enqueued {
  const pending = pendingWith(tx, id);
  if (!pending) return { problem: "No request with that number is waiting. It may have been decided, or have lapsed." };
  const { suspension, isLeaving } = tx.tenant.config;
  if (suspension === "suspended" || isLeaving) return { problem: "The tenant is suspended." };
  const decider = tokenCalled(token);
  const objection = objectionTo(tx, pending, decider);
  if (!objection) return { entry: decide(tx, pending, decision, decider).id };
  const { server } = pending.turn.awaited.write;
  return objection === "approval_withdrawn"
    ? { problem: "The tool has been removed, or its server's address changed, since it was asked for." }
    : { problem: `This token is no approver. Add "${TOKEN}:${token}" to the tenant's ${approversKey(server)}.` };
}

/** Oldest first. */
export function listApprovals(tx: Transaction, token: string, after: number, limit: number): ApprovalView[] {
  const views: ApprovalView[] = [];
  const ids = tx.retries.names(KEPT).map(idIn);
  for (const id of ids.filter((each) => each > after).sort((a, b) => a - b)) {
    const pending = pendingWith(tx, id);
    if (!pending) continue;
    const { write, askedAtMs } = pending.turn.awaited;
    const { address, ...shown } = write;
    views.push({
      id,
      ...shown,
      room: pending.entry.room,
      asker: pending.turn.speakerName,
      lapses_at: isoTime(askedAtMs + APPROVAL_KEPT_MS),
      may_decide: objectionTo(tx, pending, tokenCalled(token)) === null,
      approvers_key: approversKey(write.server),
    });
    if (views.length === limit) break;
  }
  return views;
}

/** Those of one thread, or of all. Gives how many. */
export function withdrawApprovals(tx: Transaction, lane: string | null, isMeant = (_: Pending) => true): number {
  let count = 0;
  for (const name of tx.retries.names(lane === null ? KEPT : prefixOf(lane))) {
    const pending = pendingWith(tx, idIn(name));
    if (!pending || !isMeant(pending)) continue;
    close(tx, pending);
    eraseUnusedFiles(tx, firstLaneOf(pending.entry));
    count++;
  }
  return count;
}

/** Each makes a new request when it is decided, from the thread as it then is. */
export function dropRequestsOfApprovals(tx: Transaction, lane: string): void {
  for (const name of tx.retries.names(prefixOf(lane))) {
    const pending = pendingWith(tx, idIn(name));
    if (pending) tx.retries.replace(name, { ...pending.turn, request: undefined });
  }
}

/** The server, if the tenant still has that tool to write with at that address. */
export function serverOf({ tenant }: Transaction, { server, address, tool }: Write): ToolServer | undefined {
  return tenant.config.tools?.find(
    ({ name, url, write }) => name === server && digest(url) === address && write.includes(tool),
  );
}

/** The request is closed in the transaction that makes the new entry, so only the first decision counts. */
function decide(
  tx: Transaction,
  pending: Pending,
  decision: Decision,
  { name, ...approver }: Decider,
  act?: Asker,
): OpenEntry {
  const { entry, turn } = pending;
  const { write } = turn.awaited;
  const by = { decider: name, ...(write.server === BUILT_IN && { approver }) };
  const decided = { ...write, ...by, end: decision === "approve" ? "not-run" : "denied" } as const;
  const payload = { ...turn, writes: [...(turn.writes ?? []), decided] };
  const claim = { key: actKey(`decision on ${entry.key}`), decision: { on: entry.id, is: decision } };
  const added = followOn(tx, entry, payload, claim, act);
  close(tx, pending);
  return added;
}

/** Its name stays, to show that the thread has had another request. */
function close({ retries, entries }: Transaction, { entry, turn }: Pending): void {
  retries.put(nameOf(entry), null, turn.awaited.askedAtMs + APPROVAL_KEPT_MS);
  entries.update({ ...entry, approvalUntilMs: undefined });
}

function objectionTo(tx: Transaction, { entry, turn }: Pending, decider: Actor) {
  const { write } = turn.awaited;
  const approvers = write.server === BUILT_IN ? approversOfJob(tx, write) : serverOf(tx, write)?.approvers;
  if (!approvers) return "approval_withdrawn";
  return mayApprove(approvers, askerOf(entry, turn), decider) ? null : "not_an_approver";
}

function pendingWith({ entries, retries, nowMs }: Transaction, id: number): Pending | null {
  const entry = entries.get(id);
  const turn = entry && retries.find(nameOf(entry), nowMs);
  return entry && turn?.awaited ? { entry, turn: { ...turn, awaited: turn.awaited } } : null;
}

function numbered(tx: Transaction, room: string, written: string): Pending | string {
  const entry = /^\d{1,15}$/.test(written) ? tx.entries.get(Number(written)) : null;
  if (entry?.room !== room) return tx.tenant.words("nothing_to_approve");
  return pendingWith(tx, entry.id) ?? tx.tenant.words("approval_gone");
}

/** A command with no number must not reach a request that its writer has not seen, as the second of two in a row would. */
function onlyOneIn(tx: Transaction, lane: string, { sentAtMs = tx.nowMs }: Message): Pending | string {
  const { words } = tx.tenant;
  const ids = tx.retries.names(prefixOf(lane)).map(idIn);
  const shown = ids.flatMap((id) => pendingWith(tx, id) ?? []).filter(({ entry }) => wasShown(entry));
  const [first] = shown;
  if (!first) return words("nothing_to_approve");
  const mayMeanAnother = ids.length > 1 && sentAtMs + CLOCK_SLACK_MS < first.turn.awaited.askedAtMs;
  if (shown.length === 1 && !mayMeanAnother) return first;
  return words("approval_which", { numbers: shown.map(({ entry }) => entry.id).join(", ") });
}

/** An edit that is under way may have landed. A request that waits to be collected has no messages. */
function wasShown(entry: Entry): boolean {
  const isSending = isOpen(entry) && entry.schedule.state === "leased";
  const next = isSending && nextMessage(entry.delivery)?.message;
  return entry.delivery.messages.every(
    (each) => mayHaveBeenSeen(each.evidence) || (each === next && each.slot !== null),
  );
}

export function askerOf({ room }: Entry, { actor, speakerId, isSpeakerShared }: ChatPayload): Actor {
  if (actor) return actor;
  return { channel: splitRoomName(room).channel, id: speakerId, isPerson: speakerId !== null && !isSpeakerShared };
}

function deciderOf(room: string, { speaker, token }: Message): Decider {
  if (token !== undefined) return tokenCalled(token);
  const { channel } = splitRoomName(room);
  return {
    channel,
    id: speaker?.id ?? null,
    isPerson: speaker !== null && !speaker.isShared,
    name: speaker?.name ?? channel,
  };
}

const tokenCalled = (name: string): Decider => ({ ...tokenActor(name), name });
const prefixOf = (lane: string) => `${KEPT}${lane} `;
const nameOf = (entry: Entry) => prefixOf(firstLaneOf(entry)) + entry.id;
const idIn = (name: string) => Number(name.slice(name.lastIndexOf(" ") + 1));
