// Plans a tenant's jobs: its trigger rules, and the profile that each repository or rule runs with.

import { DIALECTS, dialectOf } from "../channels/index.ts";
import { isSameName, ownerOfWildcard, wildcardOver } from "../domain/forge/repositories.ts";
import type { PauseWindow } from "../domain/jobs/pause-windows.ts";
import type { Rule } from "../domain/jobs/triggers.ts";
import { roomName, splitRoomName } from "../domain/tenancy/routing.ts";
import { digest } from "../domain/util/digest.ts";
import { KIB } from "../domain/util/limits.ts";
import { minuteOfDay } from "../jobs/pause-windows.ts";
import type { CronRule, JobProfile, JobsPlan, Profiles } from "../jobs/plan.ts";
import { checkFit, type JobSettings, PROFILE_DEFAULTS } from "../jobs/settings.ts";
import { type CronTrigger, type ModelChoice, readTrigger } from "../jobs/triggers.ts";
import { GATEWAY_FILE, lookUp, oneOf, pausesPath, type Refuse, tenantPath, triggersPath } from "./faults.ts";
import type { TenantSettings } from "./files.ts";
import { checkModelFits, recipeLost, settingsLost } from "./plan-agents.ts";
import { type Planning, planModel } from "./plan-model.ts";
import { checkApprovers } from "./plan-tools.ts";

/** They travel in the tenant's configuration, which has to fit one stored value of 2 MB. */
export const MAX_SKILLS_BYTES = KIB * KIB;

const NOT_A_ROOM = ["That is not one of the tenant's repositories.", "Add it, or its owner/*, to rooms."] as const;

const DEFAULT_USD_A_JOB = 10;
const DEFAULT_UNPRICED_TOKENS_A_JOB = 5_000_000;

interface JobsContext extends Planning {
  tenant: TenantSettings & { jobs: JobSettings };
  /** The tenant's rooms that are on a forge. */
  rooms: { room: string; channel: string; forge: string }[];
  /** The tenant's repositories, each with its channel, that this name stands for. It is bound to its id from then on. */
  mention(repository: string): string[];
}

type Override = Partial<JobSettings["repos"][string]>;
type Choices = NonNullable<JobsPlan["choices"]>;
type Disabled = { disabled: string };

export function planJobs(planning: Planning): JobsPlan | null {
  const { tenant: settings, deployment, refuse } = planning;
  const { jobs } = settings;
  if (!jobs) {
    if (settings.triggers)
      refuse(
        "jobs",
        "There is a triggers.json, and nothing to run its jobs.",
        "Add [jobs] with a runtime and a venue, which names its runner pool.",
      );
    return null;
  }
  const tenant = { ...settings, jobs };
  const rooms = tenant.rooms.flatMap((room) => {
    const { channel } = splitRoomName(room);
    const found = lookUp(deployment.channels, channel);
    const forge = found && dialectOf(found)?.name;
    return forge ? [{ room, channel, forge }] : [];
  });
  const mentions = new Set<string>();
  const mention = (repository: string) => {
    const found = repositoriesNamed(repository, rooms);
    for (const each of found) if (!ownerOfWildcard(each) && !tenant.rooms.includes(each)) mentions.add(each);
    return found;
  };
  const context = { ...planning, tenant, rooms, mention };

  const profile = planProfile("jobs", [], context);
  if (!profile) return null;
  checkFolders(context);
  checkSkills(context);
  checkFromChat(context);
  const profiles = { profile, repos: planRepositories(context) };
  const plan = {
    ...profiles,
    ...planRules(profiles, context),
    pauses: planPauses(context),
    mentions: [...mentions],
    skillFolders: tenant.skill_folders,
    skills: jobs.skills ?? null,
    instructions: jobs.instructions,
    concurrency: jobs.concurrency,
    followUps: jobs.follow_ups,
    softHoldPercent: tenant.budget.soft_hold_percent ?? null,
  };
  for (const words of settingsLost(plan)) planning.warn(`${tenantPath(planning.name)}: ${words}`);
  return plan;
}

/** `name` may leave out its channel. */
function repositoriesNamed(name: string, rooms: JobsContext["rooms"]): string[] {
  const found = rooms.flatMap(({ room, channel }) => {
    const full = name.startsWith(`${channel}:`) ? name : roomName(channel, name);
    if (isSameName(room, full)) return [room];
    return isSameName(room, wildcardOver(full)) || isSameName(wildcardOver(room), full) ? [full] : [];
  });
  return [...new Set(found)];
}

function planRepositories(context: JobsContext): JobsPlan["repos"] {
  const { tenant, mention, refuse } = context;
  const planned = Object.keys(tenant.jobs.repos).flatMap((repository) => {
    const section = `jobs.repos."${repository}"`;
    if (mention(repository).length === 0) refuse(section, ...NOT_A_ROOM);
    const profile = planProfile(section, overridesFor(repository, tenant.jobs), context);
    return profile ? [[repository.toLowerCase(), profile] as const] : [];
  });
  return Object.fromEntries(planned);
}

function checkFolders({ tenant, mention, refuse }: JobsContext): void {
  for (const [folder, repository] of Object.entries(tenant.jobs.folders)) {
    if (ownerOfWildcard(repository) || mention(repository).length === 0)
      refuse(`jobs.folders."${folder}"`, ...NOT_A_ROOM);
  }
}

function checkFromChat(context: JobsContext): void {
  const { jobs, chat } = context.tenant;
  if (!chat && [jobs, ...Object.values(jobs.repos)].some(({ from_chat }) => from_chat?.length))
    context.warn(`${tenantPath(context.name)}: from_chat lets nobody start a job, because the tenant has no [chat].`);
  checkApprovers("jobs.from_chat", jobs.from_chat ?? [], context);
  for (const [repository, { from_chat = [] }] of Object.entries(jobs.repos))
    checkApprovers(`jobs.repos."${repository}".from_chat`, from_chat, context);
}

function checkSkills({ tenant, refuse }: JobsContext): void {
  const encoded = JSON.stringify(tenant.skill_folders).length;
  if (encoded * 0.75 > MAX_SKILLS_BYTES)
    refuse(
      "jobs.skills",
      "With every skillsDir, the tenant's skills pass the limit of 1 MiB.",
      "Move large files into the image.",
    );
}

function planPauses({ name, tenant, mention, warn }: JobsContext): PauseWindow[] {
  return (tenant.pause_windows?.windows ?? []).map(({ scope: written, from, to, ...when }, index) => {
    const scope = lookUp(tenant.jobs.folders, written) ?? written;
    if (scope !== "*" && mention(scope).length === 0)
      warn(
        `${pausesPath(name)}: windows.${index} pauses nothing, because its scope is none of the tenant's repositories or folders.`,
      );
    return { ...when, scope, from: minuteOfDay(from), to: minuteOfDay(to) };
  });
}

function planRules(profiles: Profiles, context: JobsContext): Pick<JobsPlan, "rules" | "cronRules" | "choices"> {
  const { name, tenant, warn } = context;
  const file = triggersPath(name);
  const all = tenant.triggers?.triggers ?? [];
  const flows = [
    ...new Set(all.flatMap(({ on, run }) => (on.type !== "cron" && typeof run.flow === "string" ? [run.flow] : []))),
  ];
  const planned = { rules: [] as Rule[], cronRules: [] as CronRule[], choices: {} as Choices };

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
        ? placeRule(read, planned.choices, { ...context, refuse }, say)
        : "cron" in read
          ? placeCron(read.cron, { ...context, refuse })
          : read;
    if (!outcome) continue;
    if ("disabled" in outcome) {
      say(`is disabled, because ${outcome.disabled}`);
      continue;
    }
    const used =
      "forge" in outcome
        ? profilesFor(outcome, planned.choices[outcome.recipe.choice ?? ""] ?? profiles)
        : [outcome.profile];
    for (const words of recipeLost(outcome.recipe, used)) say(words);
    if ("forge" in outcome) planned.rules.push(outcome);
    else if (planned.cronRules.some(({ id }) => id === outcome.id))
      refuse("on.id", `Another cron rule is called "${outcome.id}".`, "Rename one.");
    else planned.cronRules.push(outcome);
  }
  return planned;
}

/** Those that the rule's jobs may run with. */
function profilesFor({ repos: named }: Rule, { profile, repos }: Profiles): JobProfile[] {
  const tables = Object.entries(repos).map(([key, own]) => ({ name: splitRoomName(key).room, own }));
  if (!named) return [profile, ...tables.map(({ own }) => own)];
  return named.flatMap((wanted) => {
    const [itself, owners] = [wanted, wildcardOver(wanted)].map((each) =>
      tables.find(({ name }) => isSameName(name, each)),
    );
    const within = tables.filter(({ name }) => isSameName(wildcardOver(name), wanted));
    return [(itself ?? owners)?.own ?? profile, ...within.map(({ own }) => own)];
  });
}

function placeRule(
  { rule, choice }: { rule: Rule; choice: ModelChoice },
  choices: Choices,
  context: JobsContext,
  say: (words: string) => void,
): Rule | Disabled | null {
  const { rooms, mention, tenant } = context;
  const channels = new Set(rooms.flatMap(({ forge, channel }) => (forge === rule.forge ? [channel] : [])));
  if (channels.size === 0) return { disabled: `the tenant has no repository on a "${rule.forge}" forge` };
  for (const repository of rule.repos ?? [])
    if ([...channels].flatMap((channel) => mention(roomName(channel, repository))).length === 0)
      say(`names "${repository}", which is none of the tenant's repositories`);
  if (Object.keys(choice).length === 0) return rule;

  const profile = planChoice(choice, [], context);
  if (!profile || "disabled" in profile) return profile;
  const repos: JobsPlan["repos"] = {};
  // Every table, whatever the rule names: after a rename two names are one repository, and its caps must still hold.
  for (const repository of Object.keys(tenant.jobs.repos)) {
    const own = planChoice(choice, overridesFor(repository, tenant.jobs), context);
    if (!own || "disabled" in own) return own;
    repos[repository.toLowerCase()] = own;
  }
  // Not the rule's index, which moves when the file is edited while a job waits.
  const key = digest(choice);
  choices[key] ??= { rule: rule.index, profile, repos };
  return { ...rule, recipe: { ...rule.recipe, choice: key } };
}

function placeCron({ on, run, recipe }: CronTrigger, context: JobsContext): CronRule | Disabled | null {
  const { tenant } = context;
  const { folder } = run;
  const repository = lookUp(tenant.jobs.folders, folder);
  if (!repository) return { disabled: `[jobs.folders] does not say which repository "${folder}" is` };
  const profile = planChoice(run, overridesFor(repository, tenant.jobs), context);
  if (!profile || "disabled" in profile) return profile;
  const timing = { cron: on.pattern, time_zone: on.tz ?? tenant.jobs.time_zone };
  return { id: on.id, ...timing, folder, repository, recipe, profile };
}

/** Lays what a rule says of its model over what the repository's tables say. */
function planChoice(choice: ModelChoice, inherited: Override[], context: JobsContext): JobProfile | Disabled | null {
  const { tenant, deployment } = context;
  const { agent, provider, model, maxTurns, effort } = choice;
  const usual = inherited.findLast((over) => over.runtime)?.runtime ?? tenant.jobs.runtime;
  const runtime = provider ? runtimeOfProvider(provider, usual, deployment.runtimes) : usual;
  if (!runtime) return { disabled: `no one runtime in ${GATEWAY_FILE} has "${provider}" as its name or its kind` };

  const own: Override = {
    runtime,
    ...(agent && { agent }),
    ...(model && { model }),
    ...(maxTurns && { max_turns: maxTurns }),
    ...(effort && { effort }),
  };
  return planProfile("run", [...inherited, own], context);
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

/** What `[jobs.repos]` says of a repository: first of its owner's, then of itself. */
function overridesFor(repository: string, { repos }: JobSettings): Override[] {
  const keys = ownerOfWildcard(repository) ? [repository] : [wildcardOver(repository), repository];
  return keys.flatMap((key) =>
    Object.entries(repos).flatMap(([name, own]) => (name.toLowerCase() === key.toLowerCase() ? [own] : [])),
  );
}

/** Lays each override over `[jobs]`, in turn. */
function planProfile(section: string, overrides: Override[], context: JobsContext): JobProfile | null {
  const { tenant, deployment, refuse } = context;
  const { jobs, budget: ofTenant } = tenant;
  const { concurrency: _, skills, instructions, time_zone, follow_ups, folders, repos, ...own } = jobs;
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
    refuse(`${section}.venue`, `There is no runner pool "${settings.venue}".`, fix);
  }
  checkFit(section, settings, lookUp(deployment.venues, settings.venue), refuse);
  const hasMoneyCap = Object.keys({ ...ofTenant.usd, ...budget.usd }).length > 0;
  const model = planModel(section, settings, hasMoneyCap, context);
  if (!model) return null;
  checkModelFits(section, { settings, runtime: model.runtime }, refuse);
  const caps = {
    calls: settings.max_turns,
    outputTokens: settings.max_output_tokens,
    microUsd: model.price && Math.round((budget.usd.job ?? ofTenant.usd.job ?? DEFAULT_USD_A_JOB) * 1e6),
    tokens: budget.tokens.job ?? ofTenant.tokens.job ?? (model.price ? null : DEFAULT_UNPRICED_TOKENS_A_JOB),
  };
  return { ...model, settings, caps, budget, concurrency };
}
