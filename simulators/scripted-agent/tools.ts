// A script names a tool once, and each agent offers it in its own way. This finds the call that a model would make.

import { z } from "zod";

export interface ToolCall {
  tool: string;
  args: object;
  /** The group that the tool was offered in. */
  namespace?: string;
  /** Set for a custom tool, which takes text in place of `args`. */
  input?: string;
}

export interface OfferedTool {
  name: string;
  namespace?: string;
  isCustom: boolean;
}

const toolSchema = z.object({
  type: z.string().nullish(),
  name: z.string().optional(),
  function: z.object({ name: z.string() }).optional(),
  tools: z.unknown().optional(),
});

/** The longest that Codex waits for a command before it answers with the output so far. */
const YIELD_MS = 30_000;

export function offeredTools(declared: unknown, namespace?: string): OfferedTool[] {
  return (z.array(toolSchema).safeParse(declared).data ?? []).flatMap((tool) => {
    if (tool.type === "namespace") return offeredTools(tool.tools, tool.name);
    const name = tool.name ?? tool.function?.name;
    return name ? [{ name, namespace, isCustom: tool.type === "custom" }] : [];
  });
}

/** A tool that the agent does not offer is called as the script names it. */
export function asOffered(call: ToolCall, offered: OfferedTool[]): ToolCall {
  const { command } = call.args as { command?: string };
  const codexShell = { tool: "exec_command", args: { cmd: command, yield_time_ms: YIELD_MS } };
  const spellings = call.tool === "bash" ? [call, { ...call, tool: "Bash" }, codexShell] : [call];
  for (const { tool, args } of spellings) {
    // An MCP server's tool has the server's name before its own.
    const found = offered.find(({ name }) => name === tool || name.endsWith(`__${tool}`));
    if (found) return { ...call, tool: found.name, namespace: found.namespace, args };
  }
  const exec = offered.find(({ name, isCustom }) => name === "exec" && isCustom);
  if (!exec) return call;
  return {
    tool: "exec",
    namespace: exec.namespace,
    args: {},
    input: scriptFor(call.tool === "bash" ? codexShell : call),
  };
}

/** Codex's newer models have one tool, `exec`, whose JavaScript calls the others. */
function scriptFor({ tool, args, input }: ToolCall): string {
  return [
    `// @exec: ${JSON.stringify({ yield_time_ms: 2 * YIELD_MS })}`,
    `const { name } = ALL_TOOLS.find(({ name }) => name.endsWith(${JSON.stringify(tool)}));`,
    `const result = await tools[name](${JSON.stringify(input ?? args)});`,
    "text(result.output ?? result.content?.[0].text ?? result);",
  ].join("\n");
}
