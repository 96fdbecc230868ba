// What becomes of an agent's work, with real git. The agent is a list of shell scripts, and the forge is a folder.
import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeEach, describe, expect, it, vi } from "vitest";
import { earlierCheckpoints } from "../../runner/image/src/checkpoints.ts";
import { HandIn } from "../../runner/image/src/hand-in.ts";
import { stoppedBy } from "../../runner/image/src/result.ts";
import { WorkTree } from "../../runner/image/src/work-tree.ts";

const root = await vi.hoisted(async () => {
  const [{ mkdtempSync }, { tmpdir }] = await Promise.all([import("node:fs"), import("node:os")]);
  return mkdtempSync(`${tmpdir()}/tollgate-hand-in-`);
});
vi.mock("../../runner/image/src/paths.ts", async (original) => ({
  .../** @type {object} */ (await original()),
  WORKSPACE: `${root}/workspace`,
  SCRATCH_INDEX: `${root}/index`,
  SCRATCH_TREE: `${root}/tree`,
  REQUESTS: `${root}/requests`,
  OUTBOX: `${root}/outbox`,
}));

const CHECKPOINTS = "refs/tollgate/checkpoints/work";
const CHECKPOINT = `${CHECKPOINTS}/job-1`;
const MARKERS = "printf '<<<<<<< a\\n=======\\n>>>>>>> b\\n'";
const inFolder = (folder) => (script) =>
  execFileSync("bash", ["-c", script], { cwd: join(root, folder), encoding: "utf8", stdio: "pipe" }).trim();
const [forge, workspace] = [inFolder("forge"), inFolder("workspace")];
const commit = "git add -A && git commit -qm Change";
const changedAt = (ref) => forge(`git diff --name-only start ${ref}`).split("\n").filter(Boolean);

beforeEach(() => {
  rmSync(root, { recursive: true });
  mkdirSync(join(root, "forge"), { recursive: true });
  const settings = '[user]\nname = Member 1\nemail = 1@example.com\n[protocol "file"]\nallow = always\n';
  writeFileSync(join(root, "gitconfig"), settings);
  vi.stubEnv("GIT_CONFIG_GLOBAL", join(root, "gitconfig"));
  vi.stubEnv("GIT_EDITOR", "true");
  forge(`git init -qb main; echo old | tee shared.txt other.txt; ${commit}`);
});
afterAll(() => {
  vi.unstubAllEnvs();
  rmSync(root, { recursive: true });
});

/** The branch `work` is made after `base` and gets `ours`. Then `main` gets `theirs`. */
function prepare({ base = "", ours = "", theirs = "" }) {
  const step = (script) => (script ? `${script}; ${commit};` : "");
  forge(`${step(base)} git switch -qc work; ${step(ours)} git tag start; git switch -q main; ${step(theirs)}`);
}

/** @param {any} options */
async function run({ turns, isStopped, setup, ...spec }) {
  inFolder(".")("rm -rf workspace; git clone -q --recurse-submodules -b work file://$PWD/forge workspace");
  const sha = workspace("git rev-parse HEAD");
  const workTree = new WorkTree(sha, ["refs/remotes/origin/main"]);
  if (setup) {
    workspace(setup);
    await workTree.hideProducts();
  }
  const [told, logged] = [[], []];
  const turn = async (_stop, message) => {
    told.push(String(message));
    workspace(`${turns.shift() ?? ":"}; true`);
    return { summary: "", ...(isStopped ? stoppedBy("time") : { status: "done" }) };
  };
  const write = (text) => logged.push(text);
  /** @type {any} */
  const parts = {
    spec: {
      branch: "work",
      checkout: { ref: "refs/heads/work", sha },
      defaultBranch: { name: "main" },
      checkpoint: { ref: CHECKPOINT, everySeconds: 3600 },
      registries: [],
      verify: null,
      ...spec,
    },
    broker: { url: "http://broker.invalid", reportStage() {} },
    log: { line: write, write, drain() {}, recording: async (work) => [await work(), ""] },
    agent: { canCarryOn: true, run: turn, carryOn: turn, saveTranscript() {} },
    workTree,
    stop: new AbortController().signal,
  };
  workspace(`git fetch -q origin '${earlierCheckpoints(parts.spec)}'`);
  return { result: await new HandIn(parts).run(), told, log: logged.join("\n") };
}

describe("handing in", { timeout: 60_000 }, () => {
  const conflicting = { ours: "echo ours > shared.txt", theirs: "echo theirs > shared.txt" };

  it.each([
    ["rebase --continue", `touch mine.txt; ${commit}; git rebase origin/main; git add -A; git rebase --continue`],
    ["switch", `git merge origin/main; ${commit}; git switch --detach; git switch work`],
    ["stash", "git merge origin/main; git add -A; git stash; git stash pop"],
  ])("pushes no conflict markers after %s", async (_name, script) => {
    prepare(conflicting);
    const { result, told } = await run({ turns: [`${script}; touch mine.txt`] });
    expect(told[1]).toMatch(/Conflicts are left.*shared\.txt/s);
    expect(result).toMatchObject({ stoppedBy: "conflict", pushed: false, checkpointed: true });
    expect([changedAt("work"), changedAt(CHECKPOINT)]).toEqual([[], ["mine.txt"]]);
  });

  it("pushes markers that were there, that came from the default branch, or that are declared", async () => {
    prepare({ base: `${MARKERS} > a.txt`, theirs: `${MARKERS} > b.txt` });
    const declare = `${MARKERS} > c.txt; echo 'c.txt conflict-marker-size=32' > .gitattributes`;
    const { result } = await run({ turns: [`git merge origin/main; echo more >> a.txt; ${declare}`] });
    expect(result).toMatchObject({ status: "done", pushed: true });
    expect(changedAt("work")).toEqual([".gitattributes", "a.txt", "b.txt", "c.txt"]);
  });

  it.each([
    ["a new file", "test -f made/it || { mkdir made; touch made/it; false; }"],
    ["a changed file", "grep -q new other.txt || { echo new > other.txt; false; }"],
  ])("does not pass on %s that an earlier verify left", async (_name, verify) => {
    prepare({});
    const { result } = await run({ verify, turns: ["touch a", "touch b", "touch c"] });
    expect([result.verified, changedAt("work")]).toEqual([false, ["a", "b", "c"]]);
  });

  it.each([
    ["passes", { verify: "test -f a" }, { verified: true, pushed: false }],
    ["fails", { verify: "test -f b" }, { verified: false, pushed: false }],
    ["fails until it is mended", { verify: "test -f b", turns: [":", "touch b"] }, { verified: true, pushed: true }],
    ["is not run for a ready pull request", { verify: "false", hasReadyPull: true }, { verified: null }],
    ["is not run for an agent that was stopped", { verify: "false", isStopped: true }, { verified: null }],
  ])("with nothing added to earlier work, verify %s", async (_name, options, expected) => {
    prepare({ ours: "touch a" });
    expect((await run({ turns: [], ...options })).result).toMatchObject(expected);
  });

  it("pushes a file that verify made too, and keeps what setup made without pushing it", async () => {
    prepare({});
    const { result } = await run({
      setup: "mkdir empty; touch built; echo set > other.txt",
      verify: "test -d empty -a -f built && grep -q set other.txt && test -f made || { touch made empty/x; false; }",
      turns: ["touch a", "touch made"],
    });
    expect([result.verified, changedAt("work")]).toEqual([true, ["a", "made"]]);
  });

  it("keeps what was done in a rebase that is cut off, and tells the next job", async () => {
    prepare(conflicting);
    const script = `touch mine.txt; ${commit}; git rebase origin/main; echo both > shared.txt; echo new > other.txt`;
    const { result } = await run({ isStopped: true, turns: [script] });
    expect([result.checkpointed, changedAt("work")]).toEqual([true, ["mine.txt"]]);
    expect(forge(`git show ${CHECKPOINT}^2:shared.txt ${CHECKPOINT}^2:other.txt`)).toBe("both\nnew");

    const { told } = await run({ turns: [], checkpoint: { ref: `${CHECKPOINTS}/job-2`, everySeconds: 3600 } });
    expect(told[0]).toContain(forge(`git rev-parse ${CHECKPOINT}^2`));
    expect(changedAt(CHECKPOINT)).toEqual(["mine.txt"]);
  });

  it("takes a snapshot in a rebase without disturbing it", async () => {
    prepare(conflicting);
    await run({ turns: [] });
    const start = workspace("git rev-parse HEAD");
    workspace("git rebase origin/main; echo both > shared.txt");
    const { parent, setAside } = await new WorkTree(start, []).snapshot();
    expect([parent, workspace(`git show ${setAside[0]}:shared.txt`)]).toEqual([start, "both"]);
    expect(workspace("git status --short")).toBe("UU shared.txt");
  });

  it.each([true, false])("keeps a stash (stopped: %s)", async (isStopped) => {
    prepare({});
    const { result } = await run({ isStopped, turns: ["echo new > other.txt; git stash"] });
    expect(result).toMatchObject({ pushed: false, checkpointed: true });
    expect(forge(`git show ${CHECKPOINT}^2:other.txt`)).toBe("new");
  });

  it("holds back unfinished work that the broker refuses, as when a pull request has become ready", async () => {
    prepare({});
    const hook = "#!/bin/sh\ngrep -q refs/heads/ || exit 0\necho 'work takes only finished work'; exit 1";
    writeFileSync(join(root, "forge/.git/hooks/pre-receive"), hook, { mode: 0o755 });
    const { result } = await run({ isStopped: true, turns: ["touch a.txt"] });
    expect(result).toMatchObject({ status: "timed-out", pushed: false, checkpointed: true });
  });

  describe("with a submodule", () => {
    const library = `git init -qb main ../lib; (cd ../lib; echo 1 > lib.txt; ${commit}; echo 2 > lib.txt; ${commit})`;
    beforeEach(() => prepare({ base: `${library}; git submodule -q add ${root}/lib lib` }));
    const edit = "echo mine > lib/lib.txt";

    it.each([
      ["an edit", `${edit}; touch lib/new.txt`, ["lib/lib.txt", "lib/new.txt"]],
      ["a commit", `${edit}; git -C lib commit -qam Mine`, ["lib"]],
      ["a link to a commit", `${edit}; git -C lib commit -qam Mine; git add lib; git commit -qm Link`, ["lib"]],
      ["a new repository", `git init -q new; (cd new; touch a; ${commit})`, ["new"]],
    ])("undoes %s before verify, and reports it", async (_name, script, dropped) => {
      const { result } = await run({
        setup: "touch lib/built",
        verify: "grep -q 2 lib/lib.txt && test -f lib/built -a ! -e lib/new.txt -a ! -e new",
        turns: [`${script}; touch a.txt`],
      });
      expect([result.verified, result.droppedEdits?.sort(), changedAt("work")]).toEqual([true, dropped, ["a.txt"]]);
    });

    it("moves it to a commit that its own forge has", async () => {
      const turns = ["git -C lib checkout -q HEAD^; git add lib"];
      const { result } = await run({ verify: "grep -q 1 lib/lib.txt", turns });
      expect([result.verified, result.droppedEdits, changedAt("work")]).toEqual([true, undefined, ["lib"]]);
    });
  });

  describe("where changes to workflows are refused", () => {
    const workflow = (text) => `mkdir -p .github/workflows; echo ${text} > .github/workflows/ci.yml`;
    const refuseIf = (test) =>
      writeFileSync(
        join(root, "forge/.git/hooks/pre-receive"),
        `#!/bin/sh\nread old new ref\n${test} || exit 0\necho 'refusing to allow a GitHub App to create or update workflow'; exit 1`,
        { mode: 0o755 },
      );

    it("checkpoints the rest, and logs what it leaves out", async () => {
      prepare({});
      refuseIf("git log --format= --name-only $new --not main | grep -q workflows");
      const turns = [`${workflow("new")}; touch a.txt; ${commit}; echo new > other.txt; git stash`];
      const { result, log } = await run({ hasReadyPull: true, isStopped: true, turns });
      expect(result).toMatchObject({ checkpointed: true, leftOut: [".github/workflows/ci.yml"] });
      expect([changedAt(CHECKPOINT), changedAt(`${CHECKPOINT}^2`)]).toEqual([["a.txt"], ["a.txt", "other.txt"]]);
      expect(log).toContain("+++ b/.github/workflows/ci.yml");
    });

    it.each([
      ["work", {}],
      [CHECKPOINT, { hasReadyPull: true, isStopped: true }],
    ])("takes the default branch's workflows to %s, if older ones are refused too", async (ref, options) => {
      prepare({ base: workflow("old"), theirs: workflow("newer") });
      refuseIf("! git diff --quiet main $new -- .github");
      await run({ ...options, turns: ["echo mine > a.txt"] });
      expect(forge(`git show ${ref}:a.txt ${ref}:.github/workflows/ci.yml`)).toBe("mine\nnewer");
    });
  });
});
