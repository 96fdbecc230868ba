// How Codex is set up for a job. It discovers nothing, and makes no call but those of its one conversation.

import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import type { JobSpec } from "../../../../../shared/jobs/protocol.ts";
import { writeWithFolders } from "../../job-files.ts";
import { MCP_SERVER } from "../../mcp-server.ts";
import { WORKSPACE } from "../../paths.ts";
import type { AgentJob } from "../agent.ts";

const SWITCHED_OFF = [
  // Each of these runs or reads what the work tree or the home folder holds.
  "hooks",
  "plugins",
  "remote_plugin",
  "apps",
  "shell_snapshot",
  // The broker refuses a hosted tool, and the dearer tier that some models would ask for.
  "image_generation",
  "fast_mode",
  // A goal starts turns by itself, and a sleep only uses up the job's time.
  "goals",
  "sleep_tool",
  // A new comment would cut off a call that is being paid for.
  "instant_interrupt",
  "unbounded_connection_retries",
  "api_key_model_discovery",
  "daemon_auto_start",
  "daemon_updates",
];

/** As long as the broker lets a call run. If Codex gave up on one that then finished, it could not be made again. */
const SILENCE_MS = 60 * 60_000;

function settingsFor({ spec, broker }: AgentJob) {
  return {
    model: spec.model.id,
    model_provider: "tollgate",
    "model_providers.tollgate": {
      name: "tollgate",
      base_url: `${broker.url}/model/v1`,
      experimental_bearer_token: broker.token,
      wire_api: "responses",
      // Its own retries ask again after any refusal, and cannot be made to outlast a restart of the gateway.
      request_max_retries: 0,
      stream_max_retries: 0,
      stream_idle_timeout_ms: SILENCE_MS,
    },
    model_reasoning_summary: "none",
    "mcp_servers.tollgate": {
      ...MCP_SERVER,
      required: true,
      // Some models would have to search for the tools, at the price of a call.
      omit_tools_from: ["deferred"],
    },

    // The container is the boundary, and nobody is there to ask.
    approval_policy: "never",
    sandbox_mode: "danger-full-access",
    "tools.experimental_request_user_input.enabled": false,

    // Commands get the job's own environment. A login shell would lose the image's PATH.
    allow_login_shell: false,
    shell_environment_policy: { inherit: "all", ignore_default_excludes: true },
    "shell_environment_policy.set.TMPDIR": process.env.TMPDIR ?? "/tmp",

    // With full access, Codex trusts a folder unless it is told not to.
    [`projects."${WORKSPACE}".trust_level`]: "untrusted",
    project_doc_max_bytes: 0,
    "skills.include_instructions": false,
    "skills.bundled.enabled": false,

    "agents.enabled": false,
    web_search: "disabled",
    check_for_update_on_startup: false,
    "analytics.enabled": false,
    "feedback.enabled": false,
    "otel.metrics_exporter": "none",
    features: Object.fromEntries(SWITCHED_OFF.map((name) => [name, false])),
  };
}

/** These values are spelled in TOML as they are in JSON. */
function tomlOf(settings: object, prefix = ""): string {
  const lines = Object.entries(settings).map(([key, value]) =>
    typeof value === "object" && !Array.isArray(value)
      ? tomlOf(value, `${prefix}${key}.`)
      : `${prefix}${key} = ${JSON.stringify(value)}`,
  );
  return lines.join("\n");
}

/** Writes the settings to a new folder, which holds nothing that the repository's code put there. */
export function environmentFor(job: AgentJob): NodeJS.ProcessEnv {
  const home = mkdtempSync("/tmp/codex-");
  writeWithFolders(join(home, "config.toml"), tomlOf(settingsFor(job)));
  // Codex gives its commands no `apply_patch` if its home is inside the temporary folder.
  return { ...process.env, CODEX_HOME: home, TMPDIR: mkdtempSync(join(home, "tmp-")) };
}

/** Of a model that Codex does not list, only the operator's setting says that it reasons. */
export function effortFor({ effort }: JobSpec["model"], isListed: boolean): string | undefined {
  if (isListed) return effort ?? "medium";
  return effort === "none" ? undefined : effort;
}
