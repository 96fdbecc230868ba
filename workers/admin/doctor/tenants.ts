import type { Env } from "../../../durable-objects/env.ts";
import type { ExaminedTenants } from "../../../shared/api/doctor-routes.ts";
import { memberRuntimeOf } from "../../../shared/config/tenant-config.ts";
import { outlineTenant } from "../../../shared/doctor/outlines.ts";
import {
  about,
  blocked,
  type Judgement,
  judgeConfinement,
  judgeExpiry,
  judgeMember,
  judgeProgress,
  PASS,
  unconfirmed,
} from "../../../shared/domain/operations/doctor.ts";
import { SECOND_MS } from "../../../shared/domain/util/limits.ts";
import { logError } from "../../../shared/platform/log.ts";
import { mapConcurrently, withTimeout } from "../../../shared/platform/timing.ts";
import type { TenantRecord } from "../../../shared/protocol/provisioning.ts";
import { probeAccountService } from "../../../shared/records/account-service.ts";
import type { RecordsSettings } from "../../../shared/records/settings.ts";
import { registry, retryOnce, TENANTS_AT_ONCE, tenantObject } from "../../objects.ts";
import { measure } from "../../tenancy/attestation.ts";

/** Few enough that a page is answered within three minutes when every service hangs. */
const EXAMINED_A_PAGE = 48;
const PROBE_MS = 10 * SECOND_MS;

export async function examineTenants(env: Env, after: number, only?: string): Promise<ExaminedTenants> {
  const { items, next } = await registry(env).tenantRecords(after, EXAMINED_A_PAGE, only);
  return { items: await mapConcurrently(items, TENANTS_AT_ONCE, (record) => examineTenant(env, record)), next };
}

async function examineTenant(env: Env, record: TenantRecord): Promise<ExaminedTenants["items"][number]> {
  const { name, plan, member, isLeaving } = record;
  const outline = outlineTenant(plan);
  const checkup = await retryOnce(async () => tenantObject(env, name).checkup()).catch((error) => {
    logError("checkup-failed", error, { tenant: name });
    return "unread" as const;
  });
  if (checkup === "unread") {
    const progress = blocked("Its journal could not be read.", "Try again. The gateway's log has `checkup-failed`.");
    return { outline, loads: [], results: about(outline.subject, { progress }) };
  }
  const progress = judgeProgress(record, checkup);
  // Its member may be deleted already.
  if (isLeaving) return { outline, loads: [], results: about(outline.subject, { progress }) };

  const runtime = memberRuntimeOf(plan);
  const expected = checkup?.expected;
  const bearer = expected?.member ?? (runtime?.credential ? runtime : null);
  const observation = bearer && (await measure(bearer));
  const results = about(outline.subject, {
    identity: [
      ...(observation ? [judgeMember(name, observation, expected ? member : null)] : []),
      ...(await judgeStore(plan.records)),
    ],
    confinement: observation && expected && judgeConfinement(observation, expected, Date.now()),
    expiry: member && judgeExpiry(name, member, Date.now()),
    progress,
  });
  return { outline, results, loads: checkup?.loads ?? [] };
}

/** A built-in book has no credential, and so no org to get wrong. */
async function judgeStore(records: RecordsSettings | null): Promise<Judgement[]> {
  if (records?.store !== "http") return [];
  const probe = await withTimeout(PROBE_MS, (signal) => probeAccountService(records, signal));
  return [probe.kind === "verified" ? PASS : unconfirmed(probe)];
}
