import { exceededCap, type Spend } from "../../../shared/domain/billing/budget.ts";
import {
  type CallOutcome,
  type CallRefusal,
  hasCallInFlight,
  type JobTally,
  mayOfferAgain,
  repeatsACall,
  reserveCall,
  settleCall,
  spendOf,
} from "../../../shared/domain/billing/calls.ts";
import { isOpen, logAttempt, type OpenEntry } from "../../../shared/domain/entry/entry.ts";
import { type Working, watch } from "../../../shared/domain/jobs/job.ts";
import { branchFor, eventFile, eventOf, mayPush } from "../../../shared/domain/jobs/request.ts";
import { KIB, SECOND_MS } from "../../../shared/domain/util/limits.ts";
import type { GitTerms } from "../../../shared/jobs/git-access.ts";
import { skillsFor } from "../../../shared/jobs/plan.ts";
import type { Assignment, ContainerExit, JobResult, JobSpec } from "../../../shared/jobs/protocol.ts";
import type { CallGrant, CallRequest, PackageRegistry } from "../../../shared/jobs/session.ts";
import { registriesOf } from "../../../shared/jobs/settings.ts";
import { modelApiOf } from "../../../shared/runtimes/index.ts";
import type { Journal } from "../engine/journal.ts";
import { withPresentSecrets } from "../engine/key-rotation.ts";
import { appendLog, readTranscript, stageTranscript, transcriptKey, writeLog } from "./artifacts.ts";
import { maxFollowUps } from "./enqueue.ts";
import { afterResult, endJob } from "./finish.ts";
import { holdAgain, pauseEndMs } from "./hold.ts";
import { amend, isStillOurs, startedOf, tallyOf } from "./payload.ts";
import { offering } from "./start.ts";

/** Null if another runner was first, or the job may not start after all. */
export function claimJob(
  journal: Journal,
  id: number,
  venue: string,
  claim: string,
): Omit<Assignment, "id" | "token"> | null {
  const entry = journal.entries.get(id);
  if (!entry || !isOpen(entry) || entry.progress.phase !== "offering") return null;
  const { started, request } = startedOf(journal, entry);
  const { settings } = started.profile;
  if (settings.venue !== venue || journal.setup.config.suspension) return null;
  if (!isStillOurs(journal, entry)) {
    journal.interrupt(endJob(journal, entry, { kind: "not-ready" }));
    return null;
  }
  if (pauseEndMs(journal, entry) !== null) {
    journal.interrupt(holdAgain(journal, entry));
    return null;
  }
  const { nowMs } = journal;
  const tally = tallyOf(entry);
  const working: Working = {
    phase: "working",
    claim,
    deadlineMs: nowMs + settings.timeout_seconds * SECOND_MS,
    seenAtMs: nowMs,
    suspected: false,
  };
  journal.save(
    watchOver(
      journal,
      {
        ...entry,
        trail: logAttempt(entry.trail, "offering", "claimed", nowMs),
        tally: { ...tally, claims: tally.claims + 1 },
      },
      working,
    ),
  );
  return {
    image: request.recipe.image,
    memoryMb: settings.memory_mb,
    diskMb: settings.disk_mb,
    timeoutSeconds: settings.timeout_seconds,
    egress: settings.egress,
  };
}

export function watchOver(journal: Journal, entry: OpenEntry, working: Working): OpenEntry {
  if (!isStillOurs(journal, entry)) return endJob(journal, entry, { kind: "not-ready" });
  const seen = watch(working, journal.nowMs);
  if (seen.verdict === "wait") return journal.waiting({ ...entry, progress: seen.working }, seen.waitMs);
  return seen.verdict === "runner-lost"
    ? lose(journal, entry, "runner-lost")
    : endJob(journal, entry, {
        kind: "timed-out",
        seconds: startedOf(journal, entry).started.profile.settings.timeout_seconds,
      });
}

/** The jobs that a deploy would end, by cutting a model call off. */
export function countCalling({ entries }: Journal): number {
  return entries.inPhases(["working"]).filter((entry) => hasCallInFlight(tallyOf(entry))).length;
}

/** The commit that offers it again is the one that kills its token. */
export function lose(journal: Journal, lost: OpenEntry, kind: "runner-lost" | "job-failed"): OpenEntry {
  const entry = { ...lost, trail: logAttempt(lost.trail, "working", kind, journal.nowMs) };
  return mayOfferAgain(tallyOf(entry)) ? offering(journal, entry) : endJob(journal, entry, { kind });
}

type WorkingEntry = OpenEntry & { progress: Working };

/** What a job's token allows. There is none for a token that is dead. */
export class JobSession {
  readonly #journal: Journal;
  readonly #entry: WorkingEntry;
  readonly #contents: ReturnType<typeof startedOf>;

  private constructor(journal: Journal, entry: WorkingEntry) {
    this.#journal = journal;
    this.#entry = entry;
    this.#contents = startedOf(journal, entry);
  }

  static open(journal: Journal, id: number, claim: string): JobSession | null {
    const entry = journal.entries.get(id);
    if (!entry || !isOpen(entry) || !isStillOurs(journal, entry)) return null;
    const { progress } = entry;
    const isLive = progress.phase === "working" && progress.claim === claim && journal.nowMs < progress.deadlineMs;
    return isLive ? new JobSession(journal, { ...entry, progress }) : null;
  }

  isAlive(): true {
    return true;
  }

  spec(): JobSpec {
    return specOf(this.#journal, this.#entry, this.#entry.progress);
  }

  gitTerms(): GitTerms {
    const { request } = this.#contents;
    return {
      channel: this.#journal.setup.channelConfig(this.#entry.room),
      repositoryId: this.#contents.started.survey.repository.id,
      branch: branchFor(request, this.#entry.id),
      mayPush: mayPush(request),
    };
  }

  registries(): PackageRegistry[] {
    return registriesOf(withPresentSecrets(this.#journal, this.#entry, this.#contents).settings);
  }

  /** One transaction checks and commits, so calls that race cannot pass a cap together. */
  reserveCall({ api, ...wanted }: CallRequest): CallGrant {
    const { runtime, caps, price, budget } = withPresentSecrets(this.#journal, this.#entry, this.#contents);
    if (modelApiOf(runtime) !== api) return { kind: "wrong-api" };
    const { ledger, setup } = this.#journal;
    const tally = tallyOf(this.#entry);
    if (repeatsACall(tally, wanted.request)) return this.#refuseCall("call-in-doubt");
    if (this.#journal.nowMs < this.#journal.drainingUntilMs) return { kind: "held" };
    const day = this.#entry.bill?.day ?? 0;
    const days = ledger.currentDays(day, null);
    const daysHere = ledger.daysOfRepository(day, this.#entry.repository ?? "");
    const canAfford = (call: Spend) => {
      const wanted = { ...call, day, speakerCount: 0 };
      return !exceededCap(setup.config.budget, days, wanted) && !exceededCap(budget, daysHere, wanted);
    };
    const granted = reserveCall(tally, caps, wanted, price, canAfford);
    if (!granted) return this.#refuseCall("over-cap");
    this.#saveTally(granted.tally);
    return { kind: "granted", call: granted.call, outputTokens: granted.outputTokens, runtime };
  }

  settleCall(call: number, outcome: CallOutcome): true {
    this.#saveTally(settleCall(tallyOf(this.#entry), call, outcome, this.#contents.started.profile.price));
    return true;
  }

  heartbeat(): true {
    const { progress } = this.#entry;
    this.#journal.entries.put({
      ...this.#entry,
      progress: { ...progress, seenAtMs: this.#journal.nowMs, suspected: false },
    });
    return true;
  }

  log(chunk: number, text: string): true {
    this.#journal.entries.put(appendLog(this.#journal, this.#entry, chunk, text));
    return true;
  }

  /** Empty if there is none. */
  transcript(): string {
    return readTranscript(this.#journal, this.#entry);
  }

  /** False for a job that has no transcript to keep. */
  keepTranscript(text: string): boolean {
    const isArmed = transcriptKey(this.#journal, this.#entry) !== null;
    if (isArmed) stageTranscript(this.#journal, this.#entry, text);
    return isArmed;
  }

  finish(reported: JobResult): true {
    const result = mayPush(this.#contents.request) ? reported : { ...reported, pushed: false, pullRequest: null };
    amend(this.#journal, this.#entry, { result });
    this.#journal.wake(
      afterResult(
        this.#journal,
        { ...this.#entry, trail: logAttempt(this.#entry.trail, "working", result.status, this.#journal.nowMs) },
        result,
      ),
    );
    return true;
  }

  exit({ code, output }: ContainerExit): true {
    const what = code === null ? "could not be started" : `exited with status ${code} and sent no result`;
    writeLog(this.#journal, this.#entry, "exit", `\n[The container ${what}.]\n${output.slice(-16 * KIB)}\n`);
    this.#journal.wake(lose(this.#journal, this.#entry, "job-failed"));
    return true;
  }

  #refuseCall(refusal: CallRefusal): CallGrant {
    this.#saveTally({ ...tallyOf(this.#entry), refusal });
    return { kind: refusal };
  }

  #saveTally(tally: JobTally): void {
    const { bill } = this.#entry;
    const entry = { ...this.#entry, tally };
    this.#journal.entries.put(bill ? this.#journal.billed(entry, { ...bill, spend: spendOf(tally) }) : entry);
  }
}

/** All that a container is told. */
export function specOf(journal: Journal, entry: OpenEntry, { deadlineMs }: Working): JobSpec {
  const { request, started } = startedOf(journal, entry);
  const { profile, survey, defaultSha } = started;
  const { settings, runtime, caps } = profile;
  const { recipe } = request;
  const { jobs } = journal.setup.config;
  const event = eventOf(request);
  const branch = branchFor(request, entry.id);
  const pull = event?.subject.pull;
  // An earlier job may have moved the branch since this one's commit was frozen, and a push must build on it.
  const tip = mayPush(request) ? survey.branchSha : null;
  const fromDefault = { ref: `refs/heads/${survey.repository.defaultBranch}`, sha: defaultSha };
  const fresh = pull && survey.pullRef ? { ref: survey.pullRef, sha: pull.headSha } : fromDefault;
  return {
    repository: survey.repository.name,
    defaultBranch: { name: survey.repository.defaultBranch, sha: defaultSha },
    checkout: tip ? { ref: `refs/heads/${branch}`, sha: tip } : fresh,
    branch,
    work: recipe.work,
    instructions: recipe.instructions,
    event: event && {
      subject: event.subject,
      comment: "body" in event.act ? event.act.body : null,
      actor: event.actor.login,
      feedback: event.feedback ?? null,
    },
    eventFile: eventFile(request, { key: entry.key, repository: survey.repository.name, sha: defaultSha }),
    skills: jobs ? skillsFor(jobs, recipe) : [],
    packages: recipe.packages ? settings.packages : [],
    resume: transcriptKey(journal, entry) !== null,
    maxFollowUps: maxFollowUps(journal, entry),
    model: { api: modelApiOf(runtime) ?? "chat-completions", id: runtime.model, maxOutputTokens: caps.outputTokens },
    setup: settings.setup ?? null,
    verify: settings.verify ?? null,
    repoContext: settings.repo_context,
    registries: registriesOf(settings).map(({ scope, url }) => ({ scope, url })),
    secondsLeft: Math.floor((deadlineMs - journal.nowMs) / SECOND_MS),
  };
}
