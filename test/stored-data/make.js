// Writes the fixture of today's format. It is named after the number of each object's migrations.

import assert from "node:assert/strict";
import { globSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { gzipSync } from "node:zlib";
import { ROOT, until } from "../support/cli.js";
import { guidanceFor } from "../support/directory.js";
import { SERVICE } from "../support/service.js";
import { ACCOUNT, CHATS, FIXTURES, ISSUE_TITLE, QUESTIONS, SECRETS, Stage, VISITOR } from "./stage.js";

const NEVER_MS = 3_600_000;
const FORGE_SECRET = "forge-secret-of-the-fixture";

const migrationsOf = (object) => globSync(`migrations/${object}/*.sql`, { cwd: ROOT }).length;
const format = ["registry", "tenant", "book"].map((object) => `${object}${migrationsOf(object)}`).join("-");
const folder = join(FIXTURES, format);

const stage = new Stage();
try {
  await stage.start(Date.now());
  const openIssue = await deploy(stage);
  await settleSome(stage);
  const customer = await serveCustomer(stage);
  await leaveSomeOpen(stage, openIssue);
  const { token } = await stage.admin.call("createToken", { body: { name: "team", scope: "tenant", tenant: "model" } });
  const { key, rawBody } = stage.claw.runs.at(-1);
  const facts = {
    madeAtMs: Date.now(),
    token,
    customer,
    openRequest: { key, rawBody },
    readBack: await stage.readBack(),
  };
  await stage.stopWorker();
  save(stage.storage, facts);
  console.log(`Wrote ${relative(ROOT, folder)}`);
} finally {
  await stage.close();
}

/** Gives the function that asks for a job. */
async function deploy({ admin, url, telegram, member, github: { model: forge } }) {
  const [bot, writer] = ["bot", "writer"].map((login) => forge.addAccount(login));
  const repo = forge.addRepo(forge.addOwner("acme", bot), "shop");
  forge.commit(bot, repo, { "README.md": "A shop" });
  repo.protectedBranches.add("main");
  repo.grants.set(writer, "write");
  forge.hooks.add(repo, `${url}/hooks/hub`, FORGE_SECRET, {});

  const chatting = (name, chats, chat) => ({
    rooms: chats.map((id) => `telegram:${id}`),
    chat: { service: "assistant", ...chat },
    guidance: guidanceFor(name),
  });
  const { open, ...others } = CHATS;
  const deployment = {
    channels: {
      telegram: {
        kind: "telegram",
        token: telegram.token,
        webhook_secret: SECRETS.webhook,
        api_url: "https://telegram.test",
      },
      hub: { kind: "github", token: forge.addToken(bot), webhook_secret: FORGE_SECRET, api_url: "https://github.test" },
    },
    runtimes: {
      claw: { kind: "ironclaw", url: "https://claw.test", model: "test/model" },
      model: { kind: "anthropic", url: "https://model.test", model: "test-model", key: "stored:model-key" },
    },
    prices: { "test-model": { input: 1, output: 5 } },
    venues: { office: { kind: "runner", token: SECRETS.runner } },
    services: { assistant: SERVICE },
    tenants: {
      agent: chatting("agent", [open], { runtime: "claw", credential: member }),
      model: { ...chatting("model", Object.values(others), { runtime: "model" }), records: { store: "builtin" } },
      customer: {
        ...chatting("customer", [], { runtime: "model" }),
        history: { keep: "30d" },
        billing: { markup_percent: 30, prepaid: true },
      },
      shop: {
        rooms: ["hub:acme/shop"],
        jobs: { runtime: "model", venue: "office" },
        triggers: { triggers: [{ on: { type: "comment", phrase: "@pi" }, run: { kind: "github", flow: "fix" } }] },
      },
    },
  };
  await admin.call("setSecret", { name: "model-key", body: { value: SECRETS.modelKey } });
  await admin.call("apply", { body: deployment });
  const activations = await admin.all("activate", { body: {} });
  assert(
    activations.every(({ active }) => active),
    JSON.stringify(activations),
  );

  const tenant = "model";
  const { id } = await admin.call("beginImport", { tenant });
  await admin.call("stageImport", { tenant, id, number: 0, body: { records: [ACCOUNT] } });
  await admin.call("commitImport", { tenant, id, body: { accounts: 1 } });
  return () => forge.comment(writer, forge.openIssue(writer, repo, { title: ISSUE_TITLE }), "@pi");
}

async function settleSome(stage) {
  await stage.say(1, CHATS.thread, QUESTIONS.thread);
  await stage.settled("model");
  // Its answer is paid for, and then the chat will not take it.
  stage.model.onRun = () => stage.telegram.kick(CHATS.parked);
  await stage.say(2, CHATS.parked, QUESTIONS.parked);
  await stage.settled("model");
  stage.model.onRun = undefined;
}

/** A browser asks the first of the two questions that its key may. */
async function serveCustomer(stage) {
  const tenant = "customer";
  await stage.admin.call("addCredit", { tenant, body: { usd: 5, reference: "payment-1" } });
  const wanted = { name: "app", scope: "ask", tenant, budget: { turns: 2 } };
  const { token: key } = await stage.admin.call("createToken", { body: wanted });
  const { token } = await stage.post("browser_tokens", key, VISITOR);
  const completion = await stage.askFromBrowser(token, "first");
  assert.equal(completion.status, 200);
  await stage.settled(tenant);
  return { key, token, completion, readBack: await stage.readCustomer() };
}

async function leaveSomeOpen(stage, askForJob) {
  askForJob();
  await until(async () => (await stage.admin.all("listEntries", { tenant: "shop" }))[0]?.phase === "offering");
  stage.model.turnMs = NEVER_MS;
  stage.claw.turnMs = NEVER_MS;
  await stage.say(3, CHATS.cut, QUESTIONS.cut);
  await stage.say(4, CHATS.open, QUESTIONS.open);
  await stage.say(5, CHATS.open, QUESTIONS.queued);
  await until(() => stage.model.runs.length === 4 && stage.claw.runs.length === 1);
}

/** Each object's database, as one file. The local table of alarms is left out, as if the platform had dropped them. */
function save(storage, facts) {
  rmSync(folder, { recursive: true, force: true });
  for (const file of globSync("**/tollgate-*/*.sqlite", { cwd: storage, exclude: ["**/metadata.sqlite"] })) {
    const database = new DatabaseSync(join(storage, file));
    const whole = join(storage, `${file}.whole`);
    database.prepare("VACUUM INTO ?").run(whole);
    database.close();
    mkdirSync(dirname(join(folder, file)), { recursive: true });
    writeFileSync(join(folder, `${file}.gz`), gzipSync(readFileSync(whole)));
  }
  writeFileSync(join(folder, "facts.json"), `${JSON.stringify(facts, null, 2)}\n`);
}
