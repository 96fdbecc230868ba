import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { lacksBrowser, openTab, startBrowser } from "../support/browser.js";
import { until } from "../support/cli.js";
import { ADMIN_TOKEN, Gateway } from "../support/gateway.js";
import { startModelApis, startTelegram } from "../support/services.js";
import { allowTools, REVISIONS, startTicketServer } from "../support/ticket-server.js";

const CHAT = -1008001;

let telegram;
let apis;
let gateway;
let current;
let previous;

beforeAll(async () => {
  const useTools = (input, { rounds }) => {
    const [, server, title] = /open (\w+) (\w+)[^\n]*$/.exec(input);
    return rounds.length === 0 ? { calls: [{ name: `${server}__create_ticket`, arguments: { title } }] } : undefined;
  };
  [telegram, apis, current, previous] = await Promise.all([
    startTelegram(),
    startModelApis({
      useTools,
      answer: (_input, { rounds }) => /Opened T-\d/.exec(rounds[0][0].result)?.[0] ?? "No ticket",
    }),
    ...REVISIONS.map(startTicketServer),
  ]);
  const approvers = ["asker", "token:TOLLGATE_ADMIN_TOKEN"];
  const tools = { current: { ...current.settings, approvers }, previous: previous.settings };
  gateway = await Gateway.start({
    channels: { telegram: telegram.settings },
    runtimes: { model: apis.settings.openai },
    tenants: { acme: { rooms: [`telegram:${CHAT}`], chat: { runtime: "model" }, tools } },
    files: allowTools(),
  });
  telegram.connect(gateway);
});
afterAll(() => Promise.all([gateway, telegram, apis, current, previous].map((each) => each?.close())));

const said = (pattern) => until(() => telegram.botMessages(CHAT).find(({ text }) => pattern.test(text)));

function prompted(server, title) {
  telegram.say({ chat: CHAT, from: 1, text: `/ask open ${server} ${title}` });
  return said(new RegExp(`"title": "${title}"`));
}

it("keeps a request through a kill, and never sends again a write that a kill cut off", async () => {
  const [waiting, cut] = [await prompted("previous", "waiting"), await prompted("current", "cut")];
  current.scripts.create_ticket = () => new Promise(() => {});
  telegram.press(cut, { from: 1 });
  await until(() => current.runs.length > 0);
  await gateway.kill();
  current.scripts = {};
  await gateway.start();
  await said(/outcome is unknown/);
  telegram.press(waiting, { from: 1 });
  await said(/Opened T-1.*was carried out/s);
  expect([current.created, previous.created]).toEqual([[{ title: "cut" }], [{ title: "waiting" }]]);
  expect(gateway.log).not.toMatch(/exception|secret-token/i);
});

it.skipIf(lacksBrowser)("decides in the console, for a room and in the playground", async () => {
  const browser = await startBrowser();
  onTestFinished(() => browser.close());
  const { page, faults } = await openTab(browser);
  const button = (name, within = page) => within.getByRole("button", { name, exact: true });
  await prompted("current", "listed");
  await page.goto(`${gateway.url}/console#token=${ADMIN_TOKEN}`);
  for (const name of ["acme", "Approvals"]) await page.getByRole("link", { name, exact: true }).click();
  await page.getByText('"title": "listed"').waitFor();
  const { token } = await gateway.admin("POST", "/tokens", { name: "customer", scope: "tenant", tenant: "acme" });
  const { page: customers } = await openTab(browser);
  await customers.goto(`${gateway.url}/console#token=${token}`);
  await customers.getByRole("link", { name: "Approvals", exact: true }).click();
  await customers.getByText("To learn who that is, ask the operator.").waitFor();
  await button("Approve").click();
  await button("Approve", page.getByRole("dialog")).click();
  await page.getByText("Nothing waits for approval").waitFor();
  await said(/TOLLGATE_ADMIN_TOKEN approved/);

  await page.getByRole("link", { name: "Playground", exact: true }).click();
  await page.getByLabel("Question").fill("open current tried");
  await button("Send").click();
  await button("Deny").click();
  await page.getByText("No ticket").waitFor();
  expect([current.created.at(-1), faults]).toEqual([{ title: "listed" }, []]);
});
