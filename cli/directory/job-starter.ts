// The files of a first deployment that runs jobs, for `init --jobs` and for the demo.

import { randomBytes } from "node:crypto";
import { stringify } from "smol-toml";
import { GATEWAY_FILE, tenantPath, triggersPath } from "../../shared/config/faults.ts";
import type { AgentName } from "../../shared/jobs/agents.ts";
import { randomKey } from "../../shared/platform/crypto.ts";
import { FORGE_SETUPS, type Repository } from "../setup/forges.ts";
import { NO_RULES, withRules } from "./edits.ts";
import { schemaLine } from "./schemas.ts";
import { ASSISTANT, copyServices, type StarterRuntime, write, writeGuidance } from "./starter.ts";

export const JOB_STARTER = { channel: "forge", venue: "office", label: "pi:fix", phrase: "@pi" };

const COMMANDS = `# setup = "npm ci"       # runs before any model call
# verify = "npm test"    # a failure goes back to the agent, and then makes the pull request a draft
`;

/** The variable that holds one of the channel's secrets. Not the forge's usual one, which is often a person's own token. */
export const forgeVariable = (key: string) => `FORGE_${key.toUpperCase()}`;

const CHAT_CHANNEL = "api";

interface Extras {
  verify?: string;
  agent?: AgentName;
  /** Adds an assistant and an HTTP channel, whose callers may send `/job`. */
  chat?: boolean;
}

/** Gives the secrets that could be made here. */
export function writeJobStarter(
  directory: string,
  tenant: string,
  repository: Repository,
  runtime: StarterRuntime,
  { verify, agent, chat }: Extras = {},
) {
  const { forge, apiUrl, owner, name } = repository;
  const { channel, venue, label, phrase } = JOB_STARTER;
  const { tokens, hasWorkItems } = FORGE_SETUPS[forge];
  const references = [...Object.keys(tokens), "webhook_secret"].map((key) => [key, `env:${forgeVariable(key)}`]);
  write(
    directory,
    GATEWAY_FILE,
    schemaLine(directory, GATEWAY_FILE, "tollgate") +
      stringify({
        channels: {
          [channel]: { kind: forge, api_url: apiUrl, ...Object.fromEntries(references) },
          ...(chat && { [CHAT_CHANNEL]: { kind: "http", webhook_secret: "env:API_WEBHOOK_SECRET" } }),
        },
        runtimes: { model: runtime },
        venues: { [venue]: { kind: "runner", token: "env:RUNNER_TOKEN" } },
      }),
  );
  write(
    directory,
    tenantPath(tenant),
    schemaLine(directory, tenantPath(tenant), "tenant") +
      stringify({
        rooms: [`${channel}:${owner}/${name}`, ...(chat ? [`${CHAT_CHANNEL}:default`] : [])],
        ...(chat && { chat: { service: ASSISTANT, runtime: "model" } }),
        jobs: { agent, runtime: "model", venue, ...(chat && { from_chat: [`${CHAT_CHANNEL}:*`] }), verify },
      }) +
      (verify ? "" : COMMANDS),
  );
  const run = { kind: forge, flow: "fix", repository: hasWorkItems && name };
  const rules = [
    { on: { type: "label", any: [label] }, run },
    { on: { type: "comment", phrase }, run },
  ];
  write(directory, triggersPath(tenant), withRules(NO_RULES, 0, 0, rules));
  if (chat) {
    copyServices(directory);
    writeGuidance(directory, tenant, ASSISTANT);
  }
  const secret = () => randomBytes(32).toString("hex");
  return {
    FORGE_WEBHOOK_SECRET: secret(),
    RUNNER_TOKEN: secret(),
    ...(chat && { API_WEBHOOK_SECRET: `whsec_${randomKey()}` }),
  };
}
