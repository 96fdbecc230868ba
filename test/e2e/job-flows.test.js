import { describe, expect, it } from "vitest";
import { packageFolder } from "../../runner/image/src/agents/pi/packages.ts";
import { rebuiltTranscript } from "../../shared/jobs/transcript.ts";
import { bash } from "../../simulators/scripted-agent.ts";
import { changedFiles, issue, resultsOf, skill, skillText, useRunner } from "../support/container-jobs.js";
import { prepareJobImage } from "../support/job-image.js";

const { image, skip } = await prepareJobImage();
const BRANCH = "tollgate/job";

const toolkit = (version) => ({
  "package.json": {
    name: "@acme/toolkit",
    version,
    pi: { extensions: ["index.ts"], skills: ["skills"] },
    scripts: { postinstall: "touch /tmp/install-script-ran" },
    dependencies: { "@acme/greeting": "1.0.0" },
    peerDependencies: { typebox: "*" },
  },
  "index.ts": `import greet from "@acme/greeting";
    import { Type } from "typebox";
    export default (api) => api.registerCommand("greet", {
      handler(args: string) { api.sendUserMessage(greet(args) + " from ${version}, as a " + Type.String().type); },
    });`,
  "skills/fix/SKILL.md": skillText("fix", "LOSER"),
  "skills/packaged/SKILL.md": skillText("packaged", "WINNER-PACKAGE"),
});
const PACKAGES = [
  toolkit("1.0.0"),
  toolkit("1.1.0"),
  { "package.json": { name: "@acme/broken", version: "1.0.0", pi: { extensions: ["index.js"] } }, "index.js": "(" },
  { "package.json": { name: "@acme/hollow", version: "1.0.0", pi: { extensions: ["missing.js"] } } },
];

const command = (name, handler) => ({
  [`.pi/extensions/${name}.js`]: `export default (api) => api.registerCommand("${name}", { async handler(args) { ${handler} } });`,
});
const operatorFile = (path, text, isExecutable = false) => ({ path, base64: btoa(text), isExecutable });
const operatorSkill = (name, text) => operatorFile(`${name}/SKILL.md`, skillText(name, text));
const firstRequest = (job) => JSON.stringify(job.model.calls[0].body);
const logOf = (job) => job.log.join("");
const transcriptOf = (text, version = "1.11.0") =>
  JSON.stringify({ agent: "pi", version, turns: [{ role: "user", content: [{ type: "text", text }] }] });

/** One step that runs each line, and a reader that gives each one's status and output. */
function calls(...lines) {
  const step = bash(lines.map((line) => `(${line}) 2>&1; echo "<$?>"`).join("\n"));
  const read = (text) =>
    [...text.matchAll(/(.*?)<(\d+)>/gs)].map(([, output, status]) => [Number(status), output.trim()]);
  return { step, read };
}
const passed = (words = "") => [0, expect.stringContaining(words)];
const refused = (words) => [1, expect.stringContaining(words)];

it("installs only a package that is pinned", () => {
  expect(packageFolder("@acme/toolkit@1.0.0")).toMatch(/@acme\/toolkit$/);
  expect(() => packageFolder("@acme/toolkit@^1.0.0")).toThrow("is not pinned");
});

describe.skipIf(skip).concurrent(`a job's work${skip ? ` (skipped: ${skip})` : ""}`, { timeout: 120_000 }, () => {
  const run = useRunner(image, PACKAGES);

  /** Each row is a command and what is expected of it. */
  async function runCalls(rows, options) {
    const { step, read } = calls(...rows.map(([line]) => line));
    // Each call starts Node, which is slow on a busy machine.
    const time = { secondsLeft: 300, assignment: { timeoutSeconds: 300 } };
    const job = await run({ ...options, ...time, script: [step] });
    const seen = read(resultsOf(job)[0]);
    expect(rows.map(([line], at) => [line, seen[at]])).toEqual(rows);
    return job;
  }

  describe("resuming", () => {
    it("carries the earlier turns on under the usual system prompt, and reports only its own run", async () => {
      const model = { api: "anthropic", id: "claude-opus-5-6", maxOutputTokens: 4096 };
      const comment = { tool: "request_comment", args: { body: "EARLIER-COMMENT" } };
      const first = await run({ model, resume: true, script: [comment, { text: "EARLIER-ANSWER" }] });
      const transcript = rebuiltTranscript(first.uploaded);
      const [second, stopped] = await Promise.all([
        run({ model, resume: true, transcript, instructions: "LATER-TASK" }),
        run({ model, resume: true, transcript, maxCalls: 0 }),
      ]);

      const [before, after] = [first, second].map((job) => job.model.calls[0].body);
      expect([after.system, after.tools]).toEqual([before.system, before.tools]);
      expect(JSON.stringify(after.messages)).toMatch(/EARLIER-COMMENT.*EARLIER-ANSWER.*LATER-TASK/);
      expect(second.result).toMatchObject({ status: "done", summary: "Done.", comments: [] });
      expect(rebuiltTranscript(second.uploaded)).toMatch(/EARLIER-ANSWER.*LATER-TASK.*Done\./s);
      expect(stopped.result).toMatchObject({ status: "stopped", summary: "" });
      expect(stopped.uploaded).toBeUndefined();
    });

    it("carries on a transcript that a gateway kept in the form of pi's sessions", async () => {
      const call = { type: "toolCall", id: "call", name: "bash", arguments: { command: "EARLIER-COMMAND" } };
      const content = [{ type: "text", text: "EARLIER-TEXT" }];
      const messages = [
        { role: "user", content },
        { role: "assistant", content: [call], stopReason: "toolUse" },
        { role: "toolResult", toolCallId: "call", toolName: "bash", content, isError: false },
      ];
      const entries = [{ type: "session", version: 3 }, ...messages.map((message) => ({ type: "message", message }))];
      const job = await run({
        resume: true,
        transcript: entries.map((entry) => `${JSON.stringify(entry)}\n`).join(""),
      });
      for (const text of [firstRequest(job), rebuiltTranscript(job.uploaded)])
        expect(text).toMatch(/EARLIER-TEXT.*EARLIER-COMMAND.*EARLIER-TEXT/);
    });

    it.each([
      ["did not open", "EARLIER"],
      ["is from pi 1.10.0", transcriptOf("EARLIER", "1.10.0")],
      ["is too large for the model", transcriptOf("EARLIER ".repeat(100_000))],
      ["request is not valid", transcriptOf("EARLIER"), /EARLIER/],
    ])("starts afresh, and logs why: %s", async (words, transcript, refuses) => {
      const job = await run({ resume: true, transcript, refuses });
      expect(job.result.status).toBe("done");
      expect(logOf(job)).toMatch(new RegExp(`Starting afresh.*${words}`));
      expect(job.model.calls.map(({ body }) => body.messages.length)).toEqual([1]);
      expect(firstRequest(job) + job.uploaded).not.toContain("EARLIER");
    });

    it("leaves an empty transcript in place of one past 8 MiB", async () => {
      const transcript = transcriptOf("EARLIER").replace(
        '"role"',
        `"padding":"${"x".repeat(8 * 2 ** 20 - 200)}","role"`,
      );
      const job = await run({ resume: true, transcript });
      expect(firstRequest(job)).toContain("EARLIER");
      expect(JSON.parse(job.uploaded).turns).toEqual([]);
      expect(logOf(job)).toContain("passed 8 MiB");
    });
  });

  describe("commands, skills and packages", () => {
    it("runs a command from the pinned version of a package, installed without its scripts", async () => {
      const job = await run({
        commits: [{ ".npmrc": "ignore-scripts=false" }],
        packages: ["@acme/toolkit@1.0.0"],
        work: { command: "greet you all" },
        event: issue("ISSUE-TEXT"),
        setup: "test -d /tmp/packages/node_modules/@acme/toolkit",
        script: [bash("ls -A . /tmp")],
      });
      expect(job.model.calls[0].prompt).toBe("Hello, you all from 1.0.0, as a string");
      expect(job.model.calls[0].system).toContain("WINNER-PACKAGE");
      expect(firstRequest(job)).not.toMatch(/LOSER|ISSUE-TEXT/);
      expect(resultsOf(job)[0]).toContain(".npmrc");
      expect(resultsOf(job)[0]).not.toMatch(/install-script-ran|node_modules/);
      expect(job.result).toMatchObject({ status: "done", summary: "Done.", pushed: false });
    });

    it("keeps the work of a command that calls no model", async () => {
      const job = await run({
        commits: [command("stamp", 'await api.exec("touch", [args]);')],
        repoContext: "all",
        work: { command: "stamp stamped.txt" },
      });
      expect(job.result).toMatchObject({ status: "done", pushed: true });
      expect([changedFiles(job), job.model.calls]).toEqual([["stamped.txt"], []]);
    });

    it.each([
      ['registers the command "/stamp"', { commits: [command("stamp", "")], work: { command: "stamp it" } }],
      [
        "/fail failed: Out of ink",
        { commits: [command("fail", 'throw Error("Out of ink");')], repoContext: "all", work: { command: "fail" } },
      ],
      ["did not install", { packages: ["@acme/toolkit@9.0.0"] }],
      ["broken/index.js did not load", { packages: ["@acme/broken@1.0.0"] }],
      ["@acme/hollow@1.0.0 did not load", { packages: ["@acme/hollow@1.0.0"] }],
      ["outside its folder", { skills: [[operatorFile("../../escaped", "")]] }],
      ['no usable flow "fix"', { skills: [[operatorFile("fix/SKILL.md", "No front matter")]] }],
    ])("calls no model, and says: %s", async (words, options) => {
      const job = await run(options);
      expect(job.result).toMatchObject({ status: "failed", stage: "agent", summary: expect.stringContaining(words) });
      expect(job.model.calls).toEqual([]);
    });

    it("prefers the repository's skill, then the operator's in order, and lays out /job/event.json", async () => {
      const eventFile = { issue: { number: 7, body: "Other people's words" } };
      const job = await run({
        commits: [skill("deps", "WINNER-REPOSITORY")],
        skills: [
          [
            operatorSkill("deps", "LOSER"),
            operatorSkill("fix", "WINNER-RULE"),
            operatorFile("fix/go", "echo ran", true),
          ],
          [operatorSkill("fix", "LOSER"), operatorSkill("review", "WINNER-TENANT")],
        ],
        eventFile,
        script: [({ prompt }) => bash(`${/are in (\S+)\./.exec(prompt)[1]}/go`), bash("cat /job/event.json")],
      });
      const { system, prompt } = job.model.calls[0];
      expect(system.match(/WINNER-\w+|LOSER/g).sort()).toEqual(["WINNER-REPOSITORY", "WINNER-RULE", "WINNER-TENANT"]);
      expect(prompt).toContain("WINNER-RULE");
      expect([resultsOf(job)[0].trim(), JSON.parse(resultsOf(job)[1])]).toEqual(["ran", eventFile]);
    });
  });

  describe("follow-ups", () => {
    const ask = (task) => ({ tool: "request_follow_up", args: { flow: "deps", task } });
    const put = (number, request) => `echo '${JSON.stringify(request)}' > /outbox/request-${number}.json`;

    it("takes them from the tool and the outbox, in number order and up to the cap", async () => {
      const files = [
        put(2, { flow: "deps", task: "Refused", command: "wf run" }),
        put(3, { flow: "deps", task: "x".repeat(4096) }),
        put(4, { flow: "../deps", task: "Refused" }),
        "ln -s request-1.json /outbox/request-5.json",
        put(10, { flow: "deps", task: "Third" }),
        put(9, { flow: "deps", task: "Second" }),
      ];
      const job = await run({ maxFollowUps: 2, script: [ask("First"), bash(files.join("\n")), ask("Fourth")] });
      expect(job.result.followUps).toEqual(["First", "Second"].map((task) => ({ flow: "deps", task })));
      expect(resultsOf(job)[2]).toContain("2 follow-ups at most");
      expect(logOf(job).match(/request-\d\.json was left out/g)).toHaveLength(4);
    });

    it.each([
      ["may ask for none", { maxFollowUps: 0 }, "done", "no follow-ups"],
      ["did not finish", { maxFollowUps: 2, maxCalls: 2 }, "stopped", "Noted"],
    ])("takes none from a job that %s", async (_name, options, status, words) => {
      const script = [ask("First"), bash(`mkdir -p /tmp/outbox; ${put(2, { flow: "deps", task: "Second" })}`)];
      const job = await run({ ...options, script });
      expect(resultsOf(job)[0]).toContain(words);
      expect(job.result).toMatchObject({ status, followUps: [] });
    });
  });

  describe("gh and glab", { timeout: 300_000 }, () => {
    it("let an existing skill read its issue, push, and open a pull request", async () => {
      const job = await runCalls(
        [
          ["gh auth status", passed("acme/project")],
          ["gh issue view 7 --comments", passed("The body\n--\nauthor:\tmember-1\n@pi go")],
          ["gh -R acme/project issue view 7 --json title,number", [0, '{"number":7,"title":"A title"}']],
          ["glab issue view 7 -F json | jq -r .description", [0, "The body"]],
          [`gh pr list --head ${BRANCH} --json number -q length`, [0, "0"]],
          ["gh pr view", refused("no pull requests found")],
          [`touch a && git add a && git commit -qm 'Add a' && git push -u origin ${BRANCH}`, passed()],
          ["touch b && git add b && git commit -qm 'Add b' && git push --force-with-lease", passed()],
          ["gh pr create --fill --base release", refused("into main")],
          ["gh pr create --fill --draft && gh pr view --json title --jq .title", passed("Add b")],
          ["gh pr create --fill-first -m v1 --no-maintainer-edit && gh pr view", passed("Add a\nstate:\tOPEN")],
          [`glab mr create -t 'Add files' -d Old -s ${BRANCH} -b main -i 7 --wip --yes`, passed("Noted")],
          ["printf 'From stdin' | gh pr edit --body-file -", passed("Noted")],
          ["gh issue comment https://forge.example/acme/project/issues/7 --body '- One'", passed("Noted")],
          ["printf Two > /tmp/body && gh pr comment -F /tmp/body", passed("on the issue")],
          ["glab issue note 7 -m Three", passed("Noted")],
          ["gh issue comment 8 -b No", refused("only issue 7")],
          ["gh issue comment 7 -b No --repo acme/other", refused("only acme/project")],
          ["gh issue view https://forge.example/acme/other/issues/7", refused("only acme/project")],
          ["gh issue comment 7 -b $(printf %020001d 0)", refused("20000 characters")],
          ["gh issue comment 7 -b No --edit-last", refused('"edit-last" is refused')],
          ["gh issue view 7 --json milestone", refused("It has: number")],
          ["gh issue close 7", refused("A person decides")],
          ["gh api user", refused('"api user" is refused')],
        ],
        { event: { ...issue("The body"), comment: "@pi go" }, verify: "test -f b" },
      );
      expect(job.result).toMatchObject({
        pushed: true,
        verified: true,
        pullRequest: { title: "Add files", body: "From stdin" },
        comments: ["- One", "Two", "Three"],
      });
      expect(changedFiles(job)).toEqual(["a", "b"]);
    });

    it("show a pull request with its frozen feedback, and review it without a verdict or a push", async () => {
      const pull = { headSha: "abc", headRef: "proposal", baseRef: "main", fromFork: false };
      const feedback = {
        lineComments: [{ path: "new.txt", line: 1, body: "Rename it" }],
        failedChecks: [{ name: "lint", summary: "Two errors" }],
      };
      const job = await runCalls(
        [
          ["gh pr view 7 --json headRefName -q .headRefName", [0, "proposal"]],
          ["glab mr view 7 --comments", passed("new.txt:1\nRename it")],
          ["gh pr diff 7 --name-only", [0, "new.txt"]],
          ["glab ci status -b proposal -F json", passed('"name":"lint"')],
          ["gh pr checks", [1, "lint\tfail\tTwo errors"]],
          ["gh pr review 7 --request-changes --body 'Not yet'", passed("no verdict")],
          ["gh pr review 7 --approve --body Fine", refused("A person decides")],
          ["glab mr approve 7", refused("A person decides")],
          ["gh pr merge 7", refused("A person decides")],
          ["gh pr diff 8", refused("only pull request 7")],
          ["glab issue view 7", refused("only pull request 7")],
          ["gh pr edit 7 --title Other", refused("Leave a comment")],
          ["for n in 1 2 3 4 5 6; do glab mr note 7 -m $n & done; wait", passed("5 comments at most")],
          ["git commit -q --allow-empty -m Mine && git push", refused("read-only")],
        ],
        { commits: [{ "old.txt": "" }, { "new.txt": "1" }], flow: "review", event: { ...issue("", pull), feedback } },
      );
      expect(JSON.parse(job.model.calls[0].prompt.split("\n").at(-1)).event.feedback).toEqual(feedback);
      expect(job.result).toMatchObject({ pushed: false, review: { body: "Not yet", comments: [] } });
      expect([job.result.comments.length, job.git("branch", "--list", BRANCH)]).toEqual([5, ""]);
    });
  });

  it.each([
    ["an empty repository in the work tree", "git init -q fixture"],
    ["another branch checked out", "git checkout -q main"],
  ])("pushes the work of an agent that leaves %s", async (_name, last) => {
    const job = await run({ script: [bash(`touch a && git add a && git commit -qm A && ${last} && touch b`)] });
    expect(job.result).toMatchObject({ status: "done", pushed: true });
    expect(changedFiles(job)).toEqual(["a", "b"]);
  });

  describe("when a person pushes meanwhile", () => {
    const onProposal = { commits: [{ "README.md": "" }, { "shared.txt": "old\n" }], branch: "proposal" };
    const afterTheirPush = (job, files, step) => () => {
      job().theirs = job().commit(files, "proposal");
      return step;
    };
    const historyOf = (job) => job.git("rev-list", "proposal").split("\n");

    it("refuses a forced push, puts the job's commits on top of theirs, and verifies the whole", async () => {
      const pushes = calls(
        "echo mine > mine.txt && git add mine.txt && git commit -qm Mine && git push --force",
        "git fetch -q && git push --force-with-lease origin proposal",
        "git push origin HEAD:elsewhere",
      );
      const job = await run((job) => ({
        ...onProposal,
        flow: "address-review",
        setup: "git config core.hooksPath .husky",
        verify: "test -f mine.txt -a -f theirs.txt",
        script: [afterTheirPush(job, { "theirs.txt": "" }, pushes.step)],
      }));
      const advice = refused("git pull --rebase origin proposal");
      expect(pushes.read(resultsOf(job)[0])).toEqual([advice, advice, refused("only to proposal")]);
      expect(job.model.calls[0].prompt).toContain("feedback.lineComments");
      expect(job.result).toMatchObject({ pushed: true, verified: true, summary: expect.stringContaining("on top") });
      expect(job.git("log", "-1", "--format=%s %P", "proposal")).toBe(`Mine ${job.theirs}`);
    });

    it("keeps their files and both histories when the changes conflict", async () => {
      const job = await run((job) => ({
        ...onProposal,
        verify: "true",
        script: [afterTheirPush(job, { "shared.txt": "theirs\n" }, bash("echo mine > shared.txt"))],
      }));
      expect(job.result).toMatchObject({ status: "done", pushed: true, verified: null, unapplied: true });
      const [, mine] = /not applied.*git cherry-pick \w+\^\.\.(\w+)/.exec(job.result.summary);
      expect(historyOf(job)).toEqual(expect.arrayContaining([job.theirs, mine]));
      expect(["proposal", mine].map((commit) => job.git("show", `${commit}:shared.txt`))).toEqual(["theirs", "mine"]);
    });

    it("starts over when their push comes during verify", async () => {
      const theirPush =
        "git push --no-verify $(git remote get-url origin) $(git commit-tree -p HEAD^ -m Theirs HEAD^^{tree}):refs/heads/proposal";
      const job = await run({
        ...onProposal,
        verify: `test -f /tmp/once || { touch /tmp/once; ${theirPush}; }`,
        script: [bash("touch mine.txt")],
      });
      expect(job.result).toMatchObject({ status: "done", pushed: true, verified: true });
      expect(job.git("log", "-2", "--format=%s", "proposal")).toBe("Add mine.txt\nTheirs");
      expect(logOf(job).match(/== Verifying/g)).toHaveLength(2);
    });

    it("does not put back a commit that they took off the branch", async () => {
      const rewind = (job) => () => {
        job().git("reset", "--hard", "main");
        return bash("touch mine.txt");
      };
      const job = await run((job) => ({ ...onProposal, script: [rewind(job)] }));
      expect(job.git("ls-tree", "--name-only", "proposal")).toBe("README.md\nmine.txt");
      expect(historyOf(job)).not.toContain(job.spec.checkout.sha);
    });

    it("does not count their commits as the job's", async () => {
      const job = await run((job) => ({
        ...onProposal,
        script: [afterTheirPush(job, { "theirs.txt": "" }, bash("git pull -q --rebase origin proposal; ls"))],
      }));
      expect(resultsOf(job)[0]).toContain("theirs.txt");
      expect([job.result.pushed, historyOf(job)[0]]).toEqual([false, job.theirs]);
    });

    it("merges work that holds a merge, and verifies their version of a file that setup changed", async () => {
      const side = "git checkout -qb side && git commit -q --allow-empty -m Side && git checkout -q proposal";
      const step = bash(`${side} && git merge -q --no-ff side -m Merged && touch mine.txt`);
      const job = await run((job) => ({
        ...onProposal,
        setup: "echo setup > shared.txt",
        verify: "grep theirs shared.txt && test -f mine.txt",
        script: [afterTheirPush(job, { "shared.txt": "theirs\n" }, step)],
      }));
      expect(job.result).toMatchObject({ status: "done", pushed: true, verified: true });
      expect(job.git("rev-parse", "proposal^1")).toBe(job.theirs);
      expect(job.git("log", "-1", "--format=%s", "proposal^2^")).toBe("Merged");
    });

    it("keeps a pushed commit that the agent then amended, and applies the amendment", async () => {
      const pushes = calls(
        "echo first > shared.txt && git commit -qam First && git push --force-with-lease origin proposal",
        "echo new > shared.txt && git commit -qa --amend -m New && git push --force-with-lease origin proposal",
      );
      const job = await run({ ...onProposal, script: [pushes.step] });
      expect(pushes.read(resultsOf(job)[0])).toEqual([passed(), refused("would drop commits")]);
      expect(job.git("log", "-1", "--format=%s", "proposal^1")).toBe("First");
      expect(job.git("show", "proposal:shared.txt")).toBe("new");
    });
  });
});
