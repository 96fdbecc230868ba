// Finds a webhook's channel and tenant without asking the Registry each time, and recovers from a stale answer.

import type { Env } from "../../durable-objects/env.ts";
import type { ChannelConfig } from "../../shared/channels/index.ts";
import { ENGLISH, type Words, wordsIn } from "../../shared/domain/language/words.ts";
import type { ServerToken } from "../../shared/domain/tenancy/ask-tokens.ts";
import type { Route } from "../../shared/domain/tenancy/routing.ts";
import { MINUTE_MS, SECOND_MS } from "../../shared/domain/util/limits.ts";
import type { VenueSettings } from "../../shared/jobs/settings.ts";
import { orTimeout } from "../../shared/platform/timing.ts";
import { registry, tenantObject } from "../objects.ts";

const MOST_CACHED = 50_000;

/** How old an answer may be: `usual` for any request, and `doubted` after it has been shown up. */
const MAX_AGE_MS = { usual: MINUTE_MS, doubted: SECOND_MS };
export const TRUST = ["usual", "doubted"] as const;
export type Trust = keyof typeof MAX_AGE_MS;

/** Holds values and never promises: one request cannot wait on another's I/O. */
class Cache<Value> {
  readonly #held = new Map<string, { value: Value; fetchedAtMs: number; askedAtMs: number }>();
  #clearings = 0;

  async get(key: string, trust: Trust, fetchValue: () => Promise<Value>): Promise<Value> {
    const nowMs = Date.now();
    const held = this.#held.get(key);
    if (held && nowMs - held.fetchedAtMs < MAX_AGE_MS.usual) {
      if (nowMs - held.askedAtMs < MAX_AGE_MS[trust]) return held.value;
      // Marked before the wait, so that a flood of forged requests asks the Registry once a second.
      held.askedAtMs = nowMs;
    }
    const clearings = this.#clearings;
    const value = await fetchValue();
    // It may be from before the change that cleared the cache, and would keep a replaced secret alive.
    if (clearings !== this.#clearings) return value;
    if (this.#held.size >= MOST_CACHED) this.clear();
    this.#held.set(key, { value, fetchedAtMs: nowMs, askedAtMs: nowMs });
    return value;
  }

  /** Never gives an older answer than `doubted` allows, even while a newer one is on its way. */
  getRecent(key: string, fetchValue: () => Promise<Value>): Promise<Value> {
    if (Date.now() - (this.#held.get(key)?.fetchedAtMs ?? 0) >= MAX_AGE_MS.doubted) this.forget(key);
    return this.get(key, "usual", fetchValue);
  }

  forget(key: string): void {
    this.#held.delete(key);
  }

  clear(): void {
    this.#clearings++;
    this.#held.clear();
  }
}

/** This isolate's view of the Registry, which would otherwise be in the path of every message. */
export class RouteCache {
  readonly #env: Env;
  readonly #names = new Cache<Set<string>>();
  readonly #channels = new Cache<ChannelConfig | null>();
  readonly #routes = new Cache<Route>();
  readonly #soleTenants = new Cache<string | null>();
  readonly #venues = new Cache<Map<string, VenueSettings>>();
  readonly #words = new Cache<Words>();
  readonly #tokens = new Cache<ServerToken | null>();

  static readonly #ofIsolate = new WeakMap<Env, RouteCache>();

  static of(env: Env): RouteCache {
    const cache = RouteCache.#ofIsolate.get(env) ?? new RouteCache(env);
    RouteCache.#ofIsolate.set(env, cache);
    return cache;
  }

  private constructor(env: Env) {
    this.#env = env;
  }

  async channel(name: string, trust: Trust): Promise<ChannelConfig | null> {
    // Anybody can make up a name, so names are checked against one list and not looked up one by one.
    const names = (trusted: Trust) =>
      this.#names.get("", trusted, async () => new Set(await registry(this.#env).channelNames()));
    if (!(await names("usual")).has(name) && !(await names("doubted")).has(name)) return null;
    return this.#channels.get(name, trust, () => registry(this.#env).channel(name));
  }

  async route(room: string, trust: Trust): Promise<Route> {
    const route = await this.#routes.get(room, trust, () => registry(this.#env).route(room));
    return route.state === "bound" || trust === "doubted" ? route : this.route(room, "doubted");
  }

  soleTenant(channel: string, trust: Trust): Promise<string | null> {
    return this.#soleTenants.get(channel, trust, () => registry(this.#env).tenantOn(channel));
  }

  /** So a revocation holds everywhere within a second. */
  serverToken(hash: string): Promise<ServerToken | null> {
    return this.#tokens.getRecent(hash, () => registry(this.#env).serverToken(hash));
  }

  venues(trust: Trust): Promise<Map<string, VenueSettings>> {
    return this.#venues.get("", trust, async () => new Map(Object.entries(await registry(this.#env).venues())));
  }

  /** For rooms that have no tenant. English is better than silence while the Registry cannot be asked. */
  words(): Promise<Words> {
    const asked = this.#words.get("", "usual", async () => wordsIn(await registry(this.#env).defaultLanguage()));
    return orTimeout(SECOND_MS, asked, ENGLISH).catch(() => ENGLISH);
  }

  async move(from: string, to: string): Promise<void> {
    await registry(this.#env).move(from, to);
    this.forgetRoute(to);
  }

  forgetRoute(room: string): void {
    this.#routes.forget(room);
  }

  forgetAll(): void {
    for (const cache of [this.#names, this.#channels, this.#routes, this.#soleTenants, this.#venues, this.#words])
      cache.clear();
    this.#tokens.clear();
  }
}

/**
 * Hands a webhook to its room's tenant, unless the room's former tenant already took `act`. A tenant that disowns the
 * room, or no route at all, shows that the cache may be stale, so it is tried once more on a fresh route.
 */
export async function admitByRoute<Admitted>(
  env: Env,
  act: string,
  routeOf: (trust: Trust) => Promise<Route | null>,
  admit: (
    tenant: ReturnType<typeof tenantObject>,
    route: { tenant: string; room: string },
  ) => Promise<Admitted | "not-mine">,
): Promise<Admitted | "duplicate" | "unbound" | "unsettled" | "not-mine"> {
  for (const trust of TRUST) {
    const route = await routeOf(trust);
    if (!route) continue;
    if (route.state === "unsettled") return route.state;
    if (route.former && (await tenantObject(env, route.former).hasAdmitted(act))) return "duplicate";
    if (route.state === "unbound") return route.state;
    const admitted = await admit(tenantObject(env, route.tenant), route);
    if (admitted !== "not-mine") return admitted;
  }
  return "not-mine";
}
