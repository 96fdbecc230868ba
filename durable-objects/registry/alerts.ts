// Keeps every tenant's alert states and figures, and queues the alerts that are new.

import { isDeepStrictEqual } from "node:util";
import { and, desc, eq, inArray, lt, notInArray, sql } from "drizzle-orm";
import type { GatewayAlarm } from "../../shared/api/views.ts";
import { type AlertState, type GatewayCause, isNews, LAPSES_AFTER_MS } from "../../shared/domain/operations/alerts.ts";
import type { Readings } from "../../shared/domain/operations/metrics.ts";
import { REMEDIES } from "../../shared/domain/operations/remedies.ts";
import { isoTime } from "../../shared/domain/util/time.ts";
import { upsert } from "../storage.ts";
import type { Inspection } from "../tenant/operations/health.ts";
import { Outbox } from "./outbox.ts";
import { alertStates, figures, tenants } from "./schema.ts";
import type { Store } from "./store.ts";

/** A tenant's name has no dot. */
const isOfTenant = sql`instr(${alertStates.about}, '.') = 0`;

/** What the watchdog last saw of every tenant, so that neither alerts nor metrics need to ask them all. */
export class AlertStore {
  readonly #store: Store;
  readonly #outbox: Outbox;

  constructor(store: Store) {
    this.#store = store;
    this.#outbox = new Outbox(store);
  }

  /** Writes only what differs. A tenant that did not answer was not inspected. */
  record(visits: { tenant: string; inspection: Inspection | null }[]): void {
    const { db } = this.#store;
    for (const { tenant, inspection } of visits) {
      if (!inspection) {
        this.raise("tenant-unreachable", tenant, "journal");
        continue;
      }
      const held = this.#statesOf(tenant);
      const gone = held.filter(({ cause }) => !inspection.alertStates.some((seen) => seen.cause === cause));
      for (const seen of [...inspection.alertStates, ...gone.map((before) => ({ ...before, stands: false }))])
        this.#see(tenant, seen, held);
      const before = db.select().from(figures).where(eq(figures.tenant, tenant)).get()?.figures;
      if (!isDeepStrictEqual(before, inspection.figures))
        upsert(db, figures, { tenant }, { figures: inspection.figures });
    }
  }

  raise(cause: GatewayCause, about: string, subject: string): void {
    this.#see(about, { cause, subject, lastAtMs: Date.now(), stands: true }, this.#statesOf(about));
  }

  /** Forgets tenants that are gone, and clears the alerts of channels and venues that have lapsed. */
  tidy(): void {
    const { db } = this.#store;
    const names = db.select({ name: tenants.name }).from(tenants);
    db.delete(figures).where(notInArray(figures.tenant, names)).run();
    db.delete(alertStates)
      .where(and(isOfTenant, notInArray(alertStates.about, names)))
      .run();
    db.delete(alertStates)
      .where(and(sql`NOT ${isOfTenant}`, lt(alertStates.lastAtMs, Date.now() - LAPSES_AFTER_MS)))
      .run();
  }

  gatewayAlerts(): GatewayAlarm[] {
    const rows = this.#store.db
      .select()
      .from(alertStates)
      .where(sql`NOT ${isOfTenant}`)
      .orderBy(desc(alertStates.lastAtMs))
      .all();
    return rows.map(({ about, cause, subject, lastAtMs }) => ({
      about,
      cause,
      subject,
      last_at: isoTime(lastAtMs),
      fix: REMEDIES[cause],
    }));
  }

  readings(): Readings {
    const { db } = this.#store;
    const { about, cause, stands } = alertStates;
    return {
      tenants: db.select().from(figures).all(),
      standing: db.select({ about, cause }).from(alertStates).where(eq(stands, true)).all(),
      unsent: this.#outbox.countUnsent(),
    };
  }

  /** Null if there is none, or if the gateway must not be called well: most tenants are stuck, or its alerts are. */
  heartbeatUrl(): string | null {
    const { db } = this.#store;
    const { heartbeat_url } = this.#store.alertSettings();
    if (!heartbeat_url || this.#outbox.isStuck()) return null;
    const stuck = db
      .selectDistinct({ about: alertStates.about })
      .from(alertStates)
      .where(and(eq(alertStates.stands, true), inArray(alertStates.cause, ["stalled", "tenant-unreachable"])))
      .all().length;
    const isMost = stuck > 0 && 2 * stuck > db.select({ id: tenants.id }).from(tenants).all().length;
    return isMost ? null : heartbeat_url;
  }

  takeBatches() {
    return this.#outbox.take();
  }

  noteAttempt(...attempt: Parameters<Outbox["note"]>): void {
    this.#outbox.note(...attempt);
  }

  #statesOf(about: string): AlertState[] {
    const rows = this.#store.db.select().from(alertStates).where(eq(alertStates.about, about)).all();
    return rows.map(({ about: _, ...state }) => state);
  }

  #see(about: string, seen: AlertState, held: AlertState[]): void {
    const before = held.find(({ cause }) => cause === seen.cause);
    if (isDeepStrictEqual(before, seen)) return;
    if (isNews(before, seen)) this.#outbox.add(about, seen);
    const { cause, ...state } = seen;
    upsert(this.#store.db, alertStates, { about, cause }, state);
  }
}
