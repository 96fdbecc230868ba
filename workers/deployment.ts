import type { Env } from "../durable-objects/env.ts";
import type { Applied } from "../shared/admin.ts";
import { type ChannelConfig, type ChannelSettings, channelKind } from "../shared/channels/index.ts";
import { type Fault, GATEWAY_FILE } from "../shared/config/faults.ts";
import { deploymentSchema } from "../shared/config/files.ts";
import { planDeployment } from "../shared/config/plan.ts";
import { SECOND_MS } from "../shared/domain/limits.ts";
import { mapConcurrently, withTimeout } from "../shared/timing.ts";
import { Directory } from "./directory.ts";
import { registry } from "./objects.ts";

const IDENTIFY_MS = 10 * SECOND_MS;
const CONNECTIONS = 6;

/** Checks everything again, since a gateway cannot know that its caller was our CLI. */
export async function applyDeployment(env: Env, json: unknown): Promise<Applied | { faults: Fault[] }> {
  const parsed = deploymentSchema().safeParse(json);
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
  const planned = planDeployment(parsed.data);
  if ("faults" in planned) return planned;

  const found = await mapConcurrently(Object.entries(planned.plan.channels), CONNECTIONS, ([name, settings]) =>
    identify(env, name, settings),
  );
  const faults = found.filter((result) => "problem" in result);
  if (faults.length > 0) return { faults };
  const identified = found.filter((result) => "channel" in result);

  const applied = await registry(env).apply(
    identified.map(({ channel }) => channel),
    planned.plan.tenants,
  );
  Directory.of(env).forgetAll();
  return "faults" in applied ? applied : { ...applied, warnings: identified.flatMap(({ warnings }) => warnings) };
}

/** A bot that does not know its own name would run, and never notice a mention. */
async function identify(
  env: Env,
  name: string,
  settings: ChannelSettings,
): Promise<{ channel: ChannelConfig; warnings: string[] } | Fault> {
  const found = await withTimeout(IDENTIFY_MS, (signal) => channelKind(settings).identify(settings, signal));
  const about = (warning: string) => `channels.${name}: ${warning}`;
  if (found.kind === "identified")
    return { channel: { name, settings, identity: found.identity }, warnings: found.warnings.map(about) };
  const held = found.kind === "unreachable" ? await registry(env).channel(name) : null;
  if (held && JSON.stringify(held.settings) === JSON.stringify(settings)) {
    return { channel: held, warnings: [about(`${found.problem} What it said before still stands.`)] };
  }
  return { file: GATEWAY_FILE, key: `channels.${name}`, problem: found.problem, fix: found.fix };
}
