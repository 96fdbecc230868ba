import { index, integer, primaryKey, sqliteTable, text, uniqueIndex } from "drizzle-orm/sqlite-core";
import type { Suspension } from "../../shared/config/tenant-config.ts";
import type { RedeliveryMark } from "../../shared/domain/forge/redelivery.ts";
import type { AlertCause, Destination } from "../../shared/domain/operations/alerts.ts";
import type { Figures } from "../../shared/domain/operations/metrics.ts";
import type { Scope } from "../../shared/domain/tenancy/access.ts";
import type { TokenBudget } from "../../shared/domain/tenancy/ask-tokens.ts";
import type { RetiredToken } from "../../shared/domain/tenancy/lifecycle.ts";
import { bytes } from "../storage.ts";

export const channels = sqliteTable("channels", {
  name: text().primaryKey(),
  fingerprint: text().notNull(),
  ciphertext: bytes("sealed").notNull(),
});

/** For each channel whose forge keeps a log of its deliveries. */
export const redeliveries = sqliteTable("redeliveries", {
  id: integer().primaryKey(),
  channel: text().notNull().unique(),
  isChannelWide: integer({ mode: "boolean" }).notNull(),
  mark: text({ mode: "json" }).$type<RedeliveryMark>().notNull(),
});

/** Kept once for all the tenants that use it, under the fingerprint of its content. */
export const services = sqliteTable("services", {
  fingerprint: text().primaryKey(),
  ciphertext: bytes("sealed").notNull(),
});

export const tenants = sqliteTable("tenants", {
  id: integer().primaryKey(),
  name: text().notNull().unique(),
  /** Of the plan alone. */
  fingerprint: text().notNull(),
  service: text(),
  /** Rises with every change to what the Tenant object should hold. */
  version: integer().notNull(),
  heldVersion: integer().notNull(),
  /** No activation has looked at this plan. It may be held all the same, since a /join or an unbind pushes it. */
  awaitsActivation: integer({ mode: "boolean" }).notNull(),
  verifiedIdentity: text(),
  suspension: text().$type<Suspension>(),
  ciphertext: bytes("sealed").notNull(),
});

/** Plans that an apply has sent ahead, and has not swapped in yet. */
export const stagedPlans = sqliteTable("staged_plans", {
  id: integer().primaryKey(),
  fingerprint: text().notNull().unique(),
  atMs: integer().notNull(),
  ciphertext: bytes("sealed").notNull(),
});

export const rooms = sqliteTable(
  "rooms",
  {
    name: text().primaryKey(),
    tenant: text(),
    /** Bound by an invitation, so the directory does not list it. */
    joined: integer({ mode: "boolean" }).notNull(),
    /** The former tenant, until it has been told. Nobody is routed here before that. */
    releasing: text(),
    former: text(),
    releasedAtMs: integer(),
  },
  ({ tenant, releasing }) => [index("rooms_of_tenant").on(tenant), index("rooms_being_released").on(releasing)],
);

/** Chats that the channel has given a new id. `origin` is the room's name in `rooms`. */
export const moves = sqliteTable("moves", { name: text().primaryKey(), origin: text().notNull() });

/** The rooms with no tenant that have been told so in the last day. A stranger's id is not kept, only its fingerprint. */
export const greetings = sqliteTable(
  "greetings",
  { room: text().primaryKey(), channel: text().notNull(), atMs: integer().notNull() },
  ({ channel, atMs }) => [index("greetings_of_channel").on(channel, atMs), index("greetings_by_age").on(atMs)],
);

export const invitations = sqliteTable("invitations", {
  fingerprint: text().primaryKey(),
  tenant: text().notNull(),
  expiresAtMs: integer().notNull(),
});

/** A row outlives its tenant, which is how a stale directory is kept from bringing that back. */
export const lifecycles = sqliteTable("lifecycles", {
  tenant: text().primaryKey(),
  revision: integer().notNull(),
  journal: text().notNull(),
  /** A later tenant of this name counts on from here, so that no late push to the old one can reach it. */
  lastVersion: integer().notNull().default(0),
});

export const members = sqliteTable("members", { tenant: text().primaryKey(), ciphertext: bytes("sealed").notNull() });

export const retiredTokens = sqliteTable(
  "residuals",
  {
    id: integer().primaryKey(),
    member: text().notNull().unique(),
    tenant: text().notNull(),
    state: text({ mode: "json" }).$type<RetiredToken>().notNull(),
  },
  ({ tenant }) => [index("residuals_of_tenant").on(tenant)],
);

/** What a probe needs, for as long as its entry may still work. */
export const retiredTokenCopies = sqliteTable("residual_tokens", {
  id: integer().primaryKey(),
  ciphertext: bytes("sealed").notNull(),
});

/** What `stored:NAME` refers to. */
export const storedSecrets = sqliteTable("stored_secrets", {
  name: text().primaryKey(),
  ciphertext: bytes("sealed").notNull(),
});

/** The secret that each key of the directory had last, and the stored secret that it came from. */
export const secretPlaces = sqliteTable(
  "secret_places",
  { file: text().notNull(), key: text().notNull(), fingerprint: text().notNull(), stored: text() },
  ({ file, key }) => [primaryKey({ columns: [file, key] })],
);

export const retiredSecrets = sqliteTable("retired_secrets", {
  fingerprint: text().primaryKey(),
  atMs: integer().notNull(),
});

export const apiTokens = sqliteTable("api_tokens", {
  /** Never used twice, since the audit log names a token by it. */
  id: integer().primaryKey({ autoIncrement: true }),
  hash: text().notNull().unique(),
  name: text().notNull(),
  scope: text().$type<Scope>().notNull(),
  tenant: text(),
  createdAtMs: integer().notNull(),
  expiresAtMs: integer(),
  budget: text({ mode: "json" }).$type<TokenBudget>(),
});

export const audit = sqliteTable(
  "audit",
  {
    id: integer().primaryKey(),
    atMs: integer().notNull(),
    actor: text().notNull(),
    action: text().notNull(),
    tenant: text(),
    detail: text({ mode: "json" }).$type<Record<string, unknown>>().notNull(),
    status: integer(),
  },
  ({ tenant }) => [index("audit_of_tenant").on(tenant)],
);

export const figures = sqliteTable("figures", {
  tenant: text().primaryKey(),
  figures: text({ mode: "json" }).$type<Figures>().notNull(),
});

const alertColumns = () => ({
  about: text().notNull(),
  cause: text().$type<AlertCause>().notNull(),
  subject: text().notNull(),
});

export const alertStates = sqliteTable(
  "sightings",
  { ...alertColumns(), lastAtMs: integer().notNull(), stands: integer({ mode: "boolean" }).notNull() },
  ({ about, cause }) => [primaryKey({ columns: [about, cause] })],
);

/** The index bounds it, however long a destination is down. */
export const unsentAlerts = sqliteTable(
  "unsent_alarms",
  {
    id: integer().primaryKey(),
    destination: text().$type<Destination>().notNull(),
    ...alertColumns(),
    atMs: integer().notNull(),
  },
  ({ destination, about, cause }) => [uniqueIndex("unsent_once").on(destination, about, cause)],
);

/** What a deprovisioned tenant had spent. It is only counts. */
export const finalUsage = sqliteTable(
  "final_usage",
  {
    tenant: text().notNull(),
    incarnation: integer().notNull(),
    day: integer().notNull(),
    quarters: text().notNull(),
    leftAtMs: integer().notNull(),
  },
  ({ tenant, incarnation, day }) => [
    primaryKey({ columns: [tenant, incarnation, day] }),
    index("final_usage_by_day").on(day),
  ],
);
