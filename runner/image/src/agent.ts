import { once } from "node:events";
import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { AgentSession } from "@earendil-works/pi-coding-agent";
import type { JobSpec } from "../../../shared/jobs/protocol.ts";
import type { Broker } from "./broker.ts";
import { EarlierTurns } from "./earlier-turns.ts";
import { startExtensions } from "./extensions.ts";
import { clip, type Log } from "./log.ts";
import { connectModel } from "./model.ts";
import { AGENT_FOLDER, WORKSPACE } from "./paths.ts";
import { pi } from "./pi.ts";
import { promptFor } from "./prompt.ts";
import { describe, type Ending, endingOf } from "./replies.ts";
import { loadResources, readFlow } from "./resources.ts";
import { listenForComments } from "./steering.ts";
import { requestTools } from "./tools.ts";

export interface Agent {
  isReadOnly: boolean;
  run(timeIsUp: AbortSignal): Promise<Ending>;
  saveTranscript(): Promise<void>;
}

/** Reads everything that instructs the agent into memory. No model is called until `run`. */
export async function prepareAgent(spec: JobSpec, broker: Broker, log: Log): Promise<Agent> {
  const session = await createSession(spec, broker);
  const replies: AssistantMessage[] = [];
  session.subscribe((event) => {
    if (event.type === "message_end" && event.message.role === "assistant") replies.push(event.message);
    const line = describe(event);
    if (line?.trim()) log.line(line);
  });
  if (spec.event) listenForComments(session, broker, log);
  const extensions = await startExtensions(session, log);
  const work = "flow" in spec.work ? readFlow(session.resourceLoader, spec, spec.work.flow) : spec.work;
  if ("command" in work) extensions.requireCommand(work.command);
  const earlier = spec.resume ? new EarlierTurns(session, broker, log) : null;
  await earlier?.load();

  async function runFlow(prompt: string): Promise<void> {
    const start = () => session.prompt(prompt, { expandPromptTemplates: false });
    await start();
    // Only a finished job replaces a transcript, so one that the model refuses would fail every later job.
    const refusal = replies.length === 1 && replies[0]?.stopReason === "error" && replies[0].errorMessage;
    const asked = session.getUserMessagesForForking()[0];
    if (!earlier?.areInUse || !refusal || !asked) return;
    earlier.forget(`The model did not take the earlier transcript. ${refusal}`);
    await session.navigateTree(asked.entryId);
    await start();
  }

  /** Gives an ending only where the replies do not tell it. */
  async function runCommand(command: string): Promise<Ending | undefined> {
    const error = await extensions.runCommand(command);
    if (error) return { status: "failed", stage: "agent", summary: clip(`/${command} failed: ${error}`, 2000) };
    return replies.length > 0 ? undefined : { status: "done", summary: `/${command} ended without calling the model.` };
  }

  async function run(timeIsUp: AbortSignal): Promise<Ending> {
    if (timeIsUp.aborted) return endingOf([], true);
    try {
      const working = "command" in work ? runCommand(work.command) : runFlow(promptFor(spec, work));
      // A command's own code does not hear an abort, so it is not waited for.
      const ending = await Promise.race([working, once(timeIsUp, "abort").then(() => undefined)]);
      await session.abort();
      return ending ?? endingOf(replies, timeIsUp.aborted);
    } finally {
      session.dispose();
    }
  }

  return {
    isReadOnly: "isReadOnly" in work && work.isReadOnly,
    run,
    saveTranscript: async () => earlier?.saveWithThisRun(),
  };
}

async function createSession(spec: JobSpec, broker: Broker): Promise<AgentSession> {
  const settingsManager = pi.SettingsManager.inMemory(
    {
      // The pauses add up to 37 s, which outlasts a restart of the gateway. The broker meters every attempt.
      retry: { enabled: true, maxRetries: 4, baseDelayMs: 2500, provider: { maxRetries: 0 } },
      // Both would make paid calls of their own.
      compaction: { enabled: false },
      cacheWarming: "off",
    },
    { projectTrusted: false },
  );
  const { session } = await pi.createAgentSession({
    ...(await connectModel(spec.model, broker)),
    cwd: WORKSPACE,
    agentDir: AGENT_FOLDER,
    thinkingLevel: "medium",
    settingsManager,
    resourceLoader: await loadResources(spec, settingsManager),
    sessionManager: pi.SessionManager.inMemory(WORKSPACE),
    customTools: requestTools(spec.maxFollowUps),
  });
  return session;
}
