// What `tollgate doctor` makes of what it is shown.

import { expiresSoon, isSameMember, type Member } from "../tenancy/lifecycle.ts";
import { attest, type Expected, type Observation } from "../tenancy/member.ts";
import { MINUTE_MS } from "../util/limits.ts";
import { isoDate, isoTime } from "../util/time.ts";
import type { Health } from "./alerts.ts";

export const CHECKS = [
  "configuration",
  "identity",
  "models",
  "prices",
  "webhook",
  "privacy",
  "confinement",
  "expiry",
  "ledger",
  "runners",
  "progress",
  "alarms",
] as const;
export type Check = (typeof CHECKS)[number];

/** Gravest first. BLOCKED is a check that could not run. */
export const TROUBLES = ["FAIL", "BLOCKED", "WARN"] as const;
type Trouble = (typeof TROUBLES)[number];

export const EXIT_CODES = { PASS: 0, FAIL: 1, BLOCKED: 3, NOT_READY: 4 } as const;
const RECENT_MS = 15 * MINUTE_MS;
/** A busy bot always has a few on their way. */
const MANY_PENDING = 20;
/** A runner that is there takes a job within seconds. */
export const LONG_WAIT_MS = 2 * MINUTE_MS;

interface Advice {
  problem: string;
  fix: string;
}

/** Readiness is apart from status: every check can pass on a tenant that serves nobody. */
export type Judgement = { status: "PASS" } | ({ status: Trouble; not_ready?: true } & Advice);
export type Result = { check: Check; subject: string } & Judgement;
export type Finding = Exclude<Result, { status: "PASS" }>;

type DoctorVerdict = keyof typeof EXIT_CODES;

export interface DoctorReport {
  verdict: DoctorVerdict;
  exit_code: number;
  /** Only the checks that had something to look at. */
  checks: ({ check: Check; status: Trouble | "PASS" } & Record<Lowercase<Trouble | "PASS">, number>)[];
  /** Gravest first. Passes are only counted. */
  findings: Finding[];
}

/** Where a channel's webhooks belong. */
export interface HookTarget {
  base: string;
  path: string;
  /** If not, `base` is only where the operator reached the gateway, and it may have another address. */
  isPublic: boolean;
}

export interface BotHook {
  /** Empty if there is none. */
  url: string;
  pending: number;
  lastError: { atMs: number; message: string } | null;
  /** The kinds of update that the gateway needs and is not sent. */
  withheld: string[];
}

/** What a tenant's own object says of its work. */
export interface WorkStatus {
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

/** A venue's jobs. `overdue` are those of the `waiting` that have waited long. */
interface Load {
  waiting: number;
  overdue: number;
  working: number;
}

export const PASS: Judgement = { status: "PASS" };
export const warn = (problem: string, fix: string): Judgement => ({ status: "WARN", problem, fix });
export const fail = (problem: string, fix: string): Judgement => ({ status: "FAIL", problem, fix });
export const blocked = (problem: string, fix: string): Judgement => ({ status: "BLOCKED", problem, fix });
export const notReady = (problem: string, fix: string): Judgement => ({
  status: "WARN",
  not_ready: true,
  problem,
  fix,
});

/** A refusal is an answer, and silence is none. */
export function unconfirmed({ kind, problem, fix }: { kind: string } & Advice): Judgement {
  return (kind === "unreachable" ? blocked : fail)(problem, fix);
}

/** No judgements make one pass, so this is only for a check that has run. */
export function orPass(judgements: (Judgement | false)[]): Judgement[] {
  const found = judgements.filter((each) => each !== false);
  return found.length > 0 ? found : [PASS];
}

export function about(subject: string, judged: Partial<Record<Check, Judgement | Judgement[] | null>>): Result[] {
  return CHECKS.flatMap((check) => [judged[check] ?? []].flat().map((each) => ({ check, subject, ...each })));
}

function verdictOf(results: Result[]): DoctorVerdict {
  if (results.some(({ status }) => status === "FAIL")) return "FAIL";
  if (results.some(({ status }) => status === "BLOCKED")) return "BLOCKED";
  if (results.some((result) => "not_ready" in result)) return "NOT_READY";
  // Only a gateway can show a tenant's progress, so what was checked offline never adds up to a pass.
  return results.some(({ check }) => check === "progress") ? "PASS" : "BLOCKED";
}

export function reportOf(results: Result[]): DoctorReport {
  const verdict = verdictOf(results);
  const checks = CHECKS.flatMap((check): DoctorReport["checks"] => {
    const own = results.filter((result) => result.check === check);
    if (own.length === 0) return [];
    const count = (wanted: Result["status"]) => own.filter(({ status }) => status === wanted).length;
    const status = TROUBLES.find((trouble) => count(trouble) > 0) ?? "PASS";
    return [
      { check, status, pass: count("PASS"), warn: count("WARN"), fail: count("FAIL"), blocked: count("BLOCKED") },
    ];
  });
  const findings = TROUBLES.flatMap((trouble) => results.filter((each): each is Finding => each.status === trouble));
  return { verdict, exit_code: EXIT_CODES[verdict], checks, findings };
}

/** Another receiver's path may hold its secret, so only origins are quoted. */
export function judgeHookUrls(urls: string[], { base, path, isPublic }: HookTarget, fix: string): Judgement {
  if (urls.includes(base + path)) return PASS;
  const origins = (of: string[]) => [...new Set(of.map((url) => URL.parse(url)?.origin ?? "no address"))].join(", ");
  const alike = urls.filter((url) => url.endsWith(path));
  if (!isPublic && alike.length > 0) {
    return blocked(
      `Deliveries go to ${origins(alike)}, which may or may not be this gateway.`,
      "Give the gateway's public address with --public-url.",
    );
  }
  const others = urls.length > 0 ? ` Deliveries go to another address at ${origins(urls)}.` : "";
  return fail(`No webhook leads to ${isPublic ? base : ""}${path}.${others}`, fix);
}

export function judgeBotHook(hook: BotHook, target: HookTarget, nowMs: number): Judgement[] {
  const { url, pending, lastError, withheld } = hook;
  const register = `\`tollgate apply --public-url ${target.isPublic ? target.base : "URL"}\``;
  const fix = `Run ${register}.`;
  // Only a gateway on the operator's own machine can be fed by polling.
  if (url === "" && !target.isPublic && target.base.startsWith("http:")) {
    const problem = `The bot has no webhook, so only \`tollgate dev --poll\` hears it. Updates pending: ${pending}.`;
    return [warn(problem, `Unless it is being polled, run ${register}.`)];
  }
  const address = judgeHookUrls(url === "" ? [] : [url], target, fix);
  const reach = `Check that Telegram can reach the gateway. After a 401, run ${register} to send the secret again.`;
  return orPass([
    address.status !== "PASS" && address,
    withheld.length > 0 && fail(`Telegram is told not to send: ${withheld.join(", ")}.`, fix),
    // Telegram goes on reporting its last error after webhooks have recovered.
    lastError && nowMs - lastError.atMs < RECENT_MS
      ? (pending > 0 ? fail : warn)(
          `A delivery failed at ${isoTime(lastError.atMs)}: ${JSON.stringify(lastError.message)}. Updates pending: ${pending}.`,
          reach,
        )
      : pending >= MANY_PENDING && warn(`Updates pending: ${pending}.`, reach),
  ]);
}

/** `work` is null for a tenant that has never been sent its configuration. */
export function judgeProgress(standing: Standing, work: WorkStatus | null): Judgement[] {
  const { name, suspension, isLeaving, awaitsActivation } = standing;
  if (isLeaving) return [warn("It is partly deprovisioned.", `Run \`tollgate deprovision ${name}\` to finish.`)];
  const provision = `Run \`tollgate provision ${name}\`, which says what is in the way.`;
  if (!work) return [notReady("It has not been activated.", provision)];
  const { isActive, health, needsOperator, unattested, pausedSchedules } = work;
  const entries = `\`tollgate entries ${name}\``;
  return orPass([
    (!isActive || awaitsActivation) && notReady("Its current configuration has not been activated.", provision),
    health === "stalled" &&
      fail(
        "It is stalled: work that is due has not moved.",
        `Check that the queue's consumer and the cron trigger are deployed. ${entries} shows what is open.`,
      ),
    unattested > 0 &&
      warn(
        `Questions held until its IronClaw account is verified: ${unattested}.`,
        `Run \`tollgate confine ${name}\`.`,
      ),
    needsOperator > 0 &&
      warn(
        `Entries that need an operator: ${needsOperator}.`,
        `\`tollgate attention ${name}\` gives each one's reason, and \`tollgate resolve\` clears it.`,
      ),
    suspension !== null && warn(`It is ${suspension}, and starts nothing.`, `Run \`tollgate resume ${name}\`.`),
    ...pausedSchedules.map((id) =>
      warn(
        `The schedule "${id}" kept failing, and paused itself.`,
        `Fix its rule, or run \`tollgate schedule resume ${name} ${id}\`.`,
      ),
    ),
  ]);
}

export function judgeMember(tenant: string, observation: Observation, activated: Member | null): Judgement {
  if (observation.kind !== "seen") return unconfirmed(observation);
  return !activated || isSameMember(activated, observation.member)
    ? PASS
    : fail(
        "Its token now belongs to another IronClaw account than the one that was activated.",
        replacing(tenant, activated),
      );
}

export function judgeConfinement(observation: Observation, expected: Expected, nowMs: number): Judgement {
  const found = observation.kind === "seen" ? attest(observation, expected, nowMs) : null;
  if (!found)
    return blocked("The IronClaw account's settings could not be read.", "Fix what the identity check found first.");
  if (found.verdict === "verified") return PASS;
  return (found.verdict === "unverifiable" ? blocked : fail)(found.problem, found.fix);
}

export function judgeExpiry(tenant: string, member: Member, nowMs: number): Judgement {
  const when = `${member.isExpiryKnown ? "on" : "by"} ${isoDate(member.expiresAtMs)}`;
  if (member.expiresAtMs <= nowMs)
    return fail(`Its IronClaw account's token expired ${when}.`, replacing(tenant, member));
  return expiresSoon(member, nowMs)
    ? warn(`Its IronClaw account's token expires ${when}.`, replacing(tenant, member))
    : PASS;
}

function replacing(tenant: string, { provenance }: Member): string {
  return provenance === "created"
    ? `Run \`tollgate rotate member ${tenant}\`.`
    : "Put a new IronClaw account's token in chat.credential, and run `tollgate apply`.";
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
