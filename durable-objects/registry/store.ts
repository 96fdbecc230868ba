// Reads and writes the Registry's encrypted rows, and puts a tenant's configuration together from them.

import { isDeepStrictEqual } from "node:util";
import { and, asc, eq, gt, type SQL, sql } from "drizzle-orm";
import type { SQLiteColumn, SQLiteTable } from "drizzle-orm/sqlite-core";
import type { ChannelConfig } from "../../shared/channels/index.ts";
import type { Operator } from "../../shared/config/fields.ts";
import type { AlertSettings, Service } from "../../shared/config/files.ts";
import { type TenantConfig, type TenantPlan, withMember } from "../../shared/config/tenant-config.ts";
import type { Restoration } from "../../shared/domain/entry/resolution.ts";
import { DEFAULT_LANGUAGE, type Language, type Wording } from "../../shared/domain/language/words.ts";
import { journalled, UNPROVISIONED } from "../../shared/domain/tenancy/lifecycle.ts";
import { splitRoomName } from "../../shared/domain/tenancy/routing.ts";
import { DEPARTURE } from "../../shared/domain/tenancy/stages.ts";
import type { VenueSettings } from "../../shared/jobs/settings.ts";
import type { Vault } from "../../shared/platform/crypto.ts";
import { NO_MEMBERS, type StoredLifecycle } from "../../shared/protocol/provisioning.ts";
import { type Database, upsert } from "../storage.ts";
import { Outbox } from "./alerts.ts";
import { channels, lifecycles, members, rooms, services, tenants } from "./schema.ts";

const WORDING = "wording ";

type SettingKey = "venues" | "alarms" | `${typeof WORDING}${string}`;

export type TenantRow = typeof tenants.$inferSelect;

/** A plan is stored without its service, which tenants share. `service` is the fingerprint of that. */
export function storedForm(vault: Vault, { chat, ...rest }: TenantPlan, service: string | null) {
  const stored = { ...rest, chat: chat && { ...chat, service: undefined } };
  return { stored, fingerprint: vault.fingerprint([stored, service]) };
}

/** Guidance is most of a plan, and every tenant's would not fit in memory. So it is read again whenever it is used. */
export function withLazyGuidance(plan: TenantPlan, readAgain: () => TenantPlan | undefined): TenantPlan {
  if (!plan.chat) return plan;
  const get = () => {
    const guidance = readAgain()?.chat?.guidance;
    if (!guidance) throw new RangeError("A tenant's guidance is missing");
    return guidance;
  };
  Object.defineProperty(plan.chat, "guidance", { get, enumerable: true });
  return plan;
}

export class Store {
  readonly db: Database;
  readonly kv: SyncKvStorage;
  readonly vault: Vault;
  /** A fingerprint names one content for ever, so this cannot go stale, even after a rollback. */
  readonly #services = new Map<string, Service>();

  constructor(db: Database, kv: SyncKvStorage, vault: Vault) {
    this.db = db;
    this.kv = kv;
    this.vault = vault;
  }

  /** The rows whose ids follow `after`. */
  page<Table extends SQLiteTable & { id: SQLiteColumn }>(table: Table, after: number, limit: number, where?: SQL) {
    const following = and(gt(table.id, after), where);
    const query = this.db.select().from(table).where(following).orderBy(asc(table.id)).limit(limit);
    const items = query.all() as (Table["$inferSelect"] & { id: number })[];
    return { items, next: items[limit - 1]?.id ?? null };
  }

  channel(name: string): ChannelConfig | null {
    const found = this.db.select().from(channels).where(eq(channels.name, name)).get();
    return found ? this.vault.decrypt(`channel ${name}`, found.ciphertext) : null;
  }

  channelNames(): string[] {
    const rows = this.db.select({ name: channels.name }).from(channels).all();
    return rows.map(({ name }) => name);
  }

  tenant(name: string): TenantRow | undefined {
    return this.db.select().from(tenants).where(eq(tenants.name, name)).get();
  }

  plan({ name, ciphertext, service }: TenantRow): TenantPlan {
    const plan = this.vault.decrypt<TenantPlan>(`tenant ${name}`, ciphertext);
    return plan.chat && service ? { ...plan, chat: { ...plan.chat, service: this.#service(service) } } : plan;
  }

  /** For work on all tenants at once, within one transaction. */
  lightPlans(names: string[]): TenantPlan[] {
    return names.flatMap((name) => {
      const read = () => {
        const row = this.tenant(name);
        return row && this.plan(row);
      };
      const plan = read();
      return plan ? [withLazyGuidance(plan, read)] : [];
    });
  }

  venues(): Record<string, VenueSettings> {
    return this.#setting("venues");
  }

  /** Says whether they changed, as `putAlertSettings` does. */
  putVenues(venues: Record<string, VenueSettings>): boolean {
    return this.#putSetting("venues", venues);
  }

  /** Empty if the directory has no file for that language. */
  wording(tag: string): Wording {
    return this.#setting(`${WORDING}${tag}`);
  }

  wordingTags(): string[] {
    return [...this.kv.list({ prefix: WORDING })].map(([key]) => key.slice(WORDING.length));
  }

  /** Says whether it changed. Undefined removes it. */
  putWording(tag: string, wording: Wording | undefined): boolean {
    return wording ? this.#putSetting(`${WORDING}${tag}`, wording) : this.kv.delete(`${WORDING}${tag}`);
  }

  /** For rooms that have no tenant. */
  defaultLanguage(): Language {
    const tag = this.kv.get<string>("language") ?? DEFAULT_LANGUAGE;
    return { tag, wording: this.wording(tag) };
  }

  putDefaultLanguage(tag: string): boolean {
    const differs = tag !== this.defaultLanguage().tag;
    if (differs) this.kv.put("language", tag);
    return differs;
  }

  operator(): Operator | undefined {
    return this.kv.get<Operator>("operator");
  }

  putOperator(operator: Operator | undefined): boolean {
    const differs = JSON.stringify(operator) !== JSON.stringify(this.operator());
    if (differs) operator ? this.kv.put("operator", operator) : this.kv.delete("operator");
    return differs;
  }

  /** Differs after any write. */
  rowsChanged(): number {
    return this.db.get<{ count: number }>(sql`SELECT total_changes() AS count`).count;
  }

  alertSettings(): AlertSettings {
    return this.#setting("alarms");
  }

  putAlertSettings(settings: AlertSettings): boolean {
    const before = this.alertSettings();
    const isChanged = this.#putSetting("alarms", settings);
    if (isChanged) new Outbox(this).follow(before);
    return isChanged;
  }

  get restoration(): Restoration | undefined {
    return this.kv.get<Restoration>("restored");
  }

  configOf(name: string): TenantConfig | null {
    const row = this.tenant(name);
    return row ? this.config(row) : null;
  }

  config(row: TenantRow): TenantConfig {
    const ownRooms = this.db.select().from(rooms).where(eq(rooms.tenant, row.name)).all();
    const bound = ownRooms.map((room) => room.name);
    const used = new Set(bound.map((room) => splitRoomName(room).channel));
    const present = [...used].flatMap((name) => this.channel(name) ?? []);
    const plan = this.plan(row);
    const { lifecycle, members: held } = this.storedLifecycle(row.name);
    // A token never goes to an address other than the one that it was made for.
    const standsIn = plan.chat?.runtime.credential === null && held.serving?.member.url === plan.chat.runtime.url;
    return {
      ...(standsIn && held.serving ? withMember(plan, held.serving.token) : plan),
      activation: lifecycle.activation,
      isActivationDelayed: lifecycle.isDelayed && lifecycle.activation !== null,
      suspension: row.suspension,
      incarnation:
        this.db.select({ after: lifecycles.lastVersion }).from(lifecycles).where(eq(lifecycles.tenant, row.name)).get()
          ?.after ?? 0,
      isLeaving: lifecycle.departed > 0,
      restoration: this.restoration,
      // A joined room is dormant while its channel is away.
      rooms: bound.filter((room) => present.some(({ name }) => name === splitRoomName(room).channel)),
      version: row.version,
      channels: present,
      wording: this.wording(plan.language ?? DEFAULT_LANGUAGE),
      verification: row.verifiedIdentity === null ? null : { identity: row.verifiedIdentity },
    };
  }

  storedLifecycle(name: string): StoredLifecycle {
    const row = this.db.select().from(lifecycles).where(eq(lifecycles.tenant, name)).get();
    const ciphertext = row && this.db.select().from(members).where(eq(members.tenant, name)).get()?.ciphertext;
    return {
      revision: row?.revision ?? 0,
      lifecycle: row ? JSON.parse(row.journal) : UNPROVISIONED,
      members: ciphertext ? this.vault.decrypt(`members ${name}`, ciphertext) : NO_MEMBERS,
    };
  }

  putLifecycle(tenant: string, { revision, lifecycle, members: held }: StoredLifecycle): void {
    upsert(this.db, lifecycles, { tenant }, { revision, journal: journalled(lifecycle) });
    this.db.delete(members).where(eq(members.tenant, tenant)).run();
    if (!held.serving && !held.candidate) return;
    const ciphertext = this.vault.encrypt(`members ${tenant}`, held);
    this.db.insert(members).values({ tenant, ciphertext }).run();
  }

  /** Those whose deprovisioning has begun, or with `wholly`, has ended. */
  departed(wholly: boolean): string[] {
    const departed = sql`journal ->> '$.departed' >= ${wholly ? DEPARTURE.length : 1}`;
    const rows = this.db.select({ tenant: lifecycles.tenant }).from(lifecycles).where(departed).all();
    return rows.map(({ tenant }) => tenant);
  }

  keepLastVersion(name: string): void {
    const lastVersion = (this.tenant(name)?.version ?? 0) + 1;
    this.db.update(lifecycles).set({ lastVersion }).where(eq(lifecycles.tenant, name)).run();
  }

  suspend(name: string, suspension: TenantRow["suspension"]): void {
    this.db.update(tenants).set({ suspension, version: sql`version + 1` }).where(eq(tenants.name, name)).run();
  }

  /** Marks the Tenant object as out of date, so that it is pushed to until it holds the change. */
  touch(name: string): void {
    this.db.update(tenants).set({ version: sql`version + 1` }).where(eq(tenants.name, name)).run();
  }

  #setting<Setting extends object>(key: SettingKey): Setting {
    const ciphertext = this.kv.get<Uint8Array>(key);
    return ciphertext ? this.vault.decrypt(key, ciphertext) : ({} as Setting);
  }

  /** Writes it only if it differs, and says whether it did. */
  #putSetting(key: SettingKey, setting: object): boolean {
    const differs = !isDeepStrictEqual(JSON.parse(JSON.stringify(setting)), this.#setting(key));
    if (differs) this.kv.put(key, this.vault.encrypt(key, setting));
    return differs;
  }

  #service(fingerprint: string): Service {
    const known = this.#services.get(fingerprint);
    if (known) return known;
    const found = this.db.select().from(services).where(eq(services.fingerprint, fingerprint)).get();
    if (!found) throw new RangeError("A tenant's service is missing");
    const service = this.vault.decrypt<Service>(`service ${fingerprint}`, found.ciphertext);
    this.#services.set(fingerprint, service);
    return service;
  }
}
