// Runs the agent, and decides what becomes of its work: sent back to it, pushed to the branch, or kept as a checkpoint.
// However the agent ends, its work has been paid for, so it is kept somewhere.

import type { JobResult, JobSpec } from "../../../shared/jobs/protocol.ts";
import type { Agent } from "./agents/agent.ts";
import { Branch, isRefusedAsUnfinished, rejectionIn } from "./branch.ts";
import type { Broker } from "./broker.ts";
import { Checkpoints } from "./checkpoints.ts";
import { clip, type Log } from "./log.ts";
import { aboutConflicts, aboutFailedVerify, commitTitle } from "./messages.ts";
import { repairLockFiles } from "./npm.ts";
import { collectRequests } from "./requests.ts";
import { type Ending, interruptedBy, isFinished, nothingDone, stoppedBy } from "./result.ts";
import { runVerify } from "./verify.ts";
import { type Snapshot, snapshotOf, type WorkTree } from "./work-tree.ts";

const PUSH_ATTEMPTS = 3;
const VERIFY_REPAIRS = 2;
const MAX_PATHS = 50;

interface Parts {
  spec: JobSpec;
  broker: Broker;
  log: Log;
  agent: Agent;
  workTree: WorkTree;
  /** Time is up, or the runner is shutting down. */
  stop: AbortSignal;
}

export class HandIn {
  readonly #job: Parts;
  readonly #branch: Branch;
  readonly #checkpoints: Checkpoints;
  readonly #result = nothingDone();
  /** Our own words, which go before the agent's in the summary. */
  readonly #notes = new Set<string>();
  /** The commits whose failed `verify` the agent has been shown. */
  readonly #sentBack: string[] = [];

  constructor(job: Parts) {
    this.#job = job;
    this.#branch = new Branch(job.spec);
    this.#checkpoints = new Checkpoints(job.spec, job.log, job.agent.saveTranscript);
  }

  /** Never throws. */
  async run(): Promise<JobResult> {
    const { spec, agent, log, stop } = this.#job;
    const result = this.#result;
    let stage: JobResult["stage"] = "agent";
    try {
      if (spec.isReadOnly) {
        this.#record(await agent.run(stop, []));
        this.#reportDropped(await this.#job.workTree.editedPaths().catch(() => []), "This flow is read-only");
      } else {
        const [notes] = await Promise.all([this.#checkpoints.findEarlier(), this.#branch.guardAgentsPushes()]);
        await this.#letAgentWork(() => agent.run(stop, notes));
        stage = "push";
        await this.#deliver();
      }
    } catch (error) {
      const problem = clip((error as Error).message, 2000);
      const rejection = rejectionIn(error as Error);
      log.line(`== Failed at ${stage}. ${problem}`);
      Object.assign(
        result,
        { status: "failed", stage },
        rejection ? { pushRejected: rejection } : { summary: problem },
      );
      if (!spec.isReadOnly) await this.#keepOffBranch().catch(({ message }) => log.line(`== ${message}`));
    }
    if (result.status !== "done") delete result.question;
    return { ...result, summary: [...this.#notes, result.summary].filter(Boolean).join("\n\n") };
  }

  async #deliver(): Promise<void> {
    const { spec, agent, stop } = this.#job;
    const result = this.#result;
    for (;;) {
      const work = await this.#commit();
      if (work === null) return this.#keepOffBranch();
      const hasWork = result.pushed || (await this.#branch.isPastStart(work));
      const next = hasWork ? await this.#verifyAndPush(work) : await this.#verifyEarlierWork();
      if (next === "hold-back") return this.#keepOffBranch();
      if (next === "settled") break;
      const message = aboutFailedVerify(spec, result.verifyOutput ?? "", VERIFY_REPAIRS - this.#sentBack.length);
      await this.#letAgentWork(() => agent.carryOn(stop, message));
    }
    if (isFinished(result)) await this.#checkpoints.clear();
    const setAside = await this.#job.workTree.setAside();
    const rest = await snapshotOf(this.#branch.pushed ?? "HEAD", setAside);
    if (setAside.length > 0) await this.#keepOffBranch(rest);
    else if (!isFinished(result) && result.pushed) await this.#checkpoints.save(rest, this.#why());
  }

  /** Null if conflicts are left, and then nothing is committed. */
  async #commit(): Promise<string | null> {
    const { spec, broker, log, agent, workTree, stop } = this.#job;
    const result = this.#result;
    const left = await workTree.conflicts();
    if (left.length > 0 && this.#maySendBack()) {
      log.line(`== Asking the agent to resolve the conflicts in ${left.join(", ")}`);
      await this.#letAgentWork(() => agent.carryOn(stop, aboutConflicts(left)));
    }
    result.pushed = await this.#branch.hasAgentPushed();
    const wasRebasing = await workTree.recover();
    await this.#branch.returnIfLeft();
    await repairLockFiles(broker, spec.registries);

    const conflicts = await workTree.conflicts();
    // An abandoned rebase leaves whole commits, but not the ones that the agent meant to hand in.
    if ((wasRebasing || conflicts.length > 0) && isFinished(result)) Object.assign(result, stoppedBy("conflict"));
    if (conflicts.length > 0) {
      log.line(`== Nothing is committed, because conflicts are left in ${conflicts.join(", ")}`);
      return null;
    }
    const title = isFinished(result) && this.#sentBack.length === 0 && result.pullRequest?.title.trim();
    const { commit, dropped } = await workTree.commit((changes) => title || commitTitle(changes, isFinished(result)));
    this.#reportDropped(dropped, "Nothing inside another repository can be pushed");
    return commit;
  }

  /** Starts over if somebody pushes meanwhile, so that what is verified is what is pushed. */
  async #verifyAndPush(work: string): Promise<"settled" | "send-back" | "hold-back"> {
    const { spec, log } = this.#job;
    const [result, branch] = [this.#result, this.#branch];
    for (let attempt = 1; ; attempt++) {
      const { tip, commit, isApplied, note } = await branch.land(work);
      if (commit === tip && !result.pushed) return this.#verifyEarlierWork();
      if (note) log.line(`== ${note}`);
      if (!isApplied) this.#setVerified(null);
      else if (spec.verify && isFinished(result) && (await this.#verify(commit)) === "send-back") {
        if (note) this.#notes.add(note);
        return "send-back";
      }
      if (commit === tip) return "settled";
      if (spec.hasReadyPull && !isFinished(result)) return "hold-back";
      log.line(`== Pushing ${commit} to ${spec.branch}`);
      this.#job.broker.reportStage("push");
      try {
        Object.assign(result, await branch.push(commit, tip, isFinished(result)), { pushed: true });
      } catch (error) {
        if (isRefusedAsUnfinished(error as Error)) return "hold-back";
        if (attempt === PUSH_ATTEMPTS || (await branch.fetchTip().catch(() => tip)) === tip) throw error;
        continue;
      }
      if (note) this.#notes.add(note);
      if (!isApplied) result.unapplied = true;
      if (result.leftOut) await this.#checkpoints.logPatch(await snapshotOf(commit), branch.pushed);
      return "settled";
    }
  }

  /** An agent that finishes with nothing to add makes a draft ready, so what is on the branch must pass. */
  async #verifyEarlierWork(): Promise<"settled" | "send-back"> {
    if (!this.#job.spec.verify || !this.#branch.carriesOn || !isFinished(this.#result)) return "settled";
    const tip = await this.#branch.fetchTip();
    return tip && (await this.#verify(tip)) === "send-back" ? "send-back" : "settled";
  }

  async #verify(commit: string): Promise<"send-back" | "go-on"> {
    const { spec, broker, log, workTree, stop } = this.#job;
    log.line("== Verifying");
    this.#job.broker.reportStage("verify");
    const setAside = await workTree.setAside();
    const { passed, output } = await workTree.checking(commit, () =>
      this.#checkpoints.during(
        () => runVerify(spec, broker, log, stop),
        // Not the work tree, which `verify` writes to.
        () => snapshotOf(commit, setAside),
      ),
    );
    if (!passed && stop.aborted) {
      Object.assign(this.#result, interruptedBy(stop));
      this.#setVerified(null);
      return "go-on";
    }
    this.#setVerified(passed, output);
    if (passed === null)
      this.#notes.add("`verify` could not be run, so this work is unchecked. The job's log says why.");
    const hasChances = this.#sentBack.length < VERIFY_REPAIRS && !this.#sentBack.includes(commit);
    if (passed !== false || !hasChances || !this.#maySendBack()) return "go-on";
    this.#sentBack.push(commit);
    log.line(`== Showing the agent why verify failed (${this.#sentBack.length} of ${VERIFY_REPAIRS})`);
    return "send-back";
  }

  #setVerified(verified: boolean | null, output = ""): void {
    Object.assign(this.#result, { verified, verifyOutput: verified === false ? output : undefined });
  }

  #maySendBack(): boolean {
    return isFinished(this.#result) && this.#job.agent.canCarryOn && !this.#job.stop.aborted;
  }

  async #letAgentWork(work: () => Promise<Ending>): Promise<void> {
    this.#record(await this.#checkpoints.during(work, () => this.#job.workTree.snapshot()));
  }

  #record(ending: Ending): void {
    const { spec, log } = this.#job;
    const requests = collectRequests(spec.maxFollowUps, (problem) => log.line(`== ${problem}`));
    Object.assign(this.#result, ending, requests);
    if (!isFinished(this.#result)) log.line(`== The agent did not finish (${this.#why()}). ${ending.summary}`);
  }

  #why(): string {
    const { status, stoppedBy, pushRejected } = this.#result;
    if (pushRejected && status === "failed") return "the forge rejected the push";
    if (isFinished(this.#result)) return "it finished without taking up what it had stashed";
    return status === "done" ? "it asked a question" : [status, stoppedBy].filter(Boolean).join(": ");
  }

  async #keepOffBranch(given?: Snapshot): Promise<void> {
    const snapshot = given ?? (await this.#job.workTree.snapshot());
    const kept = await this.#checkpoints.save(snapshot, this.#why());
    if (kept === "saved") this.#result.checkpointed = true;
    if (kept === "saved" && this.#checkpoints.leftOut.length > 0) {
      this.#result.leftOut ??= this.#checkpoints.leftOut;
      await this.#checkpoints.logPatch(snapshot);
    }
    if (kept !== "refused") return;
    for (const commit of snapshot.setAside) await this.#checkpoints.logPatch(await snapshotOf(commit));
    this.#notes.add(
      (await this.#checkpoints.logPatch(snapshot))
        ? "The work could not be kept on the forge. It is in the job's log, as a patch."
        : "The work could not be kept on the forge, and is too large for the job's log.",
    );
  }

  #reportDropped(paths: string[], why: string): void {
    if (paths.length === 0) return;
    const dropped = [...new Set([...(this.#result.droppedEdits ?? []), ...paths])].slice(0, MAX_PATHS);
    this.#result.droppedEdits = dropped;
    this.#job.log.line(`== ${why}, so the changes to these files are dropped: ${dropped.join(", ")}`);
  }
}
