// Submodules, LFS, tags, `env` and `secrets`, with everything real but the model.
import { randomUUID } from "node:crypto";
import { afterAll, describe, expect, it } from "vitest";
import { bash } from "../../simulators/scripted-agent.ts";
import { changedFiles, useRunner } from "../support/container-jobs.js";
import { startGitea } from "../support/gitea.js";
import { prepareJobImage } from "../support/job-image.js";
import { ask, PATIENCE_MS, startStack } from "../support/job-stack.js";

const { image, skip: noImage } = await prepareJobImage();
const gitea = noImage ? { skip: noImage } : await startGitea();
afterAll(() => gitea.stop?.());

const SECRET = `secret-${randomUUID()}`;
const secrets = { TEST_KEY: SECRET };

/** `modules` has a repository for each path. */
async function addSubmodules(repo, modules) {
  const lines = [];
  for (const [path, module] of Object.entries(modules)) {
    const { commit } = await module.api("owner", "GET", "/branches/main");
    lines.push(
      `git config -f .gitmodules submodule.${path}.path ${path}`,
      `git config -f .gitmodules submodule.${path}.url ../../${module.name}.git`,
      `git update-index --add --cacheinfo 160000,${commit.id},${path}`,
    );
  }
  await repo.inClone("owner", `${lines.join("\n")}\ngit add .gitmodules\ngit commit -qm Modules\ngit push -q`);
}

const title = `a job on a real repository${gitea.skip ? ` (skipped: ${gitea.skip})` : ""}`;
describe.skipIf(gitea.skip)(title, { concurrent: true, timeout: 2 * PATIENCE_MS }, () => {
  it("passes tests that need a submodule, LFS, a tag and a secret, and shows the secret nowhere", async (test) => {
    const create = (options) => gitea.createRepo({ isPrivate: true, protect: false, ...options });
    const [repo, library, closed, foreign] = await Promise.all([
      create({ files: { ".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n" } }),
      create({ files: { "lib.txt": "shared code\n" } }),
      create(),
      create(),
    ]);
    await closed.api("owner", "DELETE", "/collaborators/writer");
    await Promise.all(
      [library, closed].map((each) => each.api("owner", "PUT", "/collaborators/bot", { permission: "read" })),
    );
    await library.grant("writer", "read");
    await repo.commit("owner", { "old.bin": "old data\n" });
    await addSubmodules(repo, { library, closed, foreign });
    await repo.api("owner", "POST", "/tags", { tag_name: "v1.2.3", target: "main" });
    await repo.protect();
    expect(await repo.readFile("old.bin")).toMatch(/^version https:\/\/git-lfs/);

    const needs =
      'grep -q shared library/lib.txt && grep -q "old data" old.bin && git describe --tags && test "$MODE" = ci';
    const verify = `${needs} && grep -q "new data" new.bin && test -f ~/tool && test \${#TEST_KEY} = ${SECRET.length} &&
      echo "key: $TEST_KEY" && echo "$TEST_KEY" | tee leak.txt | base64 >&2 && ! git ls-remote origin`;
    const script = [
      bash(
        'echo "mode=$MODE key=$TEST_KEY"; git lfs env; GIT_TRACE=1 GIT_CURL_VERBOSE=1 git lfs fetch --all 2>&1 | tail -40',
      ),
      bash("cd library && git commit -q --allow-empty -m Mine && git push origin HEAD:refs/heads/mine"),
      bash("echo early data > early.bin && git add early.bin && git commit -qm Early && git push -q origin HEAD"),
      bash("echo new data > new.bin"),
      ask("pull_request", { title: "Add data", body: "More data." }),
    ];
    const jobs = {
      setup: `${needs} && touch ~/tool`,
      verify,
      env: { MODE: "ci" },
      secrets,
      egress: ["listed.example"],
    };
    const stack = await startStack(test, { gitea, image, repo, rooms: [library, closed], jobs, script });
    const issue = await repo.openIssue("writer");
    await repo.label("writer", issue, "pi:fix");
    const said = await stack.saidOn(issue);
    const log = await stack.logOn(issue);
    const pulls = await repo.pulls();
    expect(pulls, log).toMatchObject([{ title: "Add data", draft: false }]);
    expect(log).toMatch(/v1\.2\.3.*key: \*\*\*\n\*\*\*/s);

    const branch = `pi/issue-${issue}`;
    for (const name of ["early", "new"]) {
      expect(await repo.readFile(`${name}.bin`, branch)).toMatch(/^version https:\/\/git-lfs/);
      expect(await repo.readMedia(`${name}.bin`, branch)).toBe(`${name} data\n`);
    }
    expect(await repo.inClone("owner", `git diff --name-only main origin/${branch}`)).toBe("early.bin\nnew.bin\n");

    const { toolResults, body } = stack.model.calls.at(-1);
    expect(toolResults[0]).toContain("mode=ci key=\n");
    expect(toolResults[1]).toContain("A submodule is read-only.");
    for (const told of [log, JSON.stringify(body)]) {
      expect(told).toMatch(/closed\W+ is not checked out: the person who asked for this job may not read it/);
      expect(told).toMatch(/foreign\W+ is not checked out: it is not one of this tenant's repositories/);
    }
    const history = await repo.inClone("owner", "git log --all --patch");
    const shown = JSON.stringify([
      log,
      said,
      pulls,
      history,
      body,
      stack.gateway.log,
      stack.runner.stdout,
      stack.runner.stderr,
    ]);
    for (const hidden of [SECRET, btoa(SECRET).slice(0, 40), gitea.settings.token]) expect(shown).not.toContain(hidden);
    expect(toolResults[0]).not.toContain(gitea.url);
    await stack.containersGone();
  });

  it("keeps a private submodule out of a public repository, and reports a failed verify", async (test) => {
    const create = (options) => gitea.createRepo({ protect: false, ...options });
    const [repo, open, hidden] = await Promise.all([create(), create(), create({ isPrivate: true })]);
    await addSubmodules(repo, { open, hidden });
    await repo.protect();
    const script = [bash("ls open/* hidden/* > seen.txt"), ask("pull_request", { title: "Look", body: "Seen." })];
    const jobs = { verify: "exit 3", secrets };
    const stack = await startStack(test, { gitea, image, repo, rooms: [open, hidden], jobs, script });
    const issue = await stack.labelNewIssue();
    await stack.saidOn(issue);
    const log = await stack.logOn(issue);
    expect(log).toMatch(/"hidden" is not checked out: it is more private.*ended with status 3/s);
    expect(await repo.pulls(), log).toMatchObject([{ draft: true }]);
    expect(await repo.readFile("seen.txt", `pi/issue-${issue}`)).toBe("open/README.md\n");
  });

  it("gives a fork's pull request no submodule and no secret", async (test) => {
    const [repo, open] = await Promise.all([gitea.createRepo({ protect: false }), gitea.createRepo()]);
    await addSubmodules(repo, { open });
    await repo.protect();
    const jobs = { verify: 'echo "length=$(printf %s "$TEST_KEY" | wc -c)"', secrets };
    const stack = await startStack(test, {
      gitea,
      image,
      repo,
      rooms: [open],
      jobs,
      script: [bash("date > work.txt")],
    });
    const { number } = await repo.openPull("stranger", { fork: true });
    await repo.comment("writer", number, "@pi");
    await stack.saidOn(number);
    expect(await stack.logOn(number)).toMatch(/gets no submodules.*without its secrets.*length=0/s);
  });
});

// Gitea needs a newer git than Debian's for these.
describe.skipIf(noImage)(`a SHA-256 repository${noImage ? ` (skipped: ${noImage})` : ""}`, () => {
  const run = useRunner(image);

  it("is checked out and pushed to", { timeout: 2 * PATIENCE_MS }, async () => {
    const job = await run({ objectFormat: "sha256", script: [bash("echo work > work.txt")] });
    expect(job.spec.checkout.sha).toHaveLength(64);
    expect(changedFiles(job)).toEqual(["work.txt"]);
  });
});
