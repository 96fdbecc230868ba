// Follows a page of docs/start as its reader would, and checks that each command prints what the page shows.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { text as readAll } from "node:stream/consumers";
import { QUICK_START, ROOT, spawnTollgate, until } from "./cli.js";

const USUAL_ADDRESS = "http://127.0.0.1:8787";
const PROMPTED = /^> (.*\n)/gm;
const escaped = (text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
const squeezed = (text) =>
  text
    .replace(/\s+/g, " ")
    .replace(/[\d-]{10}T[\d:]{8}Z/g, "TIME")
    .replace(/\d+ \d+\.\d{4}\b/g, "TOKENS COST")
    .trim();

/** In `shown`, a "…" stands for any text. Spacing does not matter, nor do an entry's time, tokens and cost. */
export function isShownBy(shown, printed) {
  const parts = squeezed(shown).split(/ ?… ?/);
  return new RegExp(`^${parts.map(escaped).join(".*")}$`).test(squeezed(printed));
}

/**
 * `placeholders` maps what the page tells the reader to replace to its value. `env` points the commands at simulators.
 * `skip` names the commands that cannot run here, and `flags` adds to others. `byHand` does what a heading's prose
 * asks for, after that section's blocks. `say` sends a chat message, and resolves to the reply.
 * @param {any} options
 */
export async function followTutorial({ expect, onTestFinished }, page, options) {
  const { placeholders, skip = [], flags = {}, byHand = {}, say } = options;
  const reader = new Reader(options.env);
  onTestFinished(() => reader.leave());
  const text = Object.entries(placeholders).reduce(
    (filled, [from, to]) => filled.replaceAll(from, to),
    readFileSync(join(ROOT, "docs/start", page), "utf8"),
  );
  const unused = new Set([...skip, ...Object.keys(flags), ...Object.keys(byHand)]);
  const check = (what, shown, printed) =>
    expect.soft(isShownBy(shown, printed), `${page}: ${what} gave\n${printed}\nand not\n${shown}`).toBe(true);
  async function type(line, transcript) {
    const input = [...transcript.matchAll(PROMPTED)].map(([, typed]) => typed).join("");
    const shown = transcript.replace(PROMPTED, "");
    let printed = await reader.type(line, flags[line], input);
    // An entry ends a moment after its reply can be seen.
    for (let tries = 3; tries > 0 && line.startsWith("tollgate entries") && !isShownBy(shown, printed); tries--)
      printed = await reader.type(line);
    check(line, shown, printed);
  }

  // Only the tutorials' own headings are numbered, and not those of a file that they show.
  for (const section of text.split(/^## \d+\. /m).slice(1)) {
    for (const [, lead, kind, block] of section.matchAll(/(.*?)```(\w+)\n(.*?)```/gs)) {
      if (lead.includes("Stop `dev`")) await reader.stop();
      if (kind === "console") {
        for (const [, line, shown] of block.matchAll(/^\$ (.*)\n((?:(?!\$ ).*\n)*)/gm)) {
          unused.delete(line);
          if (!skip.includes(line)) await type(line, shown);
        }
      } else if (kind === "chat") {
        const [, message, shown] = /^You: (.*?)\nBot: (.*)/s.exec(block) ?? [];
        check(message, shown, await say(message));
      } else reader.save([...lead.matchAll(/`(\S*\.\w+)`/g)].at(-1)?.[1], block);
    }
    const [heading] = section.split("\n");
    unused.delete(heading);
    await byHand[heading]?.(reader);
  }
  expect([...unused], `${page} no longer has these`).toEqual([]);
}

class Reader {
  #home = mkdtempSync(join(tmpdir(), "tollgate-tutorial-"));
  #running = [];
  cwd = this.#home;
  url = "";

  constructor(env) {
    this.env = { PATH: process.env.PATH, ...env };
    this.firstEnv = this.env;
  }

  /** Resolves to what the command printed. */
  async type(line, flags = [], input = "") {
    const [program, ...words] = line.match(/"[^"]*"|\S+/g).map((word) => word.replaceAll('"', ""));
    if (program !== "tollgate") return this.#inShell(line);
    const args = [...words, ...flags];
    if (args[0] === "dev" || args[0] === "runner") return this.#leaveRunning(args);
    // One pipe for both streams keeps the lines in the order that a terminal shows them.
    const command = ['exec "$@" 2>&1', "sh", process.execPath, ...QUICK_START, join(ROOT, "bin/tollgate.js"), ...args];
    const child = spawn("sh", ["-c", ...command], { cwd: this.cwd, env: { HOME: process.env.HOME, ...this.env } });
    child.stdin.end(input);
    const [printed, [code]] = await Promise.all([readAll(child.stdout), once(child, "close")]);
    if (code !== 0) throw new Error(`${line} exited with ${code}:\n${printed}`);
    return printed;
  }

  /** A later line of `.env` overrides an earlier one. */
  save(name, text) {
    const path = join(this.cwd, name);
    mkdirSync(dirname(path), { recursive: true });
    (name === ".env" ? appendFileSync : writeFileSync)(path, text);
  }

  async stop() {
    for (const { child, exited } of this.#running.splice(0).reverse()) {
      child.kill("SIGINT");
      await exited;
    }
    this.env = this.firstEnv;
  }

  async leave() {
    await this.stop();
    rmSync(this.#home, { recursive: true, force: true });
  }

  #inShell(line) {
    const script = `${line}\npwd\nenv -0`;
    const after = execFileSync("sh", ["-ec", script], { cwd: this.cwd, env: this.env, encoding: "utf8" });
    const [, cwd, variables] = /^(.*?)\n(.*)\0$/s.exec(after) ?? [];
    this.cwd = cwd;
    this.env = Object.fromEntries(variables.split("\0").map((each) => each.split(/=(.*)/s, 2)));
    return "";
  }

  /** What follows is typed in a new terminal, which has none of this one's variables. */
  async #leaveRunning(args) {
    const isGateway = args[0] === "dev";
    const run = spawnTollgate(isGateway ? [...args, "--port", "0"] : args, { cwd: this.cwd, env: this.env });
    this.#running.push(run);
    await until(() => {
      if (run.child.exitCode !== null) throw new Error(`tollgate ${args[0]} exited:\n${run.stderr}`);
      return /^ready.*\n/m.test(run.stdout);
    }, 60_000);
    if (isGateway) [, this.url] = /^ready (\S+)/m.exec(run.stdout) ?? [];
    this.env = { ...this.firstEnv, TOLLGATE_URL: this.url };
    return (run.stderr + run.stdout).replaceAll(this.url, USUAL_ADDRESS);
  }
}
