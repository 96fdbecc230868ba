import { capSubject, dayOf, exceededCap, softHoldOf } from "../../../shared/domain/billing/budget.ts";
import { NEW_TALLY, spendOf, worstCall } from "../../../shared/domain/billing/calls.ts";
import { actKey } from "../../../shared/domain/entry/admission.ts";
import { recordSend, type SendResult, startDelivery } from "../../../shared/domain/entry/delivery.ts";
import type { Entry, OpenEntry } from "../../../shared/domain/entry/entry.ts";
import type { Hold, JobProgress, SurveyRefusal } from "../../../shared/domain/jobs/job.ts";
import {
  BUILT_IN_FLOWS,
  eventOf,
  flowOf,
  type JobRequest,
  mayShareItsBranchName,
} from "../../../shared/domain/jobs/request.ts";
import { announcement, type Shortfall } from "../../../shared/domain/jobs/status-comment.ts";
import { splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import { digest } from "../../../shared/domain/util/digest.ts";
import type { Survey } from "../../../shared/forges/requests.ts";
import { type JobProfile, type JobsPlan, profileFor, skillsFor } from "../../../shared/jobs/plan.ts";
import { settleUnseen } from "../engine/delivery.ts";
import type { Journal } from "../engine/journal.ts";
import { endJob, phrasesIn } from "./finish.ts";
import { holdOn, keepHolding, wakeNextHeld } from "./hold.ts";
import { amend, payloadOf, tallyOf } from "./payload.ts";

/** About the least that an agent's first call can reserve. A container that could not afford it would start for nothing. */
const FIRST_CALL = { inputTokens: 8000, outputTokens: 1024 };

type Announcing = Extract<JobProgress, { phase: "announcing" }>;

/** The free refusals, any wait, then the reservation. Only after all three is a container asked for. */
export function recordSurvey(journal: Journal, surveyed: OpenEntry, survey: Survey): Entry {
  const { setup, nowMs } = journal;
  const { jobs } = setup.config;
  const { channel } = splitRoomName(surveyed.room);
  const room = setup.forges.roomOf(channel, survey.repository);
  if (!jobs || !room) return turnAway(journal, surveyed);
  const entry = { ...surveyed, room, repository: digest(channel, survey.repository.id) };
  const names = setup.forges.namesOf(channel, survey.repository);
  const request = { ...payloadOf(journal, entry).request, repository: { id: survey.repository.id } };
  amend(journal, entry, { request, names });
  if (survey.branchSha !== null && mayShareItsBranchName(request)) {
    amend(journal, entry, { request: { ...request, branchSuffix: `-${digest(entry.key, nowMs).slice(0, 6)}` } });
    return entry;
  }

  const profile = profileFor(jobs, channel, names, request.recipe);
  const { defaultBranch } = survey;
  if (!defaultBranch) return endJob(journal, entry, { kind: "empty-repository" });
  const refusal = defaultBranch.isProtected ? refusalOf(survey, request, jobs, profile) : "unprotected-branch";
  if (refusal) return endJob(journal, entry, { kind: refusal });
  const hold = holdOn(journal, entry);
  // A pause may end in another budget period.
  const shortfall = hold?.kind === "paused" ? null : shortfallOf(journal, entry, request, jobs, profile);
  if (shortfall) return refuseOnce(journal, entry, shortfall);
  if (hold) return announce(journal, entry, hold);

  amend(journal, entry, { started: { profile, survey, defaultSha: defaultBranch.sha } });
  const bill = { day: dayOf(nowMs), spend: spendOf(NEW_TALLY), priced: profile.price !== null };
  return announce(journal, journal.billed(entry, { ...bill, state: "reserved" }), null);
}

/** A job that could not say that it had started could not say how it ended, so it is not paid for. */
export function recordAnnouncement(
  journal: Journal,
  entry: OpenEntry,
  progress: Announcing,
  result: SendResult,
): Entry {
  if (result.kind === "opened")
    return announced(journal, { ...entry, tally: { ...tallyOf(entry), slot: result.slot } });
  const change = recordSend(progress.delivery, result, journal.nowMs);
  if (change.next === "continue")
    return journal.waiting({ ...entry, progress: { ...progress, delivery: change.delivery } }, change.waitMs);
  journal.alarm(change.fault, entry.room);
  wakeNextHeld(journal, entry);
  return settleUnseen(journal, journal.released(entry), change.fault);
}

export function offering({ nowMs }: Journal, entry: OpenEntry): OpenEntry {
  return { ...entry, progress: { phase: "offering", failures: 0, sinceMs: nowMs } };
}

/** The repository may be another tenant's by now, so a comment that stands there is ended and no new one is begun. */
function turnAway(journal: Journal, entry: OpenEntry): OpenEntry {
  const { address } = payloadOf(journal, entry);
  if (tallyOf(entry).slot === null) amend(journal, entry, { address: { ...address, thread: null } });
  return endJob(journal, entry, { kind: "not-ready" });
}

function announce(journal: Journal, entry: OpenEntry, hold: Hold | null): OpenEntry {
  const { request } = payloadOf(journal, entry);
  if (!eventOf(request) || tallyOf(entry).slot !== null) return announced(journal, entry);
  amend(journal, entry, { announcement: announcement(entry.id, request, hold, phrasesIn(journal)) });
  return { ...entry, progress: { phase: "announcing", delivery: startDelivery(1, null, journal.nowMs) } };
}

function announced(journal: Journal, entry: OpenEntry): OpenEntry {
  return entry.bill ? offering(journal, entry) : keepHolding(journal, entry);
}

function refusalOf(survey: Survey, request: JobRequest, jobs: JobsPlan, profile: JobProfile): SurveyRefusal | null {
  const flow = flowOf(request);
  const ofRepository = profile.settings.repo_context === "none" ? null : survey.flow;
  const isOperators = skillsFor(jobs, request.recipe)
    .flat()
    .some(({ path }) => path === `${flow}/SKILL.md`);
  if (request.origin.kind === "follow-up" && !ofRepository?.mayBeChained) return "not-chainable";
  if (flow && !ofRepository && !isOperators && !BUILT_IN_FLOWS.includes(flow)) return "unknown-flow";
  return survey.landsByItself ? "lands-by-itself" : null;
}

function shortfallOf(
  { setup, ledger, nowMs }: Journal,
  entry: OpenEntry & { repository: string },
  { isByHand }: JobRequest,
  { softHoldPercent }: JobsPlan,
  profile: JobProfile,
): Shortfall | null {
  const day = dayOf(nowMs);
  const firstCall = worstCall(FIRST_CALL.inputTokens, FIRST_CALL.outputTokens, profile.price);
  const wanted = { ...firstCall, jobs: 1, day, speakerCount: entry.speaker === null ? 0 : 1 };
  const days = ledger.currentDays(day, entry.speaker);
  const { budget } = setup.config;
  const caps = {
    tenant: exceededCap(budget, days, wanted),
    repository: exceededCap(profile.budget, ledger.daysOfRepository(day, entry.repository), wanted),
    "soft-hold": softHoldPercent && !isByHand ? exceededCap(softHoldOf(budget, softHoldPercent), days, wanted) : null,
  };
  const whose = (["tenant", "repository", "soft-hold"] as const).find((each) => caps[each]);
  const cap = whose && caps[whose];
  return whose && cap ? { whose, cap } : null;
}

/** Each issue is told once in a period, so that another bot cannot be drawn into an exchange. */
function refuseOnce(journal: Journal, entry: OpenEntry, shortfall: Shortfall): Entry {
  const kind = shortfall.whose === "soft-hold" ? "soft-hold" : "over-budget";
  const period = capSubject(shortfall.cap, dayOf(journal.nowMs));
  const subject = shortfall.whose === "repository" ? `${period} in ${entry.room}` : period;
  journal.alarm(kind, subject);
  const said = actKey(`said:${entry.speaker ?? entry.key}:${subject}`);
  if (journal.acts.get(said) && tallyOf(entry).slot === null) return settleUnseen(journal, entry, kind);
  journal.acts.claim(said, entry.id);
  return endJob(journal, entry, { kind, shortfall });
}
