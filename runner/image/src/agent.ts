import { once } from "node:events";
import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { AgentSession } from "@earendil-works/pi-coding-agent";
import type { JobSpec } from "../../../shared/jobs/protocol.ts";
import type { Broker } from "./broker.ts";
import { EarlierTurns } from "./earlier-turns.ts";
import { startExtensions } from "./extensions.ts";
import { fetchImages } from "./images.ts";
import { clip, type Log } from "./log.ts";
import { connectModel } from "./model.ts";
import { AGENT_FOLDER, WORKSPACE } from "./paths.ts";
import { pi } from "./pi.ts";
import { promptFor } from "./prompt.ts";
import { describe, endingOf } from "./replies.ts";
import { loadResources, readFlow } from "./resources.ts";
import type { Ending } from "./result.ts";
import { listenForComments } from "./steering.ts";
import { requestTools } from "./tools.ts";
import { skippedExtensions } from "./trusted-files.ts";

export interface Agent {
  isReadOnly: boolean;
  /** An extension's command is given no further message: it may never have meant to call a model. */
  canCarryOn: boolean;
  /** `notes` are our own words, and go before the task. */
  run(stop: AbortSignal, notes: string[]): Promise<Ending>;
  /** After `run`, in the same conversation. */
  carryOn(stop: AbortSignal, message: string): Promise<Ending>;
  saveTranscript(): Promise<void>;
  /** Saves the transcript too. */
  close(): Promise<void>;
}

/** Reads everything that instructs the agent into memory. No model is called until `run`. */
export async function prepareAgent(spec: JobSpec, broker: Broker, log: Log): Promise<Agent> {
  for (const notice of await skippedExtensions(spec)) log.line(`== ${notice}`);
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
  const fetched = await fetchImages(spec, broker, log);
  const images = session.model?.input.includes("image") ? fetched : [];

  async function runFlow(prompt: string): Promise<undefined> {
    const start = () => session.prompt(prompt, { expandPromptTemplates: false, images });
    await start();
    // A job that gets no reply leaves the transcript as it was, so one that the model refuses would fail every later job.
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

  async function runUntil(stop: AbortSignal, start: () => Promise<Ending | undefined>): Promise<Ending> {
    if (stop.aborted) return endingOf(replies, stop);
    broker.reportStage("agent");
    // A command's own code does not hear an abort, so it is not waited for.
    const ending = await Promise.race([start(), once(stop, "abort").then(() => undefined)]);
    await session.abort();
    return ending ?? endingOf(replies, stop);
  }

  async function saveTranscript(): Promise<void> {
    if (replies.some(({ stopReason }) => stopReason !== "error" && stopReason !== "aborted"))
      await earlier?.saveWithThisRun();
  }

  return {
    isReadOnly: spec.isReadOnly,
    canCarryOn: !("command" in work),
    run: (stop, notes) =>
      runUntil(stop, () =>
        "command" in work ? runCommand(work.command) : runFlow([...notes, promptFor(spec, work)].join("\n\n")),
      ),
    carryOn: (stop, message) =>
      runUntil(stop, async () => {
        await session.prompt(message, { expandPromptTemplates: false });
      }),
    saveTranscript,
    close() {
      session.dispose();
      return saveTranscript();
    },
  };
}

async function createSession(spec: JobSpec, broker: Broker): Promise<AgentSession> {
  const settingsManager = pi.SettingsManager.inMemory(
    {
      // The pauses add up to seven minutes, which outlasts a restart of the gateway. The broker decides what is sent again.
      retry: { enabled: true, maxRetries: 44, baseDelayMs: 2500, maxAgentDelayMs: 10_000, provider: { maxRetries: 0 } },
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
    settingsManager,
    resourceLoader: await loadResources(spec, settingsManager),
    sessionManager: pi.SessionManager.inMemory(WORKSPACE),
    customTools: requestTools(spec.maxFollowUps),
  });
  return session;
}
