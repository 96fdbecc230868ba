import { createHmac } from "node:crypto";
import { afterEach, describe, expect, it, vi } from "vitest";
import { resolvedSecret } from "../../shared/config/fields.ts";
import { gitlab } from "../../shared/forges/gitlab/index.ts";

const KEY = "tollgate-test-signing-key-32byte";
const SIGNING_TOKEN = `whsec_${btoa(KEY)}`;
const SECRET_TOKEN = "a-secret-token";
const FORGED = { kind: "forged" };

const settingsOf = (written) =>
  gitlab.settings(resolvedSecret).safeParse({ kind: "gitlab", token: "token", ...written });
const receiver = (written) => (headers, body) =>
  gitlab.connect(settingsOf(written).data, AbortSignal.abort()).receive(new Headers(headers), Buffer.from(body));
const bySignature = receiver({ webhook_secret: SIGNING_TOKEN });
const byToken = receiver({ webhook_secret: SECRET_TOKEN });
const ignored = (reason) => ({ kind: "ignored", reason });

function signed(body, { key = KEY, ageSeconds = 0 } = {}) {
  const timestamp = String(Math.floor(Date.now() / 1000) - ageSeconds);
  const signature = createHmac("sha256", key).update(`msg_1.${timestamp}.`).update(body).digest("base64");
  return { "webhook-id": "msg_1", "webhook-timestamp": timestamp, "webhook-signature": `v1,${signature}` };
}

afterEach(() => vi.useRealTimers());

describe("GitLab's proof [CONST-HMAC-OVER-RAW-BODY]", () => {
  const body = '{ "object_kind": "push", "name": "café" }';
  const PROVED = ignored("unknown-event");

  it("accepts a known signature", () => {
    vi.useFakeTimers({ now: 1_700_000_000_000 });
    const headers = {
      "webhook-id": "msg_1",
      "webhook-timestamp": "1700000000",
      "webhook-signature": "v1,HLUmKp8yUWp11uxxn7KnPurQTwc0UFufeRX9GoDWFBg=",
    };
    expect(bySignature(headers, '{"a":1}')).toEqual(PROVED);
    expect(bySignature(headers, '{"a":2}')).toEqual(FORGED);
  });

  it("refuses a signature for other bytes, another id, another key or another time", () => {
    const headers = signed(body);
    expect(bySignature(headers, body)).toEqual(PROVED);
    expect(bySignature(signed(body, { ageSeconds: 240 }), body)).toEqual(PROVED);
    expect(bySignature(headers, JSON.stringify(JSON.parse(body)))).toEqual(FORGED);
    expect(bySignature(signed(Buffer.from([0xfe])), [0xff])).toEqual(FORGED);
    for (const forged of [
      { ...headers, "webhook-id": "msg_2" },
      { ...headers, "webhook-signature": "v1," },
      { ...headers, "webhook-signature": headers["webhook-signature"].slice(0, -2) },
      signed(body, { key: "another" }),
      signed(body, { ageSeconds: 360 }),
      signed(body, { ageSeconds: -360 }),
      {},
    ])
      expect(bySignature(forged, body)).toEqual(FORGED);
  });

  it("takes any one of several signatures, as GitLab may send while a token is replaced", () => {
    const [old, current] = [signed(body, { key: "old" }), signed(body)];
    const both = `${old["webhook-signature"]} ${current["webhook-signature"]}`;
    expect(bySignature({ ...current, "webhook-signature": both }, body)).toEqual(PROVED);
  });

  it("never lets the request choose the proof", () => {
    const stated = receiver({ webhook_secret: SIGNING_TOKEN, proof: "token" });
    const token = { "x-gitlab-token": SIGNING_TOKEN };
    expect([bySignature(token, body), bySignature(signed(body), body)]).toEqual([FORGED, PROVED]);
    expect([stated(token, body), stated(signed(body), body)]).toEqual([PROVED, FORGED]);
    expect(bySignature({ ...signed("other"), ...token }, body)).toEqual(FORGED);
    expect(bySignature({ ...signed(body), "x-gitlab-token": "any" }, body)).toEqual(PROVED);
  });

  it("wants the whole token", () => {
    expect(byToken({ "x-gitlab-token": SECRET_TOKEN }, body)).toEqual(PROVED);
    for (const token of ["", SECRET_TOKEN.slice(0, -1), `${SECRET_TOKEN}x`, SECRET_TOKEN.toUpperCase()])
      expect(byToken({ "x-gitlab-token": token }, body)).toEqual(FORGED);
    expect(byToken({}, body)).toEqual(FORGED);
  });

  it.each([
    [{}, "webhook_secret"],
    [{ webhook_secret: "" }, "webhook_secret"],
    [{ webhook_secret: "whsec_c2hvcnQ=" }, "webhook_secret"],
    [{ webhook_secret: "whsec_this-is-long-enough-but-is-not-base64" }, "webhook_secret"],
    [{ webhook_secret: SECRET_TOKEN, proof: "signature" }, "proof"],
    [{ webhook_secret: SECRET_TOKEN, proof: "none" }, "proof"],
  ])("has no channel for %j", (written, key) => {
    expect(settingsOf(written).error.issues.map(({ path }) => path)).toEqual([[key]]);
  });
});

const AT = "2026-03-02T09:30:00Z";
const HEAD = "a".repeat(40);
const ORIGIN = { user: { id: 42, username: "writer" }, project: { id: 1 } };
const ISSUE = { iid: 23, title: "Saving fails", description: "On large files.", state: "opened", author_id: 7 };
const MERGE_REQUEST = {
  ...ISSUE,
  iid: 1,
  source_project_id: 1,
  target_project_id: 1,
  source_branch: "rounding",
  target_branch: "main",
  last_commit: { id: HEAD },
};
const titled = (titles) => titles.map((title) => ({ title }));
const labelsChange = (previous, current) => ({
  changes: { labels: { previous: titled(previous), current: titled(current) } },
});
const opening = (object_kind, topic) => ({
  ...ORIGIN,
  object_kind,
  object_attributes: { ...topic, action: "open", updated_at: AT },
  labels: titled(["bug"]),
  ...labelsChange(["new"], ["bug"]),
});
const noteOn = (noteable_type, parent) => ({
  ...ORIGIN,
  object_kind: "note",
  object_attributes: { id: 90, note: "Here too", noteable_type, system: false, action: "create", created_at: AT },
  ...parent,
});
const SAMPLES = {
  issue: opening("issue", ISSUE),
  "merge-request": opening("merge_request", MERGE_REQUEST),
  "note-on-issue": noteOn("Issue", { issue: { ...ISSUE, state: "closed", labels: titled(["bug", "urgent"]) } }),
  "note-on-merge-request": noteOn("MergeRequest", { merge_request: MERGE_REQUEST }),
};

describe("an event", () => {
  const sample = (name) => structuredClone(SAMPLES[name]);
  const receive = (json) => byToken({ "x-gitlab-token": SECRET_TOKEN }, JSON.stringify(json));
  const changed = (name, attributes, others) => {
    const json = sample(name);
    return receive({ ...json, object_attributes: { ...json.object_attributes, ...attributes }, ...others });
  };
  const openIssue = () => ({ issue: { ...sample("note-on-issue").issue, state: "opened" } });

  it("reads an issue that is opened with a label, and takes the actor from `user`", () => {
    const body = JSON.stringify(SAMPLES.issue);
    expect(bySignature(signed(body), body).event).toEqual({
      repository: { id: "1", ownerId: null },
      actor: { id: "42", login: "writer", isBot: false },
      subject: {
        number: 23,
        title: ISSUE.title,
        body: ISSUE.description,
        labels: ["bug"],
        pull: null,
      },
      act: { type: "labels", atMs: Date.parse(AT), added: ["bug"] },
      words: { event: "issue", action: "open" },
    });
  });

  it.each(["issue", "work_item"])("finds only the labels that an update of an %s added", (object_kind) => {
    const { event } = changed("issue", { action: "update" }, { object_kind, ...labelsChange(["a", "b"], ["b", "c"]) });
    expect(event).toMatchObject({ subject: { labels: ["b", "c"] }, act: { type: "labels", added: ["c"] } });
  });

  it.each([
    [{}, { type: "pull", action: "opened", atMs: expect.any(Number) }],
    [{ action: "reopen" }, { type: "pull", action: "reopened", atMs: expect.any(Number) }],
    [
      { action: "update", oldrev: "0a1b" },
      { type: "pull", action: "pushed", atMs: expect.any(Number) },
    ],
    [{ action: "update" }, { type: "labels", added: ["bug"] }],
    [{ action: "approval" }, { type: "review", state: "approved", id: null }],
    [{ action: "approved" }, { type: "review", state: "approved", id: null }],
  ])("reads a merge request with %j", (attributes, act) => {
    const pull = { headSha: HEAD, headRef: "rounding", baseRef: "main", fromFork: false };
    expect(changed("merge-request", attributes).event).toMatchObject({ act, subject: { number: 1, pull } });
  });

  it.each([15, null])("takes the source project %j for a fork", (source_project_id) => {
    expect(changed("merge-request", { source_project_id }).event.subject.pull.fromFork).toBe(true);
  });

  it("reads notes", () => {
    expect(changed("note-on-issue", {}, openIssue()).event).toMatchObject({
      actor: { id: "42" },
      subject: { number: 23, labels: ["bug", "urgent"], pull: null },
      act: { type: "comment", id: "90", body: "Here too" },
    });
    expect(changed("note-on-merge-request", { action: undefined }).event).toMatchObject({
      subject: { number: 1, pull: { headSha: HEAD, baseRef: "main" } },
      act: { type: "comment", id: "90", body: "Here too" },
    });
  });

  it.each(["2015-05-17 18:21:36 UTC", "2015-05-17 15:51:36 -0230", "2015-05-17T18:21:36.000Z"])(
    "reads the time %s",
    (created_at) => {
      expect(changed("note-on-merge-request", { created_at }).event.act.atMs).toBe(Date.UTC(2015, 4, 17, 18, 21, 36));
    },
  );

  it.each([
    ["project_12_bot_4ffca233", true],
    ["group_3_bot_9c1d", true],
    ["project_12_bot", true],
    ["service_account_group_3_77ab", true],
    ["support-bot", true],
    ["ghost", true],
    ["ghostwriter", false],
    ["project_lead", false],
  ])("says whether %s is a bot", (username, isBot) => {
    expect(changed("issue", {}, { user: { id: 9, username } }).event.actor.isBot).toBe(isBot);
  });

  it.each([
    ["a note on a closed issue", "not-an-act", () => changed("note-on-issue")],
    ["a system note", "not-an-act", () => changed("note-on-merge-request", { system: true })],
    ["an edited note", "not-an-act", () => changed("note-on-merge-request", { action: "update" })],
    ["an issue with no label", "not-an-act", () => changed("issue", {}, { labels: [] })],
    ["a reopened issue", "not-an-act", () => changed("issue", { action: "reopen" })],
    ["an edited issue", "not-an-act", () => changed("issue", { action: "update" }, { changes: {} })],
    ["a removed label", "not-an-act", () => changed("issue", { action: "update" }, labelsChange(["a", "b"], ["a"]))],
    ["a hook's test", "not-an-act", () => changed("issue", { action: undefined })],
    ["an edited merge request", "not-an-act", () => changed("merge-request", { action: "update" }, { changes: {} })],
    ["an approval taken back", "not-an-act", () => changed("merge-request", { action: "unapproved" })],
    ["a merged one", "not-an-act", () => changed("merge-request", { action: "update", oldrev: "0", state: "merged" })],
    ["a note on a commit", "unknown-event", () => changed("note-on-issue", { noteable_type: "Commit" })],
    ["an epic", "unknown-event", () => changed("issue", { type: "Epic" }, { object_kind: "work_item" })],
    ["a pipeline", "unknown-event", () => changed("issue", {}, { object_kind: "pipeline" })],
    ["a kind named like a built-in", "unknown-event", () => changed("issue", {}, { object_kind: "constructor" })],
    ["a body that is not JSON", "unknown-event", () => byToken({ "x-gitlab-token": SECRET_TOKEN }, "<html>")],
    ["an actor with no id", "malformed", () => changed("issue", {}, { user: { username: "root" } })],
    ["a merge request with no head", "malformed", () => changed("merge-request", { last_commit: null })],
  ])("starts nothing for %s", (_, reason, delivered) => {
    expect(delivered()).toEqual(ignored(reason));
  });

  it.each(Object.keys(SAMPLES))(
    "gives a whole event or a reason when any field of %s is missing or of another type",
    (name) => {
      const json = { ...sample(name), ...(name === "note-on-issue" && openIssue()) };
      const kinds = new Set();
      const vary = (holder) => {
        for (const [key, value] of Object.entries(holder)) {
          for (const wrong of [undefined, null, "", -1, [], {}]) {
            holder[key] = wrong;
            const { kind, event, reason } = receive(json);
            kinds.add(reason ?? kind);
            if (event) expect(`${event.repository.id} ${event.actor.id} ${event.subject.number}`).toMatch(/^[-\d ]+$/);
          }
          holder[key] = value;
          if (value && typeof value === "object") vary(value);
        }
      };
      vary(json);
      expect([...kinds].sort()).toEqual(["event", "malformed", "not-an-act", "unknown-event"]);
    },
  );
});
