import { attest, type Expected, type Observation } from "./attestation.ts";
import { blocked, fail, type Judgement, notReady, orPass, PASS, unconfirmed, warn } from "./doctor.ts";
import type { Health } from "./health.ts";
import { isoDate } from "./iso.ts";
import { expiresSoon, isSameMember, type Member } from "./lifecycle.ts";
import { MINUTE_MS } from "./limits.ts";

/** A runner that is there takes a job within seconds. */
export const LONG_WAIT_MS = 2 * MINUTE_MS;

/** What a tenant's own object says of its work. */
export interface Vitals {
  isActive: boolean;
  health: Health;
  needsOperator: number;
  /** Turns that wait for a good measurement of the member. */
  unattested: number;
  pausedSchedules: string[];
}

/** What the Registry says of it. */
export interface Standing {
  name: string;
  suspension: "paused" | "suspended" | null;
  isLeaving: boolean;
  awaitsActivation: boolean;
}

/** `vitals` is null for a tenant that has never been sent its configuration. */
export function judgeProgress(standing: Standing, vitals: Vitals | null): Judgement[] {
  const { name, suspension, isLeaving, awaitsActivation } = standing;
  if (isLeaving) return [warn("It is partly deprovisioned.", `Run \`tollgate deprovision ${name}\` to finish.`)];
  const provision = `Run \`tollgate provision ${name}\`, which says what is in the way.`;
  if (!vitals) return [notReady("It has not been activated.", provision)];
  const { isActive, health, needsOperator, unattested, pausedSchedules } = vitals;
  const entries = `\`tollgate entries ${name}\``;
  return orPass([
    (!isActive || awaitsActivation) && notReady("Its current configuration has not been activated.", provision),
    health === "stalled" &&
      fail(
        "It is stalled: work that is due has not moved.",
        `Check that the queue's consumer and the cron trigger are deployed. ${entries} shows what is open.`,
      ),
    unattested > 0 &&
      warn(`Questions held until its member is attested: ${unattested}.`, `Run \`tollgate confine ${name}\`.`),
    needsOperator > 0 &&
      warn(
        `Entries that need an operator: ${needsOperator}.`,
        `\`tollgate attention ${name}\` gives each one's reason, and \`tollgate resolve\` clears it.`,
      ),
    suspension !== null && warn(`It is ${suspension}, and starts nothing.`, `Run \`tollgate resume ${name}\`.`),
    ...pausedSchedules.map((id) =>
      warn(
        `The schedule "${id}" kept failing, and paused itself.`,
        `Mend its rule, or run \`tollgate schedule resume ${name} ${id}\`.`,
      ),
    ),
  ]);
}

export function judgeMember(tenant: string, observation: Observation, activated: Member | null): Judgement {
  if (observation.kind !== "seen") return unconfirmed(observation);
  return !activated || isSameMember(activated, observation.member)
    ? PASS
    : fail("Its token now belongs to another member than the one that was activated.", replacing(tenant, activated));
}

export function judgeConfinement(observation: Observation, expected: Expected, nowMs: number): Judgement {
  const found = observation.kind === "seen" ? attest(observation, expected, nowMs) : null;
  if (!found) return blocked("The member's settings could not be read.", "Mend what the identity check found first.");
  if (found.verdict === "verified") return PASS;
  return (found.verdict === "unverifiable" ? blocked : fail)(found.problem, found.fix);
}

export function judgeExpiry(tenant: string, member: Member, nowMs: number): Judgement {
  const when = `${member.isExpiryKnown ? "on" : "by"} ${isoDate(member.expiresAtMs)}`;
  if (member.expiresAtMs <= nowMs) return fail(`Its member's token expired ${when}.`, replacing(tenant, member));
  return expiresSoon(member, nowMs) ? warn(`Its member's token expires ${when}.`, replacing(tenant, member)) : PASS;
}

function replacing(tenant: string, { provenance }: Member): string {
  return provenance === "created"
    ? `Run \`tollgate rotate member ${tenant}\`.`
    : "Put a new member's token in chat.credential, and run `tollgate apply`.";
}

/** A venue's jobs. `overdue` are those of the `waiting` that have waited long. */
export interface Load {
  waiting: number;
  overdue: number;
  working: number;
}

/** A runner with no free place stops asking for work, so a job that is being worked on shows a runner too. */
export function judgeVenue(
  { name, kind, is_attended }: { name: string; kind: "runner" | "cloudflare"; is_attended: boolean },
  { waiting, overdue, working }: Load,
): Judgement {
  if (kind === "runner" && !is_attended && working === 0) {
    const fix = `Start \`tollgate runner ${name}\`. If one is running, check its token and its --concurrency.`;
    return waiting > 0
      ? fail(`No runner is asking for work. Jobs that wait for one: ${waiting}.`, fix)
      : warn("No runner is asking for work, so the next job will wait.", fix);
  }
  if (overdue === 0) return PASS;
  return warn(
    `Jobs that have waited over ${LONG_WAIT_MS / MINUTE_MS} minutes for a place: ${overdue}.`,
    kind === "runner" ? "Start another runner, or raise --concurrency." : `Raise venues.${name}.max_running.`,
  );
}
