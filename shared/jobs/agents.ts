// The coding agents that a job can run, and what each can do. Their drivers are in runner/image/src/agents.

import type { Effort, ModelApi } from "./protocol.ts";

export const AGENT_NAMES = ["pi", "claude-code", "codex"] as const;
export type AgentName = (typeof AGENT_NAMES)[number];

/** It is in every image. */
export const DEFAULT_AGENT = "pi" satisfies AgentName;

export interface AgentTraits {
  /** Null for any. */
  api: ModelApi | null;
  /** Null for any. */
  efforts: Effort[] | null;
  /** It loads `packages` and the repository's extensions, and runs a rule's `command`. */
  hasExtensions: boolean;
}

export const AGENTS: Record<AgentName, AgentTraits> = {
  pi: { api: null, efforts: null, hasExtensions: true },
  "claude-code": {
    api: "anthropic",
    efforts: ["none", "low", "medium", "high", "xhigh", "max"],
    hasExtensions: false,
  },
  codex: { api: "responses", efforts: null, hasExtensions: false },
};

/** Those that an image has only if its build names them. In one order, so that a build finds an earlier one's layers. */
export function agentsToInstall(wanted: readonly string[]): AgentName[] {
  return AGENT_NAMES.filter((name) => name !== DEFAULT_AGENT && wanted.includes(name));
}
