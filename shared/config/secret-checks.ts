import { profilesOf } from "../jobs/plan.ts";
import { exchange } from "../platform/http.ts";
import { probeAccountService } from "../records/account-service.ts";
import type { ServiceSettings } from "../records/settings.ts";
import { addressOf, type RuntimeTarget, runtimeKind } from "../runtimes/index.ts";
import type { Probe } from "../runtimes/runtime.ts";
import { tenantPath } from "./faults.ts";
import type { SlotLocation } from "./secret-slots.ts";
import type { TenantPlan } from "./tenant-config.ts";

/** A free question to the service that a tenant's secret is for. */
export type SecretCheck = SlotLocation & ({ runtime: RuntimeTarget } | { records: ServiceSettings });

/** One for each service that these tenants would send `value` to. */
export function checksFor(tenants: TenantPlan[], value: string): SecretCheck[] {
  const checks = new Map<string, SecretCheck>();
  for (const { name, chat, jobs, records } of tenants) {
    const file = tenantPath(name);
    const checkRuntime = (key: string, runtime: RuntimeTarget) => {
      if (runtime.credential === value) checks.set(addressOf(runtime), { file, key, runtime });
    };
    if (chat) checkRuntime("chat.credential", chat.runtime);
    for (const { runtime } of jobs ? profilesOf(jobs) : []) checkRuntime("jobs.credential", runtime);
    if (records?.store === "http" && records.credential === value)
      checks.set(name, { file, key: "records.credential", records });
  }
  return [...checks.values()];
}

/** Null where the service has no free way to tell. */
export async function runCheck(check: SecretCheck, signal: AbortSignal): Promise<Probe | null> {
  if ("records" in check) return probeAccountService(check.records, signal);
  const { wire, membership } = runtimeKind(check.runtime);
  if (membership) {
    const seen = await membership.observe(check.runtime, signal);
    if (seen.kind === "seen") return { kind: "verified" };
    return { ...seen, kind: seen.kind === "unreachable" ? "unreachable" : "refused" };
  }
  if (!wire) return null;

  const { url, headers } = wire.endpoint(check.runtime);
  const answer = await exchange(url.replace(/(messages|responses|chat\/completions)$/, "models"), { headers, signal });
  if (!answer || answer.status >= 500)
    return { kind: "unreachable", problem: "The model's API did not say whether it takes the key.", fix: "Try again." };
  if (answer.status === 200) return { kind: "verified" };
  // A key may be allowed to call a model and not to list them.
  return answer.status === 401 && !/scope|permission/i.test(answer.text)
    ? { kind: "refused", problem: "The model's API does not accept the key.", fix: "Copy the key again." }
    : null;
}
