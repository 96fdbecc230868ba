// A job's model calls: when one may be made again, and what to say when the job can make no more.
// The words are ours alone. Of a provider's error they hold only its status and code.

import { type Call, type Cost, costOf } from "../billing/bill.ts";
import type { Shortfall } from "../billing/budget.ts";
import { capWords, resetWords } from "../chat/notices.ts";
import type { ProviderError, RunRejection } from "../chat/run.ts";
import { errorWords } from "../operations/explanation.ts";
import { SECOND_MS } from "../util/limits.ts";
import type { JobCaps, JobWork } from "./job.ts";
import type { JobResult } from "./request.ts";

const MOST_REPEATS = 3;
/** The broker says this often that it is still reading a call's reply. */
export const CALL_HEARTBEAT_MS = 3 * SECOND_MS;
/** After this long without that, the broker has died and the call is lost. It outlasts the platform's own retries. */
export const CALL_SILENCE_MS = 10 * CALL_HEARTBEAT_MS;

/** For how long a call has been listened for and not heard of. */
export interface Silence {
  ms: number;
  lookedAtMs: number;
}

/** A repeat that waits looks every second. A longer gap may be our own outage, in which no report could have come. */
export function silenceAt(nowMs: number, { ms, lookedAtMs }: Silence = { ms: 0, lookedAtMs: nowMs }): Silence {
  return { ms: ms + Math.min(nowMs - lookedAtMs, CALL_HEARTBEAT_MS), lookedAtMs: nowMs };
}

/** The provider did not run the call. Only `runtime-unavailable` may pass by itself. */
export interface ProviderRefusal {
  kind: RunRejection | "runtime-unavailable";
  error?: ProviderError;
}

/** What became of a call. It is `lost` if it may have run and gave no whole answer. */
export type CallEnd = { kind: "finished" } | { kind: "lost" } | ProviderRefusal;

/** Why the latest call got no answer. */
export type CallStop =
  | ProviderRefusal
  | { kind: "call-in-doubt"; hasFinished?: boolean }
  /** `next` is the least that the call could have reserved. With no `budget`, the job has used all its calls. */
  | { kind: "over-cap"; budget?: Shortfall & { next: Cost } };

/**
 * An agent's conversation only grows, so the same request again means that its answer did not arrive. `lost` are the
 * numbers of the calls that gave none. One that is still in flight may yet finish, so it is waited for.
 */
export function judgeRepeat(
  calls: Call[],
  lost: number[],
  key: string,
): "new" | "repeat" | "in-flight" | "finished" | "lost-too-often" {
  const earlier = calls.filter((call) => call.key === key);
  const standing = earlier.find(({ number }) => !lost.includes(number));
  if (standing) return standing.state === "reserved" ? "in-flight" : "finished";
  if (earlier.length === 0) return "new";
  return earlier.length > MOST_REPEATS ? "lost-too-often" : "repeat";
}

/** The refusal that ended a job, if one did. An agent waits an outage out, so that counts only if it gave up. */
export function stopOf({ stop, refusal }: JobWork, { status, stoppedBy }: JobResult): CallStop | null {
  if (!stop) return refusal && { kind: refusal };
  const gaveUp = (status === "failed" || status === "stopped") && stoppedBy !== "shutdown";
  return stop.kind !== "runtime-unavailable" || gaveUp ? stop : null;
}

export function isProviderRefusal(kind: CallStop["kind"]): kind is ProviderRefusal["kind"] {
  return kind in PROVIDER_WORDS;
}

/** For the person on the issue. `when` begins the sentence that says how to ask again. */
export interface StopWords {
  why: string;
  when?: string;
}

export function stopWords(stop: CallStop, caps: JobCaps, calls: Call[], hidesCosts = false): StopWords {
  if (stop.kind === "over-cap") return limitWords(stop.budget, caps, calls, hidesCosts);
  if (stop.kind === "call-in-doubt") {
    const why = stop.hasFinished
      ? "A model call finished, but its answer did not reach the agent. It has been billed, so it was not made again."
      : `The answer to one model call was lost ${MOST_REPEATS + 1} times. Each try may have been billed, so it was not made again.`;
    return { why };
  }
  const [cause, when] = PROVIDER_WORDS[stop.kind];
  const error = errorWords(stop.error);
  return { why: `${cause}${error && ` (${error})`}.`, when };
}

const PROVIDER_WORDS: Record<ProviderRefusal["kind"], [cause: string, when: string]> = {
  "runtime-quota": ["The account with the model's provider is out of credit", "When an operator has added credit"],
  "runtime-credential": ["The model's provider refused the gateway's key", "When an operator has replaced the key"],
  "runtime-region": [
    "The model's provider does not serve the region that the call came from",
    "When an operator has moved the job's runner pool",
  ],
  "runtime-rejected": [
    "The model's provider rejected a request",
    "When an operator has found the cause in the provider's own log and put it right",
  ],
  "over-rate-limit": [
    "One request was larger than the provider's rate limit allows",
    "When an operator has had that limit raised, or has lowered `max_output_tokens`",
  ],
  "context-full": ["The conversation grew longer than the model can read", "To ask for less at a time"],
  "runtime-unavailable": [
    "The model's provider was failing or busy, and turned every try away",
    "To carry on when the provider has recovered",
  ],
};

/** The team's own figures are not for an issue, which may be public. */
function limitWords(
  budget: (Shortfall & { next: Cost }) | undefined,
  caps: JobCaps,
  calls: Call[],
  hidesCosts: boolean,
): StopWords {
  if (!budget) {
    const turns = `${caps.calls} model ${caps.calls === 1 ? "turn" : "turns"}`;
    return {
      why: `The job was stopped before it could pass its limit of ${turns}. An operator can raise \`max_turns\`.`,
    };
  }
  const short = (what: string) => `${what} does not cover the job's next model call`;
  const busy = (what: string) => ({
    why: `${short(what)} while so much else is running.`,
    when: "To carry on in a few minutes",
  });
  if (budget.whose === "credit") {
    const what = "The team's credit";
    return budget.kind === "wait" ? busy(what) : { why: `${short(what)}.`, when: "When credit has been added" };
  }
  const { kind, whose, cap, next } = budget;
  if (whose !== "job") {
    const what = `${whose === "repository" ? "This repository's" : "The team's"} ${capWords(cap)}`;
    return kind === "wait"
      ? busy(what)
      : { why: `${short(what)}. It resets ${resetWords(cap)}.`, when: "To carry on after that" };
  }
  const isMoney = cap.meter === "usd";
  if (isMoney && hidesCosts)
    return { why: "The job was stopped before it could pass its spending limit. An operator can raise `usd.job`." };
  const amount = ({ microUsd, tokens }: Cost) =>
    isMoney ? `$${(microUsd / 1e6).toFixed(2)}` : `${tokens.toLocaleString("en-US")} tokens`;
  const limit = isMoney ? `$${(caps.microUsd ?? 0) / 1e6}` : amount({ tokens: caps.tokens ?? 0, microUsd: 0 });
  const why = [
    `The job was stopped before it could pass its limit of ${limit}.`,
    `It had used ${amount(costOf(calls))}, and its next model call could have taken ${amount(next)}${isMoney ? " if the provider's cache had missed" : ""}.`,
    `An operator can raise \`${cap.meter}.job\`.`,
  ].join(" ");
  return { why };
}

/** What is known is given as it was metered, and the rest apart, at its worst case. A price stands in place of both. */
export function costWords(calls: Call[], priced: boolean, priceMicroUsd?: number): string {
  const count = ({ length }: Call[]) => `${length} model ${length === 1 ? "call" : "calls"}`;
  if (priceMicroUsd !== undefined)
    return priceMicroUsd > 0 ? `${count(calls)} · $${(priceMicroUsd / 1e6).toFixed(4)}` : count(calls);
  const tokens = (some: Call[]) => `${costOf(some).tokens.toLocaleString("en-US")} tokens`;
  const usd = (some: Call[]) => `$${(costOf(some).microUsd / 1e6).toFixed(4)}`;
  const figures = (some: Call[], bound = "") =>
    `${bound}${tokens(some)} · ${priced || costOf(some).tokens === 0 ? bound + usd(some) : "price unknown"}`;
  const metered = calls.filter(({ state }) => state === "metered");
  const others = calls.filter(({ state }) => state !== "metered");
  if (metered.length === 0 || others.length === 0)
    return `${count(calls)} · ${figures(calls, others.length > 0 ? "at most " : "")}`;
  const most = priced ? `${usd(others)} (${tokens(others)})` : tokens(others);
  return `${count(calls)} · ${figures(metered)}. No usage was reported for ${others.length} of the calls, which adds at most ${most}.`;
}
