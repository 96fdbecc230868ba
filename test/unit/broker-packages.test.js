import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect, it } from "vitest";
import { tarballRewriter } from "../../shared/domain/broker/npm.ts";
import { HOSTS, run, useProxies, useService } from "../support/broker-proxies.js";

const TOKEN = "the-registry-token";
/** Where each kind of registry keeps a tarball. */
const TARBALLS = {
  plain: "/plain/-/plain-1.0.0.tgz",
  "@acme/usual": "/api/npm/@acme/usual/-/usual-1.0.0.tgz",
  "@acme/gitea": "/api/npm/%40acme%2Fgitea/-/1.0.0/gitea-1.0.0.tgz",
  "@acme/gitlab": "/api/v4/projects/7/packages/npm/@acme/gitlab/-/@acme/gitlab-1.0.0.tgz",
  "@acme/github": "/download/@acme/github/1.0.0/0a1b2c",
};

it("rewrites tarball addresses, and nothing else, wherever the metadata is cut", () => {
  const version = (tarball) => ({
    readme: '😀 "tarball":"https://a/b" '.repeat(120),
    dependencies: { tarball: "^1" },
    dist: { tarball },
  });
  const text = JSON.stringify([version("https://a/1"), version("https://a/2")], null, 1).replace("a/2", "a\\/2");
  for (const size of [1, 7, 100, 2111, 5000]) {
    const rewrite = tarballRewriter((address) => `${address}!`);
    const pieces = [...text.match(new RegExp(`[^]{1,${size}}`, "gu")), null].map((piece) =>
      Buffer.from(rewrite(piece)),
    );
    expect(JSON.parse(Buffer.concat(pieces))).toEqual([version("https://a/1!"), version("https://a/2!")]);
  }
});

describe.each(HOSTS)("the package proxy in %s", { timeout: 60_000 }, (host) => {
  let script, isLive;
  const packed = {};
  const broker = useProxies(host, {
    registries: async () =>
      isLive
        ? [
            { scope: null, url: open.url, token: null },
            { scope: "@acme", url: `${closed.url}/api/npm/`, token: TOKEN },
          ]
        : null,
  });
  const open = useService(async (request) => registry(request, ""));
  const closed = useService(async (request) => {
    if (request.headers.get("authorization") !== `Bearer ${TOKEN}`) return new Response(null, { status: 401 });
    return script?.(request) ?? registry(request, "/api/npm");
  });
  const storage = useService(async () => new Response(tarballOf("@acme/github")));
  const get = (path, init) => fetch(`${broker.url}/npm${path}`, init);
  const asked = () => [open, closed, storage].map(({ requests }) => requests.length);
  beforeEach(() => {
    [script, isLive, open.requests, closed.requests, storage.requests] = [null, true, [], [], []];
  });

  function folderWith(manifest, inner = "") {
    const folder = mkdtempSync(join(broker.folder, "npm-"));
    mkdirSync(join(folder, inner), { recursive: true });
    writeFileSync(join(folder, inner, "package.json"), JSON.stringify(manifest));
    return folder;
  }

  function tarballOf(name) {
    packed[name] ??= execFileSync("tar", ["cz", "package"], { cwd: folderWith({ name, version: "1.0.0" }, "package") });
    return packed[name];
  }

  function registry(request, prefix) {
    const { origin, pathname } = new URL(request.url);
    if (pathname === TARBALLS["@acme/github"]) return Response.redirect(`${storage.url}/blob?signed=1`);
    for (const [name, path] of Object.entries(TARBALLS)) {
      if (pathname === path) return new Response(tarballOf(name));
      if (pathname !== `${prefix}/${name.replace("/", "%2f")}`) continue;
      const integrity = `sha512-${createHash("sha512").update(tarballOf(name)).digest("base64")}`;
      const version = { name, version: "1.0.0", dist: { tarball: origin + path, integrity } };
      return Response.json({ name, "dist-tags": { latest: "1.0.0" }, versions: { "1.0.0": version } });
    }
    return new Response(null, { status: 404 });
  }

  it("lets npm install from every kind of registry, and gives the token to its own registry alone", async () => {
    const folder = folderWith({ dependencies: Object.fromEntries(Object.keys(TARBALLS).map((name) => [name, "1"])) });
    const login = `${broker.url.replace("http:", "")}/npm/:_authToken=job-token`;
    writeFileSync(
      join(folder, ".npmrc"),
      `registry=${broker.url}/npm/\n${login}\nupdate-notifier=false\nfetch-retries=0`,
    );
    expect(await run("npm", ["install"], folder)).toMatchObject({ ok: true });
    expect(Object.keys(TARBALLS).filter((name) => !existsSync(join(folder, "node_modules", name)))).toEqual([]);
    expect(readFileSync(join(folder, "package-lock.json"), "utf8")).toContain(
      `${broker.url}/npm/@acme/gitea/-/gitea-1.0.0.tgz`,
    );
    expect(storage.requests).toHaveLength(1);
    expect(JSON.stringify([open.requests, storage.requests])).not.toMatch(/acme|authorization/);
    expect(JSON.stringify(closed.requests)).not.toContain("job-token");
  });

  it.each(Object.entries(TARBALLS))("serves %s by the path that a lock file gives", async (name, path) => {
    expect(Buffer.from(await (await get(path)).arrayBuffer())).toEqual(tarballOf(name));
  });

  it("points tarballs at the origin that the container knows", async () => {
    const { versions } = await (await get("/plain", { headers: { "x-broker-origin": "http://broker.test" } })).json();
    expect(versions["1.0.0"].dist.tarball).toBe("http://broker.test/broker/job/npm/plain/-/plain-1.0.0.tgz");
  });

  it("only reads packages, and only while the job lives", async () => {
    const others = [
      "/",
      "/-/whoami",
      "/-/npm/v1/tokens",
      "/-/v1/search?text=a",
      "/-/package/plain/dist-tags",
      "/_session",
      "/@acme%2f..%2f..%2fuser",
      "/plain/-/..%2f..%2f-%2fwhoami",
      "/plain%3fwrite=true",
      "/%",
    ];
    for (const path of others) expect((await get(path)).status, path).toBe(404);
    for (const method of ["PUT", "POST", "DELETE"]) expect((await get("/plain", { method })).status).toBe(405);
    expect(asked()).toEqual([0, 0, 0]);
    expect((await get("/plain", { method: "HEAD" })).status).toBe(200);
    isLive = false;
    expect((await get("/plain")).status).toBe(401);
  });

  it("asks no other registry for a private name that is missing", async () => {
    for (const path of ["/@acme%2fnone", "/@ACME/none", "/@acme/none/-/none-1.0.0.tgz"])
      expect((await get(path)).status).toBe(404);
    script = () => Response.redirect(`${open.url}/@acme%2fnone`);
    expect((await get("/@acme%2fnone")).status).toBe(403);
    expect(open.requests).toEqual([]);
  });

  it("sends no token to another host that the metadata names", async () => {
    script = ({ url }) => (url.includes("/-/") ? null : Response.json({ dist: { tarball: `${storage.url}/a.tgz` } }));
    expect((await get("/@acme/a/-/a.tgz")).status).toBe(200);
    expect(storage.requests.map(({ headers }) => headers.authorization)).toEqual([undefined]);
  });

  it("follows no redirect to an address that a configuration could not name", async () => {
    script = () => Response.redirect(storage.url.replace("//", "//user:password@"));
    expect([(await get("/@acme/a/-/a.tgz")).status, storage.requests]).toEqual([403, []]);
  });

  it("shows nothing of a registry's error", async () => {
    script = () => Response.json({ error: TOKEN }, { status: 401, headers: { "npm-notice": TOKEN } });
    const response = await get("/@acme/usual");
    expect(response.status).toBe(403);
    expect(`${[...response.headers]} ${await response.text()}`).not.toContain(TOKEN);
  });
});
