// Alerts tell an operator what needs attention. This file names their causes and remedies, says when one is over, and
// words the message that carries them.

import type { Reason } from "../entry/entry.ts";
import type { Absence } from "../records/selection.ts";
import { DAY_MS, HOUR_MS, MINUTE_MS } from "../util/limits.ts";
import { isoTime } from "../util/time.ts";

/** The platform's alarm can be a minute late while its object fails over. */
const GRACE_MS = 2 * MINUTE_MS;
/** However many tenants are in trouble, a destination hears no more often than this. */
export const BATCH_GAP_MS = 5 * MINUTE_MS;
/** With `MOST_NAMED`, what keeps a batch within one chat message. */
export const CAUSES_A_BATCH = 8;
const MOST_NAMED = 3;
/** Nothing shows that a channel's or a venue's trouble is over, so a day without it must do. */
export const LAPSES_AFTER_MS = DAY_MS;

export type Health = "idle" | "working" | "stalled";
/** What the Worker finds out, and no tenant's journal could. */
export type GatewayCause =
  | "tenant-unreachable"
  | "redelivery-incomplete"
  | "redelivery-refused"
  | "channel-uninstalled"
  | "channel-dropping-events"
  | "containers-not-deployed";
export type AlertCause =
  | GatewayCause
  | Reason
  | Absence["cause"]
  | "records-unavailable"
  | "records-stale"
  | "tools-refused"
  | "tool-credential"
  | "tool-unavailable"
  | "write-unknown"
  | "budget-warning"
  | "low-credit"
  | "stalled"
  | "schedule-paused"
  | `member-${"drifted" | "unverifiable" | "rejected" | "unsealed" | "unreachable" | "expiring"}`;

export interface Backlog {
  open: number;
  /** The earliest time at which some open entry should have moved. */
  dueAtMs: number | null;
  /** The most queue messages that any one entry has had without a step taking it up. */
  unansweredWakes: number;
}

export type Destination = "room" | "webhook";

/** The last time that a cause was raised, and whether it still stands. */
export interface AlertState {
  cause: AlertCause;
  subject: string;
  lastAtMs: number;
  stands: boolean;
}

interface Raised {
  cause: AlertCause;
  /** A tenant's name, `channels.NAME` or `venues.NAME`. */
  about: string;
  subject: string;
  atMs: number;
}

/** Alerts that go out together. Its id and alerts are fixed before the first attempt, so a repeat is the same. */
export interface AlertBatch {
  id: string;
  madeAtMs: number;
  alarms: Raised[];
  attempts: number;
  /** Its placeholder in the room. */
  slot: string | null;
}

/** What a tenant shows now, to judge its alerts by. */
export interface Condition {
  /** The causes that are a state and not an event, and that hold. */
  states: AlertCause[];
  /** Why its parked entries are parked. */
  parkedFor: string[];
  /** When the last paid entry that ended well was admitted. */
  workedAtMs: number;
}

const STATES: AlertCause[] = [
  "stalled",
  "schedule-paused",
  "member-drifted",
  "member-unverifiable",
  "member-rejected",
  "member-unsealed",
];
/** Each of these is raised once for a cap's period, a credit or a member, so every raising is news. */
const WARNINGS: AlertCause[] = ["budget-warning", "low-credit", "member-expiring"];

/** Being reachable proves nothing. A tenant is healthy when its work moves when it is due. */
export function healthOf({ open, dueAtMs, unansweredWakes }: Backlog, nowMs: number): Health {
  if (open === 0) return "idle";
  return dueAtMs === null || nowMs - dueAtMs > GRACE_MS || unansweredWakes >= 3 ? "stalled" : "working";
}

/** Silence does not clear a fault, since nobody may have asked: something must also have worked since. */
export function stillStands(cause: AlertCause, lastAtMs: number, condition: Condition, nowMs: number): boolean {
  if (STATES.includes(cause)) return condition.states.includes(cause);
  if (WARNINGS.includes(cause)) return false;
  return nowMs - lastAtMs < HOUR_MS || condition.workedAtMs <= lastAtMs || condition.parkedFor.includes(cause);
}

/** One that came and went between two looks is news too. */
export function isNews(before: AlertState | undefined, seen: AlertState): boolean {
  return !before || (!before.stands && seen.lastAtMs > before.lastAtMs);
}

export function alertText({ alarms }: AlertBatch): string {
  const paragraphs = [...Map.groupBy(alarms, ({ cause }) => cause)].map(([cause, all]) => {
    const named = all.slice(0, MOST_NAMED).map(({ about }) => `\`${about}\``);
    const others = all.length > named.length ? ` and ${all.length - named.length} more` : "";
    return `Alert \`${cause}\`: ${named.join(", ")}${others}\n${REMEDIES[cause]}`;
  });
  return paragraphs.join("\n\n");
}

export function alertJson({ madeAtMs, alarms }: AlertBatch): string {
  return JSON.stringify({
    type: "alarms",
    timestamp: isoTime(madeAtMs),
    alarms: alarms.map(({ cause, about, subject, atMs }) => ({
      cause,
      about,
      subject,
      at: isoTime(atMs),
      fix: REMEDIES[cause],
    })),
  });
}

function each<Cause extends AlertCause>(causes: Cause[], remedy: string) {
  return Object.fromEntries(causes.map((cause) => [cause, remedy])) as Record<Cause, string>;
}

/** What an alert tells the operator to do. */
export const REMEDIES: Record<AlertCause, string> = {
  ...each(
    ["over-budget", "budget-warning"],
    "Raise the tenant's budget, or replace the token if one is named, or wait for the next period. If lost calls hold it, see `tollgate release`.",
  ),
  ...each(["no-credit", "low-credit"], "When the customer has paid, run `tollgate credit add`."),
  ...each(["lane-full", "tenant-full"], "Find out who is sending so much, or raise the tenant's limits."),
  ...each(["too-long", "too-long-for-runtime", "no-text"], "Change the question, or raise the tenant's limits."),
  "not-ready": "Run `tollgate apply`, which says why the tenant cannot start.",
  suspended: "Resume the tenant if it should be working.",
  "room-left": "Check the tenant's rooms and schedules.",
  ...each(["room-shared", "speaker-outside"], "Use a room of the team's own, or permit the audience under `[allow]`."),
  "before-restore": "Ask again if the old gateway did not answer.",
  ...each(
    ["stopped", "not-retryable", "not-decided", "not-a-job", "not-shared", "unknown-account"],
    "Do nothing: the person who asked has been told.",
  ),
  "runtime-credential": "Give the runtime a valid key with `tollgate secret set` or `tollgate apply`.",
  "runtime-unavailable": "Check the provider's status, or that the server is up. Questions wait and are tried again.",
  "runtime-region":
    "The key is not the cause. Put the gateway in a country that the provider serves: on Cloudflare, set `location`.",
  "runtime-quota": "Add credit with the provider.",
  "runtime-rejected": "Check the model's name and the runtime's settings.",
  "tool-credential": "Give the MCP server a valid token with `tollgate secret set` or `tollgate apply`.",
  "tool-unavailable": "Check that the MCP server is up, and that its tools answer in time.",
  "write-unknown": "Look in the other system for whether the write took effect. It is not sent again.",
  "tools-refused":
    "Answers go without tools, and so without exact totals. Turn tool calling on at the server, or set `tools = false` on the runtime.",
  "over-rate-limit":
    "One request is more than the key's rate limit allows. Lower `max_output_tokens`, or have the limit raised.",
  "output-limit": "The model's reasoning used up the output limit. Raise `max_output_tokens`, or lower `effort`.",
  "context-full": "Ask for less at a time, or shorten the guidance. On IronClaw, lower `thread_turns`.",
  ...each(["run-failed", "empty-answer", "model-declined"], "Look at the runtime's own log for that time."),
  "call-lost":
    "Check the provider's status. The asker can retry, or you can rerun it, for 24 hours. Either is paid for again.",
  "timed-out": "Check the runtime, or raise `turn_seconds`.",
  ...each(
    ["run-parked", "key-conflict", "response-missing"],
    "Check the runtime, then resolve what `tollgate attention` lists. A rerun is paid for again.",
  ),
  ...each(
    ["member-drifted", "member-unverifiable"],
    "Turns are held. `tollgate doctor` says what differs and how to restrict the IronClaw account again.",
  ),
  ...each(["member-rejected", "member-unsealed"], "Turns are held. Give the tenant a new, ordinary IronClaw account."),
  "member-unreachable": "Bring IronClaw back. Waiting turns then go on.",
  "member-expiring": "Give the tenant a new IronClaw account before then.",
  ...each(
    ["room-closed", "channel-credential", "send-refused", "channel-down"],
    "Restore the bot's access or token, then resend what `tollgate attention` lists.",
  ),
  ...each(
    ["slots-lost", "slot-vanished"],
    "Look in the room, then resend or mark as delivered what `tollgate attention` lists.",
  ),
  "channel-uninstalled": "Install the app again, and set its new token.",
  "channel-dropping-events": "Take the app out of busy rooms. Lost questions must be asked again.",
  "redelivery-incomplete": "The log line of this name gives the hook and the times. Redeliver those on the forge.",
  "redelivery-refused": "Give the token the right to the hooks, or missed events stay missed.",
  "records-wrong-org": "Check the account service's token and org.",
  "records-unavailable": "Check the store with `tollgate doctor`.",
  "records-stale": "Import the records again.",
  ...each(["record-missing", "record-unreadable"], "Fix the row that `tollgate status` names."),
  ...each(["append-refused", "append-conflict"], "Check the store's `append_credential` and its log."),
  "append-unresolved": "Have the contributor send `/confirm` again, which is safe.",
  ...each(["forge-refused", "forge-down"], "Check the forge and its token with `tollgate doctor`."),
  "too-many-events": "Find what is sending so many events.",
  ...each(
    [
      "own-identity",
      "bot-actor",
      "not-permitted",
      "not-a-room",
      "not-triggered",
      "duplicate-act",
      "no-rounds-left",
      "nothing-to-cancel",
      "soft-hold",
      "outdated",
    ],
    "Do nothing, unless a job was expected: then check the rules and the actor's rights.",
  ),
  "unprotected-branch": "Protect the default branch so that the bot cannot push to it, or set allow_unprotected.",
  "lands-by-itself": "Turn automatic merging off for the pull request, and ask again.",
  "empty-repository": "Push a first commit, and ask again.",
  ...each(["unworkable-repository"], "Do what the job's comment or log says, and ask again."),
  ...each(["no-such-repository", "unknown-flow", "not-chainable"], "Correct the rule or the flow."),
  "schedule-paused": "Read its jobs' logs, fix the cause, and resume the schedule.",
  ...each(
    ["no-runner", "runner-lost", "runner-shut-down"],
    "Start `tollgate runner` for its pool, and run the job again.",
  ),
  "containers-not-deployed": "Run `tollgate deploy`, which adds them.",
  ...each(["over-cap", "job-failed"], "Read the job's log, which says which cap or what failed."),
  "call-in-doubt": "Check the provider's status and whether the gateway restarted, then run the job again.",
  "not-applied": "Ask for the job again, or apply its commits as its comment says.",
  "publish-failed": "Open the pull request by hand, and check the token's rights.",
  stalled: "Check that the queue has its consumer and is not paused.",
  "tenant-unreachable": "Look for `watch-failed` in the log, and check `TOLLGATE_KEY`.",
  wedged: "Look for `step-failed` in the log, then resolve what `tollgate attention` lists.",
  restored: "Look in the room, then resolve what `tollgate attention` lists.",
};

/** A heartbeat is no destination: it says only that something has stopped. */
export function isUnheard({ room, webhook_url }: { room?: string; webhook_url?: string }): boolean {
  return room === undefined && webhook_url === undefined;
}

export const UNHEARD = {
  problem: "Nothing is set to receive alerts, so nobody is told when a tenant is stuck or an answer needs an operator.",
  fix: "Add a room or a webhook_url under [alarms] in tollgate.toml.",
};
