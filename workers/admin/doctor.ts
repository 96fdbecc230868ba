// The gateway's side of `tollgate doctor`: the checks of tenants, channels and venues that need its credentials.

import type { Env } from "../../durable-objects/env.ts";
import type { DOCTOR_ROUTES, ExaminedChannels, ExaminedTenants } from "../../shared/api/doctor-routes.ts";
import { mapPage } from "../../shared/api/route.ts";
import type { Identification } from "../../shared/channels/channel.ts";
import { type ChannelConfig, channelKind, forgeOf } from "../../shared/channels/index.ts";
import { ModelChecker, type TriedModel } from "../../shared/config/model-check.ts";
import { missingPrices } from "../../shared/config/prices.ts";
import { memberRuntimeOf } from "../../shared/config/tenant-config.ts";
import { outlineAlerts, outlineChannel, outlineTenant, outlineVenue } from "../../shared/doctor/outlines.ts";
import { isUnheard } from "../../shared/domain/operations/alerts.ts";
import {
  about,
  blocked,
  fail,
  type HookTarget,
  type Judgement,
  judgeBotHook,
  judgeConfinement,
  judgeExpiry,
  judgeHookUrls,
  judgeMember,
  judgeProgress,
  orPass,
  PASS,
  type Result,
  unconfirmed,
  warn,
} from "../../shared/domain/operations/doctor.ts";
import { CONNECTIONS, SECOND_MS } from "../../shared/domain/util/limits.ts";
import type { Forge, ForgeResult, HookOwner } from "../../shared/forges/forge.ts";
import { hookOwnersOf } from "../../shared/forges/kind.ts";
import { mapResult, ok } from "../../shared/forges/results.ts";
import { logError } from "../../shared/platform/log.ts";
import { mapConcurrently, withTimeout } from "../../shared/platform/timing.ts";
import type { TenantRecord } from "../../shared/protocol/provisioning.ts";
import { probeAccountService } from "../../shared/records/account-service.ts";
import type { RecordsSettings } from "../../shared/records/settings.ts";
import { registry, retryOnce, TENANTS_A_PAGE, TENANTS_AT_ONCE, tenantObject, venueObject } from "../objects.ts";
import { measure } from "../tenancy/members.ts";
import type { Handlers } from "./serving.ts";

/** Few enough that a page is answered within three minutes when every service hangs. */
const EXAMINED_A_PAGE = 48;
const CHANNELS_A_PAGE = 24;
const CALL_MS = 10 * SECOND_MS;
const UNANSWERED = blocked("The service did not say.", "Fix what the identity check found, or try again.");

type Site = Omit<HookTarget, "path">;

export const doctorHandlers: Handlers<typeof DOCTOR_ROUTES> = {
  examineTenants: ({ after, tenant }, { env }) => examineTenants(env, after, tenant),

  examineChannels: ({ after, tenant, public_url }, { env, origin }) =>
    examineChannels(env, after, { base: public_url ?? origin, isPublic: public_url !== undefined }, tenant),

  async examineGateway(_, { env }) {
    const venues = Object.entries(await registry(env).venues());
    const items = await mapConcurrently(venues, TENANTS_AT_ONCE, async ([name, settings]) => {
      const is_attended = settings.kind === "runner" && (await venueObject(env, name).isAttended());
      return { outline: outlineVenue(name, settings), venue: { name, kind: settings.kind, is_attended } };
    });
    const settings = await registry(env).alertSettings();
    const alarms = {
      outline: outlineAlerts(settings),
      venue: null,
      ...(isUnheard(settings) && { is_unheard: true as const }),
    };
    return { items: [alarms, ...items], next: null };
  },

  outlineTenants: async ({ after }, { env }) =>
    mapPage(await registry(env).tenantRecords(after, TENANTS_A_PAGE), ({ plan }) => outlineTenant(plan)),

  outlineChannels: async ({ after }, { env }) =>
    mapPage(await registry(env).channels(after, TENANTS_A_PAGE), ({ name, settings }) =>
      outlineChannel(name, settings),
    ),

  outlineGateway: async (_, { env }) => ({
    items: [
      ...Object.entries(await registry(env).venues()).map((venue) => outlineVenue(...venue)),
      outlineAlerts(await registry(env).alertSettings()),
    ],
    next: null,
  }),
};

async function examineTenants(env: Env, after: number, only?: string): Promise<ExaminedTenants> {
  const { items, next } = await registry(env).tenantRecords(after, EXAMINED_A_PAGE, only);
  const checker = new ModelChecker();
  return {
    items: await mapConcurrently(items, TENANTS_AT_ONCE, (record) => examineTenant(env, record, checker)),
    next,
  };
}

async function examineTenant(
  env: Env,
  record: TenantRecord,
  checker: ModelChecker,
): Promise<ExaminedTenants["items"][number]> {
  const { name, plan, member, isLeaving } = record;
  const outline = outlineTenant(plan);
  const checkup = await retryOnce(async () => tenantObject(env, name).checkup()).catch((error) => {
    logError("checkup-failed", error, { tenant: name });
    return "unread" as const;
  });
  if (checkup === "unread") {
    const progress = blocked("Its journal could not be read.", "Try again. The gateway's log has `checkup-failed`.");
    return { outline, loads: [], results: about(outline.subject, { progress }) };
  }
  const progress = judgeProgress(record, checkup);
  // Its member may be deleted already.
  if (isLeaving) return { outline, loads: [], results: about(outline.subject, { progress }) };

  const runtime = memberRuntimeOf(plan);
  const expected = checkup?.expected;
  const bearer = expected?.member ?? (runtime?.credential ? runtime : null);
  const observation = bearer && (await measure(bearer));
  const results = about(outline.subject, {
    identity: [
      ...(observation ? [judgeMember(name, observation, expected ? member : null)] : []),
      ...(await judgeStore(plan.records)),
    ],
    models: (await checker.check(plan)).map(judgeModel),
    prices: orPass(missingPrices([plan]).map(({ problem, fix }) => warn(problem, fix))),
    confinement: observation && expected && judgeConfinement(observation, expected, Date.now()),
    expiry: member && judgeExpiry(name, member, Date.now()),
    progress,
  });
  return { outline, results, loads: checkup?.loads ?? [] };
}

function judgeModel({ section, trouble }: TriedModel): Judgement {
  if (!trouble) return PASS;
  const judge = { refused: fail, wrong: fail, doubtful: warn, unreachable: blocked, untold: warn }[trouble.kind];
  return judge(`${section}: ${trouble.problem}`, trouble.fix);
}

/** A built-in book has no credential, and so no org to get wrong. */
async function judgeStore(records: RecordsSettings | null): Promise<Judgement[]> {
  if (records?.store !== "http") return [];
  const probe = await withTimeout(CALL_MS, (signal) => probeAccountService(records, signal));
  return [probe.kind === "verified" ? PASS : unconfirmed(probe)];
}

async function examineChannels(env: Env, after: string, site: Site, tenant?: string): Promise<ExaminedChannels> {
  const { items, next } = await registry(env).channels(after, CHANNELS_A_PAGE, tenant);
  const examined = await mapConcurrently(items, CONNECTIONS, async (channel) => {
    const outline = outlineChannel(channel.name, channel.settings);
    const target = { ...site, path: `/hooks/${channel.name}` };
    return { outline, results: await examineChannel(outline.subject, channel, target) };
  });
  return { items: examined, next };
}

async function examineChannel(subject: string, channel: ChannelConfig, target: HookTarget): Promise<Result[]> {
  const { settings } = channel;
  const kind = channelKind(settings);
  if (kind.medium === "api") return [];
  // With no rooms, since a GitHub App would mint a token to look at each.
  const known = { rooms: [], mentions: [], held: null };
  const found = await withTimeout(CALL_MS, (signal) => kind.identify(settings, signal, known));
  const troubles = identityTroubles(channel, found);
  const warnings = found.kind === "identified" ? found.warnings.map(asAdvice) : [];
  const { botWebhook, warnsAbout } = kind;
  const hook = botWebhook && (await withTimeout(CALL_MS, (signal) => botWebhook.read(settings, signal)));
  const results = about(subject, {
    identity: orPass(warnsAbout ? troubles : [...troubles, ...warnings]),
    webhook: botWebhook && (hook ? judgeBotHook(hook, target, Date.now()) : UNANSWERED),
    privacy: warnsAbout && (found.kind === "identified" ? orPass(warnings) : UNANSWERED),
  });
  return kind.medium === "forge" ? [...results, ...(await examineHooks(subject, channel, target))] : results;
}

function identityTroubles({ identity }: ChannelConfig, found: Identification): Judgement[] {
  if (found.kind !== "identified") return [unconfirmed(found)];
  const changed = Object.keys(found.identity).filter((key) => found.identity[key] !== identity[key]);
  if (changed.length === 0) return [];
  return [fail(`Its account's ${changed.join(" and ")} changed since it was applied.`, "Run `tollgate apply`.")];
}

/** A channel's warning says what is wrong in its first sentence, and then what to do. */
function asAdvice(warning: string): Judgement {
  const [problem = warning, ...fix] = warning.split(/(?<=\.) /);
  return warn(problem, fix.join(" "));
}

/** Nothing for a forge that has no way to show its hooks. */
async function examineHooks(subject: string, channel: ChannelConfig, target: HookTarget): Promise<Result[]> {
  const log = forgeOf(channel).deliveryLog;
  if (!log) return [];
  const fix = `In the forge's settings, point a webhook at ${target.isPublic ? target.base : "the gateway's "}${target.path}.`;
  const results: Result[] = [];
  let isSilent = false;
  for (const { room, owner } of hookOwnersOf(log, channel.identity)) {
    // A forge that has hung once is not waited for again for each room.
    const urls: ForgeResult<string[]> = isSilent
      ? { kind: "unknown" }
      : await withTimeout(CALL_MS, (signal) => hookUrls(forgeOf(channel, signal), owner, target));
    isSilent = urls.kind === "unknown" || urls.kind === "deferred";
    const hidden = blocked(
      "The forge does not show its webhooks to this token.",
      "Let the token read the webhooks of the repository and its owner. On GitLab, set hook_token.",
    );
    const webhook = urls.kind === "ok" ? judgeHookUrls(urls.value, target, fix) : isSilent ? UNANSWERED : hidden;
    results.push(...about(room ? `${subject}:${room}` : subject, { webhook }));
  }
  return results;
}

/** A repository's events may come through its owner's hook. */
async function hookUrls(forge: Forge, owner: HookOwner, target: HookTarget): Promise<ForgeResult<string[]>> {
  const of = async (whose: HookOwner) => (await forge.deliveryLog?.hookUrls(whose)) ?? ok([]);
  const own = await of(owner);
  const leadsHere = (urls: ForgeResult<string[]>) =>
    urls.kind === "ok" && urls.value.includes(target.base + target.path);
  if (owner.kind !== "repository" || leadsHere(own)) return own;
  const repository = await forge.repositoryById(owner.id);
  if (repository.kind !== "ok") return repository;
  const inherited = await of({ kind: "owner", id: repository.value.ownerId });
  if (leadsHere(inherited)) return inherited;
  if (own.kind !== "ok") return own;
  // A hook of its own that has our path and another address has drifted, whatever its owner has.
  if (own.value.some((url) => url.endsWith(target.path))) return own;
  return mapResult(inherited, (urls) => [...own.value, ...urls]);
}
