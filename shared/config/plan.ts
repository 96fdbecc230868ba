import { type ChannelSettings, channelKind } from "../channels/index.ts";
import type { Budget } from "../domain/budget.ts";
import { compose, withoutFrontMatter } from "../domain/composition.ts";
import { parseGuidance } from "../domain/guidance.ts";
import { KIB, MAX_INSTRUCTIONS_BYTES, MAX_TENANTS } from "../domain/limits.ts";
import { splitRoomName } from "../domain/routing.ts";
import { byteLength } from "../domain/text.ts";
import { runtimeKind } from "../runtimes/index.ts";
import { findClashes } from "./clashes.ts";
import { type Fault, GATEWAY_FILE, guidancePath, oneOf, servicePath, tenantPath } from "./faults.ts";
import type { Deployment, Service, TenantSettings } from "./files.ts";
import { checkSchedules, planCapabilities, roomsOf } from "./plan-records.ts";
import type { TenantPlan } from "./tenant-config.ts";

const ROOM_FOR_A_QUESTION_BYTES = 4 * KIB;

export interface Plan {
  channels: Record<string, ChannelSettings>;
  tenants: TenantPlan[];
}

/** Checks all that spans files, with no network. One fault anywhere refuses the whole. */
export function planDeployment(deployment: Deployment): { plan: Plan } | { faults: Fault[] } {
  const faults: Fault[] = [];
  const tenants = Object.entries(deployment.tenants).flatMap(([name, settings]) => {
    const planned = planTenant(name, settings, deployment);
    faults.push(...roomFaults(name, settings, deployment), ...(Array.isArray(planned) ? planned : []));
    return Array.isArray(planned) ? [] : [planned];
  });
  for (const [name, service] of Object.entries(deployment.services)) faults.push(...serviceFaults(name, service));
  if (tenants.length > MAX_TENANTS) {
    faults.push({
      file: "tenants",
      key: "",
      problem: `The limit is ${MAX_TENANTS} tenants.`,
      fix: "Use a second gateway.",
    });
  }
  const plan = { channels: deployment.channels, tenants };
  faults.push(...findClashes(plan));
  return faults.length > 0 ? { faults } : { plan };
}

function planTenant(name: string, settings: TenantSettings, deployment: Deployment): TenantPlan | Fault[] {
  const { chat, limits, records = null, schedules, allow } = settings;
  const faults: Fault[] = [];
  const refuse = (key: string, problem: string, fix: string) =>
    faults.push({ file: tenantPath(name), key, problem, fix });

  const service = lookUp(deployment.services, chat.service);
  if (!service) {
    refuse(
      "chat.service",
      `There is no service "${chat.service}".`,
      oneOf(Object.keys(deployment.services), `Add ${servicePath(chat.service)}`),
    );
  }
  const shared = lookUp(deployment.runtimes, chat.runtime);
  if (!shared) {
    refuse(
      "chat.runtime",
      `There is no runtime "${chat.runtime}".`,
      oneOf(Object.keys(deployment.runtimes), `Add [runtimes.${chat.runtime}] to ${GATEWAY_FILE}`),
    );
  }
  const guidance = parseGuidance(settings.guidance, name, chat.service);
  if (service && "problem" in guidance) faults.push({ file: guidancePath(name), key: "", ...guidance });
  if (!service || !shared || "problem" in guidance) return faults;

  const kind = runtimeKind(shared);
  const credential = chat.credential ?? ("key" in shared ? shared.key : null) ?? null;
  const runtime = { ...shared, key: undefined, model: chat.model ?? shared.model, credential };
  if (credential === null && kind.needsMember) {
    refuse(
      "chat.credential",
      "The tenant needs an IronClaw member of its own.",
      'Add credential = "env:NAME", naming its token.',
    );
  } else if (credential === null && kind.pricedBy) {
    refuse(
      "chat.credential",
      `The runtime "${chat.runtime}" has no key.`,
      `Add key = "env:NAME" to it in ${GATEWAY_FILE}, or a credential here.`,
    );
  }

  const price = lookUp(deployment.prices, runtime.model) ?? settings.list_price ?? null;
  if (!price && Object.keys(settings.budget.usd).length > 0) {
    refuse(
      "budget.usd",
      `The price of "${runtime.model}" is unknown, so this cap could not hold.`,
      `Add [prices."${runtime.model}"] to ${GATEWAY_FILE}, or cap tokens.`,
    );
  }
  const instructions = compose(service.composition, guidance.text);
  if (
    byteLength(instructions) > MAX_INSTRUCTIONS_BYTES ||
    kind.spareBytes(instructions, "") < ROOM_FOR_A_QUESTION_BYTES
  ) {
    refuse(
      "chat.service",
      `Persona and guidance come to ${byteLength(instructions)} bytes, which leaves no room for a question.`,
      "Shorten them: IronClaw takes 64 KiB with the question, and a model API 256 KiB.",
    );
  }
  const capabilities = planCapabilities(settings, service, refuse);
  checkSchedules(settings, refuse);
  if (faults.length > 0) return faults;
  const budget = withDefaults(settings.budget, price !== null);
  return {
    name,
    rooms: [...new Set(roomsOf(settings).map(([, room]) => room))],
    capabilities,
    records,
    schedules,
    allow,
    service,
    guidance,
    runtime,
    price,
    threadTurns: chat.thread_turns,
    budget,
    limits,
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

function withDefaults({ turns, turns_per_speaker, tokens, usd }: Budget, priced: boolean): Budget {
  return {
    turns: { day: 1000, ...turns },
    turns_per_speaker: { day: 100, ...turns_per_speaker },
    tokens: priced ? tokens : { day: 10_000_000, ...tokens },
    usd: priced ? { day: 50, ...usd } : usd,
  };
}

/** A bot token looks just like a room, so a room is given by its place in the list and not quoted. */
function roomFaults(tenant: string, settings: TenantSettings, { channels }: Deployment): Fault[] {
  const optedIn = Object.keys(settings.allow).map((room): [string, string] => ["allow", room]);
  return [...roomsOf(settings), ...optedIn].flatMap(([key, name]) => {
    const { channel, room } = splitRoomName(name);
    const at = { file: tenantPath(tenant), key };
    const found = lookUp(channels, channel);
    if (!found) {
      const fix = oneOf(Object.keys(channels), `Add [channels.${channel}] to ${GATEWAY_FILE}`);
      return [{ ...at, problem: `There is no channel "${channel}".`, fix }];
    }
    const { pattern, example } = channelKind(found).roomId;
    if (pattern.test(room)) return [];
    return [
      {
        ...at,
        problem: `That is not the id of a room on "${channel}".`,
        fix: `Write it like "${channel}:${example}". /id in the room shows it.`,
      },
    ];
  });
}

/** A name such as "constructor" must not find something on the prototype. */
export function lookUp<Value>(table: Record<string, Value>, name: string): Value | undefined {
  return Object.hasOwn(table, name) ? table[name] : undefined;
}
