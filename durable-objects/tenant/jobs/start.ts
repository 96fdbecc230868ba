// From the survey of a job's repository to its offer: the free refusals, any wait, the budget, and its status comment.

import { releaseBill } from "../../../shared/domain/billing/bill.ts";
import { type Allowance, type Shortfall, softHoldOf } from "../../../shared/domain/billing/budget.ts";
import { isListed } from "../../../shared/domain/chat/approval.ts";
import { answer } from "../../../shared/domain/chat/notices.ts";
import { actKey } from "../../../shared/domain/entry/admission.ts";
import { recordSend } from "../../../shared/domain/entry/delivery.ts";
import type { Entry, JobEntry, OpenEntry } from "../../../shared/domain/entry/entry.ts";
import { isSuperseded } from "../../../shared/domain/forge/failed-check.ts";
import type { FlowMarks } from "../../../shared/domain/jobs/flows.ts";
import { type Hold, outputLimits, type SurveyRefusal, untried } from "../../../shared/domain/jobs/job.ts";
import {
  BUILT_IN_FLOWS,
  branchFor,
  eventOf,
  flowOf,
  type JobRequest,
  mayPush,
  mayShareItsBranchName,
} from "../../../shared/domain/jobs/request.ts";
import { announcement } from "../../../shared/domain/jobs/status-comment.ts";
import { splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import { digest } from "../../../shared/domain/util/digest.ts";
import type { Survey } from "../../../shared/forges/requests.ts";
import { type JobProfile, type JobsPlan, operatorsFlow, profileFor } from "../../../shared/jobs/plan.ts";
import type { ReportOf } from "../../../shared/protocol/tasks.ts";
import { alertShortfall, newBill, rebilled, reserve } from "../engine/billing.ts";
import { refuseUnseen, say } from "../engine/delivery.ts";
import { alert, billed, type Transaction, waiting } from "../engine/transaction.ts";
import { withAbout } from "./about.ts";
import { endJob, phrasesIn } from "./finish.ts";
import { holdOn, keepHolding, wakeNextHeld } from "./hold.ts";
import { amend, jobOf } from "./payload.ts";

/** About the least that an agent's first call can reserve. A container that could not afford it would start for nothing. */
const FIRST_CALL = { key: "", inputTokens: 8000, outputLimits: outputLimits(1024) };

/** The free refusals, any wait, then the reservation. Only after all three is a container asked for. */
export function recordSurvey(tx: Transaction, surveyed: JobEntry, survey: Survey): Entry {
  const { tenant, nowMs } = tx;
  const { jobs } = tenant.config;
  const { channel } = splitRoomName(surveyed.room);
  const room = tenant.forges.roomOf(channel, survey.repository);
  if (!jobs || !room) return turnAway(tx, surveyed);
  const entry = {
    ...withAbout(tx, surveyed, { repository: survey.repository.name }),
    room,
    repository: digest(channel, survey.repository.id),
  };
  const names = tenant.forges.namesOf(channel, survey.repository);
  const asked = jobOf(tx, entry).request;
  const profile = profileFor(jobs, channel, names, asked.recipe);
  const { isReadOnly } = repositorysFlow(survey, profile) ?? operatorsFlow(jobs, asked.recipe) ?? {};
  const request = { ...asked, repository: { id: survey.repository.id }, isReadOnly };
  amend(tx, entry, { request, names });
  // Only now is it known which repository the name stood for, and the list may have changed during a wait.
  const { origin, isByHand } = request;
  if (origin.kind === "chat" && !isByHand && !isListed(profile.settings.from_chat ?? [], origin.asker))
    return endJob(tx, entry, { kind: "not-permitted" });
  if (survey.branchSha !== null && mayShareItsBranchName(request)) {
    amend(tx, entry, { request: { ...request, branchSuffix: `-${digest(entry.key, nowMs).slice(0, 6)}` } });
    return entry;
  }

  if (!request.isByHand && !hasComment(entry) && isSuperseded(eventOf(request), survey.branchSha))
    return refuseUnseen(tx, entry, "not-triggered");

  const { defaultBranch } = survey;
  const { obstacle } = survey.repository;
  if (obstacle && mayPush(request)) return endJob(tx, entry, { kind: "unworkable-repository", obstacle });
  if (!defaultBranch) return endJob(tx, entry, { kind: "empty-repository" });
  // The broker holds pushes to the job's branch, which protects the default branch only if that is another.
  const isExcused =
    profile.settings.allow_unprotected && branchFor(request, entry.id) !== survey.repository.defaultBranch;
  const refusal =
    defaultBranch.isProtected || isExcused ? refusalOf(survey, request, jobs, profile) : "unprotected-branch";
  if (refusal) return endJob(tx, entry, { kind: refusal });
  const hold = holdOn(tx, entry);
  const softHold =
    jobs.softHoldPercent && !request.isByHand ? softHoldOf(tenant.config.budget, jobs.softHoldPercent) : {};
  const first = reserve(
    tx,
    entry,
    { ...FIRST_CALL, model: profile.runtime.model, price: profile.price },
    (day, days) => [repositoryAllowance(tx, entry, profile, day), { whose: "soft-hold", caps: softHold, days }],
  );
  // A pause may end in another budget period. What only reservations keep out starts, and its first call waits for them.
  if (first.kind === "refused" && hold?.kind !== "paused") return refuseOnce(tx, entry, first);
  if (hold) return announce(tx, entry, hold);

  amend(tx, entry, { started: { profile, survey, defaultSha: defaultBranch.sha } });
  return announce(tx, billed(tx, entry, newBill(tx, entry, profile.price !== null)), null);
}

/** A job that could not say that it had started could not say how it ended, so it is not paid for. */
export function recordAnnouncement(tx: Transaction, entry: JobEntry, { result }: ReportOf<"send">): Entry {
  const change = recordSend(entry.delivery, result, tx.nowMs);
  // A forge posts the text itself, so there is no placeholder to fill.
  const { delivery } = result.kind === "opened" ? recordSend(change.delivery, { kind: "done" }, tx.nowMs) : change;
  if (change.next === "continue") return waiting(tx, { ...entry, delivery }, change.waitMs);
  alert(tx, change.fault, entry.room);
  wakeNextHeld(tx, entry);
  return refuseUnseen(tx, rebilled(tx, entry, releaseBill), change.fault);
}

export function afterAnnouncing(tx: Transaction, entry: JobEntry): JobEntry {
  return entry.bill?.state === "reserved"
    ? { ...entry, progress: untried("offering", tx.nowMs) }
    : keepHolding(tx, entry);
}

export function repositoryAllowance(
  { ledger, entries }: Transaction,
  { repository = "" }: JobEntry,
  { budget }: JobProfile,
  day: number,
): Allowance {
  const started = [...entries.startedJobs.get().values()];
  const openBills = started.flatMap((job) => (job.repository === repository && job.bill) || []);
  return { whose: "repository", caps: budget, days: ledger.daysOfShare(day, repository, openBills) };
}

function hasComment({ delivery }: JobEntry): boolean {
  return delivery.messages.length > 0;
}

/** The repository may be another tenant's by now, so a comment that stands there is ended and no new one is begun. */
function turnAway(tx: Transaction, entry: JobEntry): OpenEntry {
  const { address } = jobOf(tx, entry);
  if (!hasComment(entry)) amend(tx, entry, { address: { ...address, thread: null } });
  return endJob(tx, entry, { kind: "not-ready" });
}

function announce(tx: Transaction, entry: JobEntry, hold: Hold | null): JobEntry {
  const { request } = jobOf(tx, entry);
  if (hasComment(entry)) return afterAnnouncing(tx, entry);
  const text = announcement(entry.id, request, hold, phrasesIn(tx));
  return { ...say(tx, entry, answer(text)), progress: { phase: "announcing" } };
}

function repositorysFlow({ flow }: Survey, { settings }: JobProfile): FlowMarks | null {
  return settings.repo_context === "none" ? null : flow;
}

function refusalOf(survey: Survey, request: JobRequest, jobs: JobsPlan, profile: JobProfile): SurveyRefusal | null {
  const flow = flowOf(request);
  const ofRepository = repositorysFlow(survey, profile);
  const isOperators = operatorsFlow(jobs, request.recipe) !== null;
  if (request.origin.kind === "follow-up" && !ofRepository?.mayBeChained) return "not-chainable";
  if (flow && !ofRepository && !isOperators && !BUILT_IN_FLOWS.includes(flow)) return "unknown-flow";
  return survey.landsByItself ? "lands-by-itself" : null;
}

/** Each issue is told once in a period, so that another bot cannot be drawn into an exchange. */
function refuseOnce(tx: Transaction, entry: JobEntry, shortfall: Shortfall): Entry {
  const { cause: kind, subject } = alertShortfall(tx, shortfall, entry);
  const said = actKey(`said:${entry.speaker ?? entry.key}:${subject}`);
  if (tx.acts.get(said) && !hasComment(entry)) return refuseUnseen(tx, entry, kind);
  return endJob(tx, tx.acts.takeOver(said, entry), { kind, shortfall });
}
