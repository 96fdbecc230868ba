import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { ScriptedAgent } from "../../simulators/scripted-agent.ts";
import { serve } from "../../simulators/serve.ts";
import { ROOT, until } from "./cli.js";

// `npm ci --prefix runner/image --ignore-scripts` installs it, as CI does.
const PI = join(ROOT, "runner/image/node_modules/.bin/pi");
const PATIENCE_MS = 60_000;

export const hasPi = existsSync(PI);
/** util-linux's `script` gives a program a terminal. */
export const hasTerminal = spawnSync("script", ["--version"]).status === 0;

/** The real pi as an operator has it, with this checkout installed as a package, and a scripted model. */
export async function installPi(variables, root = ROOT) {
  const home = mkdtempSync(join(tmpdir(), "tollgate-pi-"));
  const model = new ScriptedAgent();
  const server = await serve(model);
  const provider = { baseUrl: server.url, api: "anthropic-messages", apiKey: "key", models: [{ id: "scripted" }] };
  const settings = { packages: [root], defaultProvider: "test", defaultModel: "scripted", quietStartup: true };
  writeFileSync(join(home, "models.json"), JSON.stringify({ providers: { test: provider } }));
  writeFileSync(join(home, "settings.json"), JSON.stringify(settings));
  const { PATH, HOME } = process.env;
  const env = { PATH, HOME, TERM: "xterm", PI_OFFLINE: "1", PI_CODING_AGENT_DIR: home, ...variables };
  const running = new Set();

  function start(command, args, script) {
    model.calls.length = 0;
    model.script = script;
    const child = spawn(command, args, { cwd: home, env });
    running.add(child);
    let printed = "";
    for (const stream of [child.stdout, child.stderr])
      stream.setEncoding("utf8").on("data", (text) => (printed += text));
    const screen = () => stripVTControlCharacters(printed);
    const wait = (check) =>
      until(check, PATIENCE_MS).catch(() => Promise.reject(new Error(`pi printed:\n${screen().slice(-4000)}`)));
    return {
      stdin: child.stdin,
      closed: once(child, "close"),
      screen,
      /** Waits for a dialog that shows `words`, and types into it. */
      async answer(words, typed) {
        await wait(() => screen().replace(/\s+/g, " ").includes(words));
        child.stdin.write(`${typed}\r`);
      },
      /** What the model was told of each tool call, once it has been told of all. */
      results: () => wait(() => model.calls.map((call) => call.toolResults).find((all) => all.length >= script.length)),
    };
  }

  return {
    home,
    model,
    start: (args, script) => start(process.execPath, [PI, ...args], script),
    startInTerminal(args, script) {
      const command = [process.execPath, PI, ...args].map((word) => `'${word}'`).join(" ");
      return start("script", ["-qec", `stty rows 24 cols 80; exec ${command}`, "/dev/null"], script);
    },
    async close() {
      for (const child of running) child.kill("SIGKILL");
      await server.close();
      rmSync(home, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}
