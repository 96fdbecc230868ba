import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { loadDirectory } from "../../cli/directory/load.ts";
import { DIALECTS } from "../../shared/channels/index.ts";
import { disarm } from "../../shared/domain/jobs/disarm.ts";
import { likelyMatch, match } from "../../shared/domain/jobs/triggers.ts";
import { profileFor } from "../../shared/jobs/plan.ts";
import { readTrigger } from "../../shared/jobs/triggers.ts";
import { ROOT } from "../support/cli.js";
import { Directory } from "../support/directory.js";

const TRIGGERS = "tenants/acme/triggers.json";
const PAUSES = "tenants/acme/pause-windows.json";
const TENANT = "tenants/acme/tenant.toml";

const rule = (on, flow = "fix", run = {}) => ({ on, run: { kind: "forgejo", flow, ...run } });
const cron = (on, run) => ({
  on: { type: "cron", id: "deps", pattern: "15 4 * * 1", ...on },
  run: { kind: "local", folder: "/srv/shop", flow: "deps", task: "Update", ...run },
});
const ON_COMMENT = { type: "comment", phrase: "@pi" };

describe("the matcher", () => {
  const [writer, other] = [{ id: "1" }, { id: "2" }];
  const rules = [
    rule({ type: "label", any: ["fix", "bug"], none: ["hold"] }),
    rule({ type: "label", all: ["docs", "ready"] }, "docs"),
    rule({ type: "pull_request", action: ["label_updated"], any: ["fix"] }, "address-review"),
    rule({ type: "pull_request", action: ["opened", "synchronized"], none: ["hold"] }, "review"),
    rule(ON_COMMENT),
  ].map((written, index) => readTrigger(written, index, DIALECTS, ["fix", "review", "address-review"]).rule);
  const eventOf = (act, labels = [], pull = null) => ({
    words: {},
    actor: writer,
    subject: { number: 3, labels, pull },
    act,
  });

  /** Admission drops what `likelyMatch` rules out, so it must never rule out a match. */
  function outcome(event, added = [], actor = writer) {
    const found = match(
      rules,
      event,
      added.map((label) => ({ id: label, label, actor })),
    );
    if (found) expect(likelyMatch(rules, event)).not.toBeNull();
    return found && (found.recipe?.work.flow ?? found.kind);
  }

  it.each([
    ["@pi", "fix"],
    ["Over to you, @pi.", "fix"],
    ["@pi review this", "review"],
    ["@pi: address-review", "address-review"],
    ["@pi reviewers disagree", "fix"],
    ["@pi Cancel!", "cancel"],
    ["@pi stop the crash", "fix"],
    ["```\ncode\n```\r\n@pi", "fix"],
    ["`a` @pi `b`", "fix"],
    ...["@pixel", "@pi-bot", "@pi/team", "me@pi", "@PI", "> @pi", "    @pi", "`@pi`", "``@pi``"].map((text) => [
      text,
      null,
    ]),
    ...["```\n@pi\n```", "~~~\n@pi", "<!--\n@pi\n-->"].map((text) => [text, null]),
  ])("reads the comment %j as %s", (body, expected) => {
    expect(outcome(eventOf({ type: "comment", id: "9", body }))).toBe(expected);
  });

  it.each([
    [["fix"], ["fix"], "fix"],
    [["Fix"], ["Fix"], null],
    [["fix", "other"], ["other"], null],
    [["fix"], [], null],
    [["fix", "hold"], ["fix"], null],
    [["docs"], ["docs"], null],
    [["docs", "ready"], ["ready"], "docs"],
    [["docs", "ready", "bug"], ["ready", "bug"], "fix"],
    [[], ["docs", "ready"], "docs"],
    [[], ["fix"], null],
  ])("with the labels %j, of which %j are new, runs %s", (labels, added, expected) => {
    const event = eventOf({ type: "labels" }, labels);
    expect(outcome(event, added)).toBe(expected);
    expect(outcome(event, added, other)).toBe(null);
  });

  it.each([
    [{ type: "pull", action: "opened" }, [], "review"],
    [{ type: "pull", action: "pushed" }, [], "review"],
    [{ type: "pull", action: "reopened" }, ["fix"], null],
    [{ type: "pull", action: "opened" }, ["hold"], null],
    [{ type: "labels" }, ["fix"], "address-review"],
    [{ type: "labels" }, ["bug"], null],
  ])("on a pull request, for %j with %j, runs %s", (act, labels, expected) => {
    expect(outcome(eventOf(act, labels, { headSha: "abc" }), labels)).toBe(expected);
  });

  it.each(["any", "all"])("runs a rule with %s on a fork only when its label is added", (selector) => {
    const on = { type: "pull_request", action: ["opened", "reopened", "synchronized", "label_updated"] };
    const labelled = [readTrigger(rule({ ...on, [selector]: ["fix"] }), 0, DIALECTS, []).rule];
    const added = [{ id: "1", label: "fix", actor: writer }];
    const fires = (act, fromFork) => match(labelled, eventOf(act, ["fix"], { fromFork }), added) !== null;
    for (const action of ["opened", "reopened", "pushed"])
      expect([true, false].map((fromFork) => fires({ type: "pull", action }, fromFork))).toEqual([false, true]);
    expect(fires({ type: "labels" }, true)).toBe(true);
    expect(outcome(eventOf({ type: "pull", action: "pushed" }, [], { fromFork: true }))).toBe("review");
  });
});

describe("an agent's text", () => {
  const shown = (text, maxLength = 100) => disarm(text, maxLength, ["hey bot"]).replaceAll("\u200b", "·");

  it.each([
    "@·owner and (@·acme/team)",
    "`@owner`",
    "F·ixes #1, c·losed: acme/other#2, r·eopens !3",
    "**r·esolves** https://git.example/acme/widgets/issues/4",
    "·/merge\n  ·/approve",
    "!·[x](https://img.example) <·IMG src=x> <·image src=x>",
    "<·!-- tollgate mark --> <·details>",
    "h·ey bot",
    "Mail dev@example.test about the fix for #1 in src/a.ts, where a < b!",
  ])("is posted as %j", (expected) => {
    expect(shown(expected.replaceAll("·", ""))).toBe(expected);
  });

  it("is disarmed after control characters go and after it is cut", () => {
    expect(shown("a\n\r/merge @\u0000owner fi\rxes #1")).toBe("a\n·/merge @·owner f·ixes #1");
    expect(shown("abc😀", 4)).toBe("abc\ufffd …");
  });
});

describe("the configuration of jobs", () => {
  function load({ triggers = [rule(ON_COMMENT)], jobs, tenant, others, files, channels } = {}) {
    const directory = new Directory({
      channels: {
        forge: { kind: "forgejo", api_url: "https://git.example", token: "bot", webhook_secret: "hook" },
        ...channels,
      },
      venues: { office: { kind: "runner", token: "runner" } },
      runtimes: {
        claude: { kind: "anthropic", key: "key", model: "claude-sonnet-4-5" },
        gpt: { kind: "openai", key: "other-key", model: "gpt-5" },
        claw: { kind: "ironclaw", url: "https://claw.example", model: "qwen" },
      },
      tenants: {
        acme: {
          rooms: ["forge:acme/widgets"],
          jobs: { runtime: "claude", venue: "office", folders: { "/srv/shop": "forge:acme/widgets" }, ...jobs },
          ...tenant,
        },
        ...others,
      },
      files: { [TRIGGERS]: JSON.stringify({ triggers }), ...files },
    });
    onTestFinished(() => directory.remove());
    const { plan, warnings } = loadDirectory(directory.path, directory.env);
    return { ...plan.tenants[0], warnings };
  }

  describe("the agent", () => {
    const agentsOf = ({ jobs }) =>
      ["acme/widgets", "acme/other"].flatMap((name) =>
        jobs.rules.map(({ recipe }) => profileFor(jobs, "forge", [name], recipe).settings.agent),
      );
    const inWidgets = (own) => ({ repos: { "forge:acme/widgets": own } });
    const tenant = { rooms: ["forge:acme/*"] };

    it("is the rule's, or else the repository's, or else the tenant's", () => {
      const triggers = [rule(ON_COMMENT), rule(ON_COMMENT, "other", { agent: "pi" })];
      const jobs = { agent: "claude-code", ...inWidgets({ agent: "codex", runtime: "gpt" }) };
      expect(agentsOf(load({ tenant, jobs, triggers }))).toEqual(["codex", "pi", "claude-code", "pi"]);
    });

    it.each([
      [/jobs\.agent.*claude-code/s, { agent: "claude" }],
      [/jobs\.agent.*codex does not speak the API of the runtime "claude".*kind "openai"/s, { agent: "codex" }],
      [/widgets"\.agent.*kind "anthropic"/s, { agent: "claude-code", ...inWidgets({ runtime: "gpt" }) }],
      [/triggers\.0\.run\.agent.*does not speak/s, {}, { agent: "claude-code", provider: "gpt" }],
      [/jobs\.effort.*no effort "minimal"/s, { agent: "claude-code", effort: "minimal" }],
    ])("is refused where it could only fail: %s", (words, jobs, run) => {
      expect(() => load({ jobs, triggers: [rule(ON_COMMENT, "fix", run)] })).toThrow(words);
    });

    it("has each thing that it will not do named, and only where it runs", () => {
      const command = (repos) => rule({ ...ON_COMMENT, repos }, undefined, { flow: undefined, command: "tidy" });
      const warningsOf = (agent) =>
        load({
          tenant,
          jobs: { packages: ["tools@1.0.0"], repo_context: "all", ...inWidgets({ agent }) },
          triggers: [command(["acme/other"]), command(["acme/*"]), command(["acme/widgets"])],
        }).warnings;
      expect(warningsOf("pi")).toEqual([]);
      expect(warningsOf("claude-code")).toEqual([
        expect.stringMatching(/triggers\.1 fails wherever the agent is claude-code/),
        expect.stringMatching(/triggers\.2 fails wherever/),
        `${TENANT}: claude-code loads no packages, so its jobs run without them.`,
        expect.stringContaining('repo_context "all" means "text"'),
      ]);
    });
  });

  it("caps a job by default, in money where the price is known and else in tokens", () => {
    expect(load()).toMatchObject({
      jobs: { concurrency: 3, profile: { caps: { calls: 30, outputTokens: 16_384, microUsd: 10e6, tokens: null } } },
      budget: { jobs: { day: 25 }, jobs_per_issue: { day: 5 } },
      warnings: [],
    });
    expect(load({ jobs: { model: "unlisted" } }).jobs.profile.caps).toMatchObject({ microUsd: null, tokens: 5e6 });
  });

  it.each([
    ["on.authors", rule({ ...ON_COMMENT, authors: ["owner"] })],
    ["run.maxCostUsd", rule(ON_COMMENT, "fix", { maxCostUsd: 2 })],
    ['"closed"', rule({ type: "pull_request", action: ["closed"] })],
    ["jobs.folders", cron({}, { folder: "/srv/other" })],
    ['"mistral"', cron({}, { provider: "mistral" })],
    ['"mistral"', rule(ON_COMMENT, "fix", { provider: "mistral" })],
    ["enabled", { ...rule(ON_COMMENT), enabled: false }],
    ['"release"', rule({ type: "release" })],
    ['"gitlab"', rule(ON_COMMENT, "fix", { kind: "gitlab" })],
  ])("disables a rule for %s, says so, and keeps the next", (named, written) => {
    const { jobs, warnings } = load({ triggers: [written, rule(ON_COMMENT, "next")] });
    expect(jobs.rules).toMatchObject([{ recipe: { work: { flow: "next" } } }]);
    expect(warnings).toEqual([expect.stringMatching(`^${TRIGGERS}: triggers.0 is disabled.*${named}`)]);
  });

  it("lays a repository's settings over its owner's, and keeps a key from another runtime", () => {
    const repos = {
      "forge:acme/*": { setup: "make", max_turns: 5, budget: { jobs: { day: 2 }, usd: { job: 1 } } },
      "forge:acme/Shop": { runtime: "gpt", max_turns: 9, budget: { jobs: { week: 4 } } },
    };
    const own = { credential: "own-key", model: "claude-haiku-4-5", repos };
    const { jobs } = load({ tenant: { rooms: ["forge:acme/*"] }, jobs: own });
    expect(jobs.repos["forge:acme/*"].runtime).toMatchObject({ credential: "own-key", model: "claude-haiku-4-5" });
    expect(jobs.repos["forge:acme/shop"]).toMatchObject({
      runtime: { credential: "other-key", model: "gpt-5" },
      settings: { setup: "make" },
      caps: { calls: 9, microUsd: 1e6 },
      budget: { jobs: { day: 2, week: 4 } },
    });
    expect(jobs.mentions.sort()).toEqual(["forge:acme/Shop", "forge:acme/widgets"]);
  });

  it("looks for a rule's repositories on its own forge only", () => {
    const { jobs } = load({
      channels: { hub: { kind: "github", token: "bot", webhook_secret: "other-hook" } },
      tenant: { rooms: ["forge:acme/*", "hub:acme/*"] },
      triggers: [rule({ ...ON_COMMENT, repos: ["acme/widgets"] })],
    });
    expect(jobs.mentions).toEqual(["forge:acme/widgets"]);
  });

  it("prices a rule's own model", () => {
    const model = { provider: "openai", model: "gpt-5-mini", maxTurns: 4 };
    const { jobs, warnings } = load({
      triggers: [cron({}, model), rule(ON_COMMENT, "fix", model)],
      jobs: { time_zone: "Asia/Tokyo" },
    });
    expect(jobs.cronRules).toMatchObject([
      {
        time_zone: "Asia/Tokyo",
        profile: { runtime: { model: "gpt-5-mini" }, price: { input: 0.25 }, caps: { calls: 4 } },
      },
    ]);
    expect(profileFor(jobs, "forge", ["acme/widgets"], jobs.rules[0].recipe)).toEqual(jobs.cronRules[0].profile);
    expect(warnings).toEqual([]);
  });

  it("caps a rule's unpriced model in tokens, and warns of it", () => {
    const { jobs, budget, warnings } = load({ triggers: [rule(ON_COMMENT, "fix", { model: "unlisted" })] });
    expect(profileFor(jobs, "forge", [], jobs.rules[0].recipe).caps).toMatchObject({ microUsd: null, tokens: 5e6 });
    expect(budget.tokens).toEqual({ day: 10e6 });
    expect(warnings).toEqual([expect.stringContaining('The price of "unlisted" is unknown')]);
  });

  it("takes an operator's skills without hidden files or other folders", () => {
    const files = { "skills/tidy/SKILL.md": "Tidy", "skills/tidy/.env": "KEY=1", "skills/notes/a.md": "No skill" };
    const { jobs } = load({ files, jobs: { skills: "../../skills" } });
    expect(jobs.skillFolders["../../skills"]).toEqual([
      { path: "tidy/SKILL.md", base64: btoa("Tidy"), isExecutable: false },
    ]);
  });

  it("reads pause windows as people write them, and warns of one that pauses nothing", () => {
    const windows = [
      { scope: "/srv/shop", from: "9:30", to: "01:00", days: [" Monday", "TUE"] },
      { scope: "acme/typo", from: "1:00", to: "2:00" },
    ];
    const { jobs, warnings } = load({ files: { [PAUSES]: JSON.stringify({ windows }) } });
    expect(jobs.pauses[0]).toEqual({ scope: "forge:acme/widgets", from: 570, to: 60, tz: "UTC", days: ["mon", "tue"] });
    expect(warnings).toEqual([expect.stringContaining("windows.1 pauses nothing")]);
  });

  const pausing = (window) => ({
    files: { [PAUSES]: JSON.stringify({ windows: [{ scope: "*", from: "1:00", to: "2:00", ...window }] }) },
  });
  const second = (written) => ({ triggers: [cron(), written] });

  it("loads the triggers.json of the guide", () => {
    const guide = readFileSync(join(ROOT, "docs/guides/triggers.md"), "utf8");
    const { jobs, warnings } = load({ files: { [TRIGGERS]: /```json\n(.*?)```/s.exec(guide)[1] } });
    expect([jobs.rules.length, warnings]).toEqual([2, []]);
  });

  // biome-ignore format: one fault a line
  it.each([
    [`${TRIGGERS}: triggers.0.on.any`, "at least one label", { triggers: [rule({ type: "label", none: ["hold"] })] }],
    [`${TRIGGERS}: triggers.0.on.any`, "at least one label", { triggers: [rule({ type: "pull_request", action: ["label_updated"] })] }],
    [`${TRIGGERS}: triggers.0.on.action`, "synchronized", { triggers: [rule({ type: "pull_request", action: ["synchronize"] })] }],
    [`${TRIGGERS}: triggers.0.on.phrase`, "blank", { triggers: [rule({ type: "comment", phrase: " " })] }],
    [`${TRIGGERS}: triggers.0.on.repos.0`, "no channel", { triggers: [rule({ ...ON_COMMENT, repos: ["forge:acme/widgets"] })] }],
    [`${TRIGGERS}: triggers.0.run.flow`, "skill's name", { triggers: [rule(ON_COMMENT, "../fix")] }],
    [`${TRIGGERS}: triggers.0.run.instructions`, "2000", { triggers: [rule(ON_COMMENT, "fix", { instructions: "x".repeat(2001) })] }],
    [`${TRIGGERS}: triggers.1.run.kind`, "forgejo", second(rule(ON_COMMENT, "fix", { kind: "gitea" }))],
    [`${TRIGGERS}: triggers.1.run.flow`, "exactly one", second(rule(ON_COMMENT, "fix", { command: "wf" }))],
    [`${TRIGGERS}: triggers.1.run.command`, "leading /", second({ on: ON_COMMENT, run: { kind: "forgejo", command: "/wf" } })],
    [`${TRIGGERS}: triggers.1.run.command`, "takes no task", second({ on: ON_COMMENT, run: { kind: "forgejo", command: "wf", resume: true } })],
    [`${TRIGGERS}: triggers.1.run.replicas`, "independent", second(rule(ON_COMMENT, "fix", { replicas: 2, resume: true }))],
    [`${TRIGGERS}: triggers.1.run.image`, "image's name", second(rule(ON_COMMENT, "fix", { image: "--privileged" }))],
    [`${TRIGGERS}: triggers.1.run.repository`, "work item", second(rule(ON_COMMENT, "fix", { kind: "azure" }))],
    [`${TRIGGERS}: triggers.1.run.repository`, "on.repos", second(rule(ON_COMMENT, "fix", { repository: "shop" }))],
    [`${TRIGGERS}: triggers.1.run.skillsDir`, "cannot be read", second(rule(ON_COMMENT, "fix", { skillsDir: "missing" }))],
    [`${TRIGGERS}: triggers.1.on.reviewState`, "such a review", second(rule({ type: "pull_request", action: ["opened"], reviewState: ["approved"] }))],
    [`${TRIGGERS}: triggers.1.on`, "no labels", second(rule({ type: "pull_request", action: ["created"], none: ["a"] }, "fix", { kind: "azure" }))],
    [`${TRIGGERS}: triggers.1.on.id`, "Rename", second(cron())],
    [`${TRIGGERS}: triggers.1.on.pattern`, "can occur", second(cron({ pattern: "0 0 30 2 *" }))],
    [`${TRIGGERS}: triggers.1.on.tz`, "Europe/Berlin", second(cron({ tz: "Berlin" }))],
    [`${TRIGGERS}: triggers.1.run.task`, "Say what", second(cron({}, { task: undefined }))],
    [`${TRIGGERS}: triggers.1.run.resume`, "only for a forge", second(cron({}, { resume: true }))],
    [`${PAUSES}: windows.0.to`, "differ", pausing({ to: "01:00" })],
    [`${PAUSES}: windows.0.from`, "23:59", pausing({ from: "24:00" })],
    [`${PAUSES}: windows.0.days.0`, "mon", pausing({ days: ["weekends"] })],
    [`${PAUSES}: windows.0.dateTo`, "before", pausing({ dateFrom: "2027-02-02", dateTo: "2027-02-01" })],
    [`${TENANT}: jobs.packages.0`, "exact version", { jobs: { packages: ["pi-tools@^1.2.3"] } }],
    [`${TENANT}: jobs.repos."forge:acme/other"`, "to rooms", { jobs: { repos: { "forge:acme/other": {} } } }],
    [`${TENANT}: jobs.folders."/srv/a"`, "to rooms", { jobs: { folders: { "/srv/a": "forge:acme/other" } } }],
    [`${TENANT}: jobs.skills`, "1 MiB", { jobs: { skills: "big" }, files: { "tenants/acme/big/a/SKILL.md": "x".repeat(2 ** 20 + 1) } }],
    [`${TRIGGERS}: line 1, column 2`, "JSON", { files: { [TRIGGERS]: "{" } }],
    [`${TENANT}: jobs`, "Add [jobs]", { tenant: { jobs: undefined, chat: { runtime: "claude" } } }],
    [`${TENANT}: jobs.venue`, "office", { jobs: { venue: "home" } }],
    [`${TENANT}: jobs.runtime`, "claude", { jobs: { runtime: "other" } }],
    [`${TENANT}: jobs.runtime`, "IronClaw", { jobs: { runtime: "claw" } }],
    [`${TENANT}: jobs.egress.0`, "host name", { jobs: { egress: ["192.0.2.1"] } }],
    [`${TENANT}: jobs.egress.0`, "host name", { jobs: { egress: ["*"] } }],
    [`${TENANT}: jobs.registries.acme`, "@acme", { jobs: { registries: { acme: { url: "https://npm.example" } } } }],
    [`${TENANT}: jobs.verify`, "shell command", { jobs: { verify: " " } }],
    [`${TENANT}: jobs.max_turn`, "unknown", { jobs: { max_turn: 3 } }],
    [`${TENANT}: budget.usd`, "[prices.", { jobs: { model: "unlisted" }, tenant: { budget: { usd: { job: 1 } } } }],
    [`${TRIGGERS}: triggers.0.budget.usd`, "[prices.", { triggers: [rule(ON_COMMENT, "fix", { model: "unlisted" })], tenant: { budget: { usd: { job: 1 } } } }],
    [`${TRIGGERS}: triggers.0.run.effort`, "xhigh", { triggers: [rule(ON_COMMENT, "fix", { effort: "great" })] }],
    [`${TENANT}: jobs.cpus`, "0.1", { jobs: { cpus: 0 } }],
    [`${TENANT}: rooms.0`, "acme/widgets", { tenant: { rooms: ["forge:widgets"] } }],
    ["tenants/beta/tenant.toml: rooms", "forge", { others: { beta: { rooms: ["forge:acme/other"], jobs: { runtime: "claude", venue: "office" } } } }],
  ])("refuses %s, and mentions %s", (at, says, change) => {
    expect(() => load(change)).toThrow(`${at}\n`);
    expect(() => load(change)).toThrow(says);
  });
});
