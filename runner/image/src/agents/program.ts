// Runs an agent that is a program of its own: one process for each message, which prints its events as lines of JSON.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import type { Turn } from "../../../../shared/jobs/protocol.ts";
import { fetchImages, type Image } from "../images.ts";
import { clip } from "../log.ts";
import { WORKSPACE } from "../paths.ts";
import { type Flow, promptFor } from "../prompt.ts";
import type { Ending } from "../result.ts";
import { Steering } from "../steering.ts";
import { Transcripts } from "../transcripts.ts";
import { type Activity, endingOf, logLine, type Outcome } from "./activity.ts";
import type { Agent, AgentJob } from "./agent.ts";

/** For a program that is told to stop, to end the commands that it started. */
const STOP_PATIENCE_MS = 3000;
const LAST_OUTPUT_MS = 200;
const ERROR_CHARACTERS = 2000;

export interface Message {
  text: string;
  images: Image[];
}

export interface Invocation {
  path: string;
  args: string[];
  env: NodeJS.ProcessEnv;
  /** For its stdin. */
  input: string;
}

export interface Program {
  /** The first message opens the conversation, and each later one carries it on. Settings are written anew each time. */
  start(message: Message): Invocation;
  /** What one line of its output means. The last `Outcome` stands. */
  read(event: unknown): (Activity | Outcome)[];
  /**
   * The input that gives it a message while it works. Its stdin then stays open until its first `Outcome`.
   * Without this, new comments wait until it has finished.
   */
  interject?(text: string): string;
  /** Without this it does not resume. */
  memory?: {
    version: string;
    contextTokens: number;
    /** The next `start` opens a new conversation, after these turns. */
    begin(earlier: Turn[]): void;
    /** This job's own turns so far. */
    turns(): Turn[];
  };
}

export async function agentOf(program: Program, flow: Flow, job: AgentJob): Promise<Agent> {
  const { spec, broker, log } = job;
  const { memory } = program;
  const steering = new Steering(job);
  const transcripts = spec.resume && memory ? new Transcripts(job, memory.version) : null;
  const [images] = await Promise.all([fetchImages(spec, broker, log), transcripts?.load(memory?.contextTokens ?? 0)]);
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
      outcome = await runOnce(program, message, { stop, steering, note });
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

interface Watch {
  stop: AbortSignal;
  steering: Steering;
  note(activity: Activity): void;
}

async function runOnce(program: Program, message: Message, { stop, steering, note }: Watch): Promise<Outcome> {
  const { path, args, env, input } = program.start(message);
  const child = spawn(path, args, { cwd: WORKSPACE, env, detached: true });
  // A program that has ended takes no input, and its exit says why.
  child.stdin.on("error", () => {}).write(input);
  if (!program.interject) child.stdin.end();

  let errors = "";
  child.stderr.setEncoding("utf8").on("data", (text) => {
    errors = (errors + text).slice(-ERROR_CHARACTERS);
  });

  let outcome: Outcome | undefined;
  /** In order, and before stdin is closed. */
  let writing = Promise.resolve();
  async function passOnComments(): Promise<void> {
    if (!program.interject || outcome) return;
    for (const text of await steering.newMessages()) child.stdin.write(program.interject(text));
  }
  const lines = createInterface({ input: child.stdout }).on("line", (line) => {
    for (const event of eventsIn(line, program)) {
      if (event.kind === "finished" || event.kind === "failed") {
        outcome = event;
        writing = writing.then(() => void child.stdin.end());
      } else {
        note(event);
        if (event.kind === "tool" || event.kind === "output") writing = writing.then(passOnComments);
      }
    }
  });
  const allRead = once(lines, "close");

  const signal = (name: NodeJS.Signals) => {
    if (child.pid && child.exitCode === null && child.signalCode === null) process.kill(-child.pid, name);
  };
  const end = () => {
    signal("SIGTERM");
    setTimeout(signal, STOP_PATIENCE_MS, "SIGKILL").unref();
  };
  stop.addEventListener("abort", end);
  const [code, killedBy] = await once(child, "exit").finally(() => stop.removeEventListener("abort", end));
  // A server that it left running may hold its output open for good.
  await Promise.race([allRead, sleep(LAST_OUTPUT_MS)]);
  const how = killedBy ?? `status ${code}`;
  return outcome ?? { kind: "failed", problem: `The agent ended with ${how} and no answer. ${errors.trim()}`.trim() };
}

/** A line that is not understood is shown, and ends nothing. */
function eventsIn(line: string, program: Program): (Activity | Outcome)[] {
  try {
    return program.read(JSON.parse(line));
  } catch {
    return [{ kind: "output", text: clip(line, 300) }];
  }
}
