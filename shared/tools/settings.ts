// A tenant's MCP servers: how they are configured, and the tools that a model is offered of them.

import * as z from "zod";
import { type Secret, token, url } from "../config/fields.ts";
import { ASKER } from "../domain/chat/approval.ts";
import type { ToolDefinition } from "../domain/chat/content.ts";

export const MAX_TOOLS = 100;
/** Of a tool's name, at the model APIs. */
const MAX_NAME = 64;

const toolNames = z.array(z.string().regex(/^[!-~]{1,128}$/, "Write the server's own name for the tool.")).default([]);
const approver = z
  .string()
  .regex(new RegExp(`^(${ASKER}|[^:]+:.+)$`), `Write "CHANNEL:ID" for a person, "token:NAME" or "${ASKER}".`);

export function toolServerSettings(secret: Secret) {
  return z.strictObject({
    url: url.describe("The server's Streamable HTTP address."),
    token: secret(token).optional().describe("Sent as a bearer token, and never shown to a model."),
    read: toolNames.describe(
      "Tools that the model may call freely. A call may be repeated, so list only those that change nothing.",
    ),
    write: toolNames.describe("Tools that run only after an approval."),
    approvers: z
      .array(approver)
      .min(1, "Name somebody, or leave it out for the asker.")
      .default([ASKER])
      .describe("Who may approve: `asker`, a person as `CHANNEL:ID`, or `token:NAME`."),
  });
}
export type ToolServerSettings = z.output<ReturnType<typeof toolServerSettings>>;

export interface Endpoint {
  url: string;
  token?: string;
}

export interface ToolServer extends ToolServerSettings {
  name: string;
  /** As the server described them to `apply`, under its own names. What it says later reaches no model. */
  definitions: ToolDefinition[];
}

/** All that a step needs to call one tool. */
export interface ServerTool {
  server: string;
  endpoint: Endpoint;
  definition: ToolDefinition;
}

export const listedIn = ({ read, write }: ToolServerSettings) => [...read, ...write];

/** Two servers may have a tool of one name. The server's part is the first to be cut. */
export function offeredName(server: string, tool: string): string {
  const own = tool.replace(/[^\w-]/g, "_").slice(-MAX_NAME);
  const prefix = server.slice(0, Math.max(0, MAX_NAME - own.length - "__".length));
  return prefix === "" ? own : `${prefix}__${own}`;
}

export function serverTool(
  { name: server, url, token, definitions }: ToolServer,
  tool: string,
): ServerTool | undefined {
  const definition = definitions.find(({ name }) => name === tool);
  return definition && { server, endpoint: { url, token }, definition };
}
