// Drives pi, which is a library and runs in the job's own process.

import { once } from "node:events";
import type { AssistantMessage, ImageContent } from "@earendil-works/pi-ai";
import type { AgentSession } from "@earendil-works/pi-coding-agent";
import type { JobSpec } from "../../../../../shared/jobs/protocol.ts";
import type { Broker } from "../../broker.ts";
import { fetchImages, type Image } from "../../images.ts";
import { clip } from "../../log.ts";
import { WORKSPACE } from "../../paths.ts";
import { promptFor } from "../../prompt.ts";
import type { Ending } from "../../result.ts";
import { Steering } from "../../steering.ts";
import { Transcripts } from "../../transcripts.ts";
import { logLine } from "../activity.ts";
import type { Agent, AgentJob } from "../agent.ts";
import { startExtensions } from "./extensions.ts";
import { connectModel } from "./model.ts";
import { installPackages } from "./packages.ts";
import { activityOf, endingAfter } from "./replies.ts";
import { AGENT_FOLDER, extractOwnFiles, loadResources, readFlow, skippedExtensions } from "./resources.ts";
import { pi } from "./sdk.ts";
import { SETTINGS } from "./settings.ts";
import { listenForComments } from "./steering.ts";
import { customTools } from "./tools.ts";
import { readTranscript, sendEarlierTurns, turnsOf } from "./turns.ts";

export async function prepareAgent(job: AgentJob): Promise<Agent> {
  const { spec, broker, log, timeIsUp } = job;
  if (spec.packages.length > 0) {
    log.line(`== Installing ${spec.packages.join(", ")}`);
    await installPackages(spec.packages, timeIsUp);
  }
  const [skipped] = await Promise.all([skippedExtensions(spec), extractOwnFiles(spec)]);
  for (const notice of skipped) log.line(`== ${notice}`);
  const session = await createSession(spec, broker);
  const replies: AssistantMessage[] = [];
  session.subscribe((event) => {
    if (event.type === "message_end" && event.message.role === "assistant") replies.push(event.message);
    const activity = activityOf(event);
    const line = activity && logLine(activity);
    if (line) log.line(line);
  });
  listenForComments(session, new Steering(job));
  const extensions = await startExtensions(session, log);
  const work = "flow" in spec.work ? readFlow(session.resourceLoader, spec, spec.work.flow) : spec.work;
  if ("command" in work) extensions.requireCommand(work.command);
  const transcripts = spec.resume ? new Transcripts(job, pi.VERSION) : null;
  if (transcripts) sendEarlierTurns(session, () => transcripts.earlier);
  await transcripts?.load(session.model?.contextWindow ?? 0, readTranscript);
  const fetched = await fetchImages(spec, broker, log);
  const images = session.model?.input.includes("image") ? (await Promise.all(fetched.map(fitImage))).flat() : [];

  async function runFlow(prompt: string): Promise<undefined> {
    const start = () => session.prompt(prompt, { expandPromptTemplates: false, images });
    await start();
    const refusal = replies.length === 1 && replies[0]?.stopReason === "error" && replies[0].errorMessage;
    const asked = session.getUserMessagesForForking()[0];
    if (!refusal || !asked || !transcripts?.giveUpAfter(refusal)) return;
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
    if (stop.aborted) return endingAfter(replies, stop);
    broker.reportStage("agent");
    // A command's own code does not hear an abort, so it is not waited for.
    const ending = await Promise.race([start(), once(stop, "abort").then(() => undefined)]);
    await session.abort();
    return ending ?? endingAfter(replies, stop);
  }

  async function saveTranscript(): Promise<void> {
    if (replies.some(({ stopReason }) => stopReason !== "error" && stopReason !== "aborted"))
      await transcripts?.save(turnsOf(pi.convertToLlm(session.sessionManager.buildSessionContext().messages)));
  }

  return {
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

/** This decodes it too. A provider would refuse the whole call for one image that is broken or too large. */
async function fitImage({ type, base64 }: Image): Promise<ImageContent[]> {
  const fitted = await pi.resizeImage(Buffer.from(base64, "base64"), type).catch(() => null);
  return fitted ? [{ type: "image", data: fitted.data, mimeType: fitted.mimeType }] : [];
}

async function createSession(spec: JobSpec, broker: Broker): Promise<AgentSession> {
  const settingsManager = pi.SettingsManager.inMemory(SETTINGS, { projectTrusted: false });
  const { session } = await pi.createAgentSession({
    ...(await connectModel(spec.model, broker)),
    cwd: WORKSPACE,
    agentDir: AGENT_FOLDER,
    settingsManager,
    resourceLoader: await loadResources(spec, settingsManager),
    sessionManager: pi.SessionManager.inMemory(WORKSPACE),
    customTools: customTools(spec.maxFollowUps),
  });
  return session;
}
