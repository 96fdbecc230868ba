import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import * as z from "zod";
import { Command } from "../../cli/menu/command.ts";
import { commandsPage, fileSection, referencePages } from "../../docs/generate.ts";
import { ROOT } from "../support/cli.js";

it("has reference pages that say what the schemas and the commands do. If not, `npm run docs` writes them", () => {
  const pages = Object.entries(referencePages());
  expect(pages).toHaveLength(2);
  for (const [path, text] of pages) expect(readFileSync(join(ROOT, path), "utf8"), path).toBe(text);
});

it("refuses a key with no description, however deep it lies", () => {
  const sectionWith = (size) => {
    const kinds = z.union([
      z.object({ kind: z.literal("flat").describe("Flat.") }),
      z.object({ kind: z.literal("deep").describe("Deep."), parts: z.array(z.object({ size })).describe("Parts.") }),
    ]);
    const file = z.object({ boxes: z.record(z.string(), kinds).describe("Boxes.") });
    return fileSection("boxes.toml", z.toJSONSchema(file, { io: "input" })).join("\n");
  };
  expect(sectionWith(z.int().min(2).max(9).default(3).describe("Its size."))).toContain(
    "| `boxes.NAME.parts[].size` | integer, 2 to 9 | `3` | Its size. |",
  );
  expect(() => sectionWith(z.int())).toThrow("boxes.NAME.parts[].size has no description");
});

it("refuses a command, an argument or an option with no description", () => {
  const pageWith = ({ command = "pack a box", argument = "the box", option = "how large (default: its own)" }) => {
    const program = new Command("tollgate");
    program
      .command("box")
      .command("pack")
      .description(command)
      .argument("<box>", argument)
      .option("--size <n>", option);
    return commandsPage(program);
  };
  expect(pageWith({})).toContain("| `--size <n>` | its own | How large. |");
  expect(() => pageWith({ command: "" })).toThrow("tollgate box pack has no description");
  expect(() => pageWith({ argument: "" })).toThrow("tollgate box pack box has no description");
  expect(() => pageWith({ option: "" })).toThrow("tollgate box pack --size <n> has no description");
});
