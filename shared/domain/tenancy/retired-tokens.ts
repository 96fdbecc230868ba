import type { Member } from "./lifecycle.ts";
import type { Observation } from "./member.ts";

type Classification = "ACTIVE_RISK" | "TEST_RESIDUAL" | "EXPIRED" | "REVOKED";

/** A member's token that Tollgate no longer uses. Deleting the member does not stop it. */
export interface RetiredToken {
  tenant: string;
  member: Member;
  why: "deprovisioned" | "replaced" | "compensated" | "orphaned";
  recordedAtMs: number;
  deletedAtMs: number | null;
  waiver: { reason: string; atMs: number } | null;
  /** When the runtime was seen to reject the token. */
  rejectedAtMs: number | null;
}

export function retiredTokenOf(tenant: string, member: Member, why: RetiredToken["why"], nowMs: number): RetiredToken {
  return { tenant, member, why, recordedAtMs: nowMs, deletedAtMs: null, waiver: null, rejectedAtMs: null };
}

export function classify({ member, waiver, rejectedAtMs }: RetiredToken, nowMs: number): Classification {
  if (rejectedAtMs !== null) return "REVOKED";
  if (nowMs >= member.expiresAtMs) return "EXPIRED";
  return waiver ? "TEST_RESIDUAL" : "ACTIVE_RISK";
}

export function mayStillWork(retired: RetiredToken, nowMs: number): boolean {
  return ["ACTIVE_RISK", "TEST_RESIDUAL"].includes(classify(retired, nowMs));
}

/** Null without a reason. */
export function waived(retired: RetiredToken, reason: string, nowMs: number): RetiredToken | null {
  return reason.trim() === "" ? null : { ...retired, waiver: { reason: reason.trim(), atMs: nowMs } };
}

/** The only way to REVOKED. */
export function probed(retired: RetiredToken, observation: Observation, nowMs: number): RetiredToken {
  return observation.kind === "rejected" ? { ...retired, rejectedAtMs: retired.rejectedAtMs ?? nowMs } : retired;
}
