// Says in plain words what happened to an entry, or what it waits for, and what to do about it. The advice is the
// alerts' own.

import type { Bill } from "../billing/bill.ts";
import type { ProviderError, RunFault } from "../chat/run.ts";
import { type Entry, outcomeOf, type Reason, type TurnHold } from "../entry/entry.ts";
import { isWorthRetrying } from "../entry/resolution.ts";
import type { Hold } from "../jobs/job.ts";
import { API_ROOM } from "../tenancy/routing.ts";
import { REMEDIES } from "./alerts.ts";

/** What an open entry waits for. It is `retrying` while a provider turns its question away. */
export type Wait = TurnHold | Hold["kind"] | "retrying" | "over-budget";

/** The reasons that come of a call to a model, and so may have a provider's error and a bill to speak of. */
const CALL_FAULTS: Record<RunFault, string> = {
  "runtime-credential": "The provider refused the key",
  "runtime-region": "The provider does not serve the region that the call came from",
  "runtime-quota": "The account with the provider is out of credit",
  "runtime-rejected": "The provider rejected the request",
  "over-rate-limit": "The provider refused the request as too large",
  "context-full": "The conversation was longer than the model can read",
  "run-failed": "The provider failed before it had an answer",
  "empty-answer": "The model finished without an answer",
  "output-limit": "The model stopped before it wrote an answer",
  "model-declined": "The model declined to answer",
  "call-lost": "The provider gave no answer",
  "run-parked": "The runtime stopped the run to wait for something that Tollgate cannot give",
  "key-conflict": "The runtime had another request under this call's key",
  "response-missing": "The runtime accepted the call and then lost its response",
  "timed-out": "No answer came before the deadline",
};

const OTHER_ENDINGS: Record<Exclude<Reason, RunFault>, string> = {
  "not-ready": "The tenant was not ready for it",
  suspended: "The tenant was suspended",
  "no-text": "The message had no text, and no file that the model could be given",
  "too-long": "The message was over the tenant's size limit, or its files were past one of theirs",
  "too-long-for-runtime": "The message was longer than the runtime takes",
  "lane-full": "Too many messages were waiting in its thread",
  "tenant-full": "Too many of the tenant's messages were waiting",
  "over-budget": "The budget did not cover it",
  "no-credit": "The prepaid balance did not cover it",
  "room-shared": "The room is shared with another organisation",
  "speaker-outside": "The asker is not a full member of the workspace",
  "room-left": "Its room left the tenant before it ran",
  "before-restore": "It was sent before a restore from a backup, so it may have been dealt with already",
  stopped: "Somebody stopped it",
  "not-decided": "No request for approval was waiting that this person may decide",
  "not-a-job": "The `/job` did not name one repository of the asker's and a task",
  "not-retryable": "There was no failed question of the asker's to run again",
  "room-closed": "The bot could not post in the room",
  "channel-credential": "The channel refused the bot's token",
  "send-refused": "The channel refused the reply",
  "channel-down": "The channel could not be reached for too long",
  "slots-lost": "The channel never confirmed a post for the reply",
  "slot-vanished": "The reply's message was deleted, and people may have read it first",
  restored: "It was unfinished in a backup, so the gateway that made the backup may have finished it",
  wedged: "Its steps failed too many times in a row",
  "records-wrong-org": "The account service answered for another organisation",
  "not-shared": "The note was malformed, or there was none to confirm",
  "unknown-account": "No account has the id that the note names",
  "append-conflict": "The records hold another note under this one's id",
  "append-refused": "The records refused the note",
  "append-unresolved": "The records never said whether the note was added",
  "own-identity": "The event came from Tollgate's own account",
  "bot-actor": "The event came from a bot",
  "not-permitted": "Its author is not allowed to start jobs",
  "not-a-room": "Its repository is not one of the tenant's",
  "not-triggered": "No rule matched the event",
  "no-rounds-left": "A check failed again, and the rule's rounds for that pull request are used up",
  "duplicate-act": "The same request had been dealt with already",
  "too-many-events": "Too many events were waiting to be checked",
  "nothing-to-cancel": "There was no job to cancel",
  "soft-hold": "What is left of the budget is held for an operator",
  outdated: "The pull request may have new commits since this was asked",
  "unprotected-branch": "The default branch is not protected",
  "lands-by-itself": "The pull request from the job's branch is set to merge by itself",
  "empty-repository": "The repository has no commit on its default branch",
  "unworkable-repository": "The job could not have pushed to the repository, or opened a pull request there",
  "no-such-repository": "The forge has no such repository, or the token cannot see it",
  "unknown-flow": "Its flow was not found, or is not allowed",
  "not-chainable": "Its flow may not be started by another job",
  "over-cap": "The job reached one of its caps",
  "call-in-doubt": "The answer to one of the job's model calls was lost, and the call could not be made again",
  "runtime-unavailable": "The provider turned every try of one of the job's model calls away",
  "forge-refused": "The forge refused a request",
  "forge-down": "The forge could not be reached",
  "no-runner": "No runner took the job",
  "runner-lost": "The job's runner stopped answering",
  "runner-shut-down": "The job's runner was shut down before the job had finished",
  "job-failed": "The job failed",
  "not-applied": "The job's changes conflict with a push that came while it ran, so they were not applied",
  "publish-failed": "The job's pull request could not be opened",
};

const SENTENCES = new Map(Object.entries({ ...CALL_FAULTS, ...OTHER_ENDINGS }));

/** The codes that are ours and not a provider's. */
const LOSSES = new Map<string | null, string>([
  ["no-reply", "The connection to the provider was lost before any reply"],
  ["silent", "The provider went silent"],
  ["stream-cut", "The provider's stream ended before the answer did"],
  ["unreachable", "The provider could not be reached"],
]);

const COSTS: Record<Bill["state"], string> = {
  released: "nothing was billed",
  metered: "the call was billed",
  estimated: "the call was billed",
  reserved: "the call may have been billed",
  unmetered: "the call may have been billed",
};

/** Null when all is as it should be. `reason` is the one that the entry's view shows. */
export function explanationOf(entry: Entry, reason: Reason | Wait | null, nowMs: number): string | null {
  // Its job's entry says how that ended, and what it cost.
  if ("follows" in entry && outcomeOf(entry) !== "needs-operator" && reason !== "room-left")
    return `It started job ${entry.follows}, and shows it in its room.`;
  const sentences = "ending" in entry.progress ? onceEnded(entry, reason, nowMs) : whileWaiting(entry, reason);
  return sentences.filter(Boolean).join(" ") || null;
}

function whileWaiting(entry: Entry, reason: Reason | Wait | null): string[] {
  switch (reason) {
    case "retrying":
      return [
        `${providerWords(errorOf(entry), "The provider is turning the question away")}.`,
        "It is tried again until its deadline, and waiting costs nothing.",
      ];
    case "over-budget":
      return ["It waits for budget or credit that other work has reserved, and starts when enough comes back."];
    case "busy":
      return ["It waits for a job ahead of it to end."];
    case "paused":
    case "suspended":
      return entry.workflow === "job" && reason === "paused"
        ? ["It waits for a pause window to end, and then starts by itself."]
        : ["It waits because an operator has put the tenant on hold.", REMEDIES.suspended];
    case "activating":
      return ["It waits for the tenant to be activated.", REMEDIES["not-ready"]];
    case "unattested":
      return [
        "It waits because the tenant's IronClaw account has not passed its check.",
        REMEDIES["member-unverifiable"],
      ];
    default:
      return [];
  }
}

function onceEnded(entry: Entry, reason: Reason | Wait | null, nowMs: number): string[] {
  if (reason === null && "passedTo" in entry)
    return [`The comment was passed on to job ${entry.passedTo}, which was already at work.`];
  if (isEnding(reason)) return [`${whatHappened(entry, reason)}.`, whatToDo(entry, reason, nowMs)];
  if (entry.workflow !== "chat") return [];
  const { decision, approvalUntilMs } = entry;
  return [
    decision
      ? `It carries on entry ${decision.on}, whose write was ${decision.is === "approve" ? "approved" : "denied"}.`
      : "",
    approvalUntilMs
      ? `It asked for an approval, which ${nowMs < approvalUntilMs ? "is still awaited" : "has lapsed"}.`
      : "",
    entry.isOnFallback ? "The tenant's runtime turned the question away, so its fallback answered." : "",
    mayRetry(entry, nowMs) ? `The answer broke off, so the asker can ${howToRetry(entry)}.` : "",
  ];
}

function whatHappened(entry: Entry, reason: Reason): string {
  if (!isCallFault(reason)) return OTHER_ENDINGS[reason];
  if (entry.workflow === "job")
    return reason === "timed-out" ? "The job ran out of time" : CALL_FAULTS[reason] + inBrackets(errorOf(entry));
  const error = errorOf(entry);
  // An operator who gives a reservation back does not make the call unpaid.
  const billing = entry.wasReleased ? "unmetered" : (entry.bill?.state ?? "released");
  if (reason === "call-lost") {
    const what = error ? providerWords(error, CALL_FAULTS[reason]) : "The gateway restarted before the answer came";
    return `${what}, and ${COSTS[billing]}, so it was not repeated`;
  }
  const what =
    reason !== "timed-out" || billing !== "released"
      ? CALL_FAULTS[reason]
      : error?.status
        ? "The provider turned the question away until its deadline"
        : "The question could not be run before its deadline";
  return `${what}${inBrackets(error)}, and ${COSTS[billing]}`;
}

function whatToDo(entry: Entry, reason: Reason, nowMs: number): string {
  const resolution = entry.progress.phase === "settled" ? entry.progress.resolution : undefined;
  if (resolution?.entry) return `It was run again as entry ${resolution.entry}.`;
  if (resolution) return "An operator has closed it.";
  const isOffered = isCallFault(reason) && isWorthRetrying(reason) && mayRetry(entry, nowMs);
  const retry = `The asker can ${howToRetry(entry)}.`;
  // A lost call that is not parked leaves an operator nothing to mend.
  if (reason === "call-lost" && outcomeOf(entry) !== "needs-operator")
    return isOffered ? retry : "Retry is not on offer, so the question must be asked again.";
  const remedy = REMEDIES[entry.workflow === "job" && reason === "timed-out" ? "over-cap" : reason];
  return isOffered ? `${remedy} ${retry}` : remedy;
}

/** A code of ours is put into words. A provider's is quoted. */
function providerWords(error: ProviderError | undefined, otherwise: string): string {
  const loss = error && LOSSES.get(error.code);
  return loss ? loss + inBrackets({ ...error, code: null }) : otherwise + inBrackets(error);
}

/** What a reason code says. Null for any other word. */
export function sentenceFor(code: string): string | null {
  return SENTENCES.get(code) ?? null;
}

/** Such as "HTTP 529, overloaded_error". Empty if nothing is known. */
export function errorWords(error: ProviderError | null | undefined): string {
  return [error?.status && `HTTP ${error.status}`, error?.code].filter(Boolean).join(", ");
}

function inBrackets(error: ProviderError | undefined): string {
  const words = errorWords(error);
  return words && ` (${words})`;
}

function isEnding(reason: Reason | Wait | null): reason is Reason {
  return reason !== null && (reason in CALL_FAULTS || reason in OTHER_ENDINGS);
}

function isCallFault(reason: Reason): reason is RunFault {
  return reason in CALL_FAULTS;
}

function errorOf(entry: Entry): ProviderError | undefined {
  if (entry.workflow === "chat") return entry.error;
  const stop = entry.work?.stop;
  return stop && "error" in stop ? stop.error : undefined;
}

function mayRetry(entry: Entry, nowMs: number): boolean {
  return entry.workflow === "chat" && nowMs < (entry.retryUntilMs ?? 0) && !("resolution" in entry.progress);
}

function howToRetry({ room }: Entry): string {
  return room === API_ROOM ? "send it as a new request" : "press Retry";
}
