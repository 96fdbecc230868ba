// The phases of a coding job.
//
//   gating ──► surveying ──► announcing ──► offering ──► working ──► publishing ──► showing ──► settled
//                  ▲──────────── held ◄────────┘

import type { Entry, JobEntry } from "../../../shared/domain/entry/entry.ts";
import { branchFor, eventOf, flowOf } from "../../../shared/domain/jobs/request.ts";
import { DAY_MS, MINUTE_MS, SECOND_MS } from "../../../shared/domain/util/limits.ts";
import type { ForgeResult } from "../../../shared/forges/forge.ts";
import type { ForgeRequest } from "../../../shared/forges/requests.ts";
import type { Tasks } from "../../../shared/protocol/tasks.ts";
import { abandonProvisional, refuseUnseen, sendTask, settleUnseen, showing } from "../engine/delivery.ts";
import { nothingInDoubt, type Phase, park, type Workflows } from "../engine/phase.ts";
import { alert, retryLater, type Transaction } from "../engine/transaction.ts";
import { stopAtTheGate } from "./cancel.ts";
import { endJob, forgeRetry, publishRequest, recordPublishing } from "./finish.ts";
import { recordGate } from "./gate.ts";
import { keepHolding } from "./hold.ts";
import { isStillOurs, jobOf, startedOf } from "./payload.ts";
import { abandonProgress, recordProgress, reportProgress } from "./progress.ts";
import { watchOver } from "./session.ts";
import { afterAnnouncing, recordAnnouncement, recordSurvey } from "./start.ts";

/** An offer is lost when its venue sleeps, or when it goes to a runner that has just died. */
const OFFER_AGAIN_MS = 5 * SECOND_MS;
const TRIES_FOR_FEEDBACK = 5;
const FAILURES_BEFORE_AN_ALERT = 6;

const cancel = (tx: Transaction, entry: JobEntry) => endJob(tx, entry, { kind: "stopped" });

/** The forge is asked whether the person who caused the event may write to the repository. */
const gating: Phase<JobEntry<"gating">, "forge"> = {
  next(tx, entry) {
    const { webhook, repository } = tx.payloads.get(entry, "webhook");
    const waitsForFeedback = entry.progress.failures < TRIES_FOR_FEEDBACK;
    return askOfForge(tx, entry, {
      type: "gate",
      repository,
      heard: webhook,
      waitsForFeedback,
      isCommand: entry.kind === "command",
    });
  },
  onReport: {
    forge(tx, entry, { result }) {
      if (result.kind !== "ok")
        return askAgain(tx, entry, result, (reason) => settleUnseen(tx, entry, { outcome: "needs-operator", reason }));
      return result.value.type === "gate" ? recordGate(tx, entry, result.value) : refuseUnseen(tx, entry, "not-a-room");
    },
  },
  onLeaseLost: nothingInDoubt,
  onStop: stopAtTheGate,
  afterRestore: park,
};

/** The repository is read, for everything that can be refused free. It ends by opening the job's bill. */
const surveying: Phase<JobEntry<"surveying">, "forge"> = {
  next(tx, entry) {
    const { request } = jobOf(tx, entry);
    const subject = eventOf(request)?.subject;
    const wanted = {
      branch: branchFor(request, entry.id),
      flow: flowOf(request),
      pull: subject?.pull ? subject.number : null,
    };
    return askOfForge(tx, entry, { type: "survey", repository: request.repository, ...wanted });
  },
  onReport: {
    forge(tx, entry, { result }) {
      if (result.kind !== "ok") return askAgain(tx, entry, result, (kind) => endJob(tx, entry, { kind }));
      const { value } = result;
      return value.type === "survey"
        ? recordSurvey(tx, entry, value.survey)
        : endJob(tx, entry, { kind: "no-such-repository" });
    },
  },
  onLeaseLost: nothingInDoubt,
  onStop: cancel,
  afterRestore: park,
};

/** It waits for a pause to end, or for a place. Nothing is reserved. */
const held: Phase<JobEntry<"held">> = {
  next: keepHolding,
  onReport: {},
  onLeaseLost: nothingInDoubt,
  onStop: cancel,
  afterRestore: park,
};

/** Its status comment is posted. The ending is that comment's next revision. */
const announcing: Phase<JobEntry<"announcing">, "send"> = {
  next: (tx, entry) => sendTask(tx, entry, String(jobOf(tx, entry).rendered?.[0])) ?? afterAnnouncing(tx, entry),
  onReport: { send: recordAnnouncement },
  // The comment may be standing, so it is looked for by its mark before it is posted again.
  onLeaseLost: abandonProvisional,
  onStop: cancel,
  afterRestore: park,
  finishesTask: true,
};

/** Its venue is told of it, again and again, until a runner claims it: see `claimJob`. */
const offering: Phase<JobEntry<"offering">, "offer" | "send"> = {
  next: (tx, entry) =>
    reportProgress(tx, entry) ?? { kind: "offer", venue: startedOf(tx, entry).started.profile.settings.venue },
  onReport: {
    send: recordProgress,
    offer(tx, entry) {
      const { failures, sinceMs } = entry.progress;
      const retryAfterMs = Math.min(MINUTE_MS, OFFER_AGAIN_MS * (failures + 1));
      const later = retryLater(tx, entry, { maxWaitMs: MINUTE_MS, retryAfterMs, giveUpAtMs: sinceMs + DAY_MS });
      return later ?? endJob(tx, entry, { kind: "no-runner" });
    },
  },
  onLeaseLost: abandonProgress,
  onStop: cancel,
  afterRestore: park,
};

/** A container is at work, through its `JobSession`. The journal watches the clock, and keeps the status comment up to date. */
const working: Phase<JobEntry<"working">, "send"> = {
  next: (tx, entry) => reportProgress(tx, entry) ?? watchOver(tx, entry),
  onReport: { send: recordProgress },
  onLeaseLost: abandonProgress,
  // Leaving this phase kills the token, and the runner then removes the container.
  onStop: cancel,
  afterRestore: park,
  needsKeyUntilMs: ({ progress }) => progress.deadlineMs,
};

/** Its pull request is opened, and then its review is posted. */
const publishing: Phase<JobEntry<"publishing">, "forge"> = {
  next: (tx, entry) =>
    isStillOurs(tx, entry)
      ? askOfForge(tx, entry, publishRequest(tx, entry))
      : endJob(tx, entry, { kind: "not-ready" }),
  onReport: { forge: recordPublishing },
  // A review cannot be edited into place, so from now on it is only looked for.
  onLeaseLost: (entry) => ({ ...entry, progress: { ...entry.progress, inDoubt: true } }),
  onStop: null,
  afterRestore: park,
};

export const JOB: Workflows["job"] = {
  gating,
  surveying,
  held,
  announcing,
  offering,
  working,
  publishing,
  showing: showing(),
};

function askOfForge({ tenant }: Transaction, { room }: JobEntry, question: ForgeRequest): Tasks["forge"] {
  return { kind: "forge", channel: tenant.channel(room), question };
}

/** Unsure is never denied and never allowed. A token that lacks a right is retried too, since an operator can mend it. */
function askAgain(
  tx: Transaction,
  entry: JobEntry<"gating" | "surveying">,
  result: ForgeResult<unknown>,
  giveUp: (fault: "forge-refused" | "forge-down") => Entry,
): Entry {
  const { progress } = entry;
  const fault = result.kind === "refused" ? "forge-refused" : "forge-down";
  if (progress.failures === (result.kind === "refused" ? 0 : FAILURES_BEFORE_AN_ALERT)) alert(tx, fault, entry.room);
  const sinceMs = progress.failures === 0 ? tx.nowMs : progress.sinceMs;
  return retryLater(tx, { ...entry, progress: { ...progress, sinceMs } }, forgeRetry(result, sinceMs)) ?? giveUp(fault);
}
