import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { ROOT } from "../support/cli.js";

const rows = [
  ...readFileSync(join(ROOT, "docs/internals/guarantees.md"), "utf8").matchAll(/\| `\[([A-Z]+-[\w-]+)\]` \|$/gm),
].map(([, id]) => id);

it("has one row in docs/internals/guarantees.md for each id that ends a test's title, and no other", () => {
  const files = readdirSync(join(ROOT, "test"), { recursive: true }).filter((file) => file.endsWith(".js"));
  const titles = files.flatMap((file) => [
    ...readFileSync(join(ROOT, "test", file), "utf8").matchAll(/ \[([A-Z]+-[\w-]+)\]["'`]/g),
  ]);
  expect(rows.length).toBeGreaterThan(0);
  expect(rows.toSorted()).toEqual([...new Set(titles.map(([, id]) => id))].sort());
});
