// Runs one case: asks its questions, applies its checks, has its rubrics judged, and adds up what that cost.

import { randomUUID } from "node:crypto";
import type { EntryView } from "../../shared/api/views.ts";
import { totalTokens } from "../../shared/domain/billing/price.ts";
import { Unreachable } from "../gateway/client.ts";
import type { Case } from "./cases.ts";
import { type Checked, checkTurns, missingTool, type Result, type ToolNames, type Turn, worstOf } from "./checks.ts";
import type { Asked, TrialGateway } from "./gateway.ts";
import { judgeQuestion, readVerdict } from "./judge.ts";
import type { Trial } from "./trial.ts";

/** After one of these, every other case would fail the same way. */
const LASTING: EntryView["reason"][] = [
  "runtime-credential",
  "runtime-quota",
  "runtime-region",
  "over-budget",
  "retrying",
];

export interface Cost {
  /** Those that were reported or estimated. */
  tokens: number;
  /** Null if a model's price is unknown. */
  usd: number | null;
  /** False if a call reported no usage. It is then counted as an estimate, or at its worst. */
  exact: boolean;
}

const FREE: Cost = { tokens: 0, usd: 0, exact: true };

export interface Run {
  result: Result;
  /** Why it could not be checked. */
  reason: string | null;
  checks: Checked[];
  turns: (Turn & { notes: string[] })[];
  cost: Cost;
  judge_cost: Cost;
}

interface Setting {
  gateway: TrialGateway;
  trial: Pick<Trial, "tenant" | "judge">;
  tools: ToolNames;
  /** Its reason is why no more is asked. */
  stop: AbortController;
}

type Answered = { cost: Cost } & (Omit<Run["turns"][number], "question"> | { problem: string });

export function addCosts(costs: Cost[]): Cost {
  return costs.reduce(
    (sum, { tokens, usd, exact }) => ({
      tokens: sum.tokens + tokens,
      usd: sum.usd === null || usd === null ? null : Math.round((sum.usd + usd) * 1e6) / 1e6,
      exact: sum.exact && exact,
    }),
    FREE,
  );
}

export function notRun(result: Result, reason: string): Run {
  return { result, reason, checks: [], turns: [], cost: FREE, judge_cost: FREE };
}

/** Each run has a thread of its own, and so has each verdict. */
export async function runCase(setting: Setting, given: Case): Promise<Run> {
  const { trial, tools } = setting;
  const missing = missingTool(given, tools);
  if (missing) return notRun("skipped", `It needs ${missing}, which the tenant is not offered.`);

  const run = notRun("error", "");
  const thread = randomUUID();
  for (const question of given.ask) {
    const { cost, ...got } = await answerOf(setting, trial.tenant, thread, question);
    run.cost = addCosts([run.cost, cost]);
    // A notice lacks every word, and must not pass for that.
    if ("problem" in got) return { ...run, reason: got.problem };
    run.turns.push({ question, ...got });
  }
  run.checks = checkTurns(given, run.turns, tools);
  for (const rubric of given.rubric ?? []) {
    const { cost, ...verdict } = await judged(setting, judgeQuestion(rubric, run.turns));
    run.judge_cost = addCosts([run.judge_cost, cost]);
    run.checks.push({ check: "rubric", value: rubric, ...verdict });
  }
  return { ...run, result: worstOf(run.checks.map(({ result }) => result)), reason: null };
}

async function judged(
  setting: Setting,
  question: string,
): Promise<Pick<Checked, "result" | "reason"> & { cost: Cost }> {
  const { judge } = setting.trial;
  if (judge === null) throw new RangeError("A rubric has no judge");
  const { cost, ...got } = await answerOf(setting, judge, randomUUID(), question);
  return "problem" in got
    ? { result: "error", reason: `It was not judged. ${got.problem}`, cost }
    : { ...readVerdict(got.answer), cost };
}

async function answerOf({ gateway, stop }: Setting, tenant: string, thread: string, text: string): Promise<Answered> {
  if (stop.signal.aborted) return { problem: `Not run. ${stop.signal.reason}`, cost: FREE };
  // What the other cases have paid for must still be reported.
  const asked = await gateway.ask(tenant, thread, text).catch((error: Error) => error);
  if (asked instanceof Error)
    return { problem: asked.message, cost: { ...FREE, exact: !(asked instanceof Unreachable) } };
  const { answer, calls, notes, entry } = asked;
  const cost = costOf(entry);
  if (answer !== null) return { answer, calls, notes, cost };
  if (entry.reason === "stopped") return { problem: `Cut short. ${stop.signal.reason}`, cost };
  if (LASTING.includes(entry.reason)) stop.abort(`Another question met a lasting error (${entry.reason}).`);
  return { problem: whyUnanswered(asked), cost };
}

function whyUnanswered({ entry: { reason, explanation }, notes }: Asked): string {
  return reason === null ? notes.join(" ") : `No answer (${reason}). ${explanation ?? ""}`.trim();
}

function costOf({ billing, usage, estimated_usage, usd }: EntryView): Cost {
  if (billing === null || billing === "released") return FREE;
  const known = usage ?? estimated_usage;
  return { tokens: known ? totalTokens(known) : 0, usd, exact: billing === "metered" };
}
