// Today's code on what each format stored. `npm run fixture` adds the current one.
import { globSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { gunzipSync } from "node:zlib";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { ApiClient } from "../../shared/api/client.ts";
import { defaultAnswer } from "../../simulators/model.ts";
import { ACCOUNT, CHATS, FIXTURES, ISSUE_TITLE, QUESTIONS, SECRETS, Stage, VISITOR } from "../stored-data/stage.js";
import { ClaimedJob } from "../support/stand-in-runner.js";

describe.each(readdirSync(FIXTURES))("storage in the format %s", (format) => {
  const folder = join(FIXTURES, format);
  const facts = JSON.parse(readFileSync(join(folder, "facts.json"), "utf8"));
  const answerTo = (question) => expect.stringContaining(question);
  let stage;

  beforeAll(async () => {
    stage = new Stage();
    for (const file of globSync("**/*.gz", { cwd: folder })) {
      const path = join(stage.storage, file.replace(/\.gz$/, ""));
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, gunzipSync(readFileSync(join(folder, file))));
    }
    await stage.start(facts.madeAtMs);
  });
  afterAll(() => stage.close());

  it("reads back its entries, usage and secrets, and takes its token", async () => {
    const read = await stage.readBack();
    expect(read).toMatchObject(facts.readBack);
    expect(read.model.entries.map(({ outcome }) => outcome)).toEqual(["answered", "needs-operator", null]);
    expect(await new ApiClient(stage.url, facts.token).all("listFleet")).toMatchObject([{ tenant: "model" }]);
  });

  it("finishes its open turns, from the stored key and bytes, and does not make a cut call again", async () => {
    await stage.admin.all("sweep", { sweep: "recover" });
    await Promise.all(["agent", "model"].map((tenant) => stage.settled(tenant)));
    expect(stage.claw.runs).toMatchObject([facts.openRequest, { input: answerTo(QUESTIONS.queued) }]);
    expect(stage.shown(CHATS.open)).toEqual([answerTo(QUESTIONS.open), answerTo(QUESTIONS.queued)]);
    expect(stage.shown(CHATS.cut)).toEqual([expect.stringContaining("was not run again")]);
    expect(stage.model.runs).toEqual([]);
  });

  it("does not pay for a redelivery, and carries a thread on with the stored key", async () => {
    await stage.say(1, CHATS.thread, QUESTIONS.thread);
    await stage.say(100, CHATS.thread, "And of Chile?");
    await stage.settled("model");
    expect(stage.model.runs).toMatchObject([{ key: SECRETS.modelKey, input: answerTo("And of Chile?") }]);
    expect(stage.model.runs[0].rawBody).toContain(QUESTIONS.thread);
    expect(stage.model.runs[0].rawBody).toContain(defaultAnswer(""));
  });

  it("finds its records", async () => {
    await stage.say(101, CHATS.records, `How is ${ACCOUNT.account.name}?`);
    await stage.settled("model");
    expect(stage.model.runs.at(-1).input).toContain(ACCOUNT.account.stage);
    const { rows } = await stage.admin.call("queryRecords", { tenant: "model", body: { group_by: ["stage"] } });
    expect(rows).toEqual([[ACCOUNT.account.stage, 1]]);
  });

  it("resends a parked answer", async () => {
    await stage.admin.call("resolveEntry", { tenant: "model", id: 2, body: { action: "resend" } });
    await stage.settled("model");
    expect(stage.shown(CHATS.parked)).toEqual([answerTo(QUESTIONS.parked)]);
  });

  it("hands its job to a runner", async () => {
    const { spec } = await ClaimedJob.claim(stage.url, "office", SECRETS.runner);
    expect(spec).toMatchObject({ repository: "acme/shop", event: { subject: { title: ISSUE_TITLE } } });
  });

  if (!facts.customer) return;
  const { key, token, completion, readBack } = facts.customer;
  const tenant = "customer";

  it("reads back its history and its credit, and knows a payment's reference", async () => {
    const payment = { usd: 5, reference: "payment-1" };
    expect(await stage.admin.call("addCredit", { tenant, body: payment })).toMatchObject({ repeated: true });
    const read = await stage.readCustomer();
    expect(read).toMatchObject(readBack);
    expect(read).toMatchObject({ history: [{ question: QUESTIONS.api }], credits: [payment] });
  });

  it("replays an answer to a browser, and holds its key to what is left of its budget", async () => {
    const before = stage.model.runs.length;
    expect(await stage.askFromBrowser(token, "first")).toMatchObject(completion);
    const renewed = await stage.post("browser_tokens", key, VISITOR);
    expect(await stage.askFromBrowser(renewed.token, "second")).toMatchObject({ status: 200 });
    expect(await stage.askFromBrowser(token, "third")).toMatchObject({ status: 429 });
    expect(stage.model.runs).toHaveLength(before + 1);
  });

  it("forgets a speaker whom it stored", async () => {
    await stage.admin.call("forgetSpeaker", { tenant, body: { speaker: `_api:${VISITOR.speaker}` } });
    expect((await stage.readCustomer()).history).toEqual([]);
  });
});
