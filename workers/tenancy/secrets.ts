// The Worker's side of stored secrets: resolves `stored:NAME`, and tells a rotated token from a refused one.

import type { Env, Secrets } from "../../durable-objects/env.ts";
import type { ChannelConfig } from "../../shared/channels/index.ts";
import type { Fault } from "../../shared/config/faults.ts";
import { storedName } from "../../shared/config/fields.ts";
import { fillSlots, firstOfEach, type SecretUse, type Slot } from "../../shared/config/secrets.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import { registry } from "../objects.ts";

const UNTIL_THE_NEW_TOKEN = { kind: "deferred", retryAfterMs: 2 * SECOND_MS } as const;

export function askSecrets<Name extends keyof Secrets>(env: Env, name: Name, ...args: Parameters<Secrets[Name]>) {
  return registry(env).secrets(name, args) as Promise<ReturnType<Secrets[Name]>>;
}

const namesIn = (slots: Slot[]) => [...new Set(slots.flatMap(({ value }) => storedName(value) ?? []))];

/** Puts each stored secret's value in place of its reference. */
export async function resolveStored(env: Env, slots: Slot[]): Promise<{ uses: SecretUse[] } | { faults: Fault[] }> {
  const names = namesIn(slots);
  const values = names.length > 0 ? await askSecrets(env, "values", names) : new Map<string, null>();
  const unset: Fault[] = [];
  const filling: Parameters<typeof fillSlots>[0] = [];
  const uses = slots.map((slot): SecretUse => {
    const { file, key } = slot;
    const name = storedName(slot.value);
    const value = name && values.get(name);
    if (value) filling.push({ slot, name, value });
    else if (name)
      unset.push({ file, key, problem: `stored:${name} is not set.`, fix: `Run \`tollgate secret set ${name}\`.` });
    return { file, key, value: value || slot.value, stored: name };
  });
  const faults = unset.length > 0 ? firstOfEach(unset) : fillSlots(filling);
  return faults.length > 0 ? { faults } : { uses };
}

/** Whoever may choose a secret's URL can read the secret there, so a first use of each takes an admin. */
export async function findRedirected(env: Env, slots: Slot[]): Promise<Fault[]> {
  const stored = slots.filter(({ value }) => storedName(value));
  if (stored.length === 0) return [];
  const known = await askSecrets(env, "destinations", namesIn(stored));
  return firstOfEach(
    stored
      .filter(({ value, destination }) => !known.get(storedName(value) ?? "")?.has(destination))
      .map(({ file, key, value, destination }) => ({
        file,
        key,
        problem: `${value} is not yet used ${destination ? `with ${destination}` : "in this way"}.`,
        fix: "Apply this once with an admin token.",
      })),
  );
}

/** A refused credential is final, unless it has been replaced since the task was given, or is about to be. */
export async function retryIfTokenRotated<Result extends { kind: string; cause?: string }>(
  env: Env,
  channel: ChannelConfig,
  result: Result,
): Promise<Result | typeof UNTIL_THE_NEW_TOKEN> {
  const isOfCredential = result.cause === "channel-credential" || result.cause === "credential";
  return isOfCredential && (await askSecrets(env, "isChanging", channel)) ? UNTIL_THE_NEW_TOKEN : result;
}
