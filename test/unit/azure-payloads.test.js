import { afterEach, describe, expect, it, vi } from "vitest";
import { resolvedSecret } from "../../shared/config/fields.ts";
import { identityUrl } from "../../shared/forges/azure/api.ts";
import { azure } from "../../shared/forges/azure/index.ts";

const SECRET = "se:cret";
const SETTINGS = { kind: "azure", api_url: "https://azure.example.test/acme", token: "pat", webhook_secret: SECRET };

const parse = (changes) => azure.settings(resolvedSecret).safeParse({ ...SETTINGS, ...changes });
const connect = (changes) => azure.connect(parse(changes).data, new AbortController().signal);
const basic = (pair) => ({ authorization: `Basic ${Buffer.from(pair).toString("base64")}` });
const ignored = (reason) => ({ kind: "ignored", reason });
const receiveText = (text) => connect().receive(new Headers(basic(`any:${SECRET}`)), Buffer.from(text));
const receive = (json) => receiveText(JSON.stringify(json));
afterEach(() => vi.unstubAllGlobals());

const guid = (number) => `0a000000-0000-4000-8000-00000000000${number}`;
const AT = "2026-03-02T09:30:00.123456Z";
const HEAD = "a".repeat(40);
const AUTHOR = { id: guid(1), displayName: "A Writer", uniqueName: "writer@example.test" };
const PULL = {
  repository: { id: guid(2), project: { id: guid(3) } },
  pullRequestId: 1,
  status: "active",
  createdBy: AUTHOR,
  title: "Round the totals",
  description: "To the cent.\r\n",
  sourceRefName: "refs/heads/rounding",
  targetRefName: "refs/heads/main",
  lastMergeSourceCommit: { commitId: HEAD },
};
const EDITED_COMMENT = {
  id: 2,
  author: AUTHOR,
  content: "And the tax?",
  commentType: "text",
  publishedDate: AT,
  lastUpdatedDate: AT,
  lastContentUpdatedDate: "2026-03-02T09:35:00Z",
  _links: { threads: { href: `${SETTINGS.api_url}/_apis/git/repositories/${guid(2)}/pullRequests/1/threads/5` } },
};
const workItem = (fields) => ({
  id: 5,
  rev: 2,
  fields: {
    "System.Title": "Saving fails",
    "System.State": "New",
    "System.ChangedBy": AUTHOR.displayName,
    "System.ChangedDate": AT,
    ...fields,
  },
});
const APPROVED = { "System.State": { oldValue: "New", newValue: "Approved" } };
const SAMPLES = {
  "pr-created": ["git.pullrequest.created", PULL],
  "pr-comment": ["ms.vss-code.git-pullrequest-comment-event", { pullRequest: PULL, comment: EDITED_COMMENT }],
  "workitem-updated": ["workitem.updated", { id: 2, revisedBy: null, fields: APPROVED, revision: workItem() }],
  "workitem-commented": ["workitem.commented", workItem({ "System.History": "It fails here too" })],
};

function sample(name, change = () => {}) {
  const [eventType, resource] = structuredClone(SAMPLES[name]);
  change(resource);
  const resourceContainers = { project: { id: guid(4) } };
  return { eventType, createdDate: AT, message: { text: "Something changed" }, resourceContainers, resource };
}

describe("the proof [CONST-HMAC-OVER-RAW-BODY]", () => {
  const passes = (changes, headers) =>
    connect(changes).receive(new Headers(headers), Buffer.from("{}")).kind !== "forged";

  it("is the Basic password by default, and nothing else", () => {
    expect(passes({}, basic(`tollgate:${SECRET}`))).toBe(true);
    expect(passes({}, basic(`:${SECRET}`))).toBe(true);
    for (const headers of [
      {},
      basic(`tollgate:${SECRET}x`),
      basic("tollgate:se"),
      basic("tollgate:"),
      basic(SECRET),
      { authorization: SECRET },
      { authorization: `Bearer ${SECRET}` },
      { authorization: "Basic %%%" },
      { "x-hook-secret": SECRET },
    ])
      expect(passes({}, headers), JSON.stringify(headers)).toBe(false);
  });

  it("is the named header where there is one, and then a correct Basic password is refused", () => {
    const named = { webhook_header: "X-Hook-Secret" };
    expect(passes(named, { "x-hook-secret": SECRET })).toBe(true);
    expect(passes(named, basic(`tollgate:${SECRET}`))).toBe(false);
    expect(passes(named, { ...basic(`tollgate:${SECRET}`), "x-hook-secret": "wrong" })).toBe(false);
    expect(passes(named, { "x-other": SECRET })).toBe(false);
  });

  it("cannot be left out of the settings", () => {
    expect(parse().success).toBe(true);
    for (const webhook_secret of [undefined, ""]) expect(parse({ webhook_secret }).success).toBe(false);
  });
});

it("wants an organisation's address, without a project", () => {
  const loads = (api_url) => parse({ api_url }).success;
  expect(["https://dev.azure.com/acme/", "https://tfs.example/tfs/Main"].map(loads)).toEqual([true, true]);
  expect(["https://dev.azure.com/", "https://dev.azure.com/acme/shop"].map(loads)).toEqual([false, false]);
});

it("takes a room with spaces and accents, and only as project/repository", () => {
  const fits = (name) => azure.repositoryName.pattern.test(name);
  expect(fits("Web Shop/café 2")).toBe(true);
  expect(["shop", "org/shop/api", "shop/", "shop/a\nb", "shop/a*"].filter(fits)).toEqual([]);
});

it.for([
  ["https://dev.azure.com/acme", "https://vssps.dev.azure.com/acme"],
  ["https://acme.visualstudio.com/DefaultCollection", "https://acme.vssps.visualstudio.com"],
  ["https://dev.azure.com.example.test/acme", "https://dev.azure.com.example.test/acme"],
])("finds the identities of %s", ([apiUrl, expected]) => {
  expect(identityUrl(apiUrl)).toBe(expected);
});

it("takes a sign-in page, or being known as a visitor, for a dead token", async () => {
  const as = (id) => Response.json({ authenticatedUser: { id, descriptor: "d" } });
  const whoAmI = (response) => {
    vi.stubGlobal("fetch", async () => response);
    return connect().whoAmI();
  };
  const dead = { kind: "refused", cause: "credential" };
  expect(await whoAmI(new Response("<html>Sign in</html>", { status: 203 }))).toEqual(dead);
  expect(await whoAmI(as("aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"))).toEqual(dead);
  expect(await whoAmI(as("0A000000-0000-4000-8000-000000000001"))).toMatchObject({
    value: { id: "0a000000-0000-4000-8000-000000000001" },
  });
});

it("passes over what is not an event of ours", () => {
  for (const text of ["", "null", "[]", "{", '{"eventType":"git.push"}', '{"eventType":"constructor"}'])
    expect(receiveText(text)).toEqual(ignored("unknown-event"));
  expect(receive({ eventType: "workitem.created" })).toEqual(ignored("malformed"));
});

describe("an event", () => {
  const WRITER = { id: AUTHOR.id, login: AUTHOR.uniqueName, isBot: false };
  const PROJECT = { id: null, ownerId: guid(4) };
  const newComment = (change = () => {}) =>
    sample("pr-comment", (resource) => {
      resource.comment.lastContentUpdatedDate = resource.comment.publishedDate;
      change(resource.comment, resource.pullRequest);
    });
  const retagged = (tags, revisedBy = { id: WRITER.id, uniqueName: WRITER.login }) =>
    sample("workitem-updated", (resource) => {
      resource.fields["System.Tags"] = tags;
      resource.revisedBy = revisedBy;
    });
  const commentedBy = (who) =>
    receive(sample("workitem-commented", ({ fields }) => Object.assign(fields, { "System.ChangedBy": who }))).event;

  it("reads a new pull request, in the project of its own repository", () => {
    const pull = { headSha: HEAD, headRef: "rounding", baseRef: "main", fromFork: false };
    expect(receive(sample("pr-created")).event).toEqual({
      repository: { id: guid(2), ownerId: guid(3) },
      actor: WRITER,
      subject: { number: 1, title: PULL.title, body: PULL.description, labels: [], pull },
      act: { type: "pull", action: "opened", atMs: expect.any(Number) },
      words: { event: "git.pullrequest.created", action: "created" },
    });
  });

  it("takes a new comment, but none that is edited, deleted, Azure's own or on a completed pull request", () => {
    expect(receive(newComment()).event).toMatchObject({
      actor: WRITER,
      act: { type: "comment", id: "5.2", body: "And the tax?" },
    });
    for (const json of [
      sample("pr-comment"),
      newComment((comment) => Object.assign(comment, { isDeleted: true, content: undefined })),
      newComment((comment) => Object.assign(comment, { commentType: "system" })),
      newComment((_, pull) => Object.assign(pull, { status: "completed" })),
    ])
      expect(receive(json)).toEqual(ignored("not-an-act"));
  });

  it("finds added tags from the old and new values, of which either may be missing", () => {
    expect(receive(retagged({ oldValue: "a; Bug", newValue: "a; bug; pi:fix" })).event).toMatchObject({
      repository: PROJECT,
      actor: WRITER,
      subject: { number: 5, labels: ["a", "bug", "pi:fix"], pull: null },
      act: { type: "labels", added: ["pi:fix"] },
    });
    expect(receive(retagged({ newValue: "a; b" })).event.act.added).toEqual(["a", "b"]);
    for (const json of [
      sample("workitem-updated"),
      retagged({ oldValue: "a" }),
      retagged({ oldValue: "a; b", newValue: "b" }),
    ])
      expect(receive(json)).toEqual(ignored("not-an-act"));
  });

  it("denies an actor who is only a name, and asks nobody [CONST-TRIGGER-AUTHOR-GATE]", async () => {
    const fetch = vi.fn();
    vi.stubGlobal("fetch", fetch);
    const comment = receive(sample("workitem-commented")).event;
    expect(comment).toMatchObject({ repository: PROJECT, act: { body: "It fails here too" } });
    const names = ["writer@example.test", WRITER.id, "Sam <writer@example.test> Smith"].map(commentedBy);
    for (const { actor } of [comment, receive(retagged({ newValue: "a" }, null)).event, ...names])
      expect(await connect().mayWrite(PROJECT, actor)).toEqual({ kind: "ok", value: false });
    expect(fetch).not.toHaveBeenCalled();
    expect(commentedBy({ id: WRITER.id, uniqueName: WRITER.login }).actor).toEqual(WRITER);
  });

  it("gives the job a bug's steps and its acceptance criteria", () => {
    const json = sample("workitem-commented", ({ fields }) => {
      fields["Microsoft.VSTS.TCM.ReproSteps"] = "<ol><li>Open</li><li>Save</li></ol>";
      fields["Microsoft.VSTS.Common.AcceptanceCriteria"] = "<div>No crash</div>";
    });
    expect(receive(json).event.subject.body).toBe(
      "## Repro steps\n\n- Open\n- Save\n\n## Acceptance criteria\n\nNo crash",
    );
  });

  it("says what to change when an update comes without its message", () => {
    const json = { ...sample("pr-created"), eventType: "git.pullrequest.updated" };
    expect(receive(json)).toEqual(ignored("not-an-act"));
    expect(receive({ ...json, message: null })).toEqual({
      kind: "misconfigured",
      problem: expect.stringContaining("Messages to send"),
    });
  });

  it("survives the loss of any one field, and any value in its place", () => {
    const kinds = new Set();
    const spoil = (whole, part) => {
      for (const [key, kept] of Object.entries(part)) {
        for (const value of [undefined, null, -1, "", [], {}]) {
          part[key] = value;
          const { kind, reason } = receive(whole);
          kinds.add(reason ?? kind);
        }
        part[key] = kept;
        if (kept && typeof kept === "object") spoil(whole, kept);
      }
    };
    for (const json of [sample("pr-created"), newComment(), retagged({ newValue: "a" }), sample("workitem-commented")])
      spoil(json, json);
    expect([...kinds].sort()).toEqual(["event", "malformed", "not-an-act", "unknown-event"]);
  });
});
