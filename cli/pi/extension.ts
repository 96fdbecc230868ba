// The extension for an operator's own pi: `pi --tollgate DIR`. pi loads this file itself, at every start, so it imports
// little. The tools are in `tools.ts`, and know nothing of pi.

import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { wrapTextWithAnsi } from "@earendil-works/pi-tui";
import { load } from "../../bin/bundles.js";
import type { Confirm } from "./changes.ts";

const NAME = "tollgate";
const ANSWER_MS = 5 * 60_000;
/** What pi draws around a dialog's text, and a row to spare. */
const FRAME = { rows: 13, columns: 2 };

export default function administer(pi: ExtensionAPI): void {
  /** Null in a session that has nothing to do with Tollgate. */
  let allowed: string[] | null = null;

  pi.registerFlag(NAME, { type: "string", description: "Administer the Tollgate deployment in this directory" });

  pi.on("session_start", async (_, context) => {
    const directory = directoryOf(pi, context);
    if (directory === null) return;
    // With a shell or an editor, the model could read the admin token and need nobody's confirmation.
    // They go first, so that a failure to load leaves it with no tool.
    allowed = [];
    pi.setActiveTools(allowed);
    if (!existsSync(directory)) throw new Error(`${directory} does not exist. Give --${NAME} a deployment directory.`);
    const { TOOLS, callTool } = await load<typeof import("./tools.ts")>("cli/pi/tools.ts");
    for (const tool of TOOLS) {
      const { name, description, parameters } = tool;
      pi.registerTool({
        name,
        label: name,
        description,
        promptSnippet: description.slice(0, description.indexOf(".")),
        parameters,
        executionMode: "sequential",
        async execute(_id, input, signal, _onUpdate, context) {
          const text = await callTool(tool, input, { directory, confirm: confirmIn(context, signal) });
          return { content: [{ type: "text", text }], details: {} };
        },
      });
    }
    allowed = TOOLS.map(({ name }) => name);
    pi.setActiveTools(allowed);
    context.ui.setStatus(NAME, `Tollgate: ${directory}. Other tools are off.`);
  });

  // Another extension can turn a tool on again.
  pi.on("tool_call", ({ toolName }) =>
    allowed && !allowed.includes(toolName)
      ? { block: true, reason: "Only Tollgate's tools run in a session that administers it." }
      : undefined,
  );
}

/** A session remembers its directory. It has read strangers' words, so it must not get a shell by being resumed. */
function directoryOf(pi: ExtensionAPI, { cwd, sessionManager }: ExtensionContext): string | null {
  const given = pi.getFlag(NAME);
  const remembered = sessionManager.getEntries().findLast(({ customType }) => customType === NAME)?.data;
  if (typeof given !== "string") return typeof remembered === "string" ? remembered : null;
  const directory = resolve(cwd, given);
  if (directory !== remembered) pi.appendEntry(NAME, directory);
  return directory;
}

function confirmIn({ mode, ui }: ExtensionContext, signal: AbortSignal | undefined): Confirm {
  return async (lines) => {
    // Over RPC pi has dialogs too, but whatever answers them is a program.
    if (mode !== "tui") return "nobody-there";
    const question = [...lines, "Type yes to go ahead"].join("\n");
    const { rows, columns } = process.stdout;
    if (!(wrapTextWithAnsi(question, columns - FRAME.columns).length <= rows - FRAME.rows)) return "too-long";
    // pi's own confirmation takes a bare Enter, which may have been meant for the next message.
    const answer = await ui.input(question, "", { signal, timeout: ANSWER_MS });
    return answer?.trim().toLowerCase() === "yes" ? "confirmed" : "declined";
  };
}
