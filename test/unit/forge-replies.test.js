// Replies that the forges' documents allow, and that their simulators do not give.
import { generateKeyPairSync } from "node:crypto";
import { afterEach, describe, expect, it, vi } from "vitest";
import { convert } from "../../cli/setup/github-app.ts";
import { azure } from "../../shared/forges/azure/index.ts";
import { forgejo } from "../../shared/forges/forgejo/index.ts";
import { github } from "../../shared/forges/github/index.ts";
import { gitlab } from "../../shared/forges/gitlab/index.ts";
import { forgeKind } from "../../shared/forges/kind.ts";

const ID = "0a000000-0000-4000-8000-000000000001";
const REPO = { id: ID, ownerId: ID, name: "acme/widgets" };
const TIME = "2027-01-01T00:00:00Z";
const SETTINGS = { api_url: "https://forge.example.test", token: "token", webhook_secret: "secret", headers: {} };
const { signal } = new AbortController();
const connect = (wire, changes) => wire.connect({ ...SETTINGS, ...changes }, signal);
const ok = (value) => ({ kind: "ok", value });
afterEach(() => vi.unstubAllGlobals());

/** Each request gets the first reply whose key is in its address, as a body or a status and a body. */
function answer(replies) {
  vi.stubGlobal("fetch", async (url, request) => {
    const found = Object.entries(replies).find(([part]) => url.includes(part))?.[1] ?? [404, {}];
    const reply = typeof found === "function" ? found(request) : found;
    const [status, body] = typeof reply[0] === "number" ? reply : [200, reply];
    return Response.json(body, { status });
  });
}

describe("GitHub", () => {
  it("does not take a retired version of its API for a missing branch", async () => {
    answer({ branches: [410, { message: "This API version is no longer supported." }] });
    expect(await connect(github).branch(REPO, "main")).toEqual({ kind: "refused", cause: "rejected" });
    answer({ branches: [410, { message: "This was deleted" }] });
    expect(await connect(github).branch(REPO, "main")).toEqual(ok(null));
  });

  it.each([
    [null, false],
    [{ id: 3 }, true],
  ])("reads a permission whose user is %j", async (user, may) => {
    answer({ permission: { permission: "write", user } });
    expect(await connect(github).mayWrite(REPO, { id: "3", login: "writer" })).toEqual(ok(may));
  });

  it("finds an App's user though an installation has no account", async () => {
    const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
    answer({
      access_tokens: { token: "minted" },
      installations: [{ id: 1, account: null }],
      "/users/": ({ headers }) => (headers.authorization ? { id: 7, login: "gate[bot]" } : [401, {}]),
      "/app": { slug: "gate" },
    });
    const app = connect(github, { app_id: 1, private_key: privateKey.export({ type: "pkcs1", format: "pem" }) });
    expect(await app.whoAmI()).toMatchObject(ok({ id: "7" }));
  });

  it.each([null, "needs quoting"])("keeps a new App's key when its webhook secret is %j", async (webhook_secret) => {
    answer({ conversions: { id: 1, html_url: SETTINGS.api_url, pem: "key", webhook_secret } });
    expect(await convert({ rest: SETTINGS.api_url }, "code")).toMatchObject({ pem: "key", webhook_secret: null });
  });
});

it.each([
  [
    { full_name: "The Bot", email: "bot@example.test" },
    { name: "The Bot", email: "bot@example.test" },
  ],
  [
    { full_name: "<>", email: "bot@example.test" },
    { name: "bot", email: "bot@example.test" },
  ],
  [{ email: "bot@example.test\n[core]" }, null],
  [{}, null],
])("commits on Forgejo for the account %j", async (account, committer) => {
  answer({ "/user": { id: 1, login: "bot", ...account } });
  expect(await connect(forgejo).committer(REPO)).toEqual(ok(committer));
});

it.each([
  [5, [expect.stringMatching(/token expires on \d{4}-\d\d-\d\d\. /)]],
  [60, []],
  [null, []],
])("warns or not of a GitLab token that expires in %s days", async (days, warnings) => {
  const expires_at = days && new Date(Date.now() + days * 86_400_000).toISOString().slice(0, 10);
  answer({ "/personal_access_tokens/self": { expires_at }, "/user": { id: 1, username: "bot" } });
  const found = await forgeKind(gitlab).identify(SETTINGS, signal, { rooms: [], mentions: [], held: null });
  expect(found).toMatchObject({ kind: "identified", warnings });
});

describe("Azure", () => {
  it("reads a work item's comments that are numbered by commentId", async () => {
    const comment = { commentId: 50, text: "Hello", createdBy: { id: ID }, createdDate: TIME };
    answer({ comments: ({ method }) => (method === "GET" ? { comments: [comment] } : comment) });
    const topic = { number: 1, isPull: false };
    expect(await connect(azure).postComment(REPO, topic, "Hello")).toEqual(ok({ id: "50" }));
    expect(await connect(azure).comments(REPO, topic, 0)).toMatchObject(ok([{ id: "50", body: "Hello" }]));
  });

  it("reads a thread whose comment does not say when its text changed", async () => {
    const comment = { id: 1, author: { id: ID }, content: "Hello", commentType: "text", publishedDate: TIME };
    answer({ threads: { value: [{ id: 9, comments: [comment] }] } });
    expect(await connect(azure).comments(REPO, { number: 1, isPull: true }, 0)).toMatchObject(ok([{ body: "Hello" }]));
  });

  it.each([
    ["markdown", "Use List<string> &amp; <style> here", "Use List<string> & <style> here"],
    ["html", "<div>Use <b>List</b>&lt;string&gt;</div>", "Use List<string>"],
  ])("keeps the brackets of a description in %s", (format, written, body) => {
    const fields = {
      Title: "T",
      State: "New",
      Tags: "fix",
      ChangedBy: { id: ID },
      ChangedDate: TIME,
      Description: written,
    };
    const resource = {
      id: 1,
      rev: 1,
      fields: Object.fromEntries(Object.entries(fields).map(([name, value]) => [`System.${name}`, value])),
      multilineFieldsFormat: { "System.Description": format },
    };
    const sent = {
      eventType: "workitem.created",
      createdDate: TIME,
      resourceContainers: { project: { id: ID } },
      resource,
    };
    const forge = connect(azure, { webhook_header: "proof" });
    expect(forge.receive(new Headers({ proof: "secret" }), Buffer.from(JSON.stringify(sent))).event.subject.body).toBe(
      body,
    );
  });

  const HOSTED = { api_url: "https://dev.azure.com/acme" };
  it.each([
    ["Basic access", HOSTED, { accessLevel: { accountLicenseType: "express" } }, ok(true)],
    ["a Visual Studio subscription", HOSTED, { accessLevel: { accountLicenseType: "none" } }, ok(true)],
    ["no access level", HOSTED, [404, {}], ok(false)],
    ["a level that the token may not read", HOSTED, [401, {}], { kind: "refused", cause: "credential" }],
    ["the check turned off", { ...HOSTED, check_access_level: false }, [401, {}], ok(true)],
    ["a server that has no such route", {}, [404, {}], ok(true)],
  ])("judges a contributor with %s", async (_, settings, entitlement, verdict) => {
    answer({
      "https://vsaex.dev.azure.com/acme/_apis/userentitlements/": entitlement,
      identities: { value: [{ id: ID, descriptor: "d", isActive: true }] },
      accesscontrollists: { value: [{ acesDictionary: { d: { extendedInfo: { effectiveAllow: 4 } } } }] },
    });
    expect(await connect(azure, settings).mayWrite(REPO, { id: ID })).toEqual(verdict);
  });
});
