// Finds what two tenants or channels hold that only one may.

import { type ChannelSettings, channelKind, servesManyTenants } from "../channels/index.ts";
import { everyRoomOf, isEveryRoom, splitRoomName } from "../domain/tenancy/routing.ts";
import { membershipOf } from "../runtimes/index.ts";
import { type Fault, GATEWAY_FILE, lookUp, tenantPath } from "./faults.ts";
import type { AlertSettings } from "./files.ts";
import type { Plan } from "./plan.ts";
import { memberRuntimeOf, modelsOf } from "./tenant-config.ts";

/** Finds whatever two parties hold that only one may. Each such clash would let one tenant reach another. */
export function findClashes({ channels, tenants, alarms }: Pick<Plan, "channels" | "tenants" | "alarms">): Fault[] {
  const faults: Fault[] = [];
  const holders = new Map<string, string>();
  /** Gives the earlier holder, if there is another. */
  const claim = (thing: string, holder: string) => {
    const earlier = holders.get(thing) ?? holder;
    holders.set(thing, earlier);
    return earlier === holder ? null : earlier;
  };

  const exclusive = new Set<string>();
  for (const [name, settings] of Object.entries(channels)) {
    const kind = channelKind(settings);
    if (!servesManyTenants(settings)) exclusive.add(name);
    claim(`secret ${settings.webhook_secret}`, `the secret of channels.${name}`);
    const other = claim(`account ${settings.kind} ${kind.account(settings)}`, name);
    if (!other) continue;
    faults.push({
      file: GATEWAY_FILE,
      key: `channels.${name}`,
      problem: `It has the same credential as the channel "${other}".`,
      fix: "Give each channel its own.",
    });
  }

  // Tenants may share a model's key. It is claimed only so that no member token can be the same.
  for (const { name, chat, jobs } of tenants) {
    const keyed = modelsOf({ chat, jobs }).filter(({ runtime }) => runtime.credential && !membershipOf(runtime));
    for (const { runtime } of keyed) claim(`secret ${runtime.credential}`, `the model key of "${name}"`);
  }

  for (const { name, rooms } of tenants) for (const room of rooms.filter(isEveryRoom)) claim(`room ${room}`, name);
  const ownerOf = (room: string) => holders.get(`room ${everyRoomOf(room)}`) ?? holders.get(`room ${room}`);

  for (const tenant of tenants) {
    const { name, rooms, records } = tenant;
    const refuse = (key: string, problem: string, fix: string) =>
      faults.push({ file: tenantPath(name), key, problem, fix });
    for (const room of rooms) {
      const { channel } = splitRoomName(room);
      const owner = claim(`room ${room}`, name);
      const user = exclusive.has(channel) ? claim(`channel ${channel}`, name) : null;
      if (owner)
        refuse(
          "rooms",
          `"${room}" also belongs to the tenant "${owner}".`,
          "Remove it from one of them: a room has one tenant.",
        );
      else if (ownerOf(room) !== name)
        refuse(
          "rooms",
          `"${room}" also belongs to the tenant "${ownerOf(room)}", which has "${everyRoomOf(room)}".`,
          "Give this tenant a channel of its own, or list the other's rooms one by one.",
        );
      else if (user)
        refuse(
          "rooms",
          `The channel "${channel}" already serves "${user}", and its secret speaks for all its rooms.`,
          "Give this tenant a channel of its own.",
        );
    }
    const token = memberRuntimeOf(tenant)?.credential;
    const sharer = token && claim(`secret ${token}`, `the IronClaw token of "${name}"`);
    if (sharer)
      refuse(
        "chat.credential",
        `It is the same as ${sharer}, and whoever holds that could read this tenant's threads.`,
        "Give each tenant an IronClaw account of its own.",
      );
    for (const [index, { room, actor }] of (records?.contributors ?? []).entries()) {
      const other = claim(`actor ${splitRoomName(room).channel} ${actor}`, name);
      if (other)
        refuse(`records.contributors.${index}`, `That person also contributes to "${other}".`, "Remove them from one.");
    }
    if (records?.store !== "http") continue;
    for (const key of ["credential", "append_credential"] as const) {
      const other = records[key] && claim(`secret ${records[key]}`, `records.${key} of "${name}"`);
      if (other)
        refuse(`records.${key}`, `It is the same as ${other}.`, "Give each tenant, and each use, a token of its own.");
    }
    const reader = claim(`org ${records.url} ${records.org}`, name);
    if (reader)
      refuse(
        "records.org",
        `The tenant "${reader}" reads the same org, so two audiences would hear the same records.`,
        "Give each tenant its own org, or make them one tenant.",
      );
  }
  const other = alarms.webhook_secret && claim(`secret ${alarms.webhook_secret}`, "alarms");
  if (other) {
    const problem = `It is the same as ${other}, and whoever holds that could forge alerts.`;
    faults.push({ file: GATEWAY_FILE, key: "alarms.webhook_secret", problem, fix: "Give it one of its own." });
  }
  return [...faults, ...alertRoomFaults(alarms, channels, ownerOf)];
}

function alertRoomFaults(
  { room: name }: AlertSettings,
  channels: Record<string, ChannelSettings>,
  ownerOf: (room: string) => string | undefined,
): Fault[] {
  if (name === undefined) return [];
  const refuse = (problem: string, fix: string) => [{ file: GATEWAY_FILE, key: "alarms.room", problem, fix }];
  const { channel, room } = splitRoomName(name);
  const settings = lookUp(channels, channel);
  if (!settings || channelKind(settings).medium !== "chat")
    return refuse("It is not on a Telegram or Slack channel of this gateway.", "Name one, or use webhook_url.");
  const { pattern, example } = channelKind(settings).roomId;
  if (!pattern.test(room))
    return refuse(`That is not the id of a room on "${channel}".`, `Write it like "${channel}:${example}".`);
  const owner = ownerOf(name);
  return owner
    ? refuse(`It belongs to "${owner}", who would see other tenants' alerts.`, "Use a room that is only for operators.")
    : [];
}
