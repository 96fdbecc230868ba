// What a job does with an agent that runs outside this process: the task, new comments, the log and the transcript.

import type { Turn } from "../../../../shared/jobs/protocol.ts";
import { fetchImages, type Image } from "../images.ts";
import { serveRequestTools } from "../mcp-server.ts";
import { type Flow, promptFor } from "../prompt.ts";
import type { Ending } from "../result.ts";
import { Steering } from "../steering.ts";
import { Transcripts } from "../transcripts.ts";
import { type Activity, endingOf, logLine, type Outcome } from "./activity.ts";
import type { Agent, AgentJob } from "./agent.ts";

export interface Message {
  text: string;
  images: Image[];
}

export interface Watch {
  stop: AbortSignal;
  steering: Steering;
  note(activity: Activity): void;
}

export interface Conversation {
  /** Ends when the agent has done with the message. The first opens the conversation, and each later one carries it on. */
  send(message: Message, watch: Watch): Promise<Outcome>;
  /** Without this it does not resume. */
  memory?: {
    version: string;
    contextTokens: number;
    /** The next message opens a new conversation, after these turns. */
    begin(earlier: Turn[]): void;
    /** This job's own turns so far. */
    turns(): Turn[];
  };
}

let tools: Promise<unknown> | undefined;

/** An agent may connect to them as soon as it starts. */
export function serveTools({ spec }: AgentJob): Promise<unknown> {
  tools ??= serveRequestTools(spec.maxFollowUps);
  return tools;
}

export async function agentIn(conversation: Conversation, flow: Flow, job: AgentJob): Promise<Agent> {
  const { spec, broker, log } = job;
  const { memory } = conversation;
  const steering = new Steering(job);
  const transcripts = spec.resume && memory ? new Transcripts(job, memory.version) : null;
  const [images] = await Promise.all([
    fetchImages(spec, broker, log),
    transcripts?.load(memory?.contextTokens ?? 0),
    serveTools(job),
  ]);
  if (transcripts) memory?.begin(transcripts.earlier);

  let hasReplied = false;
  let lastWords = "";
  function note(activity: Activity): void {
    hasReplied ||= activity.kind === "said" || activity.kind === "tool";
    if (activity.kind === "said" && activity.text.trim()) lastWords = activity.text.trim();
    const line = logLine(activity);
    if (line) log.line(line);
  }

  async function converse(stop: AbortSignal, first: Message): Promise<Ending> {
    broker.reportStage("agent");
    let outcome: Outcome | undefined;
    for (let message = first; message.text && !stop.aborted; ) {
      outcome = await conversation.send(message, { stop, steering, note });
      const comments = outcome.kind === "finished" ? await steering.newMessages() : [];
      message = { text: comments.join("\n\n"), images: [] };
    }
    return endingOf(outcome, lastWords, stop);
  }

  async function saveTranscript(): Promise<void> {
    if (hasReplied && memory) await transcripts?.save(memory.turns());
  }

  return {
    canCarryOn: true,
    async run(stop, notes) {
      const task = { text: [...notes, promptFor(spec, flow)].join("\n\n"), images };
      const ending = await converse(stop, task);
      if (hasReplied || ending.stoppedBy !== "model" || !transcripts?.giveUpAfter(ending.summary)) return ending;
      memory?.begin([]);
      return converse(stop, task);
    },
    carryOn: (stop, text) => converse(stop, { text, images: [] }),
    saveTranscript,
    close: saveTranscript,
  };
}
