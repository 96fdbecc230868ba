import type { Timing } from "../config/schedules.ts";
import type { Caps } from "../domain/billing/budget.ts";
import type { Price } from "../domain/billing/price.ts";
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

export interface JobsPlan {
  profile: JobProfile;
  /** By `channel:owner/name` or `channel:owner/*`, in lower case. */
  repos: Record<string, JobProfile>;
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

export function profilesOf({ profile, repos, cronRules }: JobsPlan): JobProfile[] {
  return [profile, ...Object.values(repos), ...cronRules.map((rule) => rule.profile)];
}

/** `names` has the most particular first. */
export function profileFor(plan: JobsPlan, channel: string, names: string[], { cronRule }: Recipe): JobProfile {
  const ofRepository = names.map((name) => plan.repos[roomName(channel, name).toLowerCase()]).find(Boolean);
  return plan.cronRules.find(({ id }) => id === cronRule)?.profile ?? ofRepository ?? plan.profile;
}

/** The rule's own come first, and win a clash of names. */
export function skillsFor({ skillFolders, skills }: JobsPlan, { skillsDir }: Recipe): SkillFile[][] {
  return Object.entries(skillFolders)
    .filter(([folder]) => folder === skillsDir || folder === skills)
    .sort(([folder]) => (folder === skillsDir ? -1 : 1))
    .map(([, files]) => files);
}
