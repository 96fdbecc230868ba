import type { JobResult, JobSpec } from "../../../shared/jobs/protocol.ts";
import { Branch } from "./branch.ts";
import type { Broker } from "./broker.ts";
import { checkOut, completeWorkspace, forbidPushes } from "./checkout.ts";
import { writeJobFiles } from "./job-files.ts";
import { clip, type Log } from "./log.ts";
import { pointNpmAtBroker, repairLockFiles } from "./npm.ts";
import { installPackages } from "./packages.ts";
import { collectRequests } from "./requests.ts";
import { nothingDone } from "./result.ts";
import { runCommand } from "./shell.ts";
import { verifyApart } from "./verify-apart.ts";
import { WorkTree } from "./work-tree.ts";

/** Kept back from the job's time for the push and the result. */
const WRAP_UP_SECONDS = 60;
const PUSH_ATTEMPTS = 3;

/** Never throws: a failure is a result too. */
export async function runJob(spec: JobSpec, broker: Broker, log: Log): Promise<JobResult> {
  const workSeconds = spec.secondsLeft - Math.min(WRAP_UP_SECONDS, spec.secondsLeft / 3);
  const timeIsUp = AbortSignal.timeout(Math.max(0, Math.round(workSeconds * 1000)));
  const result = nothingDone();
  const branch = new Branch(spec);

  /** Starts over if somebody pushes meanwhile, so that what is verified is what is pushed. */
  async function verifyAndPush(work: string, workTree: WorkTree): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      const { tip, commit, isApplied, note } = await branch.land(work);
      if (commit === tip && !result.pushed) return;
      if (note) log.line(`== ${note}`);
      if (!isApplied) result.verified = null;
      else if (spec.verify && result.status === "done") {
        log.line("== Verifying");
        await workTree.moveTo(commit);
        result.verified = await (spec.verifySecrets === "given"
          ? verifyApart(broker, log, timeIsUp)
          : runCommand(spec.verify, log, timeIsUp));
        if (!result.verified && timeIsUp.aborted) result.status = "timed-out";
      }
      if (commit === tip) return;
      log.line(`== Pushing ${commit} to ${spec.branch}`);
      try {
        await branch.push(commit);
        Object.assign(result, { pushed: true, summary: [note, result.summary].filter(Boolean).join("\n\n") });
        return;
      } catch (error) {
        if (attempt === PUSH_ATTEMPTS || (await branch.fetchTip().catch(() => tip)) === tip) throw error;
      }
    }
  }

  let stage: JobResult["stage"] = "checkout";
  try {
    log.line(`== Checking out ${spec.repository} at ${spec.checkout.sha}`);
    const [, { prepareAgent }] = await Promise.all([checkOut(spec, broker), import("./agent.ts")]);
    const workspaceNotes = await completeWorkspace(spec, broker);
    for (const note of workspaceNotes) log.line(`== ${note}`);
    const workTree = new WorkTree();
    pointNpmAtBroker(broker, spec.registries);

    // Before `setup`, which may run a pull request's code, and that could rewrite the files.
    stage = "agent";
    writeJobFiles(spec);
    if (spec.packages.length > 0) {
      log.line(`== Installing ${spec.packages.join(", ")}`);
      await installPackages(spec.packages, timeIsUp);
    }
    const agent = await prepareAgent({ ...spec, workspaceNotes }, broker, log);
    if (agent.isReadOnly) await forbidPushes();

    stage = "setup";
    if (spec.setup) {
      log.line("== Setting up");
      if (!(await runCommand(spec.setup, log, timeIsUp))) {
        if (timeIsUp.aborted) return { ...result, status: "timed-out", summary: "Time ran out during setup." };
        throw new Error("The setup command failed, so no model was called. Its output is in the job's log.");
      }
      await workTree.hideProductsOfSetup();
    }

    stage = "agent";
    const name = "flow" in spec.work ? `the flow "${spec.work.flow}"` : `/${spec.work.command}`;
    log.line(`== Running ${name} with ${spec.model.id}`);
    Object.assign(
      result,
      await agent.run(timeIsUp),
      collectRequests(spec.maxFollowUps, (problem) => log.line(`== ${problem}`)),
    );
    if (result.status !== "done") log.line(`== The agent did not finish (${result.status}). ${result.summary}`);

    // However the agent ended, its work has been paid for, so it is kept.
    if (!agent.isReadOnly) {
      stage = "push";
      result.pushed = await branch.hasAgentPushed();
      await workTree.recover();
      await branch.returnIfLeft();
      await repairLockFiles(broker, spec.registries);
      const work = await workTree.commit(commitMessage(result));
      if (result.pushed || (await branch.isPastStart(work))) await verifyAndPush(work, workTree);
    }
    if (result.status !== "done") return { ...result, followUps: [] };
    await agent.saveTranscript();
    return result;
  } catch (error) {
    const summary = clip((error as Error).message, 2000);
    log.line(`== Failed at ${stage}. ${summary}`);
    return { ...result, status: "failed", stage, summary, followUps: [] };
  }
}

function commitMessage({ status, pullRequest }: JobResult): string {
  return status === "done"
    ? pullRequest?.title.trim() || "Apply the agent's changes"
    : "Keep the agent's unfinished work";
}
