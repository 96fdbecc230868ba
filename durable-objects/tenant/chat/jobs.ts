// Starting and stopping a job from a chat: who may, and in which repository. A proposal that is approved becomes its
// approver's `/job`, so both pass the same checks. following.ts shows the job from then on.

import { channelKind } from "../../../shared/channels/index.ts";
import { takesNothingIn } from "../../../shared/config/tenant-config.ts";
import type { Write } from "../../../shared/domain/chat/approval.ts";
import {
  type Actor,
  BUILT_IN,
  hasApprover,
  isListed,
  nameOfActor,
  TOKEN,
} from "../../../shared/domain/chat/approval.ts";
import type { ToolCall, ToolDefinition } from "../../../shared/domain/chat/content.ts";
import { answer, type Reply } from "../../../shared/domain/chat/notices.ts";
import type { ToolOutcome } from "../../../shared/domain/chat/tools.ts";
import { actKey, besideLane, firstLaneOf } from "../../../shared/domain/entry/admission.ts";
import {
  type ChatEntry,
  isOpen,
  NEWLY_QUEUED,
  type OpenEntry,
  type Reason,
} from "../../../shared/domain/entry/entry.ts";
import { isSameName, ownerOfWildcard, wildcardOver } from "../../../shared/domain/forge/repositories.ts";
import {
  CHAT_FLOW,
  PROPOSAL_TAKEN,
  readOrder,
  readProposal,
  START_JOB,
  startJobTool,
} from "../../../shared/domain/jobs/from-chat.ts";
import { plainRecipe } from "../../../shared/domain/jobs/request.ts";
import { splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import { digest } from "../../../shared/domain/util/digest.ts";
import { literal } from "../../../shared/domain/util/markdown.ts";
import { type JobsPlan, profileFor } from "../../../shared/jobs/plan.ts";
import { notice } from "../engine/delivery.ts";
import { stop } from "../engine/phase.ts";
import { append, type Transaction } from "../engine/transaction.ts";
import { enqueue } from "../jobs/enqueue.ts";
import { type Approvable, askerOf } from "./approvals.ts";
import { followersIn, startFollowing } from "./following.ts";
import { keyOfSpeaker } from "./speakers.ts";
import { startTrialPost } from "./trial-post.ts";

const MOST_SUGGESTED = 10;
/** Longer than any forge allows. */
const LONGEST_NAME = 1000;
const NO_TASK = plainRecipe(CHAT_FLOW, "");

/** Whether a repository's `from_chat` has somebody who will do. */
type Allows = (listed: string[]) => boolean;

const allowing =
  (actor: Actor): Allows =>
  (listed) =>
    isListed(listed, actor);
const declined = (reason: Reason, text: string): Reply => ({ ending: { outcome: "refused", reason }, text, notes: [] });

/** The refusal, or the entry on its way to following a new job. */
export function startJob(tx: Transaction, entry: ChatEntry<"queued">, argument: string): Reply | OpenEntry {
  const { tenant, payloads } = tx;
  const { words, config } = tenant;
  const asker = askerOf(entry, payloads.get(entry, "ask"));
  // Before the command is read, so that nobody else learns which repositories there are.
  if (!isInAnyList(config.jobs, allowing(asker))) return notListed(tx, asker);
  if (takesNothingIn(config)) return notice(tx, "refused", "suspended");

  const order = readOrder(argument);
  const [found, other] = order ? meantBy(tx, order.repository, allowing(asker)) : [];
  if (!order || !found || other) {
    const names = found ? [found.name, other?.name ?? ""] : repositoriesFor(tx, allowing(asker));
    const repositories = names.slice(0, MOST_SUGGESTED).map(literal).join(", ") + (names[MOST_SUGGESTED] ? ", …" : "");
    const problem = order && (found ? "job_which_repository" : "job_unknown_repository");
    const text = problem
      ? words(problem, { repository: literal(order.repository), repositories })
      : words("job_usage", { repositories });
    return declined("not-a-job", text);
  }
  const limit = config.limits.open_per_lane;
  if (followersIn(tx, entry.room).length >= limit) return declined("lane-full", words("job_too_many", { limit }));
  // A job that could not say how it ended is not paid for.
  if (tenant.sender(entry.room).delivery === "edit" && !entry.delivery.messages[0]?.slot)
    return startTrialPost(tx, entry);

  const origin = { kind: "chat", asker } as const;
  const request = { repository: found.repository, origin, recipe: plainRecipe(CHAT_FLOW, order.task), isByHand: false };
  const id = enqueue(tx, `job of ${entry.key}`, found.room, request);
  return startFollowing(tx, entry, { id, repository: splitRoomName(found.name).room });
}

/** `/stop` with a number. It reaches only the jobs of its own room, and is for those who could have started them. */
export function stopJob(tx: Transaction, entry: ChatEntry, id: number): Reply {
  const { tenant, entries, payloads } = tx;
  const job = followersIn(tx, entry.room).some(({ follows }) => follows === id) ? entries.get(id) : null;
  if (!isOpen(job)) return answer(tenant.words("job_not_here"));
  const asker = askerOf(entry, payloads.get(entry, "ask"));
  const { origin } = payloads.get(job, "request").request;
  const isOwn = origin.kind === "chat" && nameOfActor(origin.asker) === nameOfActor(asker);
  if (!isOwn && !isInAnyList(tenant.config.jobs, allowing(asker))) return notListed(tx, asker);
  return answer(tenant.words(stop(tx, job) ? "job_stopped" : "job_past_stopping", { id }));
}

/** For the reply to a bare `/stop`, which leaves jobs alone: one that is meant for a question must not end half an hour's work. */
export function howToStopJobs(tx: Transaction, room: string): string[] {
  const commands = followersIn(tx, room).map(({ follows }) => literal(`/stop ${follows}`));
  return commands.length > 0 ? [tx.tenant.words("job_how_to_stop", { commands: commands.join(", ") })] : [];
}

export function asksForJob({ payloads }: Transaction, entry: ChatEntry): boolean {
  const payload = payloads.find(entry);
  return payload !== null && "ask" in payload && payload.ask.kind === "command" && payload.ask.name === "job";
}

export function mayStartJobs(tx: Transaction, entry: ChatEntry): boolean {
  return isInAnyList(tx.tenant.config.jobs, allowing(askerOf(entry, tx.payloads.get(entry, "ask"))));
}

/** Null where the assistant may propose none. A program that wants a job sends `/job`, and so has a reply to collect. */
export function proposalTool(tx: Transaction, { room }: ChatEntry): ToolDefinition | null {
  const { chat, jobs } = tx.tenant.config;
  if (!jobs || chat?.capabilities.tools !== "confirmed" || tx.tenant.collectsReplies(room)) return null;
  const repositories = repositoriesFor(tx, approvableIn(room));
  return repositories.length > 0 ? startJobTool(repositories) : null;
}

/** What people are asked to approve, or else what the model is told. */
export function readJobCall(tx: Transaction, { room }: ChatEntry, call: ToolCall): Approvable | ToolOutcome {
  const refused = (detail: string) => ({ kind: "error", cause: "refused", detail }) as const;
  const order = readProposal(call.arguments);
  if (!order) return refused("Give a repository and a task, and nothing else.");
  const [found, other] = meantBy(tx, order.repository, approvableIn(room));
  if (!found) return refused("No job can be started in that repository from here.");
  if (other) return refused(`Say which is meant: ${found.name} or ${other.name}.`);
  return { server: BUILT_IN, tool: START_JOB, address: digest(found.name), approvers: found.listed };
}

/** Who may approve it. Null if it could not be started now, or if its name has come to mean another repository. */
export function approversOfJob(tx: Transaction, write: Write): string[] | null {
  return proposedIn(tx, write)?.listed ?? null;
}

/** Adds the approver's `/job`, in the transaction that takes the approval up, so it is added once. */
export function startProposed(tx: Transaction, entry: ChatEntry, write: Write, approver: Actor): ToolOutcome {
  const found = proposedIn(tx, write);
  if (!found || !isListed(found.listed, approver)) return { kind: "error", cause: "not-run" };
  const { address, conversational, inPrivate, speakerId } = tx.payloads.get(entry, "ask");
  const speaker = approver.channel === TOKEN ? null : keyOfSpeaker(tx, nameOfActor(approver));
  const place = { room: entry.room, lane: besideLane(firstLaneOf(entry)), speaker };
  const key = actKey(`proposal of ${entry.key}`);
  const added = append(tx, { workflow: "chat", kind: "command", key, ...place, progress: NEWLY_QUEUED });
  const ask = { kind: "command", name: "job", argument: `${found.name} ${found.task}` } as const;
  const facts = { conversational, inPrivate, speakerId, speakerName: null, overheard: false };
  tx.payloads.put(added, { address, ...facts, actor: approver, ask });
  return { kind: "result", value: PROPOSAL_TAKEN };
}

function proposedIn(tx: Transaction, write: Write) {
  const order = tx.tenant.config.chat?.capabilities.tools === "confirmed" && readProposal(write.arguments);
  if (!order) return null;
  const found = meantBy(tx, order.repository, () => true).find(({ name }) => digest(name) === write.address);
  return found ? { ...found, task: order.task } : null;
}

function approvableIn(room: string): Allows {
  return (listed) => hasApprover(listed, { channel: splitRoomName(room).channel, id: null, isPerson: false });
}

function notListed({ tenant }: Transaction, asker: Actor): Reply {
  const hasAny = isInAnyList(tenant.config.jobs, (listed) => listed.length > 0);
  const text = hasAny ? tenant.words("job_not_listed", { who: literal(nameOfActor(asker)) }) : tenant.words("job_none");
  return declined("not-permitted", text);
}

function isInAnyList(jobs: JobsPlan | null, allows: Allows): boolean {
  const profiles = jobs ? [jobs.profile, ...Object.values(jobs.repos)] : [];
  return profiles.some(({ settings }) => allows(settings.from_chat ?? []));
}

/** By its name alone. The job's survey looks again, once the forge has said which repository that is. */
function listedFor({ tenant }: Transaction, name: string): string[] {
  const { jobs } = tenant.config;
  const { channel, room } = splitRoomName(name);
  return (jobs && profileFor(jobs, channel, [room, wildcardOver(room)], NO_TASK).settings.from_chat) ?? [];
}

/** Those that the configuration names, with their channels. An `owner/*` is one of them. */
function configured({ tenant }: Transaction): string[] {
  return [...tenant.forges.rooms(), ...(tenant.config.jobs?.mentions ?? [])];
}

/** As people write them. */
function repositoriesFor(tx: Transaction, allows: Allows): string[] {
  const names = configured(tx).filter((name) => allows(listedFor(tx, name)));
  const isOneForge = new Set(names.map((name) => splitRoomName(name).channel)).size === 1;
  return isOneForge ? names.map((name) => splitRoomName(name).room) : names;
}

/** The repositories that a name may mean. One that the configuration names may leave out its owner. */
function meantBy(tx: Transaction, written: string, allows: Allows) {
  const { tenant } = tx;
  if (written.length > LONGEST_NAME) return [];
  const endsInIt = (name: string) => !ownerOfWildcard(name) && isSameName(name.replace(/.*\//, ""), written);
  const names = written.includes("/") ? [written] : configured(tx).filter(endsInIt);
  return names
    .flatMap((name) => tenant.forges.named(name))
    .filter(({ name }) => channelKind(tenant.channel(name).settings).roomId.pattern.test(splitRoomName(name).room))
    .map((found) => ({ ...found, listed: listedFor(tx, found.name) }))
    .filter(({ listed }) => allows(listed));
}
