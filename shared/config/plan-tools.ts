// Plans a tenant's MCP servers, as far as that needs no network. `apply` then asks each server what it has.

import { channelKind } from "../channels/index.ts";
import { ASKER, TOKEN } from "../domain/chat/approval.ts";
import { splitRoomName } from "../domain/tenancy/routing.ts";
import { runtimeKind } from "../runtimes/index.ts";
import { listedIn, MAX_TOOLS, offeredName, type ToolServer } from "../tools/settings.ts";
import { lookUp, oneOf } from "./faults.ts";
import type { Planning } from "./plan-model.ts";
import type { ChatPlan } from "./tenant-config.ts";

export function planTools(planning: Planning, chat: ChatPlan | null): ToolServer[] {
  const { tenant, refuse } = planning;
  const servers = Object.entries(tenant.tools).map(([name, settings]) => ({ name, ...settings, definitions: [] }));
  if (servers.length === 0) return [];
  if (!tenant.chat) refuse("tools", "Tools are for a chat, and the tenant has none.", "Add [chat], or remove [tools].");
  if (chat) checkAllowed(servers, chat, planning);
  checkNames(servers, planning);
  for (const server of servers) checkApprovers(`tools.${server.name}.approvers`, server.approvers, planning);
  return servers;
}

function checkAllowed(servers: ToolServer[], { service, runtime, toolRounds }: ChatPlan, { refuse }: Planning): void {
  const { tools = "none" } = service.capabilities;
  const writer = servers.find(({ write }) => write.length > 0);
  if (tools === "none" || (writer && tools === "read"))
    refuse(
      tools === "none" ? "tools" : `tools.${writer?.name}.write`,
      `The service "${service.service}" allows no tools${tools === "none" ? "" : " that write"}.`,
      `Set its capabilities.tools to "${writer ? "confirmed" : "read"}", or remove them.`,
    );
  if (!runtimeKind(runtime).takesTools?.(runtime))
    refuse("tools", "The tenant's runtime is never offered a tool.", "Use a model API, or remove [tools].");
  else if (toolRounds === 1)
    refuse("chat.tool_rounds", "With one round, no tool can be called.", "Raise it, or remove [tools].");
}

function checkNames(servers: ToolServer[], { refuse }: Planning): void {
  const offered = new Map<string, string>();
  for (const server of servers) {
    const at = `tools.${server.name}`;
    if (listedIn(server).length === 0)
      refuse(
        at,
        "It lists no tool.",
        'Name those that the model may use, as in read = ["search"] or write = ["create"].',
      );
    for (const tool of listedIn(server)) {
      const name = offeredName(server.name, tool);
      const other = offered.get(name);
      if (other === `${at} ${tool}`)
        refuse(at, `"${tool}" is listed twice.`, "List it once, under read or under write.");
      else if (other) refuse(at, `A model would know both "${tool}" and another tool as "${name}".`, "Leave one out.");
      offered.set(name, `${at} ${tool}`);
    }
  }
  if (offered.size > MAX_TOOLS)
    refuse("tools", `The limit is ${MAX_TOOLS} tools, and it lists ${offered.size}.`, "List fewer.");
}

/** For any list of people and tokens. */
export function checkApprovers(key: string, approvers: string[], { deployment, refuse }: Planning): void {
  const chats = Object.entries(deployment.channels)
    .filter(([, settings]) => channelKind(settings).medium !== "forge")
    .map(([name]) => name);
  for (const [index, approver] of approvers.entries()) {
    if (approver === ASKER) continue;
    const at = `${key}.${index}`;
    const { channel, room: id } = splitRoomName(approver);
    const found = lookUp(deployment.channels, channel);
    if (channel === TOKEN) {
      if (found) refuse(at, `"${TOKEN}" is also the name of a channel.`, "Rename the channel.");
      else if (id === "*") refuse(at, "That would be any token.", "List each by its name.");
    } else if (!found || !chats.includes(channel))
      refuse(at, `There is no chat channel "${channel}".`, oneOf(chats, `Write "${TOKEN}:NAME"`));
    else if (id === "*" && channelKind(found).medium !== "api")
      refuse(at, "That would be anybody who is ever in a room.", "List each person. /id in the room shows their id.");
  }
}
