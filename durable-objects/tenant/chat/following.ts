// Shows a job in the chat that started it. The job is an entry of its own, in its repository's room, so no trouble of the
// chat's can delay it or have it run again. The command's entry follows it: it is woken whenever the job is saved, keeps
// one message up to date, and ends with the job's report.

import { answer, type Reply } from "../../../shared/domain/chat/notices.ts";
import {
  type ChatEntry,
  type Entry,
  isIn,
  isOpen,
  type JobEntry,
  type OpenEntry,
} from "../../../shared/domain/entry/entry.ts";
import { type JobLink, reportForChat, type Stage, statusText } from "../../../shared/domain/jobs/from-chat.ts";
import { reportDueInMs, type Standing, stageOf } from "../../../shared/domain/jobs/progress.ts";
import { digest } from "../../../shared/domain/util/digest.ts";
import { HOUR_MS, MINUTE_MS } from "../../../shared/domain/util/limits.ts";
import { literal } from "../../../shared/domain/util/markdown.ts";
import type { ReportOf, SendTask } from "../../../shared/protocol/tasks.ts";
import { end, followRoom, say, sendTask } from "../engine/delivery.ts";
import { type Transaction, waiting, wakeNextInLane } from "../engine/transaction.ts";
import { pauseEndMs } from "../jobs/hold.ts";
import { costSoFar, isWithoutRunner, recordProgress } from "../jobs/progress.ts";

/** An ending that comes sooner finds its asker still looking. */
const WATCHED_MS = MINUTE_MS;
const LOOK_AGAIN_MS = HOUR_MS;

type Following = ChatEntry<"following">;

const lanesOf = (room: string) => `following ${digest(room)} `;

export function followersIn({ entries }: Transaction, room: string): Following[] {
  return entries.inLanes(lanesOf(room)).filter((entry) => isIn(entry, "following"));
}

/** It takes a lane of its own, so that the thread's other commands do not wait for the job. */
export function startFollowing(tx: Transaction, entry: ChatEntry, job: Omit<JobLink, "pull_request">): Following {
  const { entries, payloads } = tx;
  const started = entries.get(job.id);
  if (isOpen(started) && started.workflow === "job")
    entries.put({ ...started, followedBy: entry.id, askedBy: entry.speaker ?? undefined });
  payloads.put(entry, { ...payloads.get(entry, "ask"), job });
  const { goesAhead, ...rest } = entry;
  const following: Following = {
    ...rest,
    lane: lanesOf(entry.room) + entry.id,
    follows: job.id,
    progress: { phase: "following" },
  };
  entries.put(following);
  entries.move(entry.id, following.lane);
  wakeNextInLane(tx, entry.lane);
  return following;
}

export function follow(tx: Transaction, entry: Following): OpenEntry | SendTask {
  const { tenant, payloads, nowMs } = tx;
  const { words } = tenant;
  const { job: link, jobReport } = payloads.get(entry, "job");
  const { id } = link;
  // The room may be another team's by now, and the report speaks of this one's code.
  if (!tenant.rooms.has(entry.room))
    return end(tx, entry, { ...answer(words("job_room_left")), ending: { outcome: "refused", reason: "room-left" } });
  const job = tx.entries.get(id);
  if (jobReport)
    return finish(tx, entry, job, reportForChat(words, jobReport.reply, { ...link, pull_request: jobReport.pullUrl }));
  if (!isOpen(job) || job.workflow !== "job") {
    const reason = (job && "ending" in job.progress && job.progress.ending.reason) || "wedged";
    const lost = { ...answer(words("job_lost", { id })), job: { ...link, pull_request: null } };
    return finish(tx, entry, job, { ...lost, ending: { outcome: "failed", reason } });
  }

  // A caller gets only the ending, and a message that somebody has deleted does not come back.
  if (!entry.delivery.messages[0]?.slot) return waiting(tx, entry, LOOK_AGAIN_MS);
  const unsent = entry.report?.isSending && sendTask(tx, entry);
  if (unsent) return unsent;
  const standing = standingFor(tx, job);
  const dueInMs = entry.report ? reportDueInMs(standing, entry.report, nowMs) : 0;
  if (dueInMs > 0) return waiting(tx, entry, Math.min(dueInMs, LOOK_AGAIN_MS));
  const figures = { cost: costSoFar(tx, job), pauseEndMs: (isIn(job, "held") && pauseEndMs(tx, job)) || nowMs };
  const status = { ...answer(statusText(words, link, standing, figures)), command: "job" };
  return { ...say(tx, entry, status), report: { standing, isSending: true, atMs: nowMs } };
}

export function recordStatus(tx: Transaction, entry: Following, report: ReportOf<"send">): Following {
  if (report.result.kind === "moved") followRoom(tx, entry, report.result.room);
  return recordProgress(tx, entry, report);
}

/** An edit notifies nobody, so after any real wait the report is a new message, and the status only points to it. */
function finish(tx: Transaction, entry: Following, job: Entry | null, report: Reply): OpenEntry {
  const { tenant, payloads, nowMs } = tx;
  const { id, repository } = payloads.get(entry, "job").job;
  const isLate = (job?.workflow === "job" && job.work !== undefined) || nowMs - entry.admittedAtMs >= WATCHED_MS;
  const status = answer(tenant.words("job_ended", { id, repository: literal(repository) }));
  const ended = end(tx, entry, report, isLate && entry.delivery.messages[0]?.slot ? [status] : []);
  // The room may have been opened to others while the job ran.
  return isLate && tenant.sender(entry.room).hidesAudience
    ? { ...ended, progress: { ...ended.progress, unprobed: true } }
    : ended;
}

function standingFor(tx: Transaction, job: JobEntry): Standing<Stage> {
  const calls = job.bill?.calls.filter(({ state }) => state !== "reserved").length ?? 0;
  const at = (stage: Stage) => ({ stage, unread: 0, calls });
  if (isIn(job, "held")) return at(job.progress.why);
  if (isIn(job, "publishing")) return at("publishing");
  if (isIn(job, "working")) return at(stageOf(job.progress.stage, job.bill?.calls.length ?? 0));
  if (!isIn(job, "offering")) return at("starting");
  return at(tx.tenant.config.suspension ? "suspended" : isWithoutRunner(tx, job) ? "no-runner" : "starting");
}
