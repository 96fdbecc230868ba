// Drives Claude Code: `claude -p`, with lines of JSON both ways.

import { randomUUID } from "node:crypto";
import { mkdtempSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import type { Turn } from "../../../../../shared/jobs/protocol.ts";
import { writeWithFolders } from "../../job-files.ts";
import { type Agent, type AgentJob, notInstalled } from "../agent.ts";
import { brief } from "../briefing.ts";
import type { Message } from "../conversation.ts";
import { agentOf, type Invocation, type Program } from "../program.ts";
import { type Event, inputLine, readEvent, sessionFile, turnsIn } from "./events.ts";
import { argumentsFor, environmentFor, restoreEnvironment } from "./settings.ts";

const CONVENTIONS = { contextFiles: ["CLAUDE.md", "AGENTS.md"], skills: ".claude/skills" };
/** The least that any of its models has. */
const CONTEXT_TOKENS = 200_000;

export async function prepareAgent(job: AgentJob): Promise<Agent> {
  const installed = findInstalled();
  const { system, flow } = await brief(job.spec, CONVENTIONS);
  return agentOf(claudeCode(job, system, installed), flow, job);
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

function claudeCode(job: AgentJob, system: string, { path, version }: ReturnType<typeof findInstalled>): Program {
  let session: { id: string; folder: string } | null = null;
  let earlier: Turn[] = [];
  let turns: Turn[] = [];

  function start(message: Message): Invocation {
    const isResumed = session !== null || earlier.length > 0;
    if (!session) {
      // A new folder, made after `setup`, holds nothing that the repository's code put there.
      session = { id: randomUUID(), folder: mkdtempSync("/tmp/claude-code-") };
      const file = join(session.folder, "projects/-workspace", `${session.id}.jsonl`);
      if (isResumed) writeWithFolders(file, sessionFile(earlier, session.id));
    }
    const { id, folder } = session;
    const [systemFile, envFile] = [join(folder, "system.md"), join(folder, "commands.sh")];
    writeWithFolders(systemFile, system);
    writeWithFolders(envFile, restoreEnvironment(process.env));
    return {
      path,
      args: [...argumentsFor(job.spec, systemFile), `${isResumed ? "--resume" : "--session-id"}=${id}`],
      env: { ...environmentFor(job, process.env), CLAUDE_CONFIG_DIR: folder, CLAUDE_ENV_FILE: envFile },
      input: inputLine(message),
    };
  }

  return {
    start,
    read(event) {
      turns.push(...turnsIn(event as Event, turns));
      return readEvent(event as Event);
    },
    interject: (text) => inputLine({ text, images: [] }),
    memory: {
      version,
      contextTokens: CONTEXT_TOKENS,
      begin(given) {
        [session, earlier, turns] = [null, given, []];
      },
      turns: () => turns,
    },
  };
}
