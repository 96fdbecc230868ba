import { capInTheWay, type Spend } from "../../../shared/domain/budget.ts";
import { isOpen, type OpenEntry } from "../../../shared/domain/entry.ts";
import type { Working } from "../../../shared/domain/job.ts";
import { branchFor, mayPush } from "../../../shared/domain/job-request.ts";
import {
  type CallOutcome,
  type CallRefusal,
  type JobTally,
  repeatsACall,
  reserveCall,
  settleCall,
  spendOf,
} from "../../../shared/domain/job-tally.ts";
import { KIB } from "../../../shared/domain/limits.ts";
import { extendTrail } from "../../../shared/domain/trail.ts";
import type { CallGrant, CallRequest, PackageRegistry } from "../../../shared/jobs/desk.ts";
import type { GitTerms } from "../../../shared/jobs/git-access.ts";
import type { ContainerExit, JobResult, JobSpec } from "../../../shared/jobs/protocol.ts";
import { registriesOf } from "../../../shared/jobs/settings.ts";
import { modelApiOf } from "../../../shared/runtimes/index.ts";
import type { Journal } from "../journal.ts";
import { withPresentSecrets } from "../rotation.ts";
import { amend, isStillOurs, startedOf, tallyOf } from "./contents.ts";
import { appendLog, writeLog } from "./logs.ts";
import { afterResult } from "./publishing.ts";
import { specOf } from "./spec.ts";
import { readTranscript, stageTranscript, transcriptKey } from "./transcripts.ts";
import { lose } from "./working.ts";

type WorkingEntry = OpenEntry & { progress: Working };

/** What a job's token allows. There is none for a token that is dead. */
export class Workbench {
  readonly #journal: Journal;
  readonly #entry: WorkingEntry;
  readonly #contents: ReturnType<typeof startedOf>;

  private constructor(journal: Journal, entry: WorkingEntry) {
    this.#journal = journal;
    this.#entry = entry;
    this.#contents = startedOf(journal, entry);
  }

  static open(journal: Journal, id: number, claim: string): Workbench | null {
    const entry = journal.entries.get(id);
    if (!entry || !isOpen(entry) || !isStillOurs(journal, entry)) return null;
    const { progress } = entry;
    const isLive = progress.phase === "working" && progress.claim === claim && journal.nowMs < progress.deadlineMs;
    return isLive ? new Workbench(journal, { ...entry, progress }) : null;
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
      return !capInTheWay(setup.config.budget, days, wanted) && !capInTheWay(budget, daysHere, wanted);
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
        { ...this.#entry, trail: extendTrail(this.#entry.trail, "working", result.status, this.#journal.nowMs) },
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
