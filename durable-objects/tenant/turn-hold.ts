import {
  type Attestation,
  attest,
  type Observation,
  type Recording,
  vouchesFor,
} from "../../shared/domain/attestation.ts";
import type { OpenEntry, Queued, TurnHold } from "../../shared/domain/entry.ts";
import { isoDate } from "../../shared/domain/iso.ts";
import { expiresSoon } from "../../shared/domain/lifecycle.ts";
import { DAY_MS, LEASE_MS, MINUTE_MS, SECOND_MS } from "../../shared/domain/limits.ts";
import type { AttestTask } from "../../shared/orders.ts";
import type { Journal } from "./journal.ts";
import { end, notice } from "./replies.ts";

const MEASURE_AGAIN_MS = 5 * SECOND_MS;

/** Why no new turn may start now. A turn that has started never asks. */
export function holdOnTurns(journal: Journal): TurnHold | null {
  const { config, verified, expected } = journal.setup;
  if (config.suspension) return config.suspension;
  if (!verified) return config.isActivationDelayed ? "activating" : null;
  return expected && !vouchesFor(journal.attestation.get(), expected, journal.nowMs) ? "unattested" : null;
}

/** Null if the turn may go on. One of the turns that lack an attestation fetches it for all. */
export function holdTurn(journal: Journal, entry: OpenEntry, progress: Queued): OpenEntry | AttestTask | null {
  const why = holdOnTurns(journal);
  if (!why) return null;
  const { nowMs, setup, measuring } = journal;
  const { expected, config } = setup;
  const isBeingMeasured = measuring.by !== null && measuring.by !== entry.id && nowMs < measuring.atMs + LEASE_MS;
  const isDue = measuring.by !== null || measuring.of !== expected?.of || nowMs >= measuring.atMs + MEASURE_AGAIN_MS;
  if (why === "unattested" && expected && !isBeingMeasured && isDue) {
    journal.measuring = { by: entry.id, of: expected.of, atMs: nowMs };
    return { kind: "attest", member: expected.member };
  }

  // A question is not left in silence for longer than a turn may take, unless an operator has said so.
  const isOperators = why === "paused" || why === "suspended";
  const sinceMs = progress.held?.why === why ? progress.held.sinceMs : nowMs;
  if (
    !isBeingMeasured &&
    (config.isLeaving || (!isOperators && nowMs - sinceMs >= config.limits.turn_seconds * SECOND_MS))
  )
    return end(journal, entry, journal.spool.get(entry.id), notice(journal, "refused", "not-ready"));
  const waitMs = isOperators ? DAY_MS : Math.min(MINUTE_MS, MEASURE_AGAIN_MS + (nowMs - sinceMs) / 4);
  // Its place in the pace has passed, and all that waited must not start at once.
  return journal.waiting({ ...entry, progress: { ...progress, paced: false, held: { why, sinceMs } } }, waitMs);
}

/** Gives what the observation shows. Null if it shows nothing, or is of a member that no longer serves. */
export function recordObservation(
  journal: Journal,
  of: string,
  observation: Observation,
  recording: Recording,
): Attestation | null {
  const { setup, nowMs } = journal;
  const found = setup.expected?.of === of ? attest(observation, setup.expected, nowMs) : null;
  if (recording === "look") return found;
  const before = journal.attestation.get();
  const isChanged = JSON.stringify({ ...before, atMs: 0 }) !== JSON.stringify({ ...found, atMs: 0 });
  if (!found || (!isChanged && recording === "if-changed")) return found;
  journal.attestation.set(found);
  if (found.verdict === "verified") wakeHeldTurns(journal);
  else if (isChanged) journal.alarm(`member-${found.verdict}`, "chat");
  return found;
}

export function recordOwnMeasurement(
  journal: Journal,
  entry: OpenEntry,
  of: string,
  observation: Observation,
): OpenEntry {
  journal.measuring = { by: null, of, atMs: journal.nowMs };
  if (observation.kind === "unreachable") journal.alarm("member-unreachable", "chat");
  recordObservation(journal, of, observation, "renew");
  return entry;
}

export function forgetAttestation(journal: Journal): void {
  journal.attestation.set(null);
  journal.measuring = { by: null, of: null, atMs: 0 };
}

export function wakeHeldTurns(journal: Journal): void {
  for (const entry of journal.entries.waitingIn("queued"))
    if (entry.progress.phase === "queued" && entry.progress.held) journal.wake(entry);
}

/** Once for each member. */
export function warnOfExpiry(journal: Journal): void {
  const member = journal.setup.config.activation?.member;
  if (!member || !expiresSoon(member, journal.nowMs)) return;
  const date = isoDate(member.expiresAtMs);
  if (!journal.alarms.has("member-expiring", date)) journal.alarm("member-expiring", date);
}
