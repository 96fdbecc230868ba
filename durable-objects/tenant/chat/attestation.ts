// Keeps the latest measurement of the tenant's member, on a runtime that has members. No turn starts without a good one.

import type { ChatEntry, Entry } from "../../../shared/domain/entry/entry.ts";
import { expiresSoon } from "../../../shared/domain/tenancy/lifecycle.ts";
import { type Attestation, attest, type Observation, type Recording } from "../../../shared/domain/tenancy/member.ts";
import { isoDate } from "../../../shared/domain/util/time.ts";
import type { ReportOf } from "../../../shared/protocol/tasks.ts";
import { alert, type Transaction, wake } from "../engine/transaction.ts";

/** Gives what the observation shows. Null if it shows nothing, or is of a member that no longer serves. */
export function recordObservation(
  tx: Transaction,
  of: string,
  observation: Observation,
  recording: Recording,
): Attestation | null {
  const { expected } = tx.tenant;
  const found = expected?.of === of ? attest(observation, expected, tx.nowMs) : null;
  if (recording === "look") return found;
  const isChanged = JSON.stringify({ ...tx.attestation.get(), atMs: 0 }) !== JSON.stringify({ ...found, atMs: 0 });
  if (!found || (!isChanged && recording === "if-changed")) return found;
  tx.attestation.set(found);
  if (found.verdict === "verified") wakeHeldTurns(tx);
  else if (isChanged) alert(tx, `member-${found.verdict}`, "chat");
  return found;
}

/** For the measurement that a held turn went to make. */
export function recordMeasurement(tx: Transaction, entry: ChatEntry, { of, observation }: ReportOf<"attest">): Entry {
  tx.memory.measuring = { by: null, of, atMs: tx.nowMs };
  if (observation.kind === "unreachable") alert(tx, "member-unreachable", "chat");
  recordObservation(tx, of, observation, "renew");
  return entry;
}

export function certificateOf({ tenant, attestation }: Transaction): ChatEntry["attested"] {
  const found = tenant.expected && attestation.get();
  return found?.verdict === "verified"
    ? { policy: found.policy, catalogue: found.catalogue, atMs: found.atMs }
    : undefined;
}

export function forgetAttestation({ attestation, memory }: Transaction): void {
  attestation.set(null);
  memory.measuring = null;
}

export function wakeHeldTurns(tx: Transaction): void {
  for (const entry of tx.entries.waitingIn("queued")) if (entry.progress.held) wake(tx, entry);
}

/** Once for each member. */
export function warnOfExpiry(tx: Transaction): void {
  const member = tx.tenant.config.activation?.member;
  if (!member || !expiresSoon(member, tx.nowMs)) return;
  const date = isoDate(member.expiresAtMs);
  if (!tx.alerts.has("member-expiring", date)) alert(tx, "member-expiring", date);
}
