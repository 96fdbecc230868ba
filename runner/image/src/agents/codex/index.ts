// Drives Codex, through its app server.

import { createRequire } from "node:module";
import type { Turn } from "../../../../../shared/jobs/protocol.ts";
import { type Agent, type AgentJob, type Driver, notInstalled } from "../agent.ts";
import { brief } from "../briefing.ts";
import { agentIn, type Conversation } from "../conversation.ts";
import { Thread } from "./thread.ts";

const CONVENTIONS = { contextFiles: ["AGENTS.override.md", "AGENTS.md", "CLAUDE.md"], skills: ".agents/skills" };
/** The least that any of its models has. */
const CONTEXT_TOKENS = 272_000;

export const prepareAgent = (job: AgentJob) => prepare(job, null);

export async function startEarly(job: AgentJob): Promise<Driver> {
  const thread = new Thread(findInstalled().path, job);
  return { prepareAgent: (ready) => prepare(ready, thread) };
}

async function prepare(job: AgentJob, started: Thread | null): Promise<Agent> {
  const { path, version } = findInstalled();
  const { system, flow } = await brief(job.spec, CONVENTIONS);
  let thread = started;
  let earlier: Turn[] = [];
  const conversation: Conversation = {
    send(message, watch) {
      thread ??= new Thread(path, job);
      thread.open(system, earlier);
      return thread.send(message, watch);
    },
    memory: {
      version,
      contextTokens: CONTEXT_TOKENS,
      begin(given) {
        earlier = given;
        if (!thread?.isOpen) return;
        void thread.end();
        thread = null;
      },
      turns: () => thread?.turns ?? [],
    },
  };
  return agentIn(conversation, flow, job);
}

/** The package's own `codex` would only start another Node to start this. */
function findInstalled(): { path: string; version: string } {
  const require = createRequire(import.meta.url);
  const target = `${process.arch === "arm64" ? "aarch64" : "x86_64"}-unknown-linux-musl`;
  try {
    const path = require.resolve(`@openai/codex-linux-${process.arch}/vendor/${target}/bin/codex`);
    return { path, version: require("@openai/codex/package.json").version };
  } catch {
    throw notInstalled("codex");
  }
}
