// Serves the request tools over MCP's stdio transport, to agents that are programs. Its argument is the job's most follow-ups.
// Every job's first model call waits for this to start, so it loads no library.

import { createInterface } from "node:readline";
import { requestTools } from "./request-tools.ts";
import { NOTED } from "./requests.ts";

/** Newest first. The tools' part of the protocol is the same in each. */
const VERSIONS = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const [PARSE_ERROR, NO_METHOD, BAD_PARAMS] = [-32700, -32601, -32602];

interface Call {
  id?: string | number;
  method?: string;
  params?: { protocolVersion?: string; name?: string; arguments?: object };
}
type Answer = { result: object } | { error: { code: number; message: string } };

const tools = requestTools(Number(process.argv[2] ?? 0));

function answer({ method, params = {} }: Call): Answer {
  switch (method) {
    case "initialize": {
      const protocolVersion = VERSIONS.find((version) => version === params.protocolVersion) ?? VERSIONS[0];
      return {
        result: { protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "tollgate", version: "1" } },
      };
    }
    case "ping":
      return { result: {} };
    case "tools/list":
      return { result: { tools: tools.map(({ carryOut: _, ...declared }) => declared) } };
    case "tools/call": {
      const tool = tools.find(({ name }) => name === params.name);
      if (!tool) return { error: { code: BAD_PARAMS, message: `There is no tool "${params.name}".` } };
      try {
        tool.carryOut((params.arguments ?? {}) as never);
        return { result: { content: [{ type: "text", text: NOTED }] } };
      } catch (error) {
        return { result: { content: [{ type: "text", text: (error as Error).message }], isError: true } };
      }
    }
    default:
      return { error: { code: NO_METHOD, message: `There is no method "${method}".` } };
  }
}

function replyTo(line: string): object | undefined {
  try {
    const call: Call = JSON.parse(line);
    return call.id === undefined ? undefined : { id: call.id, ...answer(call) };
  } catch {
    return { id: null, error: { code: PARSE_ERROR, message: "That is not a JSON-RPC message." } };
  }
}

// The image's build imports this file too, to have it compiled.
if (import.meta.main) {
  for await (const line of createInterface({ input: process.stdin })) {
    const reply = line.trim() && replyTo(line);
    if (reply) process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...reply })}\n`);
  }
}
