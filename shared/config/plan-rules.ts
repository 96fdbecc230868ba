import { DIALECTS } from "../channels/index.ts";
import type { Rule } from "../domain/jobs/triggers.ts";
import { roomName } from "../domain/tenancy/routing.ts";
import type { CronRule, JobsPlan } from "../jobs/plan.ts";
import { type CronTrigger, readTrigger, type WrittenTrigger } from "../jobs/triggers.ts";
import { GATEWAY_FILE, lookUp, type Refuse, triggersPath } from "./faults.ts";
import type { JobsContext } from "./plan-jobs.ts";
import { type Override, overridesFor, planProfile } from "./plan-profiles.ts";

const CRON_ONLY = ["provider", "model", "maxTurns"];

export function planRules(context: JobsContext): Pick<JobsPlan, "rules" | "cronRules"> {
  const { name, tenant, warn } = context;
  const file = triggersPath(name);
  const all = tenant.triggers?.triggers ?? [];
  const flows = [
    ...new Set(all.flatMap(({ on, run }) => (on.type !== "cron" && typeof run.flow === "string" ? [run.flow] : []))),
  ];
  const planned = { rules: [] as Rule[], cronRules: [] as CronRule[] };

  for (const [index, written] of all.entries()) {
    const at = `triggers.${index}`;
    const refuse: Refuse = (key, problem, fix) => context.refuse(`${at}.${key}`, problem, fix, file);
    const say = (words: string) => warn(`${file}: ${at} ${words}.`);
    const read = readTrigger(written, index, DIALECTS, flows);
    if ("faults" in read) {
      for (const { path, message } of read.faults) refuse(path.join("."), "The rule is not valid.", message);
      continue;
    }
    const outcome =
      "rule" in read
        ? placeRule(read.rule, written, context, say)
        : "cron" in read
          ? placeCron(read.cron, context, refuse)
          : read;
    if (!outcome) continue;
    if ("disabled" in outcome) say(`is disabled, because ${outcome.disabled}`);
    else if ("forge" in outcome) planned.rules.push(outcome);
    else if (planned.cronRules.some(({ id }) => id === outcome.id))
      refuse("on.id", `Another cron rule is called "${outcome.id}".`, "Rename one.");
    else planned.cronRules.push(outcome);
  }
  return planned;
}

function placeRule(
  rule: Rule,
  { run }: WrittenTrigger,
  { rooms, mention }: JobsContext,
  say: (words: string) => void,
): Rule | { disabled: string } {
  const channels = new Set(rooms.flatMap(({ forge, channel }) => (forge === rule.forge ? [channel] : [])));
  if (channels.size === 0) return { disabled: `the tenant has no room on a "${rule.forge}" channel` };
  for (const repository of rule.repos ?? [])
    if ([...channels].flatMap((channel) => mention(roomName(channel, repository))).length === 0)
      say(`names "${repository}", which is none of the tenant's repositories`);
  const ignored = CRON_ONLY.filter((key) => key in run);
  if (ignored.length > 0) say(`has ${ignored.join(" and ")}, which only a cron rule obeys. Use [jobs] or [jobs.repos]`);
  return rule;
}

function placeCron(
  { on, run, recipe }: CronTrigger,
  { tenant, deployment }: JobsContext,
  refuse: Refuse,
): CronRule | { disabled: string } | null {
  const { folder, provider, model, maxTurns } = run;
  const repository = lookUp(tenant.jobs.folders, folder);
  if (!repository) return { disabled: `[jobs.folders] does not say which repository "${folder}" is` };
  const inherited = overridesFor(repository, tenant.jobs);
  const usual = inherited.findLast((over) => over.runtime)?.runtime ?? tenant.jobs.runtime;
  const runtime = provider ? runtimeOfProvider(provider, usual, deployment.runtimes) : usual;
  if (!runtime) return { disabled: `no one runtime in ${GATEWAY_FILE} has "${provider}" as its name or its kind` };

  const own: Override = { runtime, ...(model && { model }), ...(maxTurns && { max_turns: maxTurns }) };
  const profile = planProfile("run", [...inherited, own], tenant, deployment, refuse);
  const timing = { cron: on.pattern, time_zone: on.tz ?? tenant.jobs.time_zone };
  return profile && { id: on.id, ...timing, folder, repository, recipe, profile };
}

function runtimeOfProvider(
  provider: string,
  usual: string,
  runtimes: Record<string, { kind: string }>,
): string | undefined {
  if (lookUp(runtimes, usual)?.kind === provider) return usual;
  if (lookUp(runtimes, provider)) return provider;
  const ofKind = Object.keys(runtimes).filter((name) => runtimes[name]?.kind === provider);
  return ofKind.length === 1 ? ofKind[0] : undefined;
}
