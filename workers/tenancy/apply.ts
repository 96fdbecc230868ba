// `tollgate apply`, on the gateway's side.

import type { Env } from "../../durable-objects/env.ts";
import type { Applied } from "../../shared/api/views.ts";
import type { Known } from "../../shared/channels/channel.ts";
import { type ChannelConfig, type ChannelSettings, channelKind } from "../../shared/channels/index.ts";
import { type Fault, GATEWAY_FILE } from "../../shared/config/faults.ts";
import { deploymentSchema } from "../../shared/config/files.ts";
import { planDeployment } from "../../shared/config/plan.ts";
import { slotsOf } from "../../shared/config/secrets.ts";
import type { Caller } from "../../shared/domain/tenancy/access.ts";
import { splitRoomName } from "../../shared/domain/tenancy/routing.ts";
import { CONNECTIONS, SECOND_MS } from "../../shared/domain/util/limits.ts";
import { mapConcurrently, withTimeout } from "../../shared/platform/timing.ts";
import { registry } from "../objects.ts";
import { findRedirected, resolveStored } from "./secrets.ts";

const IDENTIFY_MS = 10 * SECOND_MS;
const MS_A_NAME = SECOND_MS / 2;

/** Built at the first apply, so that no isolate pays for it as it starts. */
let schema: ReturnType<typeof deploymentSchema> | undefined;

/** Checks everything again, since a gateway cannot know that its caller was our CLI. */
export async function applyDeployment(
  env: Env,
  json: unknown,
  prune: boolean,
  caller: Caller,
): Promise<Applied | { faults: Fault[] }> {
  schema ??= deploymentSchema();
  const parsed = schema.safeParse(json);
  if (!parsed.success) {
    const fix = "Send it with the `tollgate apply` of the same release as the gateway.";
    return {
      faults: parsed.error.issues.map(({ path, message }) => ({
        file: "",
        key: path.join("."),
        problem: message,
        fix,
      })),
    };
  }
  // Their rooms may be gone from the service by now, or be another tenant's.
  const gone = new Set(await registry(env).removedTenants());
  const staying = Object.entries(parsed.data.tenants).filter(([name]) => !gone.has(name));
  const removed = Object.keys(parsed.data.tenants).filter((name) => gone.has(name));
  const planned = planDeployment({ ...parsed.data, tenants: Object.fromEntries(staying) });
  if ("faults" in planned) return planned;

  const redirected = caller.scope === "admin" ? [] : await findRedirected(env, slotsOf(planned.plan));
  if (redirected.length > 0) return { faults: redirected };
  const resolved = await resolveStored(env, slotsOf(planned.plan, parsed.data.runtimes));
  if ("faults" in resolved) return resolved;

  const { channels, ...plan } = planned.plan;
  const onCloudflare = Object.keys(plan.venues).find((name) => plan.venues[name]?.kind === "cloudflare");
  if (onCloudflare && !env.FLEET) {
    const problem = "This gateway was deployed without Cloudflare Containers, which `tollgate dev` never has.";
    const fix = 'Run `tollgate deploy` (or `wrangler deploy --env containers`), or use kind = "runner".';
    return { faults: [{ file: GATEWAY_FILE, key: `venues.${onCloudflare}`, problem, fix }] };
  }
  const rooms = byChannel(plan.tenants.flatMap((tenant) => tenant.rooms));
  const mentions = byChannel(plan.tenants.flatMap(({ jobs }) => jobs?.mentions ?? []));
  const found = await identifyAll(
    env,
    Object.entries(channels).map(([name, settings]) => ({
      name,
      settings,
      rooms: rooms(name),
      mentions: mentions(name),
    })),
  );
  if ("faults" in found) return found;

  const applied = await registry(env).apply(found.channels, plan, prune, resolved.uses, caller.name);
  return "faults" in applied
    ? applied
    : {
        ...applied,
        removed,
        warnings: [...planned.warnings, ...found.warnings, ...applied.warnings],
      };
}

function byChannel(names: string[]): (channel: string) => string[] {
  const grouped = Map.groupBy(names.map(splitRoomName), ({ channel }) => channel);
  return (channel) => grouped.get(channel)?.map(({ room }) => room) ?? [];
}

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
