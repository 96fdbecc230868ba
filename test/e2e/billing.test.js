// A prepaid customer on a real gateway, from the command line.
import { parse } from "csv-parse/sync";
import { afterAll, beforeAll, expect, it } from "vitest";
import { until } from "../support/cli.js";
import { Gateway } from "../support/gateway.js";
import { startModelApis, startTelegram } from "../support/services.js";

const CHAT = -1004000;
const REQUESTS = 200;
const RATE = 20;
const questionIn = (input) => [...input.matchAll(/question-\d+\./g)].at(-1)[0];

let telegram;
let model;
let gateway;

beforeAll(async () => {
  const answer = (input) => `Answered ${questionIn(input)}`;
  [telegram, model] = await Promise.all([startTelegram(), startModelApis({ turnMs: 300, answer })]);
  const chat = { runtime: "model", model: "sold" };
  gateway = await Gateway.start({
    channels: { telegram: telegram.settings },
    runtimes: { model: { ...model.settings.anthropic, max_output_tokens: 1000 } },
    prices: { sold: { input: RATE, output: RATE } },
    tenants: {
      acme: {
        rooms: Array.from({ length: REQUESTS }, (_, index) => `telegram:${CHAT - index}`),
        chat,
        billing: { markup_percent: 30, prepaid: true },
      },
      gift: { rooms: [`telegram:${CHAT + 1}`], chat, billing: { usd_per_turn: 0 } },
    },
  });
  telegram.connect(gateway);
}, 120_000);
afterAll(() => Promise.all([gateway?.close(), telegram.close(), model.close()]));

const printed = async (line) => {
  const { code, stdout, stderr } = await gateway.run(line.split(" "));
  return code === 0 ? stdout : `exit ${code}: ${stderr}`;
};

it("adds credit once for each reference, and refuses what is no amount", async () => {
  expect(await printed("credit add acme 1.50 --reference inv-1")).toMatch(
    /^Added \$1\.50 to acme.*\nBalance: \$1\.50\.\n$/,
  );
  expect(await printed("credit add acme 1.5 --reference inv-1")).toMatch(/^Nothing changed.*\nBalance: \$1\.50\./);
  expect(await printed("credit remove acme 0.5")).toContain("Balance: $1.00.");
  expect(await printed("credit add acme 1,000")).toMatch(/^exit 1: .*Give dollars above 0/);
  expect(await printed("credit list acme")).toMatch(/-\$0\.50 +\$1\.00.*\n.*\$1\.50 +\$1\.50 +inv-1/);
});

it("never overdraws $1 with 200 requests at once, and states what was billed, through kills", async () => {
  for (let index = 0; index < REQUESTS; index++)
    telegram.say({ chat: CHAT - index, from: 100 + index, text: `/ask question-${index}.` });
  for (const runs of [5, 25]) {
    await until(() => model.runs.length >= runs, 60_000);
    await gateway.kill();
    await gateway.start();
  }
  await gateway.settled("acme", REQUESTS, 120_000);

  const shown = Array.from({ length: REQUESTS }, (_, index) => telegram.botMessages(CHAT - index)).flat();
  const answered = model.runs.filter(({ input }) => shown.some(({ text }) => text.includes(questionIn(input))));
  const tokens = answered.flatMap(({ usage }) => Object.values(usage)).reduce((sum, count) => sum + count);
  const owed = (1.3 * tokens * RATE) / 1e6;
  expect([answered.length < model.runs.length, owed > 0.75, owed <= 1]).toEqual([true, true, true]);

  const [statement] = parse(await printed("usage"), { columns: true, cast: true });
  expect(statement).toMatchObject({ turns: answered.length, price_usd: expect.closeTo(owed, 4) });
  const { lines, total } = JSON.parse(await printed("statement acme --by speaker --json"));
  expect([lines.filter(({ turns }) => turns > 0).length, total.price_usd]).toEqual([
    answered.length,
    statement.price_usd,
  ]);
  expect((await gateway.status("acme")).balance).toMatchObject({ balance_usd: expect.closeTo(1 - owed, 4) });
  expect(await printed("status acme")).toMatch(/^acme: out of credit.*the most that a request may cost/s);
}, 240_000);

it("tells the operator how to mend an empty balance, and the customer whom to ask", async () => {
  const { token } = await gateway.admin("POST", "/tokens", { name: "customer", scope: "tenant", tenant: "acme" });
  const env = { ...gateway.env, TOLLGATE_ADMIN_TOKEN: token };
  const firstWith = async (reason) =>
    (await gateway.admin("GET", `/tenants/acme/entries?reason=${reason}`)).items[0].id;
  const asCustomer = async (line) => (await gateway.run(line.split(" "), { env })).stdout;
  for (const line of ["status acme", "credit list acme", "attention", `entry acme ${await firstWith("no-credit")}`]) {
    expect(await printed(line)).toContain("run `tollgate credit add`");
    expect(await asCustomer(line)).toContain("Ask the operator to add credit.");
  }
  const lost = `entry acme ${await firstWith("call-lost")}`;
  expect(await printed(lost)).toContain("tollgate resolve");
  expect(await asCustomer(lost)).toMatch(/^Entry(?!.*tollgate)/s);
  const { findings } = JSON.parse(await asCustomer("doctor --json"));
  const fixes = findings.filter(({ subject }) => subject === "gateway").map(({ fix }) => fix);
  expect(new Set(fixes)).toEqual(new Set(["Only the operator can run these checks."]));
}, 60_000);

it("writes a loss as a number, and a speaker's name so that no spreadsheet runs it", async () => {
  telegram.say({ chat: CHAT + 1, from: { id: 7, first_name: "=1+1" }, text: "/ask question-999." });
  await gateway.settled("gift", 1);
  expect(parse(await printed("statement gift --by speaker"), { columns: true })).toMatchObject([
    {
      speaker: "telegram:7",
      display_name: "'=1+1",
      price_usd: "0.000000",
      margin_usd: expect.stringMatching(/^-0\.\d{6}$/),
    },
  ]);
});
