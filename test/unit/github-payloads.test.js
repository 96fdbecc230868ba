import { createHmac, generateKeyPairSync } from "node:crypto";
import { expect, it } from "vitest";
import { resolvedSecret } from "../../shared/config/fields.ts";
import { addressesOf } from "../../shared/forges/github/api.ts";
import { github } from "../../shared/forges/github/index.ts";
import { EXAMPLES, example, signed } from "../support/github-examples.js";

const SECRET = "secret-of-the-test-hook";
const schema = github.settings(resolvedSecret);
const settings = schema.parse({ kind: "github", token: "token", webhook_secret: SECRET });
const connect = (changes) => github.connect({ ...settings, ...changes }, AbortSignal.abort());
const forge = connect();
const receive = (payload, event) => {
  const { headers, body } = signed(payload, SECRET, event);
  return forge.receive(headers, body);
};

const ACTS = {
  "issues labeled": { type: "labels", added: ["bug"] },
  "issue_comment created": { type: "comment" },
  "pull_request labeled": { type: "labels", added: ["bug"] },
  "pull_request opened": { type: "pull", action: "opened", atMs: expect.any(Number) },
  "pull_request reopened": { type: "pull", action: "reopened", atMs: expect.any(Number) },
  "pull_request synchronize": { type: "pull", action: "pushed", atMs: expect.any(Number) },
  "pull_request_review submitted": { type: "review", state: "commented" },
  "pull_request_review_comment created": { type: "comment", id: expect.stringMatching(/^line-\d+$/) },
};

it("finds an act in just the intended examples, and none of the others is malformed", () => {
  const seen = new Set();
  for (const { event, payload } of EXAMPLES) {
    const kind = `${event} ${payload.action}`;
    const delivered = receive(payload, event);
    if (!ACTS[kind]) {
      expect(delivered, kind).toEqual({ kind: "ignored", reason: expect.stringMatching(/unknown-event|not-an-act/) });
      continue;
    }
    seen.add(kind);
    expect(delivered.event, kind).toMatchObject({
      repository: { id: String(payload.repository.id), ownerId: String(payload.repository.owner.id) },
      actor: { id: String(payload.sender.id), isBot: false },
      act: ACTS[kind],
      words: { event, action: payload.action },
    });
  }
  expect([...seen].sort()).toEqual(Object.keys(ACTS).sort());
  expect(EXAMPLES.length).toBeGreaterThan(300);
});

it("reads a body the same under any event header, or none", () => {
  for (const { event, payload } of EXAMPLES) {
    const body = JSON.stringify(payload);
    const honest = receive(body, event);
    for (const claimed of [undefined, "issue_comment", "pull_request"]) expect(receive(body, claimed)).toEqual(honest);
  }
});

it("survives the loss of any field, and calls an act that lacks its own malformed", () => {
  for (const kind of Object.keys(ACTS)) {
    const payload = example(...kind.split(" "));
    for (const parent of [payload, ...Object.values(payload).filter((value) => value && typeof value === "object")])
      for (const [key, kept] of Object.entries(parent)) {
        parent[key] = null;
        expect(["event", "ignored"]).toContain(receive(payload).kind);
        parent[key] = kept;
      }
    for (const key of ["sender", "repository", "label", "comment", "review"].filter((key) => key in payload))
      expect(receive({ ...payload, [key]: undefined }), kind).toEqual({ kind: "ignored", reason: "malformed" });
  }
  for (const junk of ["", "not JSON", "null", "[]", "payload=%"])
    expect(receive(junk)).toEqual({ kind: "ignored", reason: "unknown-event" });
});

it("believes a delivery only for its SHA-256 signature over the bytes as sent [CONST-HMAC-OVER-RAW-BODY]", () => {
  const payload = example("issue_comment", "created");
  const { headers, body } = signed(payload, SECRET);
  const signature = headers.get("x-hub-signature-256");
  const only = (name, value) => new Headers({ [name]: value });
  expect(forge.receive(headers, body).kind).toBe("event");
  for (const forged of [
    [headers, Buffer.from(JSON.stringify(payload, null, 1))],
    [headers, Buffer.from(String(body).replace("totally", "hardly"))],
    [headers, Buffer.from("not JSON")],
    [signed(payload, "another").headers, body],
    [new Headers(), body],
    [only("x-hub-signature-256", "sha256="), body],
    [only("x-hub-signature-256", signature.slice(0, -1)), body],
    [only("x-hub-signature", `sha1=${createHmac("sha1", SECRET).update(body).digest("hex")}`), body],
    [only("x-gitea-signature", signature.slice("sha256=".length)), body],
    [only("x-gitlab-token", SECRET), body],
  ])
    expect(forge.receive(...forged)).toEqual({ kind: "forged" });
});

it("agrees with GitHub's published vector, and serves nothing without a secret [CONST-HMAC-OVER-RAW-BODY]", () => {
  const digest = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
  const vector = [new Headers({ "x-hub-signature-256": `sha256=${digest}` }), Buffer.from("Hello, World!")];
  expect(connect({ webhook_secret: "It's a Secret to Everybody" }).receive(...vector).kind).toBe("ignored");
  const { headers, body } = signed(example("issues", "labeled"), "");
  expect(connect({ webhook_secret: "" }).receive(headers, body)).toEqual({ kind: "forged" });
  for (const webhook_secret of ["", undefined])
    expect(schema.safeParse({ ...settings, webhook_secret }).success).toBe(false);
});

it("reads a form hook, which is GitHub's default", () => {
  const payload = example("issue_comment", "created");
  payload.comment.body = "a+b & café 100%";
  const delivered = receive(String(new URLSearchParams({ payload: JSON.stringify(payload) })));
  expect(delivered).toEqual(receive(payload));
  expect(delivered.event.act.body).toBe("a+b & café 100%");
});

it("takes a review for the reviewer's act, and nobody's words for another's [CONST-TRIGGER-AUTHOR-GATE]", () => {
  const payload = example("pull_request_review", "submitted");
  const other = { id: 7, login: "other", type: "User" };
  payload.pull_request.user = other;
  expect(receive(payload).event).toMatchObject({ actor: { id: String(payload.review.user.id) }, act: { body: "" } });
  for (const sent of [payload, example("issue_comment", "created")])
    expect(receive({ ...sent, sender: other })).toEqual({ kind: "ignored", reason: "not-an-act" });
});

it("knows a bot, and takes a head whose repository is gone for a fork's", () => {
  const payload = example("pull_request", "opened");
  expect(receive(payload).event).toMatchObject({ actor: { isBot: false }, subject: { pull: { fromFork: false } } });
  payload.sender.type = "Bot";
  payload.pull_request.head.repo = null;
  expect(receive(payload).event).toMatchObject({ actor: { isBot: true }, subject: { pull: { fromFork: true } } });
});

it("takes a token or an App, never both or half of one, and shares only an App", () => {
  const pem = (type, options) => generateKeyPairSync(type, options).privateKey.export({ type: "pkcs8", format: "pem" });
  const app = { token: undefined, app_id: 1, private_key: pem("rsa", { modulusLength: 2048 }) };
  const parsed = (changes) => schema.safeParse({ ...settings, ...changes }).data;
  expect([parsed({}), parsed(app)].map(github.isShareable)).toEqual([false, true]);
  for (const wrong of [
    { token: undefined },
    { app_id: 1 },
    { ...app, token: "token" },
    { ...app, app_id: undefined },
    { ...app, private_key: undefined },
    { ...app, private_key: "not a key" },
    { ...app, private_key: pem("ed25519") },
    { url: "https://git.example.test" },
  ])
    expect(parsed(wrong)).toBeUndefined();
});

it.each([
  [settings.api_url, "https://github.com", "https://api.github.com"],
  ["https://github.com", "https://github.com", "https://api.github.com"],
  ["https://api.acme.ghe.com", "https://acme.ghe.com", "https://api.acme.ghe.com"],
  ["https://git.example.test/api/v3", "https://git.example.test", "https://git.example.test/api/v3"],
  ["https://api.example.test", "https://api.example.test", "https://api.example.test/api/v3"],
])("finds git and the API from %s", (apiUrl, site, rest) => {
  expect(addressesOf(apiUrl)).toMatchObject({ site, rest });
});
