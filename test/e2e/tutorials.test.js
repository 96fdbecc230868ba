// Each tutorial's commands and files come from its page. What a reader does in a browser is done here through an API.
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseEnv } from "node:util";
import { it, vi } from "vitest";
import { simulatedAnalyst } from "../../simulators/analyst.ts";
import { ScriptedAgent } from "../../simulators/scripted-agent.ts";
import { SMALL_BUG } from "../../simulators/small-bug.ts";
import { ROOT, until } from "../support/cli.js";
import { startGitea } from "../support/gitea.js";
import { prepareJobImage } from "../support/job-image.js";
import { served, startModelApis, startTelegram } from "../support/services.js";
import { followTutorial, isShownBy } from "../support/tutorial.js";

vi.setConfig({ testTimeout: 180_000 });
const { image, skip: noImage } = await prepareJobImage();

it("tells what a page shows from what it does not", ({ expect }) => {
  expect(isShownBy("ID  COST\n1   $0.0…\n", "ID COST\n1 $0.02\n")).toBe(true);
  expect(isShownBy("3 added\n…", "2 added\nDone.")).toBe(false);
  expect(isShownBy("Done.", "Warning: none.\nDone.")).toBe(false);
});

it.concurrent("goes from nothing to a deployed Telegram bot", async (test) => {
  const [telegram, apis] = await Promise.all([startTelegram(), startModelApis({ answer: () => "Lisbon." })]);
  const account = mkdtempSync(join(tmpdir(), "tollgate-account-"));
  const workerFile = join(account, "tollgate.json");
  const worker = () => JSON.parse(readFileSync(workerFile, "utf8"));
  test.onTestFinished(async () => {
    if (existsSync(workerFile) && worker().pid) process.kill(worker().pid, "SIGKILL");
    await Promise.all([telegram.close(), apis.close()]);
    rmSync(account, { recursive: true, force: true, maxRetries: 3 });
  });
  const chat = 123456789;

  await followTutorial(test, "telegram-bot.md", {
    placeholders: { "YOUR-BOT-TOKEN": telegram.settings.token, "YOUR-KEY": apis.key },
    env: {
      TELEGRAM_API_URL: telegram.url,
      ANTHROPIC_BASE_URL: apis.url,
      TOLLGATE_WRANGLER: join(ROOT, "test/support/stand-in-wrangler.js"),
      STAND_IN_ACCOUNT: account,
    },
    // package.test.js installs the package. Signing in needs an account.
    skip: ['npm install --global "$(npm pack --silent)"', "tollgate wrangler login"],
    async say(text) {
      const before = telegram.botMessages(chat).length;
      telegram.say({ chat, from: chat, text });
      const reply = () => telegram.botMessages(chat)[before]?.text;
      return until(() => reply()?.endsWith("…") === false && reply());
    },
  });
  test.expect(telegram.webhook.url).toBe(`${worker().url}/hooks/telegram`);
  test.expect(apis.runs.filter(({ input }) => input.includes("Portugal"))).toHaveLength(2);
});

it.concurrent("answers from a spreadsheet and a document", async (test) => {
  const analyst = simulatedAnalyst(["Alder Works"]);
  const isOfDiscounts = (input) => input.includes("What discount may a renewal have?");
  const apis = await startModelApis({
    useTools: (input, tools) => (isOfDiscounts(input) ? undefined : analyst.useTools(input, tools)),
    answer(input, tools) {
      if (!isOfDiscounts(input)) return analyst.answer(input, tools).replace(/.*? is (\S+) (.*?)\n.*/s, "$1, $2");
      const [, most] = /a discount of up to (\S+)\./.exec(input) ?? [];
      return `Up to ${most}, and more with the finance team's approval (handbook/discounts.md, Renewals).`;
    },
  });
  test.onTestFinished(apis.close);

  await followTutorial(test, "analyst.md", {
    placeholders: { "YOUR-KEY": apis.key },
    env: { ANTHROPIC_BASE_URL: apis.url },
  });
  test.expect(apis.runs.at(-1).rawBody).toMatch(/You are the analyst.*sales team of four/s);
});

it.concurrent("turns a labelled issue into a pull request", async (test) => {
  const gitea = noImage ? { skip: noImage } : await startGitea();
  if (gitea.skip) test.skip(gitea.skip);
  const model = await served(new ScriptedAgent({ key: "key-of-the-reader", script: SMALL_BUG.fix }));
  test.onTestFinished(() => Promise.all([gitea.stop(), model.close()]).then(() => {}));
  const files = {
    ...SMALL_BUG.files,
    "package.json": JSON.stringify({ type: "module", scripts: { test: SMALL_BUG.verify } }),
    "package-lock.json": JSON.stringify({ lockfileVersion: 3, packages: {} }),
  };
  const repo = await gitea.createRepo({ name: "widgets", files });

  await followTutorial(test, "pull-request.md", {
    placeholders: {
      "YOUR-KEY": model.key,
      "https://git.example": gitea.url,
      "THE-BOTS-TOKEN": gitea.settings.token,
      "YOUR-OWN-TOKEN": gitea.settings.gate_token,
    },
    env: { ANTHROPIC_BASE_URL: model.url },
    // Its base image is in a public registry. The same code has built `image` from another.
    skip: ["tollgate runner build"],
    flags: { "tollgate runner office": ["--image", image, "--keep-hours", "0"] },
    byHand: {
      "Add a webhook"({ url, cwd }) {
        const secret = parseEnv(readFileSync(join(cwd, ".env"), "utf8")).FORGE_WEBHOOK_SECRET;
        return repo.addHook(`${url}/hooks/forge`, { secret });
      },
      async "Label an issue"() {
        const issue = await repo.openIssue("owner", SMALL_BUG.issue);
        await repo.label("owner", issue, "pi:fix");
        await until(async () => (await repo.comments(issue))[0]?.body.includes("/pulls/2"), 120_000);
      },
    },
  });
  test.expect(await repo.pulls()).toMatchObject([{ head: { ref: "pi/issue-1" }, draft: false }]);
  test.expect(await repo.reviewers(2)).toEqual(["owner"]);
  test.expect(await repo.readFile("total.js", "pi/issue-1")).toContain("item.quantity");
});
