import type { AlertCause } from "./alerts.ts";

function each<Cause extends AlertCause>(causes: Cause[], remedy: string) {
  return Object.fromEntries(causes.map((cause) => [cause, remedy])) as Record<Cause, string>;
}

/** What an alert tells the operator to do. */
export const REMEDIES: Record<AlertCause, string> = {
  ...each(["over-budget", "budget-warning"], "Raise the tenant's budget, or wait for its next period."),
  ...each(["lane-full", "tenant-full"], "Find out who is sending so much, or raise the tenant's limits."),
  ...each(["too-long", "too-long-for-runtime", "no-text"], "Change the question, or raise the tenant's limits."),
  "not-ready": "Run `tollgate apply`, which says why the tenant cannot start.",
  suspended: "Resume the tenant if it should be working.",
  "room-left": "Check the tenant's rooms and schedules.",
  ...each(["room-shared", "speaker-outside"], "Use a room of the team's own, or permit the audience under `[allow]`."),
  "before-restore": "Ask again if the old gateway did not answer.",
  ...each(["stopped", "not-shared", "unknown-account"], "Nothing: the person who asked has been told."),
  "runtime-credential": "Give the runtime a valid key with `tollgate secret set` or `tollgate apply`.",
  "runtime-quota": "Add credit with the provider.",
  "runtime-rejected": "Check the model's name and the runtime's settings.",
  "context-full": "Lower `thread_turns`, or start again with `/new`.",
  ...each(["run-failed", "empty-answer", "model-declined"], "Look at the runtime's own log for that time."),
  "timed-out": "Check the runtime, or raise `turn_seconds`.",
  ...each(
    ["call-lost", "run-parked", "key-conflict", "response-missing"],
    "Check the runtime, then settle what `tollgate attention` lists. A rerun is paid for again.",
  ),
  ...each(
    ["member-drifted", "member-unverifiable"],
    "Turns are held. `tollgate doctor` says what differs and how to confine the member again.",
  ),
  ...each(["member-rejected", "member-unsealed"], "Turns are held. Give the tenant a new, ordinary member."),
  "member-unreachable": "Bring IronClaw back. Waiting turns then go on.",
  "member-expiring": "Give the tenant a new member before then.",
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
  ...each(["record-missing", "record-unreadable"], "Mend the row that `tollgate status` names."),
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
      "nothing-to-cancel",
      "soft-hold",
      "outdated",
    ],
    "Nothing, unless a job was expected: then check the rules and the actor's rights.",
  ),
  ...each(
    ["unprotected-branch", "lands-by-itself", "empty-repository"],
    "Give the repository a protected default branch, and turn automatic merging off.",
  ),
  ...each(["no-such-repository", "unknown-flow", "not-chainable"], "Correct the rule or the flow."),
  "schedule-paused": "Read its jobs' logs, mend the cause, and resume the schedule.",
  ...each(["no-runner", "runner-lost"], "Start `tollgate runner` for the venue, and run the job again."),
  "containers-not-deployed": "Run `tollgate deploy`, which adds them.",
  ...each(["over-cap", "job-failed"], "Read the job's log, which says which cap or what failed."),
  "call-in-doubt": "Check the provider's status and whether the gateway restarted, then run the job again.",
  "publish-failed": "Open the pull request by hand, and check the token's rights.",
  stalled: "Check that the queue has its consumer and is not paused.",
  "tenant-unreachable": "Look for `watch-failed` in the log, and check `TOLLGATE_KEY`.",
  wedged: "Look for `step-failed` in the log, then settle what `tollgate attention` lists.",
  restored: "Look in the room, then settle what `tollgate attention` lists.",
};
