// One job, from its checkout to its result. What becomes of the agent's work is in `hand-in.ts`.

import type { JobResult, JobSpec } from "../../../shared/jobs/protocol.ts";
import { type AgentJob, type Driver, loadDriver } from "./agents/agent.ts";
import type { Broker } from "./broker.ts";
import { checkOut, completeWorkspace, forbidPushes } from "./checkout.ts";
import { HandIn } from "./hand-in.ts";
import { writeJobFiles } from "./job-files.ts";
import { clip, type Log } from "./log.ts";
import { pointNpmAtBroker } from "./npm.ts";
import { BASE_REF } from "./paths.ts";
import { isFinished, nothingDone, stoppedBy } from "./result.ts";
import { runCommand } from "./shell.ts";
import { WorkTree } from "./work-tree.ts";

/** Kept back from the job's time for the push and the result. */
const WRAP_UP_SECONDS = 60;

/** Never throws: a failure is a result too. */
export async function runJob(spec: JobSpec, broker: Broker, log: Log): Promise<JobResult> {
  const workSeconds = spec.secondsLeft - Math.min(WRAP_UP_SECONDS, spec.secondsLeft / 3);
  const timeIsUp = AbortSignal.timeout(Math.max(0, Math.round(workSeconds * 1000)));

  let stage: JobResult["stage"] = "checkout";
  try {
    log.line(`== Checking out ${spec.repository} at ${spec.checkout.sha}`);
    Object.assign(process.env, spec.env);
    pointNpmAtBroker(broker, spec.registries);
    const [, { prepareAgent }] = await Promise.all([
      checkOut(spec, broker),
      driverFor({ spec, broker, log, timeIsUp }),
    ]);
    const workspaceNotes = await completeWorkspace(spec, broker);
    for (const note of workspaceNotes) log.line(`== ${note}`);
    const workTree = new WorkTree(spec.checkout.sha, [`refs/remotes/origin/${spec.defaultBranch.name}`, BASE_REF]);

    // Before `setup`, which may run a pull request's code, and that could rewrite the files.
    stage = "agent";
    writeJobFiles(spec);
    const agent = await prepareAgent({ spec: { ...spec, workspaceNotes }, broker, log, timeIsUp });
    if (spec.isReadOnly) await forbidPushes();

    stage = "setup";
    if (spec.setup) {
      log.line("== Setting up");
      broker.reportStage("setup");
      if (!(await runCommand(spec.setup, log, timeIsUp))) {
        if (timeIsUp.aborted) return { ...nothingDone(), ...stoppedBy("time"), summary: "Time ran out during setup." };
        throw new Error("The setup command failed, so no model was called. Its output is in the job's log.");
      }
      await workTree.hideProducts();
    }

    stage = "agent";
    const name = "flow" in spec.work ? `the flow "${spec.work.flow}"` : `/${spec.work.command}`;
    log.line(`== Running ${name} with ${spec.agent ?? "pi"} and ${spec.model.id}`);
    const result = await new HandIn({ spec, broker, log, agent, workTree, stop: stopSignal(timeIsUp) }).run();
    await agent.close();
    return isFinished(result) ? result : { ...result, followUps: [] };
  } catch (error) {
    const summary = clip((error as Error).message, 2000);
    log.line(`== Failed at ${stage}. ${summary}`);
    return { ...nothingDone(), status: "failed", stage, summary };
  }
}

async function driverFor(job: AgentJob): Promise<Driver> {
  const driver = await loadDriver(job.spec.agent);
  if (job.spec.setup || !driver.startEarly) return driver;
  // Whatever is wrong shows again in `prepareAgent`, where it is reported as the agent's.
  return driver.startEarly(job).catch(() => driver);
}

/** Until this is called SIGTERM just ends the program, and a job that has called no model is offered again. */
function stopSignal(timeIsUp: AbortSignal): AbortSignal {
  const shutdown = new AbortController();
  process.on("SIGTERM", () => shutdown.abort("shutdown"));
  return AbortSignal.any([timeIsUp, shutdown.signal]);
}
