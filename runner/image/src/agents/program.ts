// Runs an agent that is a program of its own, and prints its events as lines of JSON.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { clip } from "../log.ts";
import { WORKSPACE } from "../paths.ts";
import type { Flow } from "../prompt.ts";
import type { Activity, Outcome } from "./activity.ts";
import type { Agent, AgentJob } from "./agent.ts";
import { agentIn, type Conversation, type Message, type Watch } from "./conversation.ts";

/** For a program that is told to stop, to end the commands that it started. */
const STOP_PATIENCE_MS = 3000;
const LAST_OUTPUT_MS = 200;
const ERROR_CHARACTERS = 2000;

export interface Command {
  path: string;
  args: string[];
  env: NodeJS.ProcessEnv;
}

export type Running = ReturnType<typeof startProgram>;

export interface Invocation extends Running {
  /** For its stdin. */
  input: string;
}

/** One that is started anew for each message. */
export interface Program extends Pick<Conversation, "memory"> {
  /** The first message opens the conversation, and each later one carries it on. Settings are written anew each time. */
  start(message: Message): Invocation;
  /** What one line of its output means. The last `Outcome` stands. */
  read(event: unknown): (Activity | Outcome)[];
  /**
   * The input that gives it a message while it works. Its stdin then stays open until its first `Outcome`.
   * Without this, new comments wait until it has finished.
   */
  interject?(text: string): string;
}

export function agentOf(program: Program, flow: Flow, job: AgentJob): Promise<Agent> {
  return agentIn({ send: (message, watch) => runOnce(program, message, watch), memory: program.memory }, flow, job);
}

async function runOnce(program: Program, message: Message, { stop, steering, note }: Watch): Promise<Outcome> {
  let outcome: Outcome | undefined;
  /** In order, and before stdin is closed. */
  let writing = Promise.resolve();
  async function passOnComments(): Promise<void> {
    if (!program.interject || outcome) return;
    for (const text of await steering.newMessages()) stdin.write(program.interject(text));
  }

  const { input, stdin, lines, end, ended } = program.start(message);
  lines.on("line", (line) => {
    for (const event of eventsIn(line, program)) {
      if (event.kind === "finished" || event.kind === "failed") {
        outcome = event;
        writing = writing.then(() => void stdin.end());
      } else {
        note(event);
        if (event.kind === "tool" || event.kind === "output") writing = writing.then(passOnComments);
      }
    }
  });
  stdin.write(input);
  if (!program.interject) stdin.end();

  stop.addEventListener("abort", end);
  const problem = await ended.finally(() => stop.removeEventListener("abort", end));
  return outcome ?? { kind: "failed", problem };
}

/** `ended` gives what to say if the program has not answered by then. */
export function startProgram({ path, args, env }: Command) {
  const child = spawn(path, args, { cwd: WORKSPACE, env, detached: true });
  // A program that has ended takes no input, and its exit says why.
  child.stdin.on("error", () => {});
  let errors = "";
  child.stderr.setEncoding("utf8").on("data", (text) => {
    errors = (errors + text).slice(-ERROR_CHARACTERS);
  });
  const lines = createInterface({ input: child.stdout });
  const allRead = once(lines, "close");

  const signal = (name: NodeJS.Signals) => {
    if (child.pid && child.exitCode === null && child.signalCode === null) process.kill(-child.pid, name);
  };
  const end = () => {
    signal("SIGTERM");
    setTimeout(signal, STOP_PATIENCE_MS, "SIGKILL").unref();
  };
  const ended = once(child, "exit").then(async ([code, killedBy]) => {
    // A server that it left running may hold its output open for good.
    await Promise.race([allRead, sleep(LAST_OUTPUT_MS)]);
    return `The agent ended with ${killedBy ?? `status ${code}`} and no answer. ${errors.trim()}`.trim();
  });
  return { stdin: child.stdin, lines, end, ended };
}

/** A line that is not understood is shown, and ends nothing. */
function eventsIn(line: string, program: Program): (Activity | Outcome)[] {
  try {
    return program.read(JSON.parse(line));
  } catch {
    return [{ kind: "output", text: clip(line, 300) }];
  }
}
