import type { Env } from "../../durable-objects/env.ts";
import type { TenantConfig } from "../../shared/config/tenant-config.ts";
import { logError } from "../../shared/platform/log.ts";
import { mapConcurrently } from "../../shared/platform/timing.ts";
import { registry, TENANTS_AT_ONCE, tenantObject } from "../objects.ts";

/** Hands each Tenant object its configuration. Gives the tenants that could not be reached. */
export async function push(env: Env, configs: TenantConfig[]): Promise<Set<string>> {
  const failed = new Set<string>();
  await mapConcurrently(configs, TENANTS_AT_ONCE, async (config) => {
    try {
      await tenantObject(env, config.name).configure(config);
    } catch (error) {
      logError("push-failed", error, { tenant: config.name });
      failed.add(config.name);
    }
  });
  const pushed = configs.filter(({ name }) => !failed.has(name)).map(({ name, version }) => ({ name, version }));
  if (pushed.length > 0) await registry(env).recordPushes(pushed);
  return failed;
}
