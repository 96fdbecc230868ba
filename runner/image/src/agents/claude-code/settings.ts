// How Claude Code is set up for a job. It discovers nothing, and makes no call but those of its one conversation.

import type { JobSpec } from "../../../../../shared/jobs/protocol.ts";
import { MCP_SERVER } from "../../mcp-server.ts";
import type { AgentJob } from "../agent.ts";

/** Subagents and the web tools are left out. */
const TOOLS = ["Bash", "Edit", "Glob", "Grep", "Read", "Write"];

const SWITCHED_OFF = [
  // Each of these reads the work tree into the prompt. A mention is any `@path` in an issue's text.
  "CLAUDE_MDS",
  "AUTO_MEMORY",
  "FILE_MENTIONS",
  "GIT_INSTRUCTIONS",
  // It would answer an `@word` or a keyword in an issue's text with a system message, which quotes the word.
  "ATTACHMENTS",
  // The broker refuses some of their fields.
  "EXPERIMENTAL_BETAS",
  "NONESSENTIAL_TRAFFIC",
  // After an error in a stream it would ask again without one.
  "NONSTREAMING_FALLBACK",
  // One that ended after the agent's last message would start another turn.
  "BACKGROUND_TASKS",
];

const LIMITS = {
  // The most that it takes. The pauses add up to five minutes, which outlasts a restart of the gateway.
  CLAUDE_CODE_MAX_RETRIES: "15",
  // The job's own deadline is the limit that matters.
  BASH_DEFAULT_TIMEOUT_MS: "600000",
  BASH_MAX_TIMEOUT_MS: "21600000",
  DISABLE_COMPACT: "1",
  DISABLE_AUTOUPDATER: "1",
};

/**
 * Read sends a PDF whole, and the broker's refusal of that would end the job. A rule that denied the path would also
 * deny each command that names it. Status 2 gives the words to the model in place of the file.
 */
const KEEP_PDFS_OUT = `if jq -r .tool_input.file_path | grep -qi '[.]pdf *$'; then
  echo 'A PDF cannot be shown to you. Take its text out with a command.' >&2; exit 2
fi`;
const HOOKS = { PreToolUse: [{ matcher: "Read", hooks: [{ type: "command", command: KEEP_PDFS_OUT }] }] };

const isOfApi = (name: string) => name.startsWith("ANTHROPIC_");

export function argumentsFor({ model }: JobSpec): string[] {
  return [
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    // So that a transcript has each message where the model got it.
    "--replay-user-messages",
    `--model=${model.id}`,
    ...(model.effort === "none" ? [] : [`--effort=${model.effort ?? "medium"}`]),
    // The container is the boundary, and nobody is there to ask.
    "--dangerously-skip-permissions",
    `--tools=${TOOLS}`,
    "--setting-sources=",
    `--settings=${JSON.stringify({ hooks: HOOKS })}`,
    "--disable-slash-commands",
    "--strict-mcp-config",
    `--mcp-config=${JSON.stringify({ mcpServers: { tollgate: MCP_SERVER } })}`,
  ];
}

export function environmentFor({ spec, broker }: AgentJob, ofJob: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return {
    ...Object.fromEntries(Object.entries(ofJob).filter(([name]) => !isOfApi(name))),
    ...Object.fromEntries(SWITCHED_OFF.map((name) => [`CLAUDE_CODE_DISABLE_${name}`, "1"])),
    ...LIMITS,
    ...(spec.model.effort === "none" && { MAX_THINKING_TOKENS: "0" }),
    CLAUDE_CODE_MAX_OUTPUT_TOKENS: String(spec.model.maxOutputTokens),
    ANTHROPIC_BASE_URL: `${broker.url}/model`,
    ANTHROPIC_API_KEY: broker.token,
  };
}

/** A script that runs before each command. A repository's tests that use Anthropic's SDK must not find the job's budget. */
export function restoreEnvironment(ofJob: NodeJS.ProcessEnv): string {
  const own = Object.entries(ofJob).filter(([name]) => isOfApi(name));
  const exports = own.map(([name, value = ""]) => `export ${name}='${value.replaceAll("'", "'\\''")}'`);
  return ["unset ANTHROPIC_BASE_URL ANTHROPIC_API_KEY", ...exports, ""].join("\n");
}
