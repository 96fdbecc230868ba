// Sets, replaces and removes stored secrets, and swaps them into the configuration that uses them.

import { asc, eq } from "drizzle-orm";
import type { OverlapsEnded, SecretChange, StoredSecrets } from "../../shared/api/secret-routes.ts";
import type { Applied } from "../../shared/api/views.ts";
import { type ChannelConfig, channelKind } from "../../shared/channels/index.ts";
import { findClashes } from "../../shared/config/clashes.ts";
import { type Fault, GATEWAY_FILE, tenantPath } from "../../shared/config/faults.ts";
import type { Plan } from "../../shared/config/plan.ts";
import {
  checksFor,
  fillSlots,
  firstOfEach,
  placeName,
  type SecretCheck,
  type SecretUse,
  type SlotLocation,
  slotsOf,
} from "../../shared/config/secrets.ts";
import { memberRuntimeOf } from "../../shared/config/tenant-config.ts";
import { stillGood, USUAL_OVERLAP_MS } from "../../shared/domain/tenancy/secret-overlap.ts";
import { DAY_MS } from "../../shared/domain/util/limits.ts";
import { upsert } from "../storage.ts";
import { apply } from "./applying.ts";
import { type Offer, SecretHistory, withOverlaps } from "./replaced-secrets.ts";
import { storedSecrets, tenants } from "./schema.ts";
import type { Store } from "./store.ts";

/** No secret is empty. */
const MINTED = "";

type Swapped = Omit<Applied, "removed">;
type Refusable<Result> = Result | { faults: Fault[] };

/** What the services must agree to before a value is set. */
interface Trial {
  /** Names what was tried, so that a verdict is not taken for a configuration that has changed since. */
  basis: string;
  channels: ChannelConfig[];
  checks: SecretCheck[];
}

interface Draft {
  /** Of the tenants, only those that use the value. */
  offer: Offer;
  trial: Trial;
  history: SecretHistory;
  filled: SlotLocation[];
  /** The fingerprint of every secret that would be in use. */
  inUse: ReadonlySet<string>;
}

/** Stored secrets, and what follows when any secret is replaced. Each call finds every fault before its first write. */
export class Secrets {
  readonly #store: Store;

  constructor(store: Store) {
    this.#store = store;
  }

  list(): StoredSecrets {
    const { name } = storedSecrets;
    const rows = this.#store.db.select({ name }).from(storedSecrets).orderBy(asc(name)).all();
    return { names: rows.map((row) => row.name), revision: this.#revision() };
  }

  values(names: string[]): Map<string, string | null> {
    return new Map(names.map((name) => [name, this.#value(name)]));
  }

  /** Where each of these stored secrets goes at present. */
  destinations(names: string[]): Map<string, Set<string>> {
    const slots = Map.groupBy(slotsOf(planOf(this.#held())), ({ value }) => value);
    const of = (name: string) => new Set(slots.get(this.#value(name) ?? "")?.map(({ destination }) => destination));
    return new Map(names.map((name) => [name, of(name)]));
  }

  /** Runs an apply, unless it would bring a retired secret back, and retires those that it replaces. */
  guard<Done extends Swapped>(
    offer: Offer,
    uses: SecretUse[],
    swapIn: (offer: Offer) => Refusable<Done>,
  ): Refusable<Done> {
    const history = new SecretHistory(this.#store);
    const wanted = [...uses, ...mintedMembers(offer)].map(({ value, ...use }) => ({
      ...use,
      fingerprint: this.#fingerprint(value),
    }));
    const current = this.values([...new Set(uses.flatMap(({ stored }) => stored ?? []))]);
    const overtaken = uses.flatMap(({ file, key, stored, value }) =>
      stored === null || current.get(stored) === value
        ? []
        : [{ file, key, problem: `stored:${stored} changed during this apply.`, fix: "Apply again." }],
    );
    const faults = firstOfEach(overtaken.length > 0 ? overtaken : history.refusals(wanted));
    if (faults.length > 0) return { faults };

    const inUse = new Set([this.#fingerprint(MINTED), ...wanted.map(({ fingerprint }) => fingerprint)]);
    // What the first apply after a restore replaces was replaced on the old gateway, perhaps because it had leaked.
    const { kv, restoration } = this.#store;
    const isCatchingUp =
      restoration && Date.now() < restoration.restoredAtMs + DAY_MS && kv.get("caught-up") !== restoration.backup;
    const applied = this.#overlapping(offer, isCatchingUp ? 0 : USUAL_OVERLAP_MS, inUse, swapIn);
    if ("faults" in applied) return applied;
    history.record(wanted, inUse);
    if (isCatchingUp) kv.put("caught-up", restoration.backup);
    return applied;
  }

  trial(name: string, value: string): Refusable<Trial> {
    const draft = this.#draft(name, value);
    return "faults" in draft ? draft : draft.trial;
  }

  /** `identified` are the trial's channels, as their services now describe them. */
  set(
    name: string,
    value: string,
    { basis, identified, overlapMs }: { basis: string; identified: ChannelConfig[]; overlapMs: number },
  ): Refusable<SecretChange> {
    const draft = this.#draft(name, value);
    if ("faults" in draft) return draft;
    const { offer, trial, history, filled, inUse } = draft;
    if (trial.basis !== basis) {
      const problem = "The configuration changed while the value was being checked.";
      return { faults: [{ file: `stored:${name}`, key: "", problem, fix: "Set it again." }] };
    }
    const places = [...new Set(filled.map(placeName))];
    const bots = offer.channels
      .filter(({ settings }) => channelKind(settings).botWebhook)
      .map((channel) => channel.name)
      .filter((bot) => filled.some(({ key }) => key.startsWith(`channels.${bot}.`)));
    if (this.#value(name) === value) return { changed: [], places, bots, warnings: [] };

    const newest = offer.channels.map((held) => identified.find((each) => each.name === held.name) ?? held);
    const applied = this.#overlapping({ ...offer, channels: newest }, overlapMs, inUse, (next) => this.#swapIn(next));
    if ("faults" in applied) return applied;
    const fingerprint = this.#fingerprint(value);
    history.record(
      history.naming(name).map((row) => ({ ...row, fingerprint })),
      inUse,
    );
    const ciphertext = this.#store.vault.encrypt(`secret ${name}`, value);
    upsert(this.#store.db, storedSecrets, { name }, { ciphertext });
    this.#revise();
    return { changed: applied.changed, places, bots, warnings: applied.warnings };
  }

  /** Removes it unless it is in use. Gives the places that use it, or null if there is no such secret. */
  remove(name: string): string[] | null {
    if (this.#value(name) === null) return null;
    const history = new SecretHistory(this.#store);
    const users = slotsOf(planOf(this.#held())).filter((slot) => history.at(slot)?.stored === name);
    if (users.length > 0) return [...new Set(users.map(placeName))];
    this.#store.db.delete(storedSecrets).where(eq(storedSecrets.name, name)).run();
    this.#revise();
    return [];
  }

  reinstate(id: string): boolean {
    const wasRetired = new SecretHistory(this.#store).reinstate(id);
    if (wasRetired) this.#revise();
    return wasRetired;
  }

  /** `only` is such as `channels.api`. Null if the gateway has nothing of that name. */
  endOverlaps(only: string | null): Refusable<OverlapsEnded> | null {
    const offer = { ...this.#gateway(), tenants: [] };
    const holders = [
      ...offer.channels.map((channel) => [`channels.${channel.name}`, channel] as const),
      ...Object.entries(offer.venues).map(([name, venue]) => [`venues.${name}`, venue] as const),
    ].filter(([name]) => only === null || name === only);
    if (only !== null && holders.length === 0) return null;
    const ended = holders.filter(([, holder]) => stillGood(holder, Date.now()).length > 0).map(([name]) => name);
    for (const [, holder] of holders) holder.former = undefined;
    const applied = this.#swapIn(offer);
    return "faults" in applied ? applied : { ended, changed: applied.changed };
  }

  /** For a service that kills the old token as it makes the new one. False if there is no such channel. */
  expectToken(channel: string, untilMs: number): boolean {
    if (!this.#store.channel(channel)) return false;
    this.#store.kv.put(`token-expected ${channel}`, untilMs);
    return true;
  }

  /** Whether a refusal of this channel's credential says nothing about the one that it has, or is about to have. */
  isChanging({ name, settings }: ChannelConfig): boolean {
    const held = this.#store.channel(name);
    const isReplaced = held !== null && JSON.stringify(held.settings) !== JSON.stringify(settings);
    return isReplaced || Date.now() < (this.#store.kv.get<number>(`token-expected ${name}`) ?? 0);
  }

  /** All that the Registry holds, as it would be with this value. Nothing is written. */
  #draft(name: string, value: string): Refusable<Draft> {
    const history = new SecretHistory(this.#store);
    const held = this.#held();
    const plan = planOf(held);
    const filled = slotsOf(plan).filter((slot) => history.at(slot)?.stored === name);
    const retired = { file: `stored:${name}`, key: "", fingerprint: this.#fingerprint(value) };
    const invalid = [
      ...(this.#value(name) === value ? [] : history.refusal(retired)),
      ...fillSlots(filled.map((slot) => ({ slot, name, value }))),
    ];
    const faults = invalid.length > 0 ? invalid : findClashes(plan);
    if (faults.length > 0) return { faults };

    const files = new Set(filled.map(({ file }) => file));
    const offer = { ...held, tenants: held.tenants.filter((tenant) => files.has(tenantPath(tenant.name))) };
    // No service can vouch for a webhook's secret, and one that has leaked must not wait for a service to be up.
    const signsIn = ({ name: channel }: ChannelConfig) =>
      filled.some(
        ({ file, key }) =>
          file === GATEWAY_FILE &&
          key.startsWith(`channels.${channel}.`) &&
          key !== `channels.${channel}.webhook_secret`,
      );
    const tried = { channels: held.channels.filter(signsIn), checks: checksFor(offer.tenants, value) };
    const trial: Trial = { ...tried, basis: this.#store.vault.fingerprint(tried) };
    const inUse = new Set(slotsOf(plan).map((slot) => this.#fingerprint(slot.value)));
    return { offer, trial, history, filled, inUse: inUse.add(retired.fingerprint) };
  }

  #overlapping<Done extends Swapped>(
    given: Offer,
    overlapMs: number,
    inUse: ReadonlySet<string>,
    swapIn: (offer: Offer) => Refusable<Done>,
  ): Refusable<Done> {
    const isInUse = (secret: string) => inUse.has(this.#fingerprint(secret));
    const { offer, warnings } = withOverlaps(this.#store, given, overlapMs, isInUse);
    const applied = swapIn(offer);
    return "faults" in applied ? applied : { ...applied, warnings: [...applied.warnings, ...warnings] };
  }

  /** The tenants that it leaves out stay as they are. Its warnings would be about a directory, and there is none. */
  #swapIn({ channels: offered, ...plan }: Offer): Refusable<Swapped> {
    const applied = apply(this.#store, offered, plan, false);
    return "faults" in applied ? applied : { ...applied, warnings: [] };
  }

  #held(): Offer {
    const rows = this.#store.db.select({ name: tenants.name }).from(tenants).orderBy(asc(tenants.id)).all();
    return { ...this.#gateway(), tenants: this.#store.lightPlans(rows.map(({ name }) => name)) };
  }

  #gateway(): Omit<Offer, "tenants"> {
    const store = this.#store;
    const channels = store.channelNames().flatMap((name) => store.channel(name) ?? []);
    const languages = Object.fromEntries(store.wordingTags().map((tag) => [tag, store.wording(tag)]));
    const defaultLanguage = store.defaultLanguage().tag;
    return {
      channels,
      venues: store.venues(),
      alarms: store.alertSettings(),
      languages,
      defaultLanguage,
      operator: store.operator(),
    };
  }

  #value(name: string): string | null {
    const found = this.#store.db.select().from(storedSecrets).where(eq(storedSecrets.name, name)).get();
    return found ? this.#store.vault.decrypt(`secret ${name}`, found.ciphertext) : null;
  }

  /** A signing secret is the same key with or without its prefix. */
  #fingerprint(value: string): string {
    return this.#store.vault.fingerprint(["secret", value.replace(/^whsec_/, "")]);
  }

  #revision(): number {
    return this.#store.kv.get<number>("secrets-revision") ?? 0;
  }

  #revise(): void {
    this.#store.kv.put("secrets-revision", this.#revision() + 1);
  }
}

/** Leaving `credential` out asks for a minted member, which replaces the configured one as another token would. */
function mintedMembers({ tenants: plans }: Offer): SecretUse[] {
  return plans
    .filter((plan) => memberRuntimeOf(plan)?.credential === null)
    .map(({ name }) => ({ file: tenantPath(name), key: "chat.credential", value: MINTED, stored: null }));
}

function planOf({ channels: configs, ...rest }: Offer): Plan {
  return { ...rest, channels: Object.fromEntries(configs.map(({ name, settings }) => [name, settings])) };
}
