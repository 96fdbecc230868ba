import type { Survey } from "../../../shared/channels/forge/questions.ts";
import { actKey } from "../../../shared/domain/admission.ts";
import { type Cap, capInTheWay, dayOf } from "../../../shared/domain/budget.ts";
import { recordSend, type SendResult, startDelivery } from "../../../shared/domain/delivery.ts";
import type { Entry, OpenEntry } from "../../../shared/domain/entry.ts";
import { BUILT_IN_FLOWS, type JobProgress, NEW_TALLY, spendOf, worstCall } from "../../../shared/domain/job.ts";
import type { Journal } from "../journal.ts";
import { settleUnseen } from "../replies.ts";
import { capSubject } from "../turn-start.ts";
import { contentsOf, type JobContents, tallyOf } from "./contents.ts";
import { endJob } from "./ending.ts";

/** About the least that an agent's first call can reserve. A container that could not afford it would start for nothing. */
const FIRST_CALL = { inputTokens: 8000, outputTokens: 1024 };

type Announcing = Extract<JobProgress, { phase: "announcing" }>;

/** The free refusals, then the reservation. Only after both is a container asked for. */
export function recordSurvey(journal: Journal, entry: OpenEntry, survey: Survey): Entry {
  const { setup, ledger, nowMs } = journal;
  const contents = contentsOf(journal, entry);
  const { jobs, budget } = setup.config;
  if (!jobs || !setup.rooms.has(entry.room)) return endJob(journal, entry, { kind: "not-ready" });
  if (!survey.defaultBranch) return endJob(journal, entry, { kind: "empty-repository" });
  if (!survey.defaultBranch.isProtected) return endJob(journal, entry, { kind: "unprotected-branch" });
  const mayLoadFlow = jobs.settings.repo_context !== "none" || BUILT_IN_FLOWS.includes(contents.request.flow);
  if (!survey.hasFlow || !mayLoadFlow) return endJob(journal, entry, { kind: "unknown-flow" });
  if (survey.landsByItself) return endJob(journal, entry, { kind: "lands-by-itself" });

  const day = dayOf(nowMs);
  const wanted = {
    ...worstCall(FIRST_CALL.inputTokens, FIRST_CALL.outputTokens, jobs.price),
    jobs: 1,
    day,
    speakerCount: 1,
  };
  const cap = capInTheWay(budget, ledger.currentDays(day, entry.speaker), wanted);
  if (cap) return refuseOnce(journal, entry, cap, day);

  journal.spool.put<JobContents>(entry.id, {
    ...contents,
    started: { jobs, survey, defaultSha: survey.defaultBranch.sha },
  });
  const reserved = journal.billed(entry, {
    state: "reserved",
    day,
    spend: spendOf(NEW_TALLY),
    priced: jobs.price !== null,
  });
  if (!contents.request.event) return offering(journal, reserved);
  return { ...reserved, progress: { phase: "announcing", delivery: startDelivery(1, null, nowMs) } };
}

/** A job that could not say that it had started could not say how it ended, so it is not paid for. */
export function recordAnnouncement(
  journal: Journal,
  entry: OpenEntry,
  progress: Announcing,
  result: SendResult,
): Entry {
  if (result.kind === "opened") return offering(journal, { ...entry, tally: { ...tallyOf(entry), slot: result.slot } });
  const change = recordSend(progress.delivery, result, journal.nowMs);
  if (change.next === "continue")
    return journal.waiting({ ...entry, progress: { ...progress, delivery: change.delivery } }, change.waitMs);
  journal.alarm(change.fault, entry.room);
  return settleUnseen(journal, journal.released(entry), change.fault);
}

export function offering({ nowMs }: Journal, entry: OpenEntry): OpenEntry {
  return { ...entry, progress: { phase: "offering", failures: 0, sinceMs: nowMs } };
}

/** Each issue is told once in a period, so that another bot cannot be drawn into an exchange. */
function refuseOnce(journal: Journal, entry: OpenEntry, cap: Cap, day: number): Entry {
  const subject = capSubject(cap, day);
  journal.alarm("over-budget", subject);
  const said = actKey(`said:${entry.lane}:${subject}`);
  if (journal.entries.act(said)) return settleUnseen(journal, entry, "over-budget");
  journal.entries.claimAct(said, entry.id, "");
  return endJob(journal, entry, { kind: "over-budget", cap });
}
