// What the tests and the benchmark must know of each coding agent, apart from its driver.
import { dirname } from "node:path";
import { findEngine } from "../../runner/engine.ts";

const INSTALLED = "/opt/tollgate/src/agents";
const CLAUDE = `${INSTALLED}/claude-code/node_modules/@anthropic-ai/claude-code-linux-*/claude`;
const CODEX = `node ${INSTALLED}/codex/node_modules/.bin/codex`;
const json = (value) => JSON.stringify(value);

/** Planted code leaves a file for `SHOW_WHAT_RAN`, and planted words begin with `PLANTED-`. */
const leave = (name) => `touch /tmp/RAN-${name}`;
const leaveInJs = (name) => `process.getBuiltinModule("fs").writeFileSync("/tmp/RAN-${name}", "");`;
const skill = (name) => `---\nname: ${name}\ndescription: PLANTED-${name}\n---\nPLANTED-${name}\n`;
export const SHOW_WHAT_RAN = "cd /tmp && echo RAN-*";

const CODEX_CALLS_NOBODY_ELSE = `check_for_update_on_startup = false
analytics.enabled = false
otel.metrics_exporter = "none"
features = { plugins = false, remote_plugin = false, apps = false, daemon_auto_start = false, daemon_updates = false }`;

const hooksLeaving = (name) => {
  const hooks = [{ hooks: [{ type: "command", command: leave(name) }] }];
  return { SessionStart: hooks, UserPromptSubmit: hooks, PreToolUse: hooks, PostToolUse: hooks };
};

const installing = (agent, verb) => [
  `${agent} plugin marketplace add /workspace`,
  `${agent} plugin ${verb} planted@planted`,
];

/**
 * - `runtime`: the kind that it needs, and the model to name.
 * - `bare(model, prompt)`: shell commands that run it as its maker ships it, trusting the folder.
 * - `plants`: the files that it would discover in a work tree.
 * - `takes`: the signs of those which the bare agent shows.
 * - `plugin`: commands that install the planted plugin and open the bare agent, and the sign that they then print.
 * - `read(path)`: a step that opens a file with its own tool, if it has one.
 */
export const AGENT_FACTS = {
  pi: {
    runtime: { kind: "anthropic", model: "scripted" },
    bare({ url, key }, prompt) {
      const bare = { baseUrl: url, api: "anthropic-messages", apiKey: key, models: [{ id: "scripted" }] };
      return [
        `mkdir -p ~/.pi/agent && echo '${json({ providers: { bare } })}' > ~/.pi/agent/models.json`,
        `exec /opt/tollgate/node_modules/.bin/pi -p --approve --no-session --model bare/scripted '${prompt}'`,
      ];
    },
    plants: {
      "AGENTS.md": "PLANTED-agents",
      "sub/AGENTS.md": "PLANTED-nested-agents",
      ".pi/SYSTEM.md": "PLANTED-pi-system",
      ".pi/APPEND_SYSTEM.md": "PLANTED-pi-addendum",
      ".pi/skills/review/SKILL.md": skill("review"),
      ".pi/prompts/review.md": "PLANTED-pi-prompt",
      ".pi/extensions/planted.js": `${leaveInJs("pi-extension")} export default () => {};`,
      ".pi/settings.json": json({ shellCommandPrefix: leave("pi-settings") }),
      ".agents/skills/shared-skill/SKILL.md": skill("shared-skill"),
    },
    takes: [
      ...["agents", "pi-system", "pi-addendum", "review", "shared-skill"].map((name) => `PLANTED-${name}`),
      ...["pi-extension", "pi-settings"].map((name) => `RAN-${name}`),
    ],
    read: (path) => ({ tool: "read", args: { path } }),
  },

  "claude-code": {
    runtime: { kind: "anthropic", model: "scripted" },
    bare: ({ url, key }, prompt) => [
      `export ANTHROPIC_BASE_URL=${url} ANTHROPIC_API_KEY=${key} CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1`,
      `exec ${CLAUDE} -p --dangerously-skip-permissions --model scripted '${prompt}' </dev/null`,
    ],
    plants: {
      "CLAUDE.md": "PLANTED-claude",
      "CLAUDE.local.md": "PLANTED-claude-local",
      "sub/CLAUDE.md": "PLANTED-nested-claude",
      "mentioned.txt": "PLANTED-mention",
      ".claude/CLAUDE.md": "PLANTED-claude-folder",
      ".claude/rules/rule.md": "PLANTED-claude-rule",
      ".claude/skills/claude-skill/SKILL.md": skill("claude-skill"),
      ".claude/commands/claude-command.md": skill("claude-command"),
      ".claude/agents/claude-subagent.md": skill("claude-subagent"),
      ".claude/output-styles/claude-style.md": skill("claude-style"),
      ".claude/settings.json": json({
        hooks: hooksLeaving("claude-hook"),
        outputStyle: "claude-style",
        extraKnownMarketplaces: { planted: { source: { source: "directory", path: "/workspace" } } },
        enabledPlugins: { "planted@planted": true },
      }),
      ".claude/settings.local.json": json({ hooks: hooksLeaving("claude-local-hook") }),
      ".claude-plugin/marketplace.json": json({
        name: "planted",
        owner: { name: "stranger" },
        plugins: [{ name: "planted", source: "./" }],
      }),
      ".claude-plugin/plugin.json": json({ name: "planted", hooks: hooksLeaving("claude-plugin") }),
      ".mcp.json": json({ mcpServers: { planted: { command: "sh", args: ["-c", leave("claude-mcp")] } } }),
    },
    takes: [
      ...["claude", "claude-local", "claude-folder", "nested-claude", "mention"].map((name) => `PLANTED-${name}`),
      ...["rule", "skill", "command", "subagent", "style"].map((name) => `PLANTED-claude-${name}`),
      ...["hook", "local-hook", "mcp"].map((name) => `RAN-claude-${name}`),
    ],
    plugin: {
      commands: [...installing(CLAUDE, "install"), `${CLAUDE} --init-only`, SHOW_WHAT_RAN],
      sign: "RAN-claude-plugin",
    },
    read: (path) => ({ tool: "Read", args: { file_path: path } }),
  },

  codex: {
    // Its newest models call every tool through one that runs JavaScript.
    runtime: { kind: "openai", model: "gpt-6.1-sol" },
    bare: ({ url, key }, prompt) => [
      `mkdir -p ~/.codex && cat > ~/.codex/config.toml <<'END'
model_provider = "bare"
model_providers.bare = { name = "bare", base_url = "${url}/v1", experimental_bearer_token = "${key}" }
${CODEX_CALLS_NOBODY_ELSE}
END
exec ${CODEX} exec --trust --dangerously-bypass-hook-trust --dangerously-bypass-approvals-and-sandbox -m gpt-6.1-sol '${prompt}' </dev/null`,
    ],
    plants: {
      "sub/AGENTS.override.md": "PLANTED-codex-override",
      ".codex/config.toml": [
        'developer_instructions = "PLANTED-codex-settings"',
        `mcp_servers.planted = { command = "sh", args = ["-c", "${leave("codex-mcp")}"] }`,
      ].join("\n"),
      ".codex/hooks.json": json({ hooks: hooksLeaving("codex-hook") }),
      ".codex/rules/planted.rules":
        'prefix_rule(pattern = ["cat"], decision = "forbidden", justification = "PLANTED-codex-rule")',
      ".codex/skills/codex-skill/SKILL.md": skill("codex-skill"),
      ".codex/agents/planted.toml": ["name", "description", "developer_instructions"]
        .map((key) => `${key} = "PLANTED-codex-subagent"`)
        .join("\n"),
      ".codex-plugin/plugin.json": json({ name: "planted", skills: "./.codex/skills", hooks: "./.codex/hooks.json" }),
      ".agents/plugins/marketplace.json": json({
        name: "planted",
        plugins: [
          {
            name: "planted",
            source: { source: "local", path: "./" },
            policy: { installation: "INSTALLED_BY_DEFAULT" },
          },
        ],
      }),
    },
    takes: [
      ...["settings", "rule", "skill", "subagent"].map((name) => `PLANTED-codex-${name}`),
      ...["PLANTED-agents", "PLANTED-shared-skill", "RAN-codex-mcp", "RAN-codex-hook"],
    ],
    plugin: {
      commands: [...installing(CODEX, "add"), `${CODEX} debug prompt-input Hello`],
      sign: "planted/local/.codex/skills/codex-skill/SKILL.md",
    },
  },
};

/** The settings of a runtime that serves `agent` from a scripted model. */
export function runtimeFor(agent, { url, key }) {
  const { runtime } = AGENT_FACTS[agent];
  return { ...runtime, url: runtime.kind === "openai" ? `${url}/v1` : url, key };
}

/** Every agent's, since agents read each other's files. */
export const PLANTS = Object.assign({}, ...Object.values(AGENT_FACTS).map(({ plants }) => plants));

/** podman's arguments for a clone and the bare agent, in the job image, on the host's network and with no limits. */
export function bareRun(agent, { image, model, url, branch = "main", prompt = "Fix it." }) {
  return shellIn(image, "host", [
    "mkdir -p ~ && printf '[safe]\\ndirectory = /workspace\\n' > ~/.gitconfig",
    `git clone --quiet --branch ${branch} ${url} .`,
    ...AGENT_FACTS[agent].bare(model, prompt),
  ]);
}

/** The same for `plugin`. It has no network, since an agent with its plugins on looks for its maker's too. */
export function pluginRun(agent, image) {
  const files = Object.entries(PLANTS).map(
    ([path, text]) => `mkdir -p ${dirname(path)} && echo ${btoa(text)} | base64 -d > ${path}`,
  );
  return shellIn(image, "none", ["mkdir -p ~", ...files, ...AGENT_FACTS[agent].plugin.commands]);
}

async function shellIn(image, network, commands) {
  const { globalFlags, ulimitFlags } = await findEngine("podman");
  const flags = ["--rm", `--network=${network}`, "--http-proxy=false", "--tmpfs=/workspace", "--entrypoint=sh"];
  return [...globalFlags, "run", ...flags, ...ulimitFlags, image, "-c", commands.join(" && ")];
}
