import { globSync, readFileSync } from "node:fs";
import { expect, it } from "vitest";

const ROOT = new URL("../../", import.meta.url);

/** How each forge is asked to merge or to approve, with a line of code that would do it. */
const REQUESTS = [
  [/(?<!refs\/[^`"]*)\/(merge|merges|merge-upstream|approve)[`"]/, 'api.send("PUT", pullPath(repo, 7) + "/merge")'],
  [/(merge_when_\w+|auto_merge|autoCompleteSetBy): (true|\{)/, "{ merge_when_pipeline_succeeds: true }"],
  [/mergePullRequest|enablePullRequestAutoMerge|enqueuePullRequest/, "mutation { mergePullRequest(input: $input) }"],
  [/event: "APPROVED?"/, '{ event: "APPROVE" }'],
  [/vote: (?!0)\d/, "{ id, vote: 10 }"],
  [/[{,] status: "completed"/, 'api.send("PATCH", path, { status: "completed" })'],
];

it("has no request in any forge's adapter that merges or approves [CONST-MERGE-NEVER-AUTOMATIC]", () => {
  const files = globSync("shared/forges/**/*.ts", { cwd: ROOT });
  for (const forge of ["github", "gitlab", "forgejo", "azure"])
    expect(files).toContain(`shared/forges/${forge}/pulls.ts`);
  const lines = files.flatMap((file) => readFileSync(new URL(file, ROOT), "utf8").split("\n"));
  for (const [request, example] of /** @type {[RegExp, string][]} */ (REQUESTS)) {
    expect(example).toMatch(request);
    expect(lines.filter((line) => request.test(line))).toEqual([]);
  }
});
