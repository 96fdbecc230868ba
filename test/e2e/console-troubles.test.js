// The console on a bad day, and the pages for what a tenant holds. Each test has a tenant of its own.
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { lacksBrowser, startBrowser } from "../support/browser.js";
import { until } from "../support/cli.js";
import { follow, openPage, parkAnswer, press } from "../support/console.js";
import { answerTo, startEchoModel } from "../support/echo-model.js";
import { githubWithToken } from "../support/forges/github.js";
import { ADMIN_TOKEN, Gateway } from "../support/gateway.js";
import { sample } from "../support/sample-files.js";
import { startTelegram } from "../support/services.js";
import { ClaimedJob } from "../support/stand-in-runner.js";

const TENANTS = {
  capped: { budget: { usd: { month: 0.15 } } },
  failing: {},
  pausing: {},
  full: { budget: { turns: { day: 1 } } },
  offline: {},
  replay: {},
  closed: {},
  busy: {},
  doubtful: { budget: { usd: { month: 5 } } },
  customer: { billing: { usd_per_turn: 0.25, prepaid: true } },
  library: { records: { store: "builtin" } },
  uploads: { records: { store: "builtin" } },
  keeper: { history: { keep: "30d" } },
  client: { billing: { markup_percent: 30, prepaid: true } },
};
const chatOf = (tenant) => -1008000 - Object.keys(TENANTS).indexOf(tenant);
const RUNNER_TOKEN = "the-token-of-the-runner";
const ADA = { id: 77, first_name: "Ada" };

let browser;
let telegram;
let model;
let forge;
let repos;
let gateway;

const configOf = (tenants) => ({
  operator: { name: "Northwind AI", contact: "help@northwind.example" },
  channels: { telegram: telegram.settings, github: forge.settings },
  venues: { runners: { kind: "runner", token: RUNNER_TOKEN } },
  runtimes: { model: { ...model.settings.anthropic, max_output_tokens: 1000 } },
  // The output that a call reserves is worth $0.10.
  prices: { dear: { input: 1, output: 100 } },
  tenants: {
    ...Object.fromEntries(
      Object.entries(tenants).map(([name, own]) => [
        name,
        { rooms: [`telegram:${chatOf(name)}`], chat: { runtime: "model", model: "dear" }, ...own },
      ]),
    ),
    coder: {
      rooms: repos.map(({ name }) => `github:${name}`),
      jobs: { runtime: "model", model: "dear", venue: "runners" },
    },
  },
  files: {
    "tenants/coder/triggers.json": JSON.stringify({
      triggers: [{ on: { type: "comment", phrase: "@pi" }, run: { kind: "github", flow: "fix" } }],
    }),
  },
});

async function open(path, token = ADMIN_TOKEN, options = {}) {
  const page = await openPage(browser, `${gateway.url}/console#token=${token}`, options);
  await page.getByRole("button", { name: "Sign out" }).waitFor();
  await visit(page, path);
  return page;
}
const visit = (page, path) => page.goto(`${gateway.url}/console#/${path}`);
const sees = (within, text) => within.getByText(text).first().waitFor();
const billsFor = (question) => model.billed().filter((billed) => billed === question).length;
const linkFor = async (tenant) => (await gateway.run(["console", "--tenant", tenant])).stdout.trim();

async function confirm(page, label) {
  await press(page, label);
  await press(page.getByRole("dialog"), label);
  await page.getByRole("dialog").waitFor({ state: "detached" });
}

async function upload(page, files) {
  await press(page, "Upload");
  const chosen = Object.entries(files).map(([name, contents]) => ({
    name,
    mimeType: "application/octet-stream",
    buffer: Buffer.from(contents),
  }));
  await page.getByLabel(/of up to \d+ MiB/).setInputFiles(chosen);
  await press(page.getByRole("dialog"), "Upload");
}

async function ask(tenant, text, from = ADA) {
  const before = (await gateway.entries(tenant)).length;
  telegram.say({ chat: chatOf(tenant), text: `/ask ${text}`, from });
  return (await gateway.settled(tenant, before + 1)).at(-1);
}

async function type(page, question) {
  await page.getByLabel("Question").fill(question);
  await page.keyboard.press("Enter");
}

describe.skipIf(lacksBrowser)("the console on a bad day, in Chromium", () => {
  beforeAll(async () => {
    [browser, telegram, model, forge] = await Promise.all([
      startBrowser(),
      startTelegram(),
      startEchoModel(),
      githubWithToken.start(),
    ]);
    repos = [await forge.createRepo({ name: "shop" }), await forge.createRepo({ name: "site" })];
    gateway = await Gateway.start(configOf(TENANTS));
    telegram.connect(gateway);
  }, 120_000);
  afterAll(() => Promise.all([browser?.close(), gateway?.close(), telegram?.close(), model?.close(), forge?.stop()]));

  it("shows a tenant as out of budget for as long as it refuses, though its cap is not reached", async () => {
    model.scripted.set("much", "word ".repeat(200));
    while ((await ask("capped", "much")).outcome === "answered");
    const { spent } = (await gateway.status("capped")).budget.find(
      ({ period, meter }) => meter === "usd" && period === "month",
    );
    expect(spent).toBeLessThan(0.12);
    const page = await open("fleet");
    const row = page.getByRole("row", { name: /^capped/ });
    await sees(row, "Out of budget");
    await sees(row, "Refusing requests");
    await row.locator("progress.bad").waitFor();
    await page.clock.setFixedTime(Date.now() + 3 * 86_400_000);
    await follow(page, "Attention");
    await sees(page, /month's budget has too little left.*Raise the tenant's budget/);

    await gateway.apply(configOf({ ...TENANTS, capped: { budget: { usd: { month: 5 } } } }));
    await follow(page, "Fleet");
    await sees(row, "Idle");
  });

  it("names who asked a failed question, says what to do, and takes a rerun that works as the end of it", async () => {
    model.faults.next("create", "quota");
    await ask("failing", "no credit");
    const page = await open("tenants/failing/attention");
    await page.getByRole("row", { name: /runtime-quota.*Add credit with the provider/ }).waitFor();
    await sees(page.locator(".concerns"), "Add credit with the provider");
    await follow(page, "Entries");
    await follow(page, "Turn #1");
    await sees(page, "Ada (telegram:77)");
    await sees(page, "No answer. A notice was delivered.");
    expect(await page.locator(".timeline").innerText()).toContain("The account with the provider is out of credit");
    await until(() => page.evaluate(() => document.activeElement.tagName === "MAIN"));

    await press(page, "Rerun");
    await sees(page.getByRole("dialog"), "It may well fail again. The provider refused the last call.");
    await press(page.getByRole("dialog"), "Rerun");
    await page.locator(".badge:not(.bad)", { hasText: "Run again" }).waitFor();
    expect(await page.evaluate(() => document.activeElement.tagName)).toBe("MAIN");
    expect((await gateway.settled("failing", 2))[1].outcome).toBe("answered");
    await visit(page, "attention");
    await sees(page, /tenants checked,/);
    expect(await page.getByRole("link", { name: "failing" }).count()).toBe(0);
  });

  it("warns before a rerun that the budget will refuse, and keeps the question", async () => {
    model.scripted.set("blank", "");
    await ask("full", "blank");
    const page = await open("tenants/full/entries/1");
    await press(page, "Rerun");
    await sees(page.getByRole("dialog"), "The day's budget of turns has too little left");
    await press(page.getByRole("dialog"), "Rerun");
    expect((await gateway.settled("full", 2))[1].reason).toBe("over-budget");

    model.scripted.delete("blank");
    await gateway.apply(configOf({ ...TENANTS, full: {} }));
    await follow(page, "#2");
    await sees(page, "The budget did not cover it");
    await confirm(page, "Rerun");
    expect((await gateway.settled("full", 3))[2].outcome).toBe("answered");
  });

  it("calls a pause a pause, says that questions wait, and does not turn an open dialog round", async () => {
    const page = await open("tenants/pausing/lifecycle");
    await press(page, "Pause");
    await gateway.admin("PUT", "/lifecycles/pausing/suspension", { suspension: "paused" });
    await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
    await sees(page.locator(".facts"), "Paused");
    await press(page.getByRole("dialog"), "Pause");
    await sees(page, "pausing is already paused");
    await follow(page, "Playground");
    await sees(page, "a question waits until you resume it");
    await follow(page, "Lifecycle");
    await confirm(page, "Resume");
    await sees(page.locator(".timeline"), "Resume");
    expect(await page.locator(".timeline").innerText()).toMatch(/Pause.*Resume/s);
    await visit(page, "tenants/pausing/audit");
    await page.getByRole("row", { name: /^Resume/ }).waitFor();
    expect(await page.locator("td strong").allInnerTexts()).toEqual(expect.arrayContaining(["Resume", "Pause"]));
  });

  it("sends a question that could not be sent only when asked to, and words a refusal plainly", async () => {
    const page = await open("tenants/offline/playground");
    await page.getByLabel("Question").waitFor();
    await page.context().setOffline(true);
    await type(page, "lost");
    await sees(page, "This was not sent");
    await page.context().setOffline(false);
    await follow(page, "Entries");
    await sees(page, "No entries yet");
    await follow(page, "Playground");
    await type(page, "second");
    await sees(page, answerTo("second"));
    expect(billsFor("lost")).toBe(0);
    await press(page, "Send again");
    await sees(page, answerTo("lost"));
    expect(billsFor("lost")).toBe(1);

    await type(page, "x".repeat(33_000));
    await sees(page, "The text is too long. Shorten it to 32,768 characters.");
  });

  it("shows in the playground the answer to an operator's rerun", async () => {
    const page = await open("tenants/replay/playground");
    model.faults.next("create", "504-html");
    await type(page, "cut off");
    await follow(page, "Turn #1");
    await confirm(page, "Rerun");
    await gateway.settled("replay", 2);
    await follow(page, "Playground");
    await sees(page, answerTo("cut off"));
    await page.getByRole("link", { name: "Turn #2" }).waitFor();
  });

  it("does not call replies resolved while they are being sent again", async () => {
    for (const question of ["one parked", "two parked"])
      await parkAnswer({ gateway, telegram, model }, "closed", chatOf("closed"), question);
    telegram.setChatState(chatOf("closed"), "kicked");
    const page = await open("tenants/closed/attention");
    await press(page, "Resend all");
    await page.getByLabel("Admitted on or after").fill("2020-01-01");
    await press(page.getByRole("dialog"), "Resend all");
    await sees(page, "2 entries being sent again. Any that cannot be sent will be listed here once more.");
  });

  it("finds an entry by its time, its speaker or part of its room, and keeps one's place", async () => {
    await ask("busy", "first");
    const { admitted_at } = await ask("busy", "second", { id: 78, first_name: "Grace" });
    const page = await open("tenants/busy", ADMIN_TOKEN, { timezoneId: "Asia/Tokyo", locale: "en-GB" });
    const listed = (...ids) =>
      expect.poll(() => page.locator("td:first-child").allInnerTexts()).toEqual(ids.map((id) => `Turn #${id}`));
    const inTokyo = (ms) => new Date(Date.parse(admitted_at) + 9 * 3_600_000 + ms).toISOString().slice(0, 16);
    await sees(page.getByRole("row", { name: "Turn #2" }), inTokyo(0).slice(11));
    await page.getByLabel("Room").fill("10080");
    await page.getByLabel("Speaker").fill("grac");
    await listed(2);
    await page.getByLabel("Speaker").fill("");
    await page.getByLabel("Until").fill(inTokyo(-3_600_000));
    await sees(page, "No entry matches");
    await page.getByLabel("Until").fill(inTokyo(60_000));
    await listed(2, 1);
    await page.getByLabel("Since").fill("2020-11-11T11:11");
    await page.getByLabel("Since").focus();
    await page.keyboard.type("02", { delay: 100 });
    expect(await page.getByLabel("Since").inputValue()).toMatch(/^2020-(02-11|11-02)T11:11$/);

    for (let count = 0; count < 50; count++)
      await gateway.admin("POST", "/tenants/busy/playground", {
        request_id: `r${count}`,
        thread: `t${count}`,
        text: "/help",
      });
    await follow(page, "Entries");
    await page.getByRole("link", { name: "#52" }).waitFor();
    await press(page, "Next");
    await follow(page, "Turn #1");
    await page.locator(".timeline").waitFor();
    await page.goBack();
    await listed(2, 1);

    await visit(page, "spend");
    await page.getByLabel("Month").fill("2020-01");
    await follow(page, "busy");
    await sees(page, "The last 30 days");
    await page.goBack();
    await sees(page, "What each tenant used");
    expect(await page.getByLabel("Month").inputValue()).toBe("2020-01");
  });

  it("leaves no poller behind when a filter changes faster than the page is drawn", async () => {
    const page = await open("fleet");
    await page.clock.install();
    await visit(page, "tenants/library");
    await sees(page, "No entries yet");
    await page.getByLabel("Room").evaluate(async (input) => {
      for (let length = 30; length > 0; length--) {
        input.value = "x".repeat(length);
        input.dispatchEvent(new Event("input"));
        await new Promise((resolve) => addEventListener("hashchange", resolve, { once: true }));
      }
    });
    await sees(page, "No entry matches");
    await press(page, "Sign out");
    await page.getByLabel("Token").waitFor();
    const asked = [];
    page.on("request", (request) => request.url().includes("/admin/") && asked.push(request.url()));
    await page.clock.runFor(60_000);
    await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
    // Requests are reported in order, so any poller's has come before this one.
    await page.evaluate(() => fetch("/admin/last"));
    await expect.poll(() => asked).toEqual([`${gateway.url}/admin/last`]);
  });

  it("says why Fleet and Spend differ, and gives Spend its totals and budgets", async () => {
    model.faults.next("create", "504-html");
    await ask("doubtful", "in doubt");
    const page = await open("fleet");
    await sees(page, "the most that calls in flight or in doubt can cost");
    const today = await page
      .getByRole("row", { name: /^doubtful/ })
      .locator("[data-name=Today]")
      .innerText();
    await follow(page, "Spend");
    const row = page.getByRole("row", { name: /^doubtful/ });
    await sees(row, `1 entry, at most ${today}`);
    await row.locator("progress").waitFor();
    expect(await page.locator(".figures").innerText()).toMatch(/Cost\s+\$[\d.]+\s+In doubt, at most\s+\$/);

    await visit(page, "tenants/doubtful/spend");
    await page.locator(".chart").first().waitFor();
    const counts = (await page.locator("main").innerText()).match(/(?<=^Turns\s+)\d+$/gm);
    expect(counts).toEqual(["1", "1"]);
  });

  it("adds credit, and shows a customer its month at its own price, in any tab", async () => {
    const page = await open("tenants/customer/credit");
    await sees(page, "The credit does not cover");
    await press(page, "Add credit");
    await page.getByLabel("Dollars").fill("10");
    await press(page.getByRole("dialog"), "Add credit");
    await sees(page, "The balance is $10.00.");
    await ask("customer", "sold");

    await visit(page, "fleet");
    await press(page, "Sign out");
    await page.getByLabel("Token").fill(await linkFor("customer"));
    await press(page, "Sign in");
    await sees(page.getByRole("row", { name: "Turn #1" }), "$0.25");
    await page.getByRole("columnheader", { name: "Price" }).waitFor();
    await follow(page, "Spend");
    await sees(page.locator(".figures"), "$0.25");
    await page.locator(".chart").first().waitFor();
    expect(await page.locator("main").innerText()).not.toMatch(/jobs|margin|cost/i);

    const [tab] = await Promise.all([
      page.context().waitForEvent("page"),
      page.evaluate(() => void window.open("/console", "_blank", "noopener")),
    ]);
    await follow(tab, "Credit");
    await sees(tab, "$9.75");
    await press(tab, "Sign out");
    await page.getByLabel("Token").waitFor();
  });

  it("goes to a tenant in any case, and says so when there is none", async () => {
    const page = await open("fleet");
    await page.getByLabel("Go to tenant").fill("Library");
    await page.keyboard.press("Enter");
    await sees(page, "No entries yet");
    await page.getByLabel("Go to tenant").fill("nobody");
    await page.keyboard.press("Enter");
    await sees(page, "There is no tenant called nobody");
    expect(await page.locator(".tabs").count()).toBe(0);
  });

  it("shows tables and documents, searches the documents and removes one", async () => {
    const file = (name, text) => gateway.directory.file(name, text);
    await gateway.run([
      "records",
      "import",
      "library",
      file("deals.csv", "id,amount\nD-1,1200\nD-2,34"),
      "--table",
      "deals",
    ]);
    await gateway.run(["documents", "import", "library", file("refunds.md", "# Refunds\n\nA refund takes nine days.")]);
    const page = await open("tenants/library/tables");
    await follow(page, "deals");
    await page.getByRole("row", { name: "amount Number" }).waitFor();
    await page.getByRole("row", { name: "D-1 1200" }).waitFor();
    await follow(page, "Documents");
    await type(page, "refund");
    await sees(page, "A refund takes nine days.");
    await confirm(page, "Remove");
    await sees(page, "No documents yet");
    expect((await gateway.admin("GET", "/tenants/library/documents")).items).toEqual([]);
  });

  it("uploads a table, and replaces most of it only when told to", async () => {
    const page = await open("tenants/uploads/tables");
    await upload(page, { "Deals.csv": "id;amount;city\nD-1;1200;Köln\nD-2;34;Ely\nD-3;5;Ely" });
    await sees(page, "deals has 3 rows: 3 added");
    await follow(page, "deals");
    await page.getByRole("row", { name: "D-1 1200 Köln" }).waitFor();

    await upload(page, { "deals.csv": "id,amount,city\nD-1,7,Köln" });
    await sees(page.getByRole("alert"), 'tick "Replace it even so"');
    expect((await gateway.admin("GET", "/tenants/uploads/records/tables/deals")).rows).toBe(3);
    await page.getByLabel("Replace it even so").check();
    await press(page.getByRole("dialog"), "Upload");
    await page.getByRole("row", { name: "D-1 7 Köln" }).waitFor();

    await upload(page, { "costs.xlsx": sample("costs.xlsx") });
    await page.getByRole("link", { name: "costs" }).waitFor();
    await upload(page, { "huge.csv": "x".repeat(3 * 2 ** 20) });
    await sees(page.getByRole("alert"), "huge.csv is over 2 MiB. Import it with tollgate records import.");
  });

  it("uploads documents, and names those that it could not read", async () => {
    const page = await open("tenants/uploads/documents");
    const files = {
      "scan.pdf": sample("scan.pdf"),
      "policy.pdf": sample("policy.pdf"),
      "returns.md": "# Returns\n\nA parcel takes nine days.",
    };
    await upload(page, files);
    await sees(page.getByRole("alert"), /2 files were imported.*scan.pdf: It has no text/s);
    await press(page, "Not now");
    await page.getByRole("row", { name: "policy.pdf" }).waitFor();
    await type(page, "parcel");
    await sees(page, "A parcel takes nine days.");
    const again = await gateway.run([
      "documents",
      "import",
      "uploads",
      gateway.directory.file("returns.md", files["returns.md"]),
    ]);
    expect(again.stdout).toContain("1 unchanged");
  });

  it("searches the history once for each time that it is asked to, and keeps the words out of the address", async () => {
    await ask("keeper", "Is a late refund possible?");
    await ask("keeper", "When is the deadline?", { id: 78, first_name: "Grace" });
    const page = await open("fleet");
    await page.clock.install();
    await visit(page, "tenants/keeper/history");
    const asked = (...questions) =>
      expect.poll(() => page.locator("article figure:first-child pre").allInnerTexts()).toEqual(questions);
    await asked("When is the deadline?", "Is a late refund possible?");
    await page.getByLabel("Words").fill("REFUND");
    await page.getByLabel("Speaker").fill("telegram:77");
    await press(page, "Search");
    await asked("Is a late refund possible?");
    await sees(page.getByRole("article"), answerTo("Is a late refund possible?"));
    expect(await page.evaluate(() => location.href + JSON.stringify(history.state))).not.toMatch(/refund/i);
    await page.clock.runFor(60_000);

    await visit(page, "tenants/keeper/entries/2");
    await follow(page, "See what was said");
    await asked("When is the deadline?");
    const { items } = await gateway.admin("GET", "/audit?tenant=keeper");
    expect(items.filter(({ action }) => action === "searchHistory")).toHaveLength(3);

    await visit(page, "tenants/library/history");
    await sees(page, "library keeps no history");
  });

  it("shows a customer the operator's name, and only what a customer can do", async () => {
    await ask("client", "unpaid");
    const operators = await open("tenants/client/entries/1");
    await sees(operators.locator(".explanation"), "tollgate credit add");

    const page = await openPage(browser, await linkFor("client"));
    await page.getByRole("link", { name: "Northwind AI" }).waitFor();
    await expect.poll(() => page.title()).toBe("client · Northwind AI");
    for (const [tab, sign] of [
      ["entries/1", "The prepaid balance did not cover it"],
      ["attention", "Alerts, past and present"],
    ]) {
      await visit(page, `tenants/client/${tab}`);
      await sees(page, sign);
      await sees(page, "Ask Northwind AI (help@northwind.example) to add credit.");
      expect(await page.locator("body").innerText()).not.toMatch(/tollgate/i);
    }
    expect(await page.getByRole("link", { name: "History" }).count()).toBe(0);
  });

  it("totals jobs by repository, and leads from each total to its jobs", async () => {
    const [shop, site] = repos;
    for (const repo of repos)
      await repo.addHook(`${gateway.url}/hooks/github`, { secret: forge.settings.webhook_secret });
    for (const [index, repo] of [shop, site, shop].entries()) {
      await repo.comment("writer", await repo.openIssue("stranger"), "@pi");
      const job = await ClaimedJob.claim(gateway.url, "runners", RUNNER_TOKEN);
      expect(await job.callModel(`USER MESSAGE: "step ${index}"`)).toBe(200);
      await job.finish();
    }
    const [first] = await gateway.settled("coder", 3);
    const page = await open("tenants/coder/jobs");
    await page.getByRole("row", { name: /^acme\/shop 2 [\d,]+ \$0\.\d*[1-9]/ }).waitFor();
    await page.getByRole("row", { name: /^acme\/site 1 / }).waitFor();
    await follow(page, "acme/shop");
    await expect.poll(() => page.locator("td:first-child").allInnerTexts()).toEqual(["Job #3", "Job #1"]);
    expect((await gateway.admin("GET", `/tenants/coder/jobs/${first.id}`)).entry.speaker).toEqual({
      id: "github:writer",
      name: null,
    });
  });

  it("keeps a tenant's tabs to one row on a phone, with the open one in sight", async () => {
    const page = await open("tenants/library/audit", ADMIN_TOKEN, { viewport: { width: 360, height: 740 } });
    await page.getByRole("link", { name: "Tables" }).waitFor();
    const [first, last] = [page.locator(".tabs a").first(), page.locator(".tabs a").last()];
    expect((await last.boundingBox()).y).toBe((await first.boundingBox()).y);
    await expect.poll(async () => (await last.boundingBox()).x).toBeLessThan(320);
  });
});
