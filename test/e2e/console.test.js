import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { lacksBrowser, openTab, startBrowser } from "../support/browser.js";
import { spawnTollgate, tollgate, until } from "../support/cli.js";
import { follow, openPage, parkAnswer, press } from "../support/console.js";
import { answerTo, startEchoModel } from "../support/echo-model.js";
import { ADMIN_TOKEN, Gateway } from "../support/gateway.js";
import { startTelegram } from "../support/services.js";
import { startSlack } from "../support/slack.js";

const CHATS = { acme: -1007001, globex: -1007002, initech: -1007003 };
const HOSTILE = `<img src=x onerror=alert(1)><b id=planted>bold</b>`;

let browser;
let telegram;
let model;
let slack;
let gateway;

const shown = (tenant) => telegram.botMessages(CHATS[tenant]).map(({ text }) => text);
const billsFor = (question) => model.billed().filter((billed) => billed === question).length;
const linkFor = async (...flags) => (await gateway.run(["console", ...flags])).stdout.trim();
const tokenIn = (link) => new URLSearchParams(new URL(link).hash.slice(1)).get("token");

const open = (link, options) => openPage(browser, link, options);
const openAsAdmin = (options) => open(`${gateway.url}/console#token=${ADMIN_TOKEN}`, options);

const park = (tenant, question) => parkAnswer({ gateway, telegram, model }, tenant, CHATS[tenant], question);

describe.skipIf(lacksBrowser)("the console, in Chromium", () => {
  beforeAll(async () => {
    [browser, telegram, model, slack] = await Promise.all([
      startBrowser(),
      startTelegram(),
      startEchoModel(),
      startSlack(),
    ]);
    gateway = await Gateway.start({
      channels: { telegram: telegram.settings, slack: slack.settings },
      runtimes: { model: model.settings.anthropic },
      tenants: Object.fromEntries(
        Object.entries(CHATS).map(([name, chat]) => [
          name,
          { rooms: [`telegram:${chat}`], chat: { runtime: "model" }, budget: { turns: { day: 50 } } },
        ]),
      ),
    });
    telegram.connect(gateway);
  });
  afterAll(() => Promise.all([browser?.close(), gateway?.close(), telegram?.close(), model?.close(), slack?.close()]));

  it("signs in with the right token only, and forgets it on signing out", async () => {
    const page = await open(`${gateway.url}/console`);
    await page.getByLabel("Token").fill("mistaken");
    await press(page, "Sign in");
    expect(await page.getByRole("alert").innerText()).toContain("does not accept that token");
    await page.getByLabel("Token").fill(ADMIN_TOKEN);
    await press(page, "Sign in");
    await page.getByRole("link", { name: "globex" }).waitFor();
    await press(page, "Sign out");
    await page.getByLabel("Token").waitFor();
    expect(await page.evaluate(() => sessionStorage.length + localStorage.length)).toBe(0);
  });

  it("opens from the link that dev prints, which leaves the address and ends with its token", async () => {
    const link = /^Console: (\S+)$/m.exec(gateway.log)[1];
    expect(link).not.toContain(ADMIN_TOKEN);
    const page = await open(link);
    await page.getByRole("link", { name: "acme" }).waitFor();
    expect(page.url()).toBe(`${gateway.url}/console`);
    await page.reload();
    await page.getByRole("link", { name: "acme" }).waitFor();

    const [token] = (await gateway.admin("GET", "/tokens")).items;
    expect(token.expires_at).not.toBeNull();
    await gateway.admin("DELETE", `/tokens/${token.id}`);
    await follow(page, "acme");
    await page.getByText("It may have expired, or been revoked").waitFor();
  });

  it("chats in the playground, while another tab watches the entry settle", async () => {
    const [chat, watch] = await Promise.all([openAsAdmin(), openAsAdmin()]);
    await Promise.all([follow(chat, "acme"), follow(watch, "acme")]);
    await watch.getByText("No entries yet").waitFor();
    await follow(chat, "Playground");
    const release = model.holdHalf("planted");
    await chat.getByLabel("Question").fill(HOSTILE);
    await chat.keyboard.press("Enter");

    const row = watch.getByRole("row", { name: "Turn #1" });
    await row.getByText("Running").waitFor();
    const draft = chat.locator(".draft");
    const half = answerTo(HOSTILE).slice(0, 24);
    expect(await draft.innerText()).toBe(half);
    await follow(chat, "Entries");
    await draft.waitFor({ state: "detached" });
    await follow(chat, "Playground");
    expect(await draft.innerText()).toBe(half);
    release();
    await row.getByText("Answered").waitFor();
    await chat.getByRole("link", { name: "Turn #1" }).waitFor();
    expect([await draft.count(), await chat.getByText(answerTo(HOSTILE)).count()]).toEqual([0, 1]);
    expect(await chat.locator("main img, #planted").count()).toBe(0);
    await follow(chat, "Turn #1");
    await follow(chat, "Playground");
    await chat.getByText(answerTo(HOSTILE)).waitFor();
    expect(billsFor(HOSTILE)).toBe(1);

    await watch.keyboard.press("j");
    await watch.keyboard.press("Enter");
    expect(await watch.locator(".timeline").innerText()).toMatch(/Admitted.*Running.*Ended answered/s);
    await watch.goBack();
    await watch.getByLabel("State").selectOption("failed");
    await follow(watch, "Clear the filters");
    await row.waitFor();
    expect(await watch.getByLabel("State").inputValue()).toBe("");
  });

  it("sends a file from the playground, and holds back more than a question may have", async () => {
    const page = await openAsAdmin();
    await follow(page, "acme");
    await follow(page, "Playground");
    const fileOf = (name, buffer) => ({ name, mimeType: "text/plain", buffer });
    const files = [
      fileOf("long.txt", Buffer.alloc(900_000, "words of a file ")),
      fileOf("huge.txt", Buffer.alloc(20 << 20)),
    ];
    await page.locator("input[type=file]").setInputFiles(files);
    await page.getByRole("alert").getByText("may hold 20 MiB").waitFor();
    await press(page, "Remove huge.txt");
    await press(page, "Send");
    await page.getByText("I saw only the start of `long.txt`").waitFor();
    expect(model.runs.at(-1).input).toContain('"text":"words of a file words');
  });

  it("does not show a model with no known price as free", async () => {
    const page = await openAsAdmin();
    await page.getByRole("row", { name: /acme.*Unpriced/ }).waitFor();
    await page.getByRole("row", { name: /initech.*\$0\.00/ }).waitFor();
  });

  it("resends a parked answer once, with no second bill, and records who did", async () => {
    const question = "<b id=planted>parked</b>";
    await park("globex", question);
    const page = await openAsAdmin();
    await follow(page, "Attention");
    await page.getByText(question, { exact: true }).waitFor();
    expect(await page.locator("#planted").count()).toBe(0);
    expect(shown("globex")).not.toContain(answerTo(question));
    await page.getByText("The bot could not post in the room.").waitFor();
    const listed = await tollgate(["attention"], { env: gateway.env });
    expect(listed.stdout).toContain("globex 1: The bot could not post in the room. Restore");

    await press(page, "Resend");
    await press(page.getByRole("dialog"), "Resend");
    await page.getByText("#1 is being sent again").waitFor();
    expect(await gateway.settled("globex", 1)).toMatchObject([{ outcome: "answered" }]);
    expect(shown("globex").filter((text) => text.includes("parked"))).toHaveLength(1);
    expect(billsFor(question)).toBe(1);
    await follow(page, "Audit");
    await page.getByRole("row", { name: /Resolve entry.*globex.*action=resend/ }).waitFor();
  });

  it("explains a failure in the playground, on the entry's page and on the command line", async () => {
    const why = /The provider rejected the request.*nothing was billed\. Check the model's name/;
    const page = await openAsAdmin();
    await follow(page, "acme");
    await follow(page, "Playground");
    model.faults.next("create", "bad-request");
    await page.getByLabel("Question").fill("doomed");
    await page.keyboard.press("Enter");
    await page.getByText(why).waitFor();

    const { id } = (await gateway.settled("acme", 1)).at(-1);
    await follow(page, `Turn #${id}`);
    await page.locator(".timeline").waitFor();
    await page.getByText(why).waitFor();
    expect((await gateway.run(["entry", "acme", String(id)])).stdout).toMatch(why);
    const tail = spawnTollgate(["tail", "acme", "--last", "1"], { env: gateway.env });
    onTestFinished(() => void tail.child.kill());
    await until(() => tail.stdout.includes("\n"));
    expect(tail.stdout).toMatch(why);
  });

  it("reruns a parked failure only once told that it costs money", async () => {
    model.scripted.set("unlucky", "");
    await park("globex", "unlucky");
    model.scripted.clear();
    const page = await openAsAdmin();
    await follow(page, "Attention");
    await press(page, "Rerun");
    await page.getByRole("dialog").getByText("This costs money").waitFor();
    await page.keyboard.press("Escape");
    await page.getByRole("dialog").waitFor({ state: "detached" });
    expect(await gateway.entries("globex")).toHaveLength(2);

    await press(page, "Rerun");
    await press(page.getByRole("dialog"), "Rerun");
    await page.getByText("#2 runs again as #3").waitFor();
    await gateway.settled("globex", 3);
    expect(billsFor("unlucky")).toBe(2);
    expect(shown("globex")).toContain(answerTo("unlucky"));
  });

  it("offers a read-only token no action, and lets an admin abandon all since a date", async () => {
    for (const question of ["first lost", "second lost"]) await park("initech", question);
    const [reader, admin] = await Promise.all([open(await linkFor("--read-only")), openAsAdmin()]);
    for (const page of [reader, admin]) {
      await follow(page, "Attention");
      await page.getByText("second lost", { exact: true }).waitFor();
    }
    expect(await reader.getByRole("button", { name: /Resend|Abandon/ }).count()).toBe(0);

    await press(admin, "Abandon all");
    await admin.getByLabel("Admitted on or after").fill("2020-01-01");
    await press(admin.getByRole("dialog"), "Abandon all");
    await admin.getByText("2 entries resolved").waitFor();
    expect((await gateway.status("initech")).needs_operator).toBe(0);
    expect(shown("initech").join()).not.toContain("lost");
  });

  it("shows a tenant's token its own tenant, and no other", async () => {
    const link = await linkFor("--tenant", "acme");
    const page = await open(link);
    await page.getByRole("link", { name: "Turn #1" }).waitFor();
    expect(await page.locator("nav a").allInnerTexts()).toEqual(["Entries", "Attention", "Spend"]);
    expect(await page.locator("body").innerText()).not.toMatch(/globex|initech/);

    await page.goto(`${gateway.url}/console#/tenants/globex/entries`);
    await page.getByRole("alert").waitFor();
    expect(await page.getByRole("row").count()).toBe(0);
    const headers = { authorization: `Bearer ${tokenIn(link)}` };
    const { items } = await (await fetch(`${gateway.url}/admin/v1/fleet`, { headers })).json();
    expect(items.map(({ tenant }) => tenant)).toEqual(["acme"]);
  });

  it("filters and totals by what jobs are about", async () => {
    const page = await openAsAdmin();
    await page.goto(`${gateway.url}/console#/tenants/acme`);
    await page.getByText("Filter and total jobs").click();
    await page.getByLabel("Asker", { exact: true }).fill("nobody");
    await page.getByText("No entry matches").waitFor();
    await page.getByLabel("Total by").selectOption("flow");
    await page.getByText("No jobs to total").waitFor();
    expect(await page.getByRole("alert").allInnerTexts()).toEqual([]);
  });

  it("fits every page on a phone, with no error", async () => {
    const page = await openAsAdmin({ viewport: { width: 360, height: 740 } });
    const tabs = [
      "entries",
      "entries/1",
      "attention",
      "spend",
      "playground",
      "lifecycle",
      "documents",
      "history",
      "audit",
    ];
    for (const path of [
      "fleet",
      "attention",
      "spend",
      "ledger",
      "audit",
      ...tabs.map((tab) => `tenants/acme/${tab}`),
    ]) {
      await page.goto(`${gateway.url}/console#/${path}`);
      await page.locator(`nav a[aria-current=page][href="#/${path.replace("/1", "")}"]`).waitFor();
      await page.locator("main:has(h1):not(:has(.skeleton))").waitFor();
      expect(await page.getByRole("alert").allInnerTexts(), path).toEqual([]);
      expect(await page.evaluate(() => document.documentElement.scrollWidth), path).toBe(360);
    }
  });

  it("shows an alarm about a channel, as the status command does", async () => {
    slack.pointEventsAt(`${gateway.url}/hooks/slack`);
    slack.uninstall();
    await slack.delivered();
    const page = await openAsAdmin();
    await follow(page, "Attention");
    await page.getByRole("row", { name: /channel-uninstalled.*channels\.slack.*Install the app/ }).waitFor();
    expect((await gateway.run(["status"])).stdout).toMatch("Alert channel-uninstalled, about channels.slack");
  });

  it("says when the gateway cannot be reached, keeps what it had, and recovers", async () => {
    const page = await openAsAdmin();
    await follow(page, "acme");
    await page.getByRole("link", { name: "Turn #1" }).waitFor();
    await page.context().setOffline(true);
    expect(await page.getByRole("alert").innerText()).toContain("No gateway answers");
    expect(await page.getByRole("link", { name: "Turn #1" }).count()).toBe(1);
    await page.context().setOffline(false);
    await page.getByRole("alert").waitFor({ state: "detached" });
  });

  it("has the browser refuse markup made from a string", async () => {
    const { page, faults } = await openTab(browser);
    onTestFinished(() => page.close());
    await page.goto(`${gateway.url}/console`);
    await expect(
      page.evaluate((html) => document.body.insertAdjacentHTML("afterbegin", html), HOSTILE),
    ).rejects.toThrow("TrustedHTML");
    await until(() => faults.includes("require-trusted-types-for"));
  });
});
