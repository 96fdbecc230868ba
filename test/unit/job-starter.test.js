import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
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
  ["https://git.example/acme/widgets", undefined, /which forge git\.example is/],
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
