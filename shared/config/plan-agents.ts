// Holds a tenant's jobs to what their agents can do. What could only fail is refused, and what would be lost is said.

import type { Recipe } from "../domain/jobs/request.ts";
import { AGENTS, DEFAULT_AGENT } from "../jobs/agents.ts";
import { type JobProfile, type JobsPlan, jobSectionsOf } from "../jobs/plan.ts";
import type { ModelApi } from "../jobs/protocol.ts";
import { modelApiOf } from "../runtimes/index.ts";
import type { Refuse } from "./faults.ts";

const RUNTIME_KINDS: Record<ModelApi, string> = {
  anthropic: "anthropic",
  responses: "openai",
  "chat-completions": "openai-compatible",
};

const agentOf = ({ settings }: Pick<JobProfile, "settings">) => settings.agent ?? DEFAULT_AGENT;

export function checkModelFits(
  section: string,
  profile: Pick<JobProfile, "settings" | "runtime">,
  refuse: Refuse,
): void {
  const agent = agentOf(profile);
  const { api, efforts } = AGENTS[agent];
  const { runtime, effort } = profile.settings;
  if (api && api !== modelApiOf(profile.runtime)) {
    refuse(
      `${section}.agent`,
      `${agent} does not speak the API of the runtime "${runtime}".`,
      `Give it a runtime of the kind "${RUNTIME_KINDS[api]}", or use the agent "${DEFAULT_AGENT}".`,
    );
  }
  if (effort && efforts && !efforts.includes(effort))
    refuse(`${section}.effort`, `${agent} has no effort "${effort}".`, `Use one of: ${efforts.join(", ")}.`);
}

/** What `[jobs]` and its tables ask for and will not get. Each is said once for an agent. */
export function settingsLost(plan: JobsPlan): string[] {
  const lost = jobSectionsOf(plan).flatMap(([, profile]) => {
    const agent = agentOf(profile);
    const { packages, repo_context } = profile.settings;
    if (AGENTS[agent].hasExtensions) return [];
    return [
      ...(packages.length > 0 ? [`${agent} loads no packages, so its jobs run without them.`] : []),
      ...(repo_context === "all"
        ? [`${agent} runs no extensions or hooks, so for it repo_context "all" means "text".`]
        : []),
    ];
  });
  return [...new Set(lost)];
}

/** What a rule asks for and will not get from the agents of `profiles`, in words that follow the rule's name. */
export function recipeLost({ work }: Recipe, profiles: JobProfile[]): string[] {
  return [...new Set(profiles.map(agentOf))]
    .filter((agent) => "command" in work && !AGENTS[agent].hasExtensions)
    .map((agent) => `fails wherever the agent is ${agent}, which runs flows and no commands`);
}
