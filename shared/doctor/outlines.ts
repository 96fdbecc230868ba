import type { Outline } from "../api/doctor-routes.ts";
import type { ChannelSettings } from "../channels/index.ts";
import { storedName } from "../config/fields.ts";
import type { Plan } from "../config/plan.ts";
import { slotsOf } from "../config/secrets.ts";
import type { TenantPlan } from "../config/tenant-config.ts";
import { about, fail, notReady, PASS, type Result, warn } from "../domain/operations/doctor.ts";
import { digest } from "../domain/util/digest.ts";
import type { VenueSettings } from "../jobs/settings.ts";

/** Sixteen bits notice a changed secret, and are too few to confirm a guess at one. */
const MARK_LENGTH = 4;

export const tenantSubject = (name: string) => `tenants/${name}`;

export const outlineTenant = (plan: TenantPlan) => outline(tenantSubject(plan.name), { tenants: [plan] });
export const outlineChannel = (name: string, settings: ChannelSettings) =>
  outline(`channels.${name}`, { channels: { [name]: settings } });
export const outlineVenue = (name: string, { former: _, ...settings }: VenueSettings) =>
  outline(`venues.${name}`, { venues: { [name]: settings } });
export const outlineAlerts = (alarms: Plan["alarms"]) => outline("alarms", { alarms });

export function outlinePlan({ channels, venues, alarms, tenants }: Plan): Outline[] {
  return [
    outlineAlerts(alarms),
    ...Object.entries(channels).map((channel) => outlineChannel(...channel)),
    ...Object.entries(venues).map((venue) => outlineVenue(...venue)),
    ...tenants.map(outlineTenant),
  ];
}

function outline(subject: string, part: Partial<Plan>): Outline {
  const copy: Plan = JSON.parse(
    JSON.stringify({ channels: {}, venues: {}, alarms: {}, tenants: [], ...part }, inKeyOrder),
  );
  const secrets: Outline["secrets"] = {};
  for (const { key, value, fill } of slotsOf(copy)) {
    // A directory does not know the value of a stored secret.
    if (!storedName(value)) secrets[key] = digest(value).slice(0, MARK_LENGTH);
    fill("");
  }
  return {
    subject,
    settings: digestsOf(copy.tenants[0] ?? Object.values({ ...copy.channels, ...copy.venues })[0] ?? copy.alarms),
    secrets,
  };
}

/** By key, two levels down, so that a difference has a name such as `chat.guidance`. */
function digestsOf(settings: object): Outline["settings"] {
  return Object.fromEntries(
    Object.entries(settings).flatMap(([key, value]) =>
      value?.constructor === Object
        ? Object.entries(value).map(([inner, each]) => [`${key}.${inner}`, digest(each)])
        : [[key, digest(value)]],
    ),
  );
}

function inKeyOrder(_key: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([one], [other]) => (one < other ? -1 : 1)));
}

export interface Difference {
  subject: string;
  /** `unlisted` is held by the gateway, and is not in the directory. */
  kind: "same" | "new" | "changed" | "unlisted";
  /** The keys that differ, never their values. */
  settings: string[];
  secrets: string[];
}

export function differences(written: Outline[], held: Outline[]): Difference[] {
  const heldBySubject = new Map(held.map((each) => [each.subject, each]));
  const listed = new Set(written.map(({ subject }) => subject));
  return [
    ...written.map((each) => differenceOf(each, heldBySubject.get(each.subject))),
    ...held.flatMap(({ subject }): Difference[] =>
      listed.has(subject) ? [] : [{ subject, kind: "unlisted", settings: [], secrets: [] }],
    ),
  ];
}

function differenceOf(written: Outline, held: Outline | undefined): Difference {
  const { subject } = written;
  if (!held) return { subject, kind: "new", settings: [], secrets: [] };
  const settings = Object.keys({ ...written.settings, ...held.settings }).filter(
    (key) => written.settings[key] !== held.settings[key],
  );
  const secrets = Object.keys(written.secrets).filter((key) => written.secrets[key] !== held.secrets[key]);
  return { subject, kind: settings.length + secrets.length > 0 ? "changed" : "same", settings, secrets };
}

export function compareOutlines(written: Outline[], held: Outline[]): Result[] {
  return differences(written, held).flatMap((each) => about(each.subject, { configuration: judge(each) }));
}

function judge({ subject, kind, settings, secrets }: Difference) {
  const fix = "Run `tollgate apply`, unless it is this directory that is out of date.";
  switch (kind) {
    case "same":
      return PASS;
    case "new": {
      const afresh = subject.startsWith(tenantSubject(""))
        ? " If it was deprovisioned, only `tollgate provision` brings it back."
        : "";
      return notReady(
        "The gateway does not have it.",
        `Run \`tollgate apply\`, or take it out of the directory.${afresh}`,
      );
    }
    case "unlisted":
      return warn(
        "The gateway has it, and the directory does not.",
        "Put it back, or run `tollgate apply`. A tenant stays until `tollgate deprovision`.",
      );
    case "changed":
      return settings.length > 0
        ? fail("The gateway has other settings for it.", fix)
        : fail(`The gateway has another secret for ${secrets.join(", ")}.`, fix);
  }
}
