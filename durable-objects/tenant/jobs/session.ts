import type { Bill } from "../../../shared/domain/billing/bill.ts";
import { worstCostMicroUsd } from "../../../shared/domain/billing/price.ts";
import { isIn, type JobEntry, logAttempt, type OpenEntry } from "../../../shared/domain/entry/entry.ts";
import { imagesFor } from "../../../shared/domain/forge/context.ts";
import { topicOf } from "../../../shared/domain/forge/event.ts";
import type { Identified } from "../../../shared/domain/forge/repositories.ts";
import { type CallStop, judgeRepeat } from "../../../shared/domain/jobs/calls.ts";
import {
  type CallRefusal,
  inputBound,
  type JobWork,
  mayOfferAgain,
  outputLimits,
  ownAllowance,
  untried,
  type Working,
  watch,
} from "../../../shared/domain/jobs/job.ts";
import type { WorkStage } from "../../../shared/domain/jobs/progress.ts";
import {
  branchFor,
  CHECKPOINT_SECONDS,
  checkpointRef,
  eventFile,
  eventOf,
  isOnFork,
  mayPush,
} from "../../../shared/domain/jobs/request.ts";
import { splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import { KIB, SECOND_MS } from "../../../shared/domain/util/limits.ts";
import type { GitTerms } from "../../../shared/jobs/git-access.ts";
import type { ImageTerms } from "../../../shared/jobs/images.ts";
import { skillsFor } from "../../../shared/jobs/plan.ts";
import type { Assignment, ContainerExit, JobResult, JobSpec, NewComment } from "../../../shared/jobs/protocol.ts";
import type { CallGrant, CallRequest, PackageRegistry } from "../../../shared/jobs/session.ts";
import { registriesOf, secretsOfVerify } from "../../../shared/jobs/settings.ts";
import type { SubmoduleTerms } from "../../../shared/jobs/submodule-access.ts";
import type { JobPass } from "../../../shared/jobs/token.ts";
import { modelApiOf } from "../../../shared/runtimes/index.ts";
import { alertShortfall, reserve } from "../engine/billing.ts";
import { withPresentSecrets } from "../engine/key-rotation.ts";
import { billed, interrupt, save, type Transaction, waiting, wake } from "../engine/transaction.ts";
import { appendLog, askerOnBranch, readTranscript, stageTranscript, transcriptKey, writeLog } from "./artifacts.ts";
import { hearOfCall, withoutSilentCalls } from "./calls.ts";
import { maxFollowUps } from "./enqueue.ts";
import { afterResult, endJob, stopEarly } from "./finish.ts";
import { holdAgain, pauseEndMs } from "./hold.ts";
import { amend, isStillOurs, startedOf } from "./payload.ts";
import { abandonProgress } from "./progress.ts";
import { repositoryAllowance } from "./start.ts";
import { acknowledgeComments, carrying, commentsFor } from "./steering.ts";

type Claimed = JobEntry<"working"> & { work: JobWork; bill: Bill };

/** Null if another runner was first, or the job may not start after all. */
export function claimJob(
  tx: Transaction,
  id: number,
  venue: string,
  claim: string,
): Omit<Assignment, "id" | "token"> | null {
  const entry = tx.entries.get(id);
  if (!isIn(entry, "offering")) return null;
  const { started, request } = startedOf(tx, entry);
  const { settings } = started.profile;
  if (settings.venue !== venue || tx.tenant.config.suspension) return null;
  if (!isStillOurs(tx, entry)) {
    interrupt(tx, endJob(tx, entry, { kind: "not-ready" }));
    return null;
  }
  if (pauseEndMs(tx, entry) !== null) {
    interrupt(tx, holdAgain(tx, entry));
    return null;
  }
  const { nowMs } = tx;
  const deadlineMs = nowMs + settings.timeout_seconds * SECOND_MS;
  const progress = { phase: "working", deadlineMs, seenAtMs: nowMs, suspected: false } as const;
  const work = { refusal: null, logBytes: 0, ...entry.work, claim, claims: (entry.work?.claims ?? 0) + 1 };
  save(
    tx,
    watchOver(tx, { ...logAttempt(abandonProgress(entry, nowMs), "offering", "claimed", nowMs), work, progress }),
  );
  return {
    image: request.recipe.image,
    agent: settings.agent,
    memoryMb: settings.memory_mb,
    diskMb: settings.disk_mb,
    cpus: settings.cpus,
    timeoutSeconds: settings.timeout_seconds,
    egress: settings.egress,
    ...secretsOf(tx, entry).runner,
  };
}

export function watchOver(tx: Transaction, entry: JobEntry<"working">): OpenEntry {
  if (!isStillOurs(tx, entry)) return endJob(tx, entry, { kind: "not-ready" });
  const seen = watch(entry.progress, tx.nowMs);
  if (seen.verdict === "wait") return waiting(tx, { ...entry, progress: seen.working }, seen.waitMs);
  return seen.verdict === "runner-lost"
    ? lose(tx, entry, "runner-lost")
    : stopEarly(tx, entry, {
        kind: "timed-out",
        seconds: startedOf(tx, entry).started.profile.settings.timeout_seconds,
      });
}

/** The commit that offers it again is the one that kills its token. */
function lose(tx: Transaction, lost: JobEntry, kind: "runner-lost" | "job-failed"): OpenEntry {
  const entry = logAttempt(abandonProgress(lost, tx.nowMs), "working", kind, tx.nowMs);
  const isUnpaid = entry.work && mayOfferAgain(entry.bill?.calls ?? [], entry.work);
  return isUnpaid ? { ...entry, progress: untried("offering", tx.nowMs) } : stopEarly(tx, entry, { kind });
}

/** What a job's token allows. There is none for a token that is dead. */
export class JobSession {
  readonly #tx: Transaction;
  readonly #entry: Claimed;
  readonly #payload: ReturnType<typeof startedOf>;

  private constructor(tx: Transaction, entry: Claimed) {
    this.#tx = tx;
    this.#entry = entry;
    this.#payload = startedOf(tx, entry);
  }

  static open(tx: Transaction, { entry: id, claim }: JobPass): JobSession | null {
    const entry = tx.entries.get(id);
    if (!isIn(entry, "working") || tx.nowMs >= entry.progress.deadlineMs || !isStillOurs(tx, entry)) return null;
    const { work, bill } = entry;
    return bill && work?.claim === claim ? new JobSession(tx, { ...entry, work, bill }) : null;
  }

  isAlive(): true {
    return true;
  }

  spec(): JobSpec {
    return specOf(this.#tx, this.#entry, this.#entry.progress);
  }

  gitTerms(): GitTerms {
    const { request } = this.#payload;
    const branch = branchFor(request, this.#entry.id);
    return {
      channel: this.#tx.tenant.channel(this.#entry.room),
      repositoryId: this.#payload.started.survey.repository.id,
      branch,
      checkpoint: checkpointRef(branch, this.#entry.id),
      mayPush: mayPush(request),
    };
  }

  /** False if the event has no such image. */
  imageTerms(number: number): ImageTerms | false {
    const event = eventOf(this.#payload.request);
    const upload = event?.images?.[number - 1];
    if (!event || !upload) return false;
    const { channel, repositoryId } = this.gitTerms();
    const linked = event.context?.linkedIssues.map(({ number }) => number);
    return { channel, repositoryId, topic: topicOf(event.subject), upload, linked };
  }

  submoduleTerms(): SubmoduleTerms {
    const { request, started } = this.#payload;
    const { channel, repositoryId, branch } = this.gitTerms();
    const asker = askerOnBranch(this.#tx, this.#entry, branch, eventOf(request)?.actor ?? null);
    return { channel, repositoryId, defaultSha: started.defaultSha, isFork: isOnFork(request, started.survey), asker };
  }

  /** Whether a repository on the job's forge is this tenant's. */
  isOurs(repository: Identified): boolean {
    return this.#tx.tenant.forges.roomOf(splitRoomName(this.#entry.room).channel, repository) !== undefined;
  }

  registries(): PackageRegistry[] {
    return registriesOf(withPresentSecrets(this.#tx, this.#entry, this.#payload).settings);
  }

  reserveCall({ api, request: key, inputTokens, outputTokens, prefixes, marks }: CallRequest): CallGrant {
    const tx = this.#tx;
    const entry = withoutSilentCalls(tx, this.#entry);
    const profile = withPresentSecrets(tx, entry, this.#payload);
    const { runtime, caps, price } = profile;
    const { calls } = entry.bill;
    if (modelApiOf(runtime) !== api) return { kind: "wrong-api" };
    const verdict = judgeRepeat(calls, entry.work.lostCalls ?? [], key);
    if (verdict === "finished" || verdict === "lost-too-often")
      return refuseCall(tx, entry, { kind: "call-in-doubt", hasFinished: verdict === "finished" });
    if (verdict === "in-flight" || tx.nowMs < tx.memory.drainingUntilMs) return { kind: "held" };
    if (calls.length >= caps.calls) return refuseCall(tx, entry, { kind: "over-cap" });

    const wanted = {
      key,
      prompt: prefixes.at(-1)?.digest,
      model: runtime.model,
      price,
      inputTokens: inputBound(calls, inputTokens, prefixes),
      outputLimits: outputLimits(Math.min(caps.outputTokens, outputTokens ?? caps.outputTokens)),
    };
    const reservation = reserve(tx, entry, wanted, (day) => [
      ownAllowance(caps, entry.bill),
      repositoryAllowance(tx, entry, profile, day),
    ]);
    if (reservation.kind !== "granted") {
      // A wait is noted too, so that an agent which gives up on it is said to have been stopped by a budget.
      const least = Math.min(...wanted.outputLimits);
      const next = {
        tokens: wanted.inputTokens + least,
        microUsd: worstCostMicroUsd(wanted.inputTokens, least, price),
      };
      const refused = refuseCall(tx, entry, { kind: "over-cap", budget: { ...reservation, next } });
      if (reservation.kind === "wait") return { kind: "held" };
      if (reservation.whose === "credit") alertShortfall(tx, reservation, entry);
      return refused;
    }
    const { bill, ...grant } = reservation;
    const carried = carrying(tx, entry, grant.call, marks);
    tx.entries.put({ ...billed(tx, entry, bill), work: { ...entry.work, carried, refusal: null, stop: undefined } });
    hearOfCall(tx, entry.id, grant.call);
    return { ...grant, runtime, isRepeat: verdict === "repeat" };
  }

  keepCall(call: number): true {
    hearOfCall(this.#tx, this.#entry.id, call);
    return true;
  }

  heartbeat(): true {
    const { progress } = this.#entry;
    this.#tx.entries.put({
      ...this.#entry,
      progress: { ...progress, seenAtMs: this.#tx.nowMs, suspected: false },
    });
    return true;
  }

  stage(stage: WorkStage): true {
    this.#tx.entries.put({ ...this.#entry, progress: { ...this.#entry.progress, stage } });
    return true;
  }

  newComments(): NewComment[] {
    const entry = acknowledgeComments(this.#tx, this.#entry);
    if (entry !== this.#entry) this.#tx.entries.put(entry);
    return commentsFor(this.#tx, entry);
  }

  log(chunk: number, text: string): true {
    this.#tx.entries.put(appendLog(this.#tx, this.#entry, chunk, text));
    return true;
  }

  /** Empty if there is none. */
  transcript(): string {
    return readTranscript(this.#tx, this.#entry);
  }

  /** False for a job that has no transcript to keep. */
  keepTranscript(text: string): boolean {
    const isArmed = transcriptKey(this.#tx, this.#entry) !== null;
    if (isArmed) stageTranscript(this.#tx, this.#entry, text);
    return isArmed;
  }

  finish(reported: JobResult): true {
    const result = mayPush(this.#payload.request) ? reported : { ...reported, pushed: false, pullRequest: null };
    amend(this.#tx, this.#entry, { result });
    const entry = abandonProgress(this.#entry, this.#tx.nowMs);
    wake(this.#tx, afterResult(this.#tx, logAttempt(entry, "working", result.status, this.#tx.nowMs), result));
    return true;
  }

  exit({ code, output }: ContainerExit): true {
    const what = code === null ? "could not be started" : `exited with status ${code} and sent no result`;
    writeLog(this.#tx, this.#entry, "exit", `\n[The container ${what}.]\n${output.slice(-16 * KIB)}\n`);
    wake(this.#tx, lose(this.#tx, this.#entry, "job-failed"));
    return true;
  }
}

/** A call that waits asks every second, so only a change is written. */
function refuseCall(tx: Transaction, entry: Claimed, stop: CallStop & { kind: CallRefusal }): CallGrant {
  if (JSON.stringify(entry.work.stop) !== JSON.stringify(stop))
    tx.entries.put({ ...entry, work: { ...entry.work, refusal: stop.kind, stop } });
  return { kind: stop.kind };
}

function secretsOf(tx: Transaction, entry: JobEntry) {
  const payload = startedOf(tx, entry);
  const isFork = isOnFork(payload.request, payload.started.survey);
  return secretsOfVerify(withPresentSecrets(tx, entry, payload).settings, isFork);
}

/** All that a container is told. */
function specOf(tx: Transaction, entry: JobEntry, { deadlineMs }: Working): JobSpec {
  const { request, started } = startedOf(tx, entry);
  const { profile, survey, defaultSha } = started;
  const { settings, runtime, caps } = profile;
  const { recipe } = request;
  const { jobs } = tx.tenant.config;
  const event = eventOf(request);
  const branch = branchFor(request, entry.id);
  const pull = event?.subject.pull;
  // An earlier job may have moved the branch since this one's commit was frozen, and a push must build on it.
  // A read-only flow looks at what was approved, or as a follow-up at its parent's work.
  const tip = (mayPush(request) || !event) && !survey.isBranchMerged ? survey.branchSha : null;
  const fromDefault = { ref: `refs/heads/${survey.repository.defaultBranch}`, sha: defaultSha };
  const isOver = survey.isBranchMerged && mayPush(request) && pull?.headRef === branch;
  const fresh = pull && survey.pullRef && !isOver ? { ref: survey.pullRef, sha: pull.headSha } : fromDefault;
  return {
    agent: settings.agent,
    repository: survey.repository.name,
    defaultBranch: { name: survey.repository.defaultBranch, sha: defaultSha },
    checkout: tip ? { ref: `refs/heads/${branch}`, sha: tip } : fresh,
    branch,
    hasReadyPull: survey.hasReadyPull ?? false,
    mergedTip: survey.isBranchMerged ? survey.branchSha : null,
    committer: settings.committer ?? survey.committer,
    checkpoint: { ref: checkpointRef(branch, entry.id), everySeconds: CHECKPOINT_SECONDS },
    work: recipe.work,
    isReadOnly: !mayPush(request),
    standingInstructions: jobs?.instructions ?? null,
    instructions: recipe.instructions,
    event: event && {
      subject: event.subject,
      comment: "body" in event.act ? event.act.body : null,
      actor: event.actor.login,
      feedback: event.feedback ?? null,
      ...event.context,
    },
    images: imagesFor(event, caps),
    eventFile: eventFile(request, { key: entry.key, repository: survey.repository.name, sha: defaultSha }),
    skills: jobs ? skillsFor(jobs, recipe) : [],
    packages: recipe.packages ? settings.packages : [],
    resume: transcriptKey(tx, entry) !== null,
    maxFollowUps: maxFollowUps(tx, entry),
    model: {
      api: modelApiOf(runtime) ?? "chat-completions",
      id: runtime.model,
      maxOutputTokens: caps.outputTokens,
      effort: settings.effort,
    },
    setup: settings.setup ?? null,
    verify: settings.verify ?? null,
    ...secretsOf(tx, entry).container,
    ...(settings.env && { env: settings.env }),
    repoContext: settings.repo_context,
    registries: registriesOf(settings).map(({ scope, url }) => ({ scope, url })),
    secondsLeft: Math.floor((deadlineMs - tx.nowMs) / SECOND_MS),
  };
}
