import { beforeEach, expect, it } from "vitest";
import { AccountServiceSimulator } from "../../../simulators/account-service.ts";
import { HangUp } from "../../../simulators/faults.ts";

const record = (number) => ({ record_id: `A-${number}`, account: { name: `Account ${100 + number}` } });
const note = {
  activity_id: "share-1",
  account_id: "A-0",
  occurred_at: "2026-09-01",
  body: "Renewal moved.",
  contributor: "member-1",
  expected_org: "acme",
};
let service;
let acme;

beforeEach(() => {
  service = new AccountServiceSimulator();
  acme = service.addOrg("acme", Array.from({ length: 60 }, (_, number) => record(number)).reverse());
  service.addOrg("other", [record(99)]);
});

async function call(path, token, init) {
  const headers = { "x-service-token": token };
  const response = await service.fetch(new Request(`https://records.test/${path}`, { headers, ...init }));
  return { http: response.status, ...(await response.json().catch(() => ({ unreadable: true }))) };
}
const read = (path) => call(path, acme.readToken);
const context = (id = "A-0") => read(`get_account_context?account_id=${id}`);
const append = (changes, token = acme.appendToken) =>
  call("append_activity", token, { method: "POST", body: JSON.stringify({ ...note, ...changes }) });

it("cuts the catalog at 50 rows without saying so, and still finds the rest", async () => {
  const { count, accounts } = await read("list_accounts");
  expect([count, accounts.at(-1).account_id]).toEqual([50, "A-49"]);
  expect((await read("find_account?query=account 159")).matches).toMatchObject([{ account_id: "A-59" }]);
  expect((await read("find_account?query=account")).match_count).toBe(10);
  expect(await read("find_account?query=")).toEqual({ http: 400, error: "missing_query" });
});

it("lets the token alone choose the org and the kind of access", async () => {
  expect(await context("A-99")).toMatchObject({ http: 404, org: "acme", found: false });
  expect([(await call("list_accounts", acme.appendToken)).http, (await append({}, acme.readToken)).http]).toEqual([
    401, 401,
  ]);
  for (const token of Object.values(acme)) service.repoint(token, "other");
  expect(await context("A-99")).toMatchObject({ http: 200, org: "other" });
  expect(await append()).toEqual({ http: 409, error: "org_mismatch", org: "other" });
});

it("writes a note once, and moves updated_at only for a change of the account", async () => {
  const { updated_at } = (await context()).account;
  service.faults.next("append_activity", "store-then-hang-up");
  await expect(append()).rejects.toThrow(HangUp);
  expect(await append()).toMatchObject({ http: 200, status: "replayed" });
  expect(await append({ body: "Other." })).toMatchObject({ http: 409, differing_field: "body" });
  expect(service.appended).toHaveLength(1);
  expect(await context()).toMatchObject({ account: { updated_at }, activities: [{ kind: "shared-note" }] });
  service.changeRecord("acme", "A-0", { stage: "pilot" });
  expect((await context()).account.updated_at > updated_at).toBe(true);
});

it.each([
  [{}, 201, undefined],
  [{ activity_id: "" }, 400, "invalid_activity_id"],
  [{ activity_id: "A-1", body: "" }, 400, "activity_id_outside_shared_namespace"],
  [{ occurred_at: "2026-02-30" }, 400, "invalid_occurred_at"],
  [{ body: "é".repeat(4001) }, 400, "invalid_body"],
  [{ account_id: "A-99" }, 404, "unknown_account"],
])("checks an append in the server's order (%#)", async (changes, http, error) => {
  const reply = await append(changes);
  expect([reply.http, reply.error, service.appended.length]).toEqual([http, error, error ? 0 : 1]);
});

it("serves damaged records and outages on request", async () => {
  service.damage("acme", "A-0", { record: "404" });
  service.damage("acme", "A-1", { record: "not-json", catalogRow: "no-id" });
  service.omitUpdatedAt = true;
  expect((await read("list_accounts")).accounts.slice(0, 2)).toEqual([
    { account_id: "A-0", name: "Account 100", domain: null },
    { name: "Account 101", domain: null },
  ]);
  expect([await context(), await context("A-1")]).toMatchObject([{ http: 404 }, { http: 200, unreadable: true }]);
  service.down = "database";
  expect([await context(), await read("ready")]).toMatchObject([{ http: 500, unreadable: true }, { http: 503 }]);
  service.down = true;
  await expect(read("health")).rejects.toThrow(HangUp);
});
