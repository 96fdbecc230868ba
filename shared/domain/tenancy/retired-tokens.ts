import type { Member } from "./lifecycle.ts";
import type { Observation } from "./member.ts";

type Classification = "ACTIVE_RISK" | "TEST_RESIDUAL" | "EXPIRED" | "REVOKED";

/** A member's token that Tollgate no longer uses. Deleting the member does not stop it. */
export interface Residual {
  tenant: string;
  member: Member;
  why: "deprovisioned" | "replaced" | "compensated" | "orphaned";
  recordedAtMs: number;
  deletedAtMs: number | null;
  waiver: { reason: string; atMs: number } | null;
  /** When the runtime was seen to reject the token. */
  rejectedAtMs: number | null;
}

export function residualOf(tenant: string, member: Member, why: Residual["why"], nowMs: number): Residual {
  return { tenant, member, why, recordedAtMs: nowMs, deletedAtMs: null, waiver: null, rejectedAtMs: null };
}

export function classify({ member, waiver, rejectedAtMs }: Residual, nowMs: number): Classification {
  if (rejectedAtMs !== null) return "REVOKED";
  if (nowMs >= member.expiresAtMs) return "EXPIRED";
  return waiver ? "TEST_RESIDUAL" : "ACTIVE_RISK";
}

export function mayStillWork(residual: Residual, nowMs: number): boolean {
  return ["ACTIVE_RISK", "TEST_RESIDUAL"].includes(classify(residual, nowMs));
}

/** Null without a reason. */
export function waived(residual: Residual, reason: string, nowMs: number): Residual | null {
  return reason.trim() === "" ? null : { ...residual, waiver: { reason: reason.trim(), atMs: nowMs } };
}

/** The only way to REVOKED. */
export function probed(residual: Residual, observation: Observation, nowMs: number): Residual {
  return observation.kind === "rejected" ? { ...residual, rejectedAtMs: residual.rejectedAtMs ?? nowMs } : residual;
}
