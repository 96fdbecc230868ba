import type { Env } from "../durable-objects/env.ts";
import type { Applied } from "../shared/api/views.ts";
import { type Fault, GATEWAY_FILE } from "../shared/config/faults.ts";
import { deploymentSchema } from "../shared/config/files.ts";
import { planDeployment } from "../shared/config/plan.ts";
import { slotsOf } from "../shared/config/secret-slots.ts";
import type { Caller } from "../shared/domain/access.ts";
import { splitRoomName } from "../shared/domain/routing.ts";
import { Directory } from "./directory.ts";
import { identifyAll } from "./identifying.ts";
import { registry } from "./objects.ts";
import { findRedirected, resolveStored } from "./secrets.ts";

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
  Directory.of(env).forgetAll();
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
