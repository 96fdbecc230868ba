import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { ROOT } from "../support/cli.js";

const tool = (name, args, cwd = ROOT) =>
  spawnSync(join(ROOT, "node_modules", ".bin", name), args, { cwd, encoding: "utf8" });

it("does not compile a model request that a verified tenant did not build [K-2]", () => {
  const { status, stdout } = tool("tsc", ["-p", "tsconfig.json", "--listFiles"]);
  expect(stdout).toContain("test/types/verified-tenant.ts");
  expect(stdout).not.toContain("error TS");
  expect(status).toBe(0);
}, 180_000);

it("keeps the clock, randomness and I/O out of the domain, and imports pointing one way [K-7]", () => {
  const imports = [
    ["shared/domain/a.ts", "./b.ts", true],
    ["shared/domain/b.ts", "../outbound.ts", false],
    ["shared/domain/c.ts", "node:fs", false],
    ["shared/domain/chat/a.ts", "./b.ts", true],
    ["shared/domain/chat/b.ts", "../util/text.ts", true],
    ["shared/domain/chat/c.ts", "node:crypto", true],
    ["shared/domain/chat/d.ts", "../../platform/http.ts", false],
    ["shared/domain/chat/e.ts", "../../outbound.ts", false],
    ["shared/domain/chat/f.ts", "../../../workers/objects.ts", false],
    ["shared/domain/chat/g.ts", "../util/../../platform/http.ts", false],
    ["shared/domain/chat/h.ts", "node:fs", false],
    ["shared/domain/chat/i.ts", "zod", false],
    ["shared/domain/d.ts", "../platform/http.ts", false],
    ["shared/channels/a.ts", "../domain/a.ts", true],
    ["shared/channels/b.ts", "../../durable-objects/call.ts", false],
    ["durable-objects/a.ts", "../shared/channels/a.ts", true],
    ["durable-objects/b.ts", "../workers/steps.ts", false],
    ["workers/a.ts", "../durable-objects/env.ts", true],
    ["workers/b.ts", "../durable-objects/tenant/index.ts", false],
    ["simulators/a.ts", "../shared/channels/a.ts", false],
  ];
  const root = mkdtempSync(join(tmpdir(), "tollgate-imports-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  cpSync(join(ROOT, "biome.json"), join(root, "biome.json"));
  for (const [file, source] of imports) {
    mkdirSync(dirname(join(root, file)), { recursive: true });
    writeFileSync(join(root, file), `export { thing } from "${source}";\n`);
  }
  const args = ["lint", "--vcs-enabled=false", "--only=style/noRestrictedImports", "--reporter=github", "."];
  const { stdout } = tool("biome", args, root);
  expect(imports.map(([file]) => [file, !stdout.includes(file)])).toEqual(
    imports.map(([file, , allowed]) => [file, allowed]),
  );

  const domain = join(ROOT, "shared", "domain");
  const files = readdirSync(domain, { recursive: true }).filter((file) => file.endsWith(".ts"));
  const impure = /Date\.now|new Date\(\)|Math\.random|random(Bytes|UUID|Int)/;
  expect(files.length).toBeGreaterThan(10);
  expect(files.filter((file) => impure.test(readFileSync(join(domain, file), "utf8")))).toEqual([]);
}, 60_000);
