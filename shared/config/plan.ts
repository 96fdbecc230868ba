// Turns a deployment's files into a plan for each tenant and its rooms, or into the faults that prevent one.

import { type ChannelSettings, channelKind, dialectOf } from "../channels/index.ts";
import type { Budget } from "../domain/billing/budget.ts";
import type { Price } from "../domain/billing/price.ts";
import { parseKeep } from "../domain/chat/history.ts";
import { withoutFrontMatter } from "../domain/chat/instructions.ts";
import { everyRoomOf, isEveryRoom, Rooms, splitRoomName } from "../domain/tenancy/routing.ts";
import { MAX_TENANTS } from "../domain/util/limits.ts";
import { byteLength } from "../domain/util/text.ts";
import type { VenueSettings } from "../jobs/settings.ts";
import { findClashes } from "./clashes.ts";
import { type Fault, GATEWAY_FILE, lookUp, oneOf, type Refuse, servicePath, tenantPath } from "./faults.ts";
import type { Operator } from "./fields.ts";
import type { AlertSettings, Deployment, Service, TenantSettings } from "./files.ts";
import { unknownLanguage, type Wordings } from "./languages.ts";
import { planBilling } from "./plan-billing.ts";
import { planChat } from "./plan-chat.ts";
import { planJobs } from "./plan-jobs.ts";
import { planTools } from "./plan-tools.ts";
import { priceWarnings } from "./prices.ts";
import { modelsOf, type TenantPlan } from "./tenant-config.ts";

export interface Plan {
  channels: Record<string, ChannelSettings>;
  venues: Record<string, VenueSettings>;
  alarms: AlertSettings;
  languages: Wordings;
  defaultLanguage: string;
  operator?: Operator;
  tenants: TenantPlan[];
}

/** Checks all that spans files, with no network. One fault anywhere refuses the whole. */
export function planDeployment(deployment: Deployment): { plan: Plan; warnings: string[] } | { faults: Fault[] } {
  if (Object.keys(deployment.tenants).length > MAX_TENANTS) {
    const problem = `The limit is ${MAX_TENANTS} tenants.`;
    return { faults: [{ file: "tenants", key: "", problem, fix: "Use a second gateway." }] };
  }
  const faults: Fault[] = [];
  const warnings: string[] = [];
  const tenants = Object.entries(deployment.tenants).flatMap(([name, settings]) => {
    const planned = planTenant(name, settings, deployment, (warning) => warnings.push(warning));
    faults.push(...roomFaults(name, settings, deployment), ...(Array.isArray(planned) ? planned : []));
    return Array.isArray(planned) ? [] : [planned];
  });
  for (const [name, service] of Object.entries(deployment.services)) faults.push(...serviceFaults(name, service));
  const { channels, venues, alarms = {}, languages, default_language: defaultLanguage, operator } = deployment;
  const unknown = unknownLanguage(defaultLanguage, languages);
  if (unknown) faults.push({ file: GATEWAY_FILE, key: "defaults.language", ...unknown });
  const plan = { channels, venues, alarms, languages, defaultLanguage, operator, tenants };
  faults.push(...findClashes(plan));
  return faults.length > 0 ? { faults } : { plan, warnings: [...warnings, ...priceWarnings(tenants)] };
}

function planTenant(
  name: string,
  settings: TenantSettings,
  deployment: Deployment,
  warn: (warning: string) => void,
): TenantPlan | Fault[] {
  const { limits, records = null, schedules, allow, language } = settings;
  const faults: Fault[] = [];
  const refuse: Refuse = (key, problem, fix, file = tenantPath(name)) => faults.push({ file, key, problem, fix });
  const rooms = [...new Set(roomsOf(settings).map(([, room]) => room))];
  const dialects = rooms
    .flatMap((room) => lookUp(deployment.channels, splitRoomName(room).channel) ?? [])
    .map(dialectOf);
  if (!settings.chat && (!settings.jobs || dialects.includes(null) || records)) {
    refuse(
      "chat",
      "It is missing.",
      "Add [chat] with a service and a runtime. Only a tenant whose rooms are all repositories needs none.",
    );
  }
  if (!settings.jobs && !settings.triggers && dialects.some((dialect) => dialect !== null)) {
    refuse(
      "jobs",
      "It is missing, and a room is a repository.",
      "Add [jobs] with a runtime and a venue, which names its runner pool.",
    );
  }
  const unknown = language && unknownLanguage(language, deployment.languages);
  if (unknown) refuse("language", unknown.problem, unknown.fix);
  const planning = { name, tenant: settings, deployment, refuse, warn };
  const chat = planChat(planning);
  const tools = planTools(planning, chat);
  const jobs = planJobs(planning);
  const billing = planBilling(settings, { chat, jobs }, refuse);
  const historyMs = parseKeep(settings.history?.keep ?? "");
  checkSchedules(settings, deployment, refuse);
  if (faults.length > 0) return faults;
  const prices = modelsOf({ chat, jobs }).map(({ price }) => price);
  return {
    name,
    rooms,
    language,
    chat,
    jobs,
    records,
    ...(tools.length > 0 && { tools }),
    schedules,
    allow,
    limits,
    budget: withDefaults(settings.budget, prices),
    ...(billing && { billing }),
    ...(historyMs && { historyMs }),
  };
}

function serviceFaults(name: string, { service, composition }: Service): Fault[] {
  const file = servicePath(name);
  const faults = composition.parts.flatMap((part, index): Fault[] => {
    if (withoutFrontMatter(part).trim() !== "") return [];
    const problem = "Its file has nothing after the front matter.";
    return [{ file, key: `composition.parts.${index}`, problem, fix: "Write the persona below the second ---." }];
  });
  if (service !== name) {
    faults.push({ file, key: "service", problem: `It says "${service}".`, fix: `Make it "${name}", like the file.` });
  }
  return faults;
}

function withDefaults(
  { turns, turns_per_speaker, jobs, jobs_per_issue, tokens, usd }: Budget,
  prices: (Price | null)[],
): Budget {
  return {
    turns: { day: 1000, ...turns },
    turns_per_speaker: { day: 100, ...turns_per_speaker },
    jobs: { day: 25, ...jobs },
    jobs_per_issue: { day: 5, ...jobs_per_issue },
    tokens: prices.includes(null) ? { day: 10_000_000, ...tokens } : tokens,
    usd: prices.some((price) => price !== null) ? { day: 50, ...usd } : usd,
  };
}

/** A contributor's private chat is one of the tenant's rooms. */
function roomsOf({ rooms, records }: TenantSettings): [key: string, room: string][] {
  return [
    ...rooms.map((room, index): [string, string] => [`rooms.${index}`, room]),
    ...(records?.contributors ?? []).map(({ room }, index): [string, string] => [
      `records.contributors.${index}.room`,
      room,
    ]),
  ];
}

/** A bot token looks just like a room, so a room is given by its place in the list and not quoted. */
function roomFaults(tenant: string, settings: TenantSettings, { channels }: Deployment): Fault[] {
  const optedIn = Object.keys(settings.allow).map((room): [string, string] => ["allow", room]);
  // Under CHANNEL:* a schedule's room is listed nowhere else.
  const scheduled = settings.schedules.flatMap(({ room }, index): [string, string][] =>
    settings.rooms.includes(everyRoomOf(room)) ? [[`schedules.${index}.room`, room]] : [],
  );
  return [...roomsOf(settings), ...optedIn, ...scheduled].flatMap(([key, name]) => {
    const { channel, room } = splitRoomName(name);
    const at = { file: tenantPath(tenant), key };
    const found = lookUp(channels, channel);
    if (!found) {
      const fix = oneOf(Object.keys(channels), `Add [channels.${channel}] to ${GATEWAY_FILE}`);
      return [{ ...at, problem: `There is no channel "${channel}".`, fix }];
    }
    const { roomId, isOneOrganisation, medium } = channelKind(found);
    const { pattern, example } = roomId;
    if (pattern.test(room)) return [];
    if (isEveryRoom(name) && medium === "chat" && !key.startsWith("records.")) {
      const problem = `Anybody can reach the bot of "${channel}", so no tenant may have all its rooms.`;
      return isOneOrganisation ? [] : [{ ...at, problem, fix: "List each room, or bind it with `tollgate invite`." }];
    }
    const fix = `Write it like "${channel}:${example}".${dialectOf(found) ? "" : " /id in the room shows it."}`;
    return [{ ...at, problem: `That is not the id of a room on "${channel}".`, fix }];
  });
}

function checkSchedules(settings: TenantSettings, { channels }: Deployment, refuse: Refuse): void {
  const rooms = new Rooms(roomsOf(settings).map(([, room]) => room));
  for (const [index, { name, room, question }] of settings.schedules.entries()) {
    const at = `schedules.${index}`;
    if (settings.schedules.findIndex((other) => other.name === name) < index)
      refuse(`${at}.name`, `Another schedule is called "${name}".`, "Rename one.");
    if (isEveryRoom(room)) refuse(`${at}.room`, "It stands for many rooms.", "Name one.");
    else if (!rooms.has(room))
      refuse(`${at}.room`, "It is not one of this tenant's rooms.", "Add it to rooms, even if it was bound by /join.");
    const channel = lookUp(channels, splitRoomName(room).channel);
    if (channel && dialectOf(channel)) refuse(`${at}.room`, "It is a repository.", "Name a room that people talk in.");
    if (channel && channelKind(channel).isCollectOnly?.(channel))
      refuse(
        `${at}.room`,
        "Its channel has nowhere to send the answer.",
        "Give the channel a callback_url, or name another room.",
      );
    if (byteLength(question) > settings.limits.question_bytes)
      refuse(`${at}.question`, "It is over limits.question_bytes.", "Shorten it.");
  }
}
