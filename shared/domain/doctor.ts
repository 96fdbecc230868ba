export const CHECKS = [
  "configuration",
  "identity",
  "webhook",
  "privacy",
  "confinement",
  "expiry",
  "ledger",
  "runners",
  "progress",
] as const;
export type Check = (typeof CHECKS)[number];

/** Gravest first. BLOCKED is a check that could not run. */
export const TROUBLES = ["FAIL", "BLOCKED", "WARN"] as const;
type Trouble = (typeof TROUBLES)[number];

interface Advice {
  problem: string;
  fix: string;
}

/** Readiness is apart from status: every check can pass on a tenant that serves nobody. */
export type Judgement = { status: "PASS" } | ({ status: Trouble; not_ready?: true } & Advice);
export type Result = { check: Check; subject: string } & Judgement;
export type Finding = Exclude<Result, { status: "PASS" }>;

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

const EXIT_CODES = { PASS: 0, FAIL: 1, BLOCKED: 3, NOT_READY: 4 } as const;
export type Verdict = keyof typeof EXIT_CODES;

function verdictOf(results: Result[]): Verdict {
  if (results.some(({ status }) => status === "FAIL")) return "FAIL";
  if (results.some(({ status }) => status === "BLOCKED")) return "BLOCKED";
  if (results.some((result) => "not_ready" in result)) return "NOT_READY";
  // Only a gateway can show a tenant's progress, so what was checked offline never adds up to a pass.
  return results.some(({ check }) => check === "progress") ? "PASS" : "BLOCKED";
}

export interface Report {
  verdict: Verdict;
  exit_code: number;
  /** Only the checks that had something to look at. */
  checks: ({ check: Check; status: Trouble | "PASS" } & Record<Lowercase<Trouble | "PASS">, number>)[];
  /** Gravest first. Passes are only counted. */
  findings: Finding[];
}

export function reportOf(results: Result[]): Report {
  const verdict = verdictOf(results);
  const checks = CHECKS.flatMap((check): Report["checks"] => {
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
