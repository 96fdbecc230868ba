// Drives Claude Code: `claude -p`, with lines of JSON both ways.

import { randomUUID } from "node:crypto";
import { mkdtempSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import type { Turn } from "../../../../../shared/jobs/protocol.ts";
import { writeWithFolders } from "../../job-files.ts";
import { type Agent, type AgentJob, type Driver, notInstalled } from "../agent.ts";
import { brief } from "../briefing.ts";
import { serveTools } from "../conversation.ts";
import { agentOf, type Command, type Program, type Running, startProgram } from "../program.ts";
import { type Event, inputLine, readEvent, sessionFile, systemLine, turnsIn } from "./events.ts";
import { argumentsFor, environmentFor, restoreEnvironment } from "./settings.ts";

const CONVENTIONS = { contextFiles: ["CLAUDE.md", "AGENTS.md"], skills: ".claude/skills" };
/** The least that any of its models has. */
const CONTEXT_TOKENS = 200_000;

export async function prepareAgent(job: AgentJob): Promise<Agent> {
  return prepare(job, new Session(job, []));
}

export async function startEarly(job: AgentJob): Promise<Driver> {
  const session = new Session(job, []);
  await serveTools(job);
  session.startAhead();
  return { prepareAgent: (ready) => prepare(ready, session) };
}

async function prepare(job: AgentJob, first: Session): Promise<Agent> {
  const { system, flow } = await brief(job.spec, CONVENTIONS);
  let session = first;
  let turns: Turn[] = [];
  const program: Program = {
    start: (message) => ({ ...session.start(), input: systemLine(system) + inputLine(message) }),
    read(event) {
      turns.push(...turnsIn(event as Event, turns));
      return readEvent(event as Event);
    },
    interject: (text) => inputLine({ text, images: [] }),
    memory: {
      version: first.installed.version,
      contextTokens: CONTEXT_TOKENS,
      begin(earlier) {
        // Earlier turns must be in their file when the program starts.
        if (earlier.length === 0 && session.isStartedAhead) return;
        session.abandon();
        [session, turns] = [new Session(job, earlier), []];
      },
      turns: () => turns,
    },
  };
  return agentOf(program, flow, job);
}

/** The package's own `claude` is a stub until an install script has run, and none does. */
function findInstalled(): { path: string; version: string } {
  const require = createRequire(import.meta.url);
  const name = `@anthropic-ai/claude-code-linux-${process.arch}`;
  try {
    return { path: require.resolve(`${name}/claude`), version: require(`${name}/package.json`).version };
  } catch {
    throw notInstalled("claude-code");
  }
}

/** One conversation, which each run of the program carries on. */
class Session {
  readonly installed = findInstalled();
  readonly #id = randomUUID();
  readonly #job: AgentJob;
  readonly #earlier: Turn[];
  #folder: string | null = null;
  #ahead: Running | null = null;

  constructor(job: AgentJob, earlier: Turn[]) {
    this.#job = job;
    this.#earlier = earlier;
  }

  startAhead(): void {
    this.#ahead = this.start();
  }

  get isStartedAhead(): boolean {
    return this.#ahead !== null;
  }

  abandon(): void {
    this.#ahead?.end();
  }

  start(): Running {
    const running = this.#ahead ?? startProgram(this.#command());
    this.#ahead = null;
    return running;
  }

  #command(): Command {
    const isResumed = this.#folder !== null || this.#earlier.length > 0;
    if (!this.#folder) {
      // A new folder, made after any `setup`, holds nothing that the repository's code put there.
      this.#folder = mkdtempSync("/tmp/claude-code-");
      const file = join(this.#folder, "projects/-workspace", `${this.#id}.jsonl`);
      if (isResumed) writeWithFolders(file, sessionFile(this.#earlier, this.#id));
    }
    const envFile = join(this.#folder, "commands.sh");
    writeWithFolders(envFile, restoreEnvironment(process.env));
    return {
      path: this.installed.path,
      args: [...argumentsFor(this.#job.spec), `${isResumed ? "--resume" : "--session-id"}=${this.#id}`],
      env: { ...environmentFor(this.#job, process.env), CLAUDE_CONFIG_DIR: this.#folder, CLAUDE_ENV_FILE: envFile },
    };
  }
}
