import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { gzipSync } from "node:zlib";
import { beforeAll, beforeEach, describe, expect, it, vi } from "vitest";
import { MAX_SECTION_BYTES } from "../../shared/domain/broker/git-push.ts";
import { HOSTS, run, useProxies, useService } from "../support/broker-proxies.js";

const BRANCH = "tollgate/issue-1";
const AUTHORIZATION = `Basic ${btoa("bot:the-forge-token")}`;
const pkt = (line) => (Buffer.byteLength(line) + 4).toString(16).padStart(4, "0") + line;
const command = (ref = `refs/heads/${BRANCH}`) => `${"0".repeat(40)} ${"a".repeat(40)} ${ref}`;
const OPENING = pkt(`${command()}\0 report-status side-band-64k`);

describe.each(HOSTS)("the git proxy in %s", { timeout: 90_000 }, (host) => {
  let script, isLive, clone;
  const broker = useProxies(host, {
    gitAccess: async () =>
      isLive ? { url: `${forge.url}/repo.git`, headers: { authorization: AUTHORIZATION }, branch: BRANCH } : null,
  });
  const forge = useService((request) => (script ?? httpBackend)(request));
  const git = (words, cwd = clone) =>
    run(
      "git",
      ["-c", "user.name=Member 1", "-c", "user.email=1@example.com", "-c", "core.compression=0", ...words.split(" ")],
      cwd,
    );
  const refs = async () => (await git("-C repo.git show-ref", broker.folder)).output;
  const pushes = () => forge.requests.filter(({ path }) => path.endsWith("/git-receive-pack"));
  const post = (body, headers) =>
    fetch(`${broker.url}/git/git-receive-pack`, { method: "POST", body, headers, duplex: "half" });

  async function httpBackend(request) {
    if (request.headers.get("authorization") !== AUTHORIZATION) return new Response(null, { status: 401 });
    const { pathname, search } = new URL(request.url);
    const env = {
      PATH: process.env.PATH,
      GIT_PROJECT_ROOT: broker.folder,
      GIT_HTTP_EXPORT_ALL: "1",
      REMOTE_USER: "bot",
      REQUEST_METHOD: request.method,
      PATH_INFO: pathname,
      QUERY_STRING: search.slice(1),
      CONTENT_TYPE: request.headers.get("content-type") ?? "",
      HTTP_CONTENT_ENCODING: request.headers.get("content-encoding") ?? "",
      GIT_PROTOCOL: request.headers.get("git-protocol") ?? "",
    };
    const backend = spawn("git", ["http-backend"], { env, stdio: ["pipe", "pipe", "ignore"] });
    pipeline(Readable.from(request.body ?? []), backend.stdin).catch(() => {});
    const output = await buffer(backend.stdout);
    const cut = output.indexOf("\r\n\r\n");
    const type = /Content-Type: (.*)/.exec(output.subarray(0, cut))?.[1] ?? "";
    return new Response(output.subarray(cut + 4), { headers: { "content-type": type } });
  }

  async function commit(bytes) {
    writeFileSync(join(clone, "file"), randomBytes(bytes));
    await git("add file");
    await git("commit -m Change");
  }

  beforeAll(async () => {
    const seed = join(broker.folder, "seed");
    mkdirSync(seed);
    for (const words of [
      "init -b main",
      "commit --allow-empty -m One",
      "commit --allow-empty -m Two",
      "clone --bare . ../repo.git",
    ])
      await git(words, seed);
    for (const setting of ["advertisePushOptions true", "certNonceSeed seed"])
      await git(`-C repo.git config receive.${setting}`, broker.folder);
    isLive = true;
    clone = join(broker.folder, "clone");
    expect(await git(`clone --depth 1 ${broker.url}/git clone`, broker.folder)).toMatchObject({ ok: true });
    await git("tag v1");
  }, 60_000);
  beforeEach(() => {
    [script, isLive, forge.requests] = [null, true, []];
  });

  it("pushes the job's branch from a shallow clone, and again with nothing new", async () => {
    await commit(10);
    for (const _ of [1, 2]) expect(await git(`push origin HEAD:refs/heads/${BRANCH}`)).toMatchObject({ ok: true });
    expect(await refs()).toContain(`${(await git("rev-parse HEAD")).output.trim()} refs/heads/${BRANCH}`);
  });

  it.each([
    ["another branch", "HEAD:main", `only the branch ${BRANCH}`],
    ["a branch with a longer name", `HEAD:refs/heads/${BRANCH}0`, "only the branch"],
    ["a tag beside the branch", `HEAD:refs/heads/${BRANCH} v1`, "only the branch"],
    ["a ref that opens a pull request", "HEAD:refs/for/main", "only the branch"],
    ["a delete", `:refs/heads/${BRANCH}`, "may not delete"],
    ["a push option", `-o ci.skip HEAD:refs/heads/${BRANCH}`, "push options"],
  ])("has git say why it refuses %s", async (_, words, reason) => {
    await commit(2_000_000);
    expect(await git(`push origin ${words}`)).toEqual({
      ok: false,
      output: expect.stringMatching(`remote rejected.*${reason}`),
    });
    expect(pushes()).toEqual([]);
    expect(await git(`push origin HEAD:refs/heads/${BRANCH}`)).toMatchObject({ ok: true });
  });

  it.each([
    ["a certificate", `${pkt("push-cert\0 report-status side-band-64k")}${pkt(command())}0000`, "may not sign"],
    ["an unknown line", `${OPENING}${pkt("deepen 1")}0000`, "does not know"],
    ["capabilities on a later line", `${OPENING}${pkt(`${command()}\0 push-options`)}0000`, "does not know"],
    ["a newline after its ref", `${pkt(`${command()}\n\0 report-status`)}0000`, "does not know"],
    ["an unknown capability", `${pkt(`${command()}\0 push-options=1`)}0000`, "does not know"],
    ["no flush", OPENING, "not a git push"],
    ["endless lines", `${OPENING}${pkt(command()).repeat(MAX_SECTION_BYTES / 100)}0000`, "too many lines"],
    ["compression", gzipSync(`${OPENING}0000`), "compressed", { "content-encoding": "gzip" }],
  ])("forwards no push with %s", async (_, body, reason, headers) => {
    expect(await (await post(body, headers)).text()).toContain(reason);
    expect(pushes()).toEqual([]);
    await (await post(`${OPENING}0000`)).text();
    expect(pushes()).toHaveLength(1);
  });

  it.each([
    [1000, true],
    [2_000_000, false],
  ])("states the length of a body of %i bytes as git would: %s", async (bytes, isStated) => {
    const body = `${OPENING}0000${"x".repeat(bytes)}`;
    let seen;
    script = async (request) => {
      seen = [request.headers.has("content-length"), (await request.text()) === body];
      return new Response(null, { status: 500 });
    };
    await (await post(body)).text();
    expect(seen).toEqual([isStated, true]);
  });

  it("serves only the smart requests, and only while the job lives", async () => {
    const status = async (path) => (await fetch(`${broker.url}/git${path}`, { headers: { cookie: "a=b" } })).status;
    const others = [
      "/HEAD",
      "/info/refs",
      "/git-upload-pack",
      "/info/refs?service=git-upload-archive",
      "/..%2fother.git/info/refs?service=git-upload-pack",
    ];
    for (const path of others) expect(await status(path)).toBe(404);
    expect(await status("/info/refs?service=git-upload-pack")).toBe(200);
    isLive = false;
    expect(await status("/info/refs?service=git-upload-pack")).toBe(401);
    expect(forge.requests.map(({ headers }) => headers.cookie)).toEqual([undefined]);
  });

  it.each([200, 302, 401])("shows nothing of a forge's %i page, and follows no redirect", async (status) => {
    script = async () => new Response(AUTHORIZATION, { status, headers: { location: `${forge.url}/elsewhere` } });
    const { output } = await git("fetch");
    expect(output).toContain(`remote: The forge did not answer as git does (HTTP ${status})`);
    expect([output.includes(AUTHORIZATION), forge.requests.length]).toEqual([false, 1]);
  });

  it("sends a pack on as it comes, and breaks it off at 95 MB", async () => {
    const received = { bytes: 0, isOver: false };
    script = async ({ body }) => {
      const counter = new WritableStream({
        write: (chunk) => {
          received.bytes += chunk.length;
        },
      });
      await body.pipeTo(counter).catch(() => {});
      received.isOver = true;
      return new Response();
    };
    async function* pack() {
      yield Buffer.from(`${OPENING}0000`);
      for (let megabytes = 0; megabytes < 97; megabytes++) {
        if (megabytes === 2) await vi.waitFor(() => expect(received.bytes).toBeGreaterThan(1e6), 20_000);
        yield Buffer.alloc(1e6);
      }
    }
    expect(await (await post(ReadableStream.from(pack()))).text()).toContain("95 MB at most");
    await vi.waitFor(() => expect(received.isOver).toBe(true), 20_000);
    expect(received.bytes).toBeLessThanOrEqual(95e6);
  });

  if (host === "workerd")
    it("passes a push of 80 MB", async () => {
      await commit(80e6);
      expect(await git(`push origin HEAD:refs/heads/${BRANCH}`)).toMatchObject({ ok: true });
      expect(await refs()).toContain((await git("rev-parse HEAD")).output.trim());
    });
});
