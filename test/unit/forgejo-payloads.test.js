import { createHmac } from "node:crypto";
import { readFileSync } from "node:fs";
import { afterEach, expect, it, vi } from "vitest";
import { resolvedSecret } from "../../shared/config/fields.ts";
import { forgejo } from "../../shared/forges/forgejo/index.ts";

const SETTINGS = {
  kind: "forgejo",
  api_url: "https://forge.example.test",
  token: "token",
  webhook_secret: "tollgate-test-secret",
};
const REPO = { id: "1", name: "acme/widgets" };
const forge = forgejo.connect(SETTINGS, new AbortController().signal);

const recorded = (name) => JSON.parse(readFileSync(new URL(`../fixtures/forgejo/${name}.json`, import.meta.url)));
const receive = ({ headers, body }) => forge.receive(new Headers(headers), Buffer.from(body));
const answerWith = (body, init) => vi.stubGlobal("fetch", async () => Response.json(body, init));
afterEach(() => vi.unstubAllGlobals());

/** A recording with a change to its body, signed again. */
function changed(name, change) {
  const json = JSON.parse(recorded(name).body);
  change(json);
  const body = JSON.stringify(json);
  const signature = createHmac("sha256", SETTINGS.webhook_secret).update(body).digest("hex");
  return { headers: { "x-hub-signature-256": `sha256=${signature}` }, body };
}

it("believes a delivery only for its SHA-256 signature over the bytes as sent [CONST-HMAC-OVER-RAW-BODY]", () => {
  const { headers, body } = recorded("issue-comment");
  const { "X-Hub-Signature-256": signature, ...otherProofs } = headers;
  const signed = (value) => ({ ...headers, "X-Hub-Signature-256": value });
  expect(receive({ headers, body }).kind).toBe("event");
  for (const forged of [
    { headers, body: JSON.stringify(JSON.parse(body)) },
    { headers, body: body.replace("fix this", "fix that") },
    { headers, body: "not JSON" },
    { headers: otherProofs, body },
    { headers: signed("sha256="), body },
    { headers: signed(signature.slice(0, -1)), body },
  ])
    expect(receive(forged)).toEqual({ kind: "forged" });
});

const labelsAt = (time) => ({ type: "labels", atMs: Date.parse(`2027-01-01T${time}Z`) });
const pullAt = (sha) => ({ headSha: expect.stringContaining(sha), headRef: "feature/a", fromFork: false });

it.each([
  ["issue-label-added", "3", labelsAt("08:04:17"), { number: 1, labels: ["pi:fix"], pull: null }],
  ["issue-label-added-replayed", "3", labelsAt("08:04:17"), { number: 1, labels: ["pi:fix"] }],
  ["issue-other-label-added", "3", labelsAt("08:04:18"), { labels: ["bug", "pi:fix"] }],
  ["issue-template-label-by-stranger", "5", labelsAt("08:05:55"), { number: 6 }],
  ["issue-comment", "3", { id: "10", body: "@pi fix this please <b>& keep café 日本語 🚀 + 100%" }, { pull: null }],
  [
    "pr-opened",
    "3",
    { type: "pull", action: "opened", atMs: expect.any(Number) },
    { number: 3, pull: pullAt("3801620d") },
  ],
  ["pr-comment", "2", { type: "comment", id: "18" }, { number: 3, pull: pullAt("836de8b7") }],
  ["pr-review-rejected", "2", { type: "review", id: null, state: "changes_requested" }, { number: 3 }],
])("reads %s", (name, id, act, subject) => {
  const repository = { id: "1" };
  expect(receive(recorded(name)).event).toMatchObject({ repository, actor: { id, isBot: false }, act, subject });
});

it.each([
  ["an edited comment", changed("issue-comment", (json) => Object.assign(json, { action: "edited" })), "ignored"],
  ["a closed issue", changed("issue-label-added", ({ issue }) => Object.assign(issue, { state: "closed" })), "ignored"],
  ["a new issue", changed("issue-label-added", (json) => Object.assign(json, { action: "opened" })), "ignored"],
  ["a form hook", recorded("issue-comment-form-encoded"), "misconfigured"],
  ["a pull request with no head", changed("pr-comment", (json) => delete json.pull_request), "misconfigured"],
])("starts nothing for %s", (_, delivery, kind) => {
  expect(receive(delivery).kind).toBe(kind);
});

it("reads the closing of an issue, and not that of a pull request", () => {
  const closed_at = "2027-01-01T09:00:00Z";
  const closing = (name) =>
    changed(name, (json) => {
      json.action = "closed";
      Object.assign(json.pull_request ?? json.issue, { state: "closed", closed_at });
    });
  expect(receive(closing("issue-label-added")).event.act).toEqual({ type: "closed", atMs: Date.parse(closed_at) });
  expect(receive(closing("pr-opened")).kind).toBe("ignored");
});

it("takes the server's own actors for bots", () => {
  const delivery = changed("issue-comment", ({ sender }) => Object.assign(sender, { id: -2, login: "gitea-actions" }));
  expect(receive(delivery).event.actor.isBot).toBe(true);
});

// Each row is [seconds before the delivery, the label added, or else the row's type].
it.each([
  [
    "a request that crosses seconds",
    [
      [2, "a"],
      [1, "b"],
    ],
    ["a", "b"],
  ],
  [
    "a pause between requests",
    [
      [2, "a"],
      [0, "b"],
    ],
    ["b"],
  ],
  [
    "a later request",
    [
      [0, "a"],
      [-1, "b"],
    ],
    ["a"],
  ],
  [
    "a pull request that was slow to open",
    [
      [9, "a"],
      [0, "pull_push"],
    ],
    ["a"],
  ],
  [
    "a later push",
    [
      [20, "pull_push"],
      [9, "a"],
      [0, "pull_push"],
    ],
    [],
  ],
])("ties labels to their delivery across %s", async (_, rows, labels) => {
  const { event } = receive(
    changed("pr-opened", (json) => {
      json.action = "label_updated";
      json.pull_request.labels = [{ name: "a" }, { name: "b" }];
    }),
  );
  answerWith(
    rows.map(([seconds, name], id) => ({
      id,
      user: { id: 3, login: "writer" },
      created_at: new Date(event.act.atMs - seconds * 1000),
      ...(name === "pull_push" ? { type: name } : { type: "label", body: "1", label: { name } }),
    })),
  );
  expect((await forge.labelsAdded(REPO, event)).value.map(({ label }) => label)).toEqual(labels);
});

it.each([
  [200, {}, { kind: "unknown" }],
  [502, {}, { kind: "unknown" }],
  [403, {}, { kind: "refused", cause: "credential" }],
  [403, { "x-ratelimit-remaining": "0" }, { kind: "deferred" }],
  [429, { "retry-after": "7" }, { kind: "deferred", retryAfterMs: 7000 }],
])("never takes an unclear %i for a verdict on who may write", async (status, headers, asked) => {
  answerWith({}, { status, headers });
  expect(await forge.mayWrite(REPO, { id: "3", login: "writer", isBot: false })).toEqual(asked);
});

it("needs the server's address, and refuses a key that it does not know", () => {
  const accepts = (changes) => forgejo.settings(resolvedSecret).safeParse({ ...SETTINGS, ...changes }).success;
  expect([{}, { gate_token: "t" }, { api_url: undefined }, { url: "" }].map(accepts)).toEqual([
    true,
    true,
    false,
    false,
  ]);
});
