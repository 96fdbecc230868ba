import { expect, it } from "vitest";
import { readOnlyClient } from "../../cli/gateway/client.ts";
import {
  about,
  blocked,
  fail,
  judgeBotHook,
  judgeExpiry,
  judgeMember,
  judgeProgress,
  judgeVenue,
  notReady,
  PASS,
  reportOf,
  warn,
} from "../../shared/domain/operations/doctor.ts";

const statuses = (judged) => [judged].flat().map(({ status }) => status);

it("ranks a failure over a blocked check, and that over readiness", () => {
  const codeOf = (...kinds) =>
    reportOf(about("it", { progress: [PASS, ...kinds.map((kind) => kind("", ""))] })).exit_code;
  const codes = [codeOf(), codeOf(warn), codeOf(notReady), codeOf(notReady, blocked), codeOf(notReady, blocked, fail)];
  expect(codes).toEqual([0, 0, 4, 3, 1]);
});

it("makes no pass of no checks, or of offline ones alone [F-14]", () => {
  expect(reportOf([]).verdict).toBe("BLOCKED");
  expect(reportOf(about("directory", { configuration: PASS })).verdict).toBe("BLOCKED");
});

it("gives the doctor a client that has nothing but reads [I-00]", async () => {
  const client = readOnlyClient({ TOLLGATE_ADMIN_TOKEN: "a-token" });
  expect(Reflect.ownKeys(client)).toEqual(["read"]);
  await expect(client.read("apply", {})).rejects.toThrow("not a route that only reads");
  expect(Object.getPrototypeOf(client)).toBe(Object.prototype);
});

it.each([
  [{}, "PASS"],
  [{ pending: 19 }, "PASS"],
  [{ pending: 20 }, "WARN"],
  [{ lastError: { atMs: 0, message: "Long ago" } }, "PASS"],
  [{ lastError: { atMs: 1e7, message: "Recovered" } }, "WARN"],
  [{ withheld: ["message"] }, "FAIL"],
  [{ url: "" }, "FAIL"],
])("judges a bot's webhook with %j as %s", (change, status) => {
  const hook = { url: "https://a.test/hooks/bot", pending: 0, lastError: null, withheld: [], ...change };
  const target = { base: "https://a.test", path: "/hooks/bot", isPublic: false };
  expect(statuses(judgeBotHook(hook, target, 1e7))).toEqual([status]);
});

it.each([
  [{}, {}, undefined],
  [{}, { pausedSchedules: ["nightly"] }, "tollgate schedule resume acme nightly"],
  [{}, { unattested: 1 }, "tollgate confine acme"],
  [{}, { isActive: false }, "tollgate provision acme"],
  [{ isLeaving: true }, {}, "tollgate deprovision acme"],
  [{ suspension: "suspended" }, {}, "tollgate resume acme"],
])("names the command for a tenant with %j %j", (standing, work, command) => {
  const judged = judgeProgress(
    { name: "acme", suspension: null, isLeaving: false, awaitsActivation: false, ...standing },
    { isActive: true, health: "idle", needsOperator: 0, unattested: 0, pausedSchedules: [], ...work },
  );
  expect(judged).toMatchObject([command ? { status: "WARN", fix: expect.stringContaining(command) } : PASS]);
});

it("fails a member that has expired, or is another", () => {
  const member = { userId: "one", runtimeTenant: "t", provenance: "created", expiresAtMs: 1e12 };
  const seenAs = (userId) => judgeMember("acme", { kind: "seen", member: { ...member, userId } }, member);
  expect(statuses([seenAs("one"), seenAs("two")])).toEqual(["PASS", "FAIL"]);
  expect(statuses([0, 1e12].map((nowMs) => judgeExpiry("acme", member, nowMs)))).toEqual(["PASS", "FAIL"]);
});

it.each(["runner", "cloudflare"])("warns of jobs that wait long at a busy %s venue", (kind) => {
  const judged = [0, 1].map((overdue) => judgeVenue({ name: "v", kind }, { waiting: 1, overdue, working: 2 }));
  expect(statuses(judged)).toEqual(["PASS", "WARN"]);
});
