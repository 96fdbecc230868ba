import { ownerOfWildcard, wildcardOver } from "../domain/forge/repositories.ts";
import type { JobProfile } from "../jobs/plan.ts";
import { type JobSettings, PROFILE_DEFAULTS } from "../jobs/settings.ts";
import { checkFit } from "../jobs/venues.ts";
import { GATEWAY_FILE, lookUp, oneOf, type Refuse } from "./faults.ts";
import type { Deployment, TenantSettings } from "./files.ts";
import { planModel } from "./plan-model.ts";

const DEFAULT_USD_A_JOB = 10;
const DEFAULT_UNPRICED_TOKENS_A_JOB = 5_000_000;

export type Override = Partial<JobSettings["repos"][string]>;

/** What `[jobs.repos]` says of a repository: first of its owner's, then of itself. */
export function overridesFor(repository: string, { repos }: JobSettings): Override[] {
  const keys = ownerOfWildcard(repository) ? [repository] : [wildcardOver(repository), repository];
  return keys.flatMap((key) =>
    Object.entries(repos).flatMap(([name, own]) => (name.toLowerCase() === key.toLowerCase() ? [own] : [])),
  );
}

/** Lays each override over `[jobs]`, in turn. */
export function planProfile(
  section: string,
  overrides: Override[],
  { jobs, budget: ofTenant }: TenantSettings & { jobs: JobSettings },
  deployment: Deployment,
  refuse: Refuse,
): JobProfile | null {
  const { concurrency: _, skills, time_zone, follow_ups, folders, repos, ...own } = jobs;
  const layered: Override & JobProfile["settings"] = { ...PROFILE_DEFAULTS, ...own };
  for (const over of overrides) {
    // A key or a model that was meant for one runtime must not go to another.
    const isOther = over.runtime !== undefined && over.runtime !== layered.runtime;
    Object.assign(layered, isOther && { credential: undefined, model: undefined }, over);
  }
  const { concurrency = null, budget: __, ...settings } = layered;
  const merged = <Meter extends "jobs" | "tokens" | "usd">(meter: Meter): TenantSettings["budget"][Meter] =>
    Object.assign({}, ...overrides.map((over) => over.budget?.[meter]));
  const budget = { jobs: merged("jobs"), tokens: merged("tokens"), usd: merged("usd") };

  if (!lookUp(deployment.venues, settings.venue)) {
    const fix = oneOf(Object.keys(deployment.venues), `Add [venues.${settings.venue}] to ${GATEWAY_FILE}`);
    refuse(`${section}.venue`, `There is no venue "${settings.venue}".`, fix);
  }
  checkFit(section, settings, lookUp(deployment.venues, settings.venue), refuse);
  const hasMoneyCap = Object.keys({ ...ofTenant.usd, ...budget.usd }).length > 0;
  const model = planModel(section, settings, hasMoneyCap, deployment, refuse);
  if (!model) return null;
  const caps = {
    calls: settings.max_turns,
    outputTokens: settings.max_output_tokens,
    microUsd: model.price && Math.round((budget.usd.job ?? ofTenant.usd.job ?? DEFAULT_USD_A_JOB) * 1e6),
    tokens: budget.tokens.job ?? ofTenant.tokens.job ?? (model.price ? null : DEFAULT_UNPRICED_TOKENS_A_JOB),
  };
  return { ...model, settings, caps, budget, concurrency };
}
