import { appendFileSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { init } from "../../cli/commands/init.ts";
import { environmentOf } from "../../cli/directory/environment.ts";
import { writeJobStarter } from "../../cli/directory/job-starter.ts";
import { loadDirectory } from "../../cli/directory/load.ts";
import { ANTHROPIC } from "../../cli/directory/starter.ts";
import { FORGE_SETUPS, repositoryAt } from "../../cli/setup/forges.ts";
import { DIALECTS } from "../../shared/channels/index.ts";

it.each([
  ["acme/widgets", undefined, "github", null, "acme/widgets"],
  ["github.com/acme/widgets.js/", undefined, "github", null, "acme/widgets.js"],
  ["git@github.com:acme/widgets.git", undefined, "github", null, "acme/widgets"],
  ["https://bot:secret@github.com/acme/widgets?tab=readme", undefined, "github", null, "acme/widgets"],
  ["https://git.example/acme/widgets", "github", "github", "https://git.example", "acme/widgets"],
  ["acme/platform/widgets", "gitlab", "gitlab", null, "acme/platform/widgets"],
  ["ssh://git@gitlab.com:22/acme/widgets.git", undefined, "gitlab", null, "acme/widgets"],
  ["https://codeberg.org/acme/widgets", undefined, "forgejo", "https://codeberg.org", "acme/widgets"],
  ["http://localhost:3000/acme/widgets", "forgejo", "forgejo", "http://localhost:3000", "acme/widgets"],
  ["https://dev.azure.com/acme/Web%20Shop/_git/app", undefined, "azure", "https://dev.azure.com/acme", "Web Shop/app"],
])("reads the repository %s", (given, wanted, ...expected) => {
  const { forge, apiUrl, owner, name } = repositoryAt(given, wanted);
  expect([forge, apiUrl, `${owner}/${name}`]).toEqual(expected);
});

it.each([
  ["widgets", undefined, /own page, such as https:\/\/github/],
  ["", undefined, /own page/],
  ["acme/widgets", "forgejo", /own page, such as https:\/\/git\.example/],
  ["https://github.com/acme/widgets/issues/7", undefined, /own page/],
  ["https://gitlab.com/acme/widgets/-/issues", undefined, /own page/],
  ["https://git.example/acme/widgets", undefined, /which forge git\.example is.*For Gitea/],
  ["http://git.example/acme/widgets", "forgejo", /https/],
])("refuses the repository %j", (given, wanted, cause) => {
  expect(() => repositoryAt(given, wanted)).toThrow(cause);
});

it.each(DIALECTS.map(({ name }) => name))("writes a valid deployment for %s, with no rule disabled", (forge) => {
  const directory = mkdtempSync(join(tmpdir(), "tollgate-starter-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const made = writeJobStarter(directory, "team", repositoryAt(FORGE_SETUPS[forge].example, forge), ANTHROPIC);
  const env = { ...made, FORGE_TOKEN: "a", FORGE_GATE_TOKEN: "b", ANTHROPIC_API_KEY: "c" };
  const { deployment, warnings } = loadDirectory(directory, env);
  expect(deployment.tenants.team.triggers.triggers).toHaveLength(2);
  expect(warnings).toEqual([]);
});

describe("init --jobs", () => {
  const MODEL_VARIABLES = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_BASE_URL",
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "TOLLGATE_MODEL_URL",
  ];

  function written(options, variables = {}) {
    const directory = mkdtempSync(join(tmpdir(), "tollgate-starter-"));
    onTestFinished(() => rmSync(directory, { recursive: true }));
    for (const name of MODEL_VARIABLES) vi.stubEnv(name, variables[name]);
    const log = vi.spyOn(console, "log").mockImplementation(() => {});
    init(directory, { jobs: true, repo: "acme/widgets", ...options });
    const filled = { FORGE_TOKEN: "a", ANTHROPIC_API_KEY: "b", OPENAI_API_KEY: "c" };
    return {
      said: log.mock.calls.join(" ").replace(/\s+/g, " "),
      load: () => loadDirectory(directory, { ...environmentOf(directory), ...filled }),
      addToJobs: (line) => appendFileSync(join(directory, "tenants/widgets/tenant.toml"), line),
    };
  }

  it.each([
    ["codex", { ANTHROPIC_API_KEY: "b" }, "OPENAI_API_KEY"],
    ["claude-code", { OPENAI_API_KEY: "c" }, "ANTHROPIC_API_KEY"],
  ])("gives %s a model that it speaks to, and the command that installs it", (agent, variables, key) => {
    const { said, load } = written({ agent }, variables);
    expect(said).toMatch(new RegExp(`as ${key}\\..*runner build --agent ${agent} `));
    expect(load()).toMatchObject({ warnings: [], deployment: { tenants: { widgets: { jobs: { agent } } } } });
  });

  it("says that the label must be made, and that a key which it found is not in .env", () => {
    expect(written({}, { ANTHROPIC_API_KEY: "b" }).said).toMatch(/ANTHROPIC_API_KEY is set.*not copied.*Make a label/);
  });

  it("adds all that /job needs with --chat", () => {
    const { plan, deployment, warnings } = written({ chat: true }).load();
    expect([plan.tenants[0].rooms, deployment.tenants.widgets.jobs.from_chat, warnings]).toEqual([
      ["forge:acme/widgets", "api:default"],
      ["api:*"],
      [],
    ]);
  });

  it("leaves a directory in which from_chat is warned of, without it", () => {
    const { load, addToJobs } = written({});
    addToJobs('from_chat = ["token:ada"]');
    expect(load().warnings).toEqual([expect.stringMatching(/from_chat lets nobody start a job/)]);
  });
});
