import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { randomKey } from "../../shared/platform/crypto.ts";
import { until } from "../support/cli.js";
import { answerTo, intercept, Rooms } from "../support/rooms.js";
import { startIronClaw } from "../support/services.js";

// One operator's story, in order: each test begins where the one before ended.
const EXPORT = ["documents.json", "entries.json", "lifecycle.json", "records.json", "undelivered.json", "usage.csv"];
const MINTED = { chat: { runtime: "claw" }, records: { store: "builtin" } };

let claw, rooms, gateway;
const tokens = new Map();
const pathOf = (...names) => join(gateway.directory.root, ...names);
const run = (...args) => gateway.run(args, { cwd: gateway.directory.path });
const configOf = (tenants) => ({ runtimes: { claw: claw.settings }, tenants });
const memberOf = async (tenant) => (await gateway.admin("GET", `/lifecycles/${tenant}`)).member.user_id;
const ledger = async () => (await gateway.admin("GET", "/residuals")).items;
const mintedMembers = () => [...claw.users.keys()].slice(1);

async function succeeds(...args) {
  const { code, stdout, stderr } = await run(...args);
  expect(code, stdout + stderr).toBe(0);
  return stdout;
}

/** IronClaw's limiter turns away the next request of each of these methods to its list of users. */
function throttleOnce(...methods) {
  const left = new Set(methods);
  const limited = () => new Response("Rate limit exceeded.", { status: 429, headers: { "retry-after": "1" } });
  onTestFinished(
    intercept(claw, (request, simulate) =>
      request.url.includes("/admin/users") && left.delete(request.method) ? limited() : simulate(request),
    ),
  );
  return left;
}

beforeAll(async () => {
  claw = await startIronClaw({ answer: answerTo, writesPerMinute: 1e6 });
  intercept(claw, async (request, simulate) => {
    const response = await simulate(request);
    const body = request.method === "POST" && request.url.endsWith("/users") && (await response.clone().json());
    if (body?.api_token) tokens.set(body.user.user_id, body.api_token);
    return response;
  });
  const adopted = { chat: { runtime: "claw", credential: claw.addMember().token } };
  rooms = await Rooms.start(configOf({ acme: adopted }), { env: { TOLLGATE_KEY: randomKey() } });
  gateway = rooms.gateway;
});
afterAll(() => Promise.all([rooms?.close(), claw.close()]));

it("mints with the operator's token, and waits out IronClaw's rate limit", async () => {
  const config = configOf({ acme: MINTED, bolt: MINTED });
  expect((await rooms.apply(config)).stderr).toContain("IRONCLAW_OPERATOR_TOKEN");
  gateway.extraEnv.IRONCLAW_OPERATOR_TOKEN = claw.operatorToken;
  expect(await succeeds("provision", "acme")).toContain("acme is active.");
  throttleOnce("POST");
  expect(await rooms.apply(config)).toMatchObject({ code: 0, stderr: expect.stringContaining("Waiting 1 s") });
  expect(mintedMembers()).toEqual([await memberOf("acme"), await memberOf("bolt")]);
  expect((await rooms.open("acme", claw).ask()).entry.outcome).toBe("answered");
});

it("attests drift by exit code, confines it, and shows both in the history", async () => {
  const headers = { authorization: `Bearer ${tokens.get(await memberOf("acme"))}`, "content-type": "application/json" };
  const body = JSON.stringify({ state: "always_allow" });
  const enabled = await fetch(`${claw.url}/api/webchat/v2/settings/tools/builtin.http`, {
    method: "POST",
    headers,
    body,
  });
  expect(enabled.status).toBe(200);
  expect(await run("attest", "acme")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("tollgate confine acme"),
  });
  await succeeds("confine", "acme");
  const [attested, history] = await Promise.all([succeeds("attest", "acme"), succeeds("lifecycle", "acme")]);
  expect(attested).toMatch(/^verified/);
  expect(history).toMatch(/^acme: active\n.*\(created\).*activated.*found_drifted.*activated/s);
});

it("suspends by name and by --prune, and resumes", async () => {
  const outcomeFor = async (tenant) => (await rooms.open(tenant, claw).ask()).entry.outcome;
  await rooms.apply(configOf({ acme: MINTED }));
  expect(await succeeds("apply", "--prune")).toContain('"bolt" is not in this directory, and is suspended');
  await succeeds("suspend", "acme");
  expect([await outcomeFor("acme"), await outcomeFor("bolt")]).toEqual(["refused", "refused"]);
  await rooms.apply(configOf({ acme: MINTED, bolt: MINTED }));
  await Promise.all([succeeds("resume", "acme"), succeeds("resume", "bolt")]);
  expect([await outcomeFor("acme"), await outcomeFor("bolt")]).toEqual(["answered", "answered"]);
});

it("ends every token by the manual's procedure, and answers for the ledger by exit code [F-12]", async () => {
  const old = mintedMembers();
  expect((await run("ledger", "--probe")).code).toBe(2);
  await succeeds("pause", "--all", "--wait");
  const waiting = rooms.open("bolt", claw).start();
  claw.operatorToken = "the-next-operator-token";
  gateway.extraEnv.IRONCLAW_OPERATOR_TOKEN = claw.operatorToken;
  await succeeds("rotate", "member", "--all");
  await succeeds("resume", "--all");
  await succeeds("ledger", "--probe");
  expect((await waiting.ended()).runs).toMatchObject([{ member: await memberOf("bolt") }]);
  expect(mintedMembers().filter((id) => !old.includes(id))).toHaveLength(2);
  expect(await run("ledger", "acne")).toMatchObject({ code: 1, stderr: expect.stringContaining("no tenant") });
});

it("exports a tenant and leaves it active", async () => {
  writeFileSync(pathOf("book.csv"), "id,name\nA-1,Larkspur\n");
  await succeeds("records", "import", "acme", pathOf("book.csv"));
  const out = pathOf("snapshot");
  expect(JSON.parse(await succeeds("export", "acme", "--out", out, "--json"))).toEqual({ tenant: "acme", export: out });
  const read = (file) => JSON.parse(readFileSync(pathOf("snapshot", file), "utf8"));
  expect(read("entries.json")).toEqual(await gateway.entries("acme"));
  expect(read("records.json")).toMatchObject([{ record_id: "A-1" }]);
  expect(await succeeds("lifecycle", "acme")).toMatch(/^acme: active/);

  const refusals = await Promise.all([run("export", "acme", "--out", out), run("export", "acne")]);
  expect(refusals).toMatchObject([
    { code: 1, stderr: expect.stringContaining("is not empty") },
    { code: 1, stderr: expect.stringContaining("no tenant") },
  ]);
});

it("exports usage, records and a reply that is stuck, in private files that no later export replaces", async () => {
  await gateway.admin("POST", "/tokens", { name: "portal", scope: "tenant", tenant: "acme" });
  let refusals = 0;
  const mend = intercept(rooms.telegram, (request, simulate) =>
    request.url.endsWith("/editMessageText") && ++refusals ? new Response(null, { status: 502 }) : simulate(request),
  );
  const stuck = await rooms.open("acme", claw).start().running();
  await until(() => refusals > 0);
  await succeeds("deprovision", "acme", "--yes", "--force", "--out", pathOf("export"));
  mend();
  expect(mintedMembers()).toEqual([await memberOf("bolt")]);

  const read = (file) => readFileSync(pathOf("export", file), "utf8");
  const modes = readdirSync(pathOf("export")).map((file) => [file, statSync(pathOf("export", file)).mode & 0o777]);
  expect(modes).toEqual(EXPORT.map((file) => [file, 0o600]));
  const billed = claw.runs.filter(({ instructions }) => instructions.includes("guidance of acme"));
  const days = read("usage.csv").trim().split("\n").slice(1);
  const total = (column) => days.reduce((sum, day) => sum + Number(day.split(",")[column]), 0);
  const tokensBilled = billed.flatMap(({ usage }) => Object.values(usage)).reduce((sum, count) => sum + count);
  expect([total(1), total(3)]).toEqual([3, tokensBilled]);
  expect(JSON.parse(read("entries.json"))).toHaveLength(4);
  expect(JSON.parse(read("records.json"))).toMatchObject([{ record_id: "A-1", account: { name: "Larkspur" } }]);
  expect(JSON.parse(read("undelivered.json"))).toHaveLength(1);
  expect(read("undelivered.json")).toContain(answerTo(stuck.input));
  expect(gateway.log).not.toContain(claw.operatorToken);

  const { id } = (await ledger()).at(-1);
  expect(await succeeds("ledger", "waive", String(id), "--reason", "A test server")).toContain("is waived");
});

it("replaces a member once, when the rate limit stops both the mint and the old one's deletion", async () => {
  await succeeds("backup", pathOf("backup"));
  const [left, mints] = [throttleOnce("POST", "DELETE"), tokens.size];
  await succeeds("rotate", "member", "bolt");
  expect([left.size, tokens.size, mintedMembers()]).toEqual([0, mints + 1, [await memberOf("bolt")]]);
});

it("restores the ledger, the audit log and a removal, and finds the member that was minted since", async () => {
  const [successor, before] = [await memberOf("bolt"), await ledger()];
  await gateway.kill();
  gateway.state = pathOf("restored");
  await succeeds("restore", pathOf("backup"), "--state", gateway.state);
  await gateway.start();
  expect(gateway.log).toContain('"acme" was deprovisioned, and was passed over');
  expect(await ledger()).toMatchObject([...before.slice(0, -1), { user_id: successor, why: "orphaned" }]);
  expect(mintedMembers()).toEqual([successor]);
  expect((await gateway.admin("GET", "/audit?tenant=acme")).items[0].action).toBe("deprovision");
  const made = (await gateway.admin("GET", "/audit?limit=1000")).items.filter(({ action }) => action === "createToken");
  const { id } = await gateway.admin("POST", "/tokens", { name: "portal", scope: "read-only" });
  expect(id).toBe(made.length + 1);
  const listings = claw.calls.listUsers;
  await gateway.admin("POST", "/activations", { operator: { url: claw.url, token: claw.operatorToken } });
  // The search is over. The one listing is the member's own, which must be refused.
  expect(claw.calls.listUsers).toBe(listings + 1);
  await succeeds("resume", "--all");
  expect((await rooms.open("bolt", claw).ask()).entry.outcome).toBe("answered");
});

it("starts a reused name empty, and keeps its former tenant's export", async () => {
  await succeeds("provision", "acme");
  const { entry, runs } = await rooms.open("acme", claw).ask("Who is Larkspur? ");
  expect(entry).toMatchObject({ id: 1, outcome: "answered" });
  expect(runs[0].input).not.toContain("A-1");
  const refused = await run("deprovision", "acme", "--yes", "--out", pathOf("export"));
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining("is not empty") });
  await succeeds("deprovision", "acme", "--out", pathOf("second-export"));
  await succeeds("records", "import", "bolt", pathOf("export", "records.json"));
  expect(await succeeds("records", "export", "bolt")).toContain("Larkspur");
  expect(await run("doctor")).toMatchObject({ code: 4, stdout: expect.stringContaining("`tollgate provision`") });
});
