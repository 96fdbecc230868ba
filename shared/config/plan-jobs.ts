import { dialectOf } from "../channels/index.ts";
import { isSameName, ownerOfWildcard, wildcardOver } from "../domain/forge/repositories.ts";
import type { PauseWindow } from "../domain/jobs/pause-windows.ts";
import { roomName, splitRoomName } from "../domain/tenancy/routing.ts";
import { KIB } from "../domain/util/limits.ts";
import { minuteOfDay } from "../jobs/pause-windows.ts";
import type { JobsPlan } from "../jobs/plan.ts";
import type { JobSettings } from "../jobs/settings.ts";
import { lookUp, pausesPath, type Refuse } from "./faults.ts";
import type { Deployment, TenantSettings } from "./files.ts";
import { overridesFor, planProfile } from "./plan-profiles.ts";
import { planRules } from "./plan-rules.ts";

/** They travel in the tenant's configuration, which has to fit one stored value of 2 MB. */
export const MAX_SKILLS_BYTES = KIB * KIB;

export interface JobsContext {
  name: string;
  tenant: TenantSettings & { jobs: JobSettings };
  deployment: Deployment;
  /** The tenant's rooms that are on a forge. */
  rooms: { room: string; channel: string; forge: string }[];
  /** The tenant's repositories, each with its channel, that this name stands for. It is bound to its id from then on. */
  mention(repository: string): string[];
  refuse: Refuse;
  warn(warning: string): void;
}

export function planJobs(
  name: string,
  settings: TenantSettings,
  deployment: Deployment,
  refuse: Refuse,
  warn: (warning: string) => void,
): JobsPlan | null {
  const { jobs } = settings;
  if (!jobs) {
    if (settings.triggers)
      refuse(
        "jobs",
        "There is a triggers.json, and nothing to run its jobs.",
        "Add [jobs] with a runtime and a venue.",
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
  const context = { name, tenant, deployment, rooms, mention, refuse, warn };

  const profile = planProfile("jobs", [], tenant, deployment, refuse);
  if (!profile) return null;
  checkFolders(context);
  checkSkills(context);
  return {
    profile,
    repos: planRepositories(context),
    ...planRules(context),
    pauses: planPauses(context),
    mentions: [...mentions],
    skillFolders: tenant.skill_folders,
    skills: jobs.skills ?? null,
    concurrency: jobs.concurrency,
    followUps: jobs.follow_ups,
    softHoldPercent: tenant.budget.soft_hold_percent ?? null,
  };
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

const NOT_A_ROOM = ["That is not one of the tenant's repositories.", "Add it, or its owner/*, to rooms."] as const;

function planRepositories({ tenant, deployment, mention, refuse }: JobsContext): JobsPlan["repos"] {
  const planned = Object.keys(tenant.jobs.repos).flatMap((repository) => {
    const section = `jobs.repos."${repository}"`;
    if (mention(repository).length === 0) refuse(section, ...NOT_A_ROOM);
    const profile = planProfile(section, overridesFor(repository, tenant.jobs), tenant, deployment, refuse);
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
