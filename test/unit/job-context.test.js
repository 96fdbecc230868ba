import { createHmac } from "node:crypto";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { contextFiles } from "../../runner/image/src/trusted-files.ts";
import { freezeOutput, freezeThread, withoutUploads } from "../../shared/domain/forge/context.ts";
import { receive } from "../../shared/forges/forgejo/webhooks.ts";

const writer = { id: "1", login: "writer", isBot: false };
const event = { actor: writer, act: { type: "labels", atMs: 0 }, subject: { number: 1, title: "", body: "" } };

it("keeps the newest comments of a thread that is too long, and counts the rest", () => {
  const comments = Array.from({ length: 30 }, (_, id) => ({
    id,
    author: writer,
    atMs: 0,
    body: `${id} `.padEnd(8000),
  }));
  const thread = freezeThread(event, comments, new Set(["1"]), "2");
  expect(thread.comments.map(({ body }) => body.trim())).toEqual(["24", "25", "26", "27", "28", "29"]);
  expect(thread.leftOut).toEqual({ strangers: 0, later: 0, older: 24 });
});

it("ends a log of Actions at its last error, and not in the cleaning up", () => {
  const lines = ["not ok 1", "##[error]Exit code 1.", "Post job cleanup."];
  const log = lines.map((line) => `2027-01-02T10:00:00.1234567Z ${line}\r\n`).join("");
  expect(freezeOutput({ annotations: [], log }).log).toBe("not ok 1\n##[error]Exit code 1.");
});

it("takes six images, each once, and leaves no link to the rest", () => {
  const body = [1, 1, 2, 3, 4, 5, 6, 7].map((number) => `![](/up/${number})`).join("");
  const { images, subject } = withoutUploads({ ...event, subject: { body } }, (link) => link.at(-1));
  expect(images).toEqual(["1", "2", "3", "4", "5", "6"]);
  expect(subject.body).toMatch(/^(!\[\]\(\/job\/images\/\d\)){7}!\[\]\(left-out\)$/);
});

it("gives each folder's AGENTS.md with its scope, and only the place of one that does not fit", () => {
  const root = mkdtempSync(join(tmpdir(), "agents-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const [folder, text] of Object.entries({ ".": "Root", "a/deep": "Deep", b: "x".repeat(40_000), c: "Tabs" })) {
    mkdirSync(join(root, folder), { recursive: true });
    writeFileSync(join(root, folder, "AGENTS.md"), text);
  }
  expect(contextFiles(["AGENTS.md"], root).map(({ content }) => content)).toEqual([
    "Root",
    expect.stringMatching(/under b\/.*Read it before you change anything there\.$/),
    expect.stringMatching(/under c\/.*Tabs$/s),
    expect.stringMatching(/under a\/deep\/.*Deep$/s),
  ]);
});

it("hears that a run of Forgejo's Actions failed, unless it passed or was a fork's", () => {
  const heard = (action, more) => {
    const run = { repository: { id: 1 }, commit_sha: "abc", updated: "2027-01-02T10:00:00Z", ...more };
    const body = Buffer.from(JSON.stringify({ action, run }));
    const signature = `sha256=${createHmac("sha256", "secret").update(body).digest("hex")}`;
    return receive("secret", new Headers({ "x-hub-signature-256": signature }), body);
  };
  expect(heard("failure")).toMatchObject({ event: { act: { type: "check" }, subject: { pull: { headSha: "abc" } } } });
  expect([heard("success").kind, heard("failure", { is_fork_pull_request: true }).kind]).toEqual([
    "ignored",
    "ignored",
  ]);
});
