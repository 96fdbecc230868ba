import type { Env } from "../durable-objects/env.ts";
import type { Activation } from "../shared/admin.ts";
import { identityOf, type TenantConfig } from "../shared/config/tenant-config.ts";
import { SECOND_MS } from "../shared/domain/limits.ts";
import type { Verification } from "../shared/domain/verified-tenant.ts";
import { logError } from "../shared/log.ts";
import { probeAccountService } from "../shared/records/account-service.ts";
import { runtimeKind } from "../shared/runtimes/index.ts";
import { mapConcurrently, withTimeout } from "../shared/timing.ts";
import { registry, TENANTS_AT_ONCE, tenantObject } from "./objects.ts";

const PROBE_MS = 10 * SECOND_MS;
const NOT_PUSHED = {
  key: "",
  problem: "The tenant does not hold its new configuration yet.",
  fix: "Apply again. The watchdog also keeps trying.",
};

/** Asks each tenant's runtime and record store whether the tenant may serve, and brings its object up to date. */
export async function activate(env: Env, configs: TenantConfig[]): Promise<Activation[]> {
  const verdicts = await mapConcurrently(configs, TENANTS_AT_ONCE, async (config) => {
    const { name, version } = config;
    return { name, version, ...(await verify(config)) };
  });
  const failed = await push(env, await registry(env).recordActivations(verdicts));
  return verdicts.map(({ name, verification, finding }) =>
    failed.has(name)
      ? { tenant: name, active: false, finding: NOT_PUSHED }
      : { tenant: name, active: verification !== null, finding },
  );
}

/** Gives the tenants that could not be reached. */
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

async function verify(
  config: TenantConfig,
): Promise<{ verification: Verification | null; finding: Activation["finding"] }> {
  const { chat, records, verification } = config;
  const probes = {
    "chat.credential": await withTimeout(
      PROBE_MS,
      async (signal) => chat && runtimeKind(chat.runtime).probe?.(chat.runtime, signal),
    ),
    "records.credential":
      records?.store === "http"
        ? await withTimeout(PROBE_MS, (signal) => probeAccountService(records, signal))
        : undefined,
  };
  const failures = Object.entries(probes).flatMap(([key, probe]) =>
    probe && probe.kind !== "verified" ? [{ key, ...probe }] : [],
  );
  const worst = failures.find(({ kind }) => kind === "refused") ?? failures[0];
  const identity = identityOf(config);
  if (!worst) return { verification: { identity }, finding: null };
  // Silence verifies nobody, but it does not undo what was shown of this same identity before.
  const { kind, ...finding } = worst;
  return { verification: kind === "unreachable" && verification?.identity === identity ? verification : null, finding };
}
