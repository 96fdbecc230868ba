// Serves the request tools over MCP, to agents that are programs.
//
// An agent starts a stdio server, and waits for it before its first model call. Another Node would be most of that
// wait. So the job's own process answers, and what the agent starts is only a pipe to it.

import { once } from "node:events";
import { createServer, type Server } from "node:net";
import { createInterface } from "node:readline";
import { requestTools } from "./request-tools.ts";
import { NOTED } from "./requests.ts";

/** Beside those of the bridges. */
const PORT = 18792;

/** What an agent is told to start. */
export const MCP_SERVER = {
  command: "bash",
  args: ["-c", `exec 3<>/dev/tcp/127.0.0.1/${PORT} || exit; cat <&3 & cat >&3; kill $!`],
};

/** Newest first. The tools' part of the protocol is the same in each. */
const VERSIONS = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const [PARSE_ERROR, NO_METHOD, BAD_PARAMS] = [-32700, -32601, -32602];

interface Call {
  id?: string | number;
  method?: string;
  params?: { protocolVersion?: string; name?: string; arguments?: object };
}
type Answer = { result: object } | { error: { code: number; message: string } };

type Tools = ReturnType<typeof requestTools>;

function answer({ method, params = {} }: Call, tools: Tools): Answer {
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

function replyTo(line: string, tools: Tools): object | undefined {
  try {
    const call: Call = JSON.parse(line);
    return call.id === undefined ? undefined : { id: call.id, ...answer(call, tools) };
  } catch {
    return { id: null, error: { code: PARSE_ERROR, message: "That is not a JSON-RPC message." } };
  }
}

export async function serveRequestTools(maxFollowUps: number): Promise<Server> {
  const tools = requestTools(maxFollowUps);
  const server = createServer({ noDelay: true }, (socket) => {
    // An agent that has been stopped resets its connection.
    const lines = createInterface({ input: socket }).on("error", () => {});
    socket.on("error", () => {});
    lines.on("line", (line) => {
      const reply = line.trim() && replyTo(line, tools);
      if (reply) socket.write(`${JSON.stringify({ jsonrpc: "2.0", ...reply })}\n`);
    });
  });
  await once(server.listen(PORT, "127.0.0.1"), "listening");
  return server;
}
