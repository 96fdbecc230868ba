import { randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { gunzipSync } from "node:zlib";
import { afterEach, beforeEach, describe, expect, it, vi } from "vitest";
import { builtFor } from "../../runner/images.ts";
import { findWorkspace } from "../../runner/sandbox.ts";
import { Workspaces } from "../../runner/workspaces.ts";

describe("kept workspaces", () => {
  let folder;
  let workspaces;
  const later = (minutes) => vi.setSystemTime(Date.now() + minutes * 60_000);
  const save = (job, bytes = Buffer.from(job), status = 0) => {
    later(1);
    const id = `${job}-${randomBytes(4).toString("hex")}`;
    return workspaces.save(id, { image: "a", memoryMb: 1, diskMb: 1 }, Readable.from([bytes]), Promise.resolve(status));
  };
  const payloadOf = async (...job) =>
    gunzipSync(readFileSync((await findWorkspace(folder, ...job)).archive.path)).toString();
  const jobsKept = () => readdirSync(folder).map((id) => id.slice(0, -9));

  beforeEach(async () => {
    vi.useFakeTimers({ toFake: ["Date"] });
    folder = join(mkdtempSync(join(tmpdir(), "tollgate-test-")), "workspaces");
    workspaces = new Workspaces({ folder, hours: 1, megabytes: 1 });
    await workspaces.open();
  });
  afterEach(() => {
    vi.useRealTimers();
    rmSync(join(folder, ".."), { recursive: true });
  });

  it("finds a job's last attempt, and asks whose it is when two tenants have that number", async () => {
    await save("acme-2-7");
    await save("acme-2-7", Buffer.from("again"));
    expect(await payloadOf(7)).toBe("again");
    await save("beta-7");
    await expect(payloadOf(7)).rejects.toThrow("acme-2, beta. Choose one with --tenant");
    expect(await payloadOf(7, "beta")).toBe("beta-7");
    await expect(payloadOf(7, "acme")).rejects.toThrow("no workspace of job 7 of acme");
    await expect(payloadOf(2)).rejects.toThrow("no workspace of job 2");
  });

  it("keeps other users out", async () => {
    await save("acme-1");
    for (const path of [folder, join(folder, readdirSync(folder)[0])]) expect(statSync(path).mode & 0o077).toBe(0);
  });

  it("refuses one that has expired, and removes it and nothing else", async () => {
    mkdirSync(join(folder, "not-ours-12345678"));
    await save("acme-1");
    later(59);
    expect(await payloadOf(1)).toBe("acme-1");
    later(1);
    await expect(payloadOf(1)).rejects.toThrow("expired at");
    await workspaces.tidy();
    expect(jobsKept()).toEqual(["not-ours"]);
  });

  it("makes room by dropping the oldest, but not for one that is too large or cut short", async () => {
    for (const job of [1, 2, 3, 4, 5]) await save(`acme-${job}`, randomBytes(250_000));
    await expect(save("acme-6", randomBytes(270_000))).rejects.toThrow("a quarter of --keep-mb");
    await expect(save("acme-7", randomBytes(250_000), 137)).rejects.toThrow("ended too soon");
    expect(jobsKept()).toEqual(["acme-2", "acme-3", "acme-4", "acme-5"]);
  });
});

describe("a rule's image name", () => {
  it("gives each a tag of its own", () => {
    const tags = ["pi-job:latest", "pi-job-latest", `registry.example:5000/a/b@sha256:${"0".repeat(64)}`].map(builtFor);
    expect(new Set(tags).size).toBe(3);
    for (const tag of tags) expect(tag).toMatch(/^localhost\/tollgate-job:for-\w+$/);
  });

  it.each(["", "--privileged", "a b", "a;b", "$(a)", "a\n", 'a"', "/a"])("refuses %j", (name) => {
    expect(() => builtFor(name)).toThrow("is not an image's name");
  });
});
