import type { LifecycleView, ResidualView } from "../../shared/api/views.ts";
import type { Member } from "../../shared/domain/tenancy/lifecycle.ts";
import { classify, type RetiredToken } from "../../shared/domain/tenancy/retired-tokens.ts";
import { DEPARTURE, STAGES } from "../../shared/domain/tenancy/stages.ts";
import { isoTime } from "../../shared/domain/util/time.ts";
import type { registry } from "../objects.ts";

type Standing = Awaited<ReturnType<ReturnType<typeof registry>["lifecycle"]>>;

export function viewOfLifecycle(
  tenant: string,
  { lifecycle, suspension, runtimeUrl, exists }: Standing,
): LifecycleView {
  const state = lifecycle.departed > 0 ? "leaving" : (suspension ?? (lifecycle.activation ? "active" : "provisioning"));
  return {
    tenant,
    state: exists ? state : "removed",
    stages: STAGES.slice(0, lifecycle.reached),
    departure: DEPARTURE.slice(0, lifecycle.departed),
    runtime_url: runtimeUrl,
    org: lifecycle.org,
    member: viewOfMember(lifecycle.activation?.member ?? lifecycle.member),
    certificate: lifecycle.activation?.certificate ?? null,
    history: lifecycle.history.map(({ event, atMs }) => ({ event, at: isoTime(atMs) })),
  };
}

function viewOfMember(member: Member | null): LifecycleView["member"] {
  if (!member) return null;
  const { url, runtimeTenant, userId, provenance, expiresAtMs, isExpiryKnown } = member;
  return {
    url,
    runtime_tenant: runtimeTenant,
    user_id: userId,
    provenance,
    expires_at: isoTime(expiresAtMs),
    expiry_known: isExpiryKnown,
  };
}

export function viewOfRetiredToken(retired: RetiredToken & { id: number }): ResidualView {
  const { id, tenant, member, why, recordedAtMs, deletedAtMs, waiver: waived } = retired;
  return {
    id,
    tenant,
    classification: classify(retired, Date.now()),
    why,
    url: member.url,
    user_id: member.userId,
    provenance: member.provenance,
    recorded_at: isoTime(recordedAtMs),
    deleted_at: isoTime(deletedAtMs),
    expires_at: isoTime(member.expiresAtMs),
    waiver: waived?.reason ?? null,
  };
}
