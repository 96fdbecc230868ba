import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { bearerOf } from "../../simulators/http.ts";
import { serve } from "../../simulators/serve.ts";

const MANIFEST = { name: "@acme/greeting", version: "1.0.0", main: "index.js" };
const TARBALL_PATH = "/@acme/greeting/-/greeting-1.0.0.tgz";

function pack(files) {
  const folder = mkdtempSync(join(tmpdir(), "tollgate-package-"));
  mkdirSync(join(folder, "package"));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, "package", name), text);
  const tarball = execFileSync("tar", ["-cz", "-C", folder, "package"]);
  rmSync(folder, { recursive: true });
  return tarball;
}

/** A private registry with one package: `require("@acme/greeting")("you")` gives "Hello, you". */
export async function startNpmRegistry({ token = "token-of-the-test-registry" } = {}) {
  const tarball = pack({
    "package.json": JSON.stringify(MANIFEST),
    "index.js": 'module.exports = (name) => "Hello, " + name;\n',
  });
  const integrity = `sha512-${createHash("sha512").update(tarball).digest("base64")}`;
  const { name, version } = MANIFEST;
  const requests = [];
  const { url, close } = await serve({
    async fetch(request) {
      const path = decodeURIComponent(new URL(request.url).pathname);
      const authorized = bearerOf(request.headers) === token;
      requests.push({ method: request.method, path, authorized });
      if (!authorized) return Response.json({ error: "Unauthorized" }, { status: 401 });
      if (path === TARBALL_PATH) return new Response(tarball);
      if (path !== `/${name}`) return Response.json({ error: "Not found" }, { status: 404 });
      const versions = { [version]: { ...MANIFEST, dist: { tarball: url + TARBALL_PATH, integrity } } };
      return Response.json({ name, "dist-tags": { latest: version }, versions });
    },
  });
  return { url, close, token, scope: "@acme", name, version, tarballUrl: url + TARBALL_PATH, integrity, requests };
}
