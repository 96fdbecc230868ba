import type { Timing } from "../config/schedules.ts";
import type { Caps } from "../domain/billing/budget.ts";
import type { Price } from "../domain/billing/price.ts";
import { type FlowMarks, marksOf } from "../domain/jobs/flows.ts";
import type { JobCaps } from "../domain/jobs/job.ts";
import type { PauseWindow } from "../domain/jobs/pause-windows.ts";
import type { FollowUpLimits, Recipe } from "../domain/jobs/request.ts";
import type { Rule } from "../domain/jobs/triggers.ts";
import { roomName } from "../domain/tenancy/routing.ts";
import type { RuntimeTarget } from "../runtimes/index.ts";
import type { SkillFile } from "./protocol.ts";
import type { ProfileSettings } from "./settings.ts";

/** How jobs run in one repository. */
export interface JobProfile {
  settings: ProfileSettings;
  runtime: RuntimeTarget;
  price: Price | null;
  caps: JobCaps;
  /** For the repository alone. The tenant's hold as well. */
  budget: Caps;
  concurrency: number | null;
}

export interface CronRule extends Timing {
  id: string;
  folder: string;
  /** With its channel. */
  repository: string;
  recipe: Recipe;
  profile: JobProfile;
}

export interface Profiles {
  profile: JobProfile;
  /** By `channel:owner/name` or `channel:owner/*`, in lower case. */
  repos: Record<string, JobProfile>;
}

export interface JobsPlan extends Profiles {
  /** The same profiles with a forge rule's own model laid over them, by its recipe's `choice`. */
  choices?: Record<string, Profiles & { rule: number }>;
  /** The operator's, for every job. */
  instructions?: string;
  rules: Rule[];
  cronRules: CronRule[];
  /** A scope is `*`, or a repository's name with or without its channel. */
  pauses: PauseWindow[];
  /** Repositories that something here singles out, and that are no room themselves. With their channels. */
  mentions: string[];
  /** By folder, as it is written. */
  skillFolders: Record<string, SkillFile[]>;
  skills: string | null;
  concurrency: number;
  followUps: FollowUpLimits;
  softHoldPercent: number | null;
}

/** Each job profile, with the place that it is written in. */
export function jobSectionsOf(plan: JobsPlan): (readonly [section: string, profile: JobProfile])[] {
  const sections = ({ profile, repos }: Profiles, suffix = "") => [
    [`jobs${suffix}`, profile] as const,
    ...Object.entries(repos).map(([name, own]) => [`jobs.repos.${name}${suffix}`, own] as const),
  ];
  return [
    ...sections(plan),
    ...plan.cronRules.map((rule) => [`jobs (rule ${rule.id})`, rule.profile] as const),
    ...Object.values(plan.choices ?? {}).flatMap((own) => sections(own, ` (triggers.${own.rule})`)),
  ];
}

export function profilesOf(plan: JobsPlan): JobProfile[] {
  return jobSectionsOf(plan).map(([, profile]) => profile);
}

/** `names` has the most particular first. */
export function profileFor(plan: JobsPlan, channel: string, names: string[], { cronRule, choice }: Recipe): JobProfile {
  const { profile, repos } = (choice && plan.choices?.[choice]) || plan;
  const ofRepository = names.map((name) => repos[roomName(channel, name).toLowerCase()]).find(Boolean);
  return plan.cronRules.find(({ id }) => id === cronRule)?.profile ?? ofRepository ?? profile;
}

/** The rule's own come first, and win a clash of names. */
export function skillsFor({ skillFolders, skills }: JobsPlan, { skillsDir }: Recipe): SkillFile[][] {
  return Object.entries(skillFolders)
    .filter(([folder]) => folder === skillsDir || folder === skills)
    .sort(([folder]) => (folder === skillsDir ? -1 : 1))
    .map(([, files]) => files);
}

/** Null if none of the operator's folders has the recipe's flow. */
export function operatorsFlow(plan: JobsPlan, recipe: Recipe): FlowMarks | null {
  const wanted = "flow" in recipe.work && `${recipe.work.flow}/SKILL.md`;
  const file = skillsFor(plan, recipe)
    .flat()
    .find(({ path }) => path === wanted);
  return file ? marksOf(Buffer.from(file.base64, "base64").toString()) : null;
}
