import type { Env } from "../durable-objects/env.ts";
import type { Known } from "../shared/channels/channel.ts";
import { type ChannelConfig, type ChannelSettings, channelKind } from "../shared/channels/index.ts";
import { type Fault, GATEWAY_FILE } from "../shared/config/faults.ts";
import { CONNECTIONS, SECOND_MS } from "../shared/domain/limits.ts";
import { mapConcurrently, withTimeout } from "../shared/timing.ts";
import { registry } from "./objects.ts";

const IDENTIFY_MS = 10 * SECOND_MS;
const MS_A_NAME = SECOND_MS / 2;

/** Asks each channel's service who we are there, and for the ids of the names that the configuration uses. */
export async function identifyAll(
  env: Env,
  wanted: (Omit<ChannelConfig, "identity"> & Omit<Known, "held">)[],
): Promise<{ channels: ChannelConfig[]; warnings: string[] } | { faults: Fault[] }> {
  const found = await mapConcurrently(wanted, CONNECTIONS, ({ name, settings, rooms, mentions }) =>
    identify(env, name, settings, { rooms, mentions }),
  );
  const faults = found.filter((result) => "problem" in result);
  if (faults.length > 0) return { faults };
  const identified = found.filter((result) => "channel" in result);
  return {
    channels: identified.map(({ channel }) => channel),
    warnings: identified.flatMap(({ warnings }) => warnings),
  };
}

/** A bot that does not know its own name would run, and never notice a mention. */
async function identify(
  env: Env,
  name: string,
  settings: ChannelSettings,
  names: Omit<Known, "held">,
): Promise<{ channel: ChannelConfig; warnings: string[] } | Fault> {
  const held = await registry(env).channel(name);
  const addressOf = (of: ChannelSettings) => `${of.kind} ${"api_url" in of ? of.api_url : ""}`;
  // Another server's ids mean nothing here.
  const known = { ...names, held: held && addressOf(held.settings) === addressOf(settings) ? held.identity : null };
  const waitMs = IDENTIFY_MS + (names.rooms.length + names.mentions.length) * MS_A_NAME;
  const found = await withTimeout(waitMs, (signal) => channelKind(settings).identify(settings, signal, known));
  const about = (warning: string) => `channels.${name}: ${warning}`;
  if (found.kind === "identified")
    return { channel: { name, settings, identity: found.identity }, warnings: found.warnings.map(about) };
  if (found.kind === "unreachable" && held && JSON.stringify(held.settings) === JSON.stringify(settings)) {
    return { channel: held, warnings: [about(`${found.problem} What it said before still stands.`)] };
  }
  return { file: GATEWAY_FILE, key: `channels.${name}`, problem: found.problem, fix: found.fix };
}
