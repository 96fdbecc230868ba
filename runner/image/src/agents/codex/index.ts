// Drives Codex, through its app server.

import { createRequire } from "node:module";
import type { Turn } from "../../../../../shared/jobs/protocol.ts";
import { type Agent, type AgentJob, notInstalled } from "../agent.ts";
import { brief } from "../briefing.ts";
import { agentIn, type Conversation } from "../conversation.ts";
import { Thread } from "./thread.ts";

const CONVENTIONS = { contextFiles: ["AGENTS.override.md", "AGENTS.md", "CLAUDE.md"], skills: ".agents/skills" };
/** The least that any of its models has. */
const CONTEXT_TOKENS = 272_000;

export async function prepareAgent(job: AgentJob): Promise<Agent> {
  const { path, version } = findInstalled();
  const { system, flow } = await brief(job.spec, CONVENTIONS);
  let thread: Thread | null = null;
  let earlier: Turn[] = [];
  const conversation: Conversation = {
    send(message, watch) {
      thread ??= new Thread(path, job, system, earlier);
      return thread.send(message, watch);
    },
    memory: {
      version,
      contextTokens: CONTEXT_TOKENS,
      begin(given) {
        void thread?.end();
        [thread, earlier] = [null, given];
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
