// Keeps every tenant's alert states and figures, queues the alerts that are new, and batches them for each
// destination.

import { isDeepStrictEqual } from "node:util";
import { and, asc, count, desc, eq, inArray, lt, lte, notInArray, sql } from "drizzle-orm";
import type { GatewayAlarm } from "../../shared/api/views.ts";
import type { ChannelConfig } from "../../shared/channels/index.ts";
import type { AlertSettings } from "../../shared/config/files.ts";
import {
  type AlertBatch,
  type AlertState,
  BATCH_GAP_MS,
  CAUSES_A_BATCH,
  type Destination,
  type GatewayCause,
  isNews,
  LAPSES_AFTER_MS,
  REMEDIES,
} from "../../shared/domain/operations/alerts.ts";
import type { Readings } from "../../shared/domain/operations/metrics.ts";
import { splitRoomName } from "../../shared/domain/tenancy/routing.ts";
import { MINUTE_MS, SECOND_MS } from "../../shared/domain/util/limits.ts";
import { backoffMs } from "../../shared/domain/util/retry.ts";
import { isoTime } from "../../shared/domain/util/time.ts";
import { upsert } from "../storage.ts";
import type { Inspection } from "../tenant/operations/health.ts";
import { route } from "./routes.ts";
import { alertStates, figures, tenants, unsentAlerts } from "./schema.ts";
import type { Store } from "./store.ts";

const DESTINATIONS: Destination[] = ["room", "webhook"];
const ALERTS_A_BATCH = 2000;
/** Longer than an attempt, so that two runs of the cron never send at once. */
const ATTEMPT_MS = 45 * SECOND_MS;
const STUCK_AFTER_MS = 15 * MINUTE_MS;

type Target =
  | { destination: "room"; channel: ChannelConfig; room: string }
  | { destination: "webhook"; url: string; secret: string };
export type Dispatch = Target & { bulletin: AlertBatch };

/** A destination has one batch under way at most, and a time before which it is left alone. */
interface DestinationState {
  bulletin: AlertBatch | null;
  dueAtMs: number;
}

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

/** Alerts on their way out. Each destination has its own copy, so one that is down does not hold up the other. */
export class Outbox {
  readonly #store: Store;

  constructor(store: Store) {
    this.#store = store;
  }

  add(about: string, state: AlertState): void {
    const settings = this.#store.alertSettings();
    for (const destination of DESTINATIONS) if (addressOf(destination, settings)) this.#add(destination, about, state);
  }

  /** A new destination is told what stands. One that has moved is still owed its batch. */
  follow(before: AlertSettings): void {
    const { db } = this.#store;
    for (const destination of DESTINATIONS) {
      const [was, is] = [addressOf(destination, before), addressOf(destination, this.#store.alertSettings())];
      if (was === is) continue;
      const { bulletin } = this.#line(destination);
      this.#put(destination, { bulletin: is && bulletin ? { ...bulletin, slot: null } : null, dueAtMs: 0 });
      if (!is) db.delete(unsentAlerts).where(eq(unsentAlerts.destination, destination)).run();
      if (was) continue;
      for (const row of db.select().from(alertStates).where(eq(alertStates.stands, true)).all())
        this.#add(destination, row.about, row);
    }
  }

  /** Each attempt is committed before it is made, so one that is cut off is known to be in doubt. */
  take(): Dispatch[] {
    const nowMs = Date.now();
    return DESTINATIONS.flatMap((destination) => {
      const line = this.#line(destination);
      const held = nowMs >= line.dueAtMs && (line.bulletin ?? this.#gather(destination));
      if (!held) return [];
      const bulletin = { ...held, attempts: held.attempts + 1 };
      // Every doubtful attempt to open a slot may leave a placeholder, so they grow rarer.
      const waitMs = backoffMs(held.attempts, STUCK_AFTER_MS, ATTEMPT_MS);
      this.#put(destination, { bulletin, dueAtMs: nowMs + waitMs });
      const target = this.#target(destination);
      return target ? [{ ...target, bulletin }] : [];
    });
  }

  note(destination: Destination, id: string, progress: "sent" | { slot: string | null }): void {
    const { bulletin, dueAtMs } = this.#line(destination);
    if (bulletin?.id !== id) return;
    if (progress === "sent") this.#put(destination, { bulletin: null, dueAtMs: Date.now() + BATCH_GAP_MS });
    else this.#put(destination, { bulletin: { ...bulletin, ...progress }, dueAtMs });
  }

  countUnsent(): number {
    const waiting = this.#store.db.select({ count: count() }).from(unsentAlerts).get()?.count ?? 0;
    return DESTINATIONS.reduce((sum, each) => sum + (this.#line(each).bulletin?.alarms.length ?? 0), waiting);
  }

  isStuck(): boolean {
    const nowMs = Date.now();
    return DESTINATIONS.some((each) => nowMs - (this.#line(each).bulletin?.madeAtMs ?? nowMs) > STUCK_AFTER_MS);
  }

  #add(destination: Destination, about: string, { cause, subject, lastAtMs: atMs }: AlertState): void {
    this.#store.db
      .insert(unsentAlerts)
      .values({ destination, about, cause, subject, atMs })
      .onConflictDoNothing()
      .run();
  }

  /** Moves the oldest alerts into a batch. */
  #gather(destination: Destination): AlertBatch | null {
    const { db } = this.#store;
    const isOwn = eq(unsentAlerts.destination, destination);
    const rows = db.select().from(unsentAlerts).where(isOwn).orderBy(asc(unsentAlerts.id)).limit(ALERTS_A_BATCH).all();
    const last = rows.at(-1);
    if (!last) return null;
    const causes = [...new Set(rows.map(({ cause }) => cause))].slice(0, CAUSES_A_BATCH);
    db.delete(unsentAlerts)
      .where(and(isOwn, lte(unsentAlerts.id, last.id), inArray(unsentAlerts.cause, causes)))
      .run();
    const alarms = rows.filter(({ cause }) => causes.includes(cause)).map(({ id, destination, ...alert }) => alert);
    return { id: `alarms_${crypto.randomUUID()}`, madeAtMs: Date.now(), alarms, attempts: 0, slot: null };
  }

  #target(destination: Destination): Target | null {
    const { room: name, webhook_url: url, webhook_secret: secret } = this.#store.alertSettings();
    if (destination === "webhook") return url && secret ? { destination, url, secret } : null;
    // An invitation may have given the room to a tenant since it was applied.
    if (!name || route(this.#store, name).state !== "unbound") return null;
    const { channel: channelName, room } = splitRoomName(name);
    const channel = this.#store.channel(channelName);
    return channel && { destination, channel, room };
  }

  #line(destination: Destination): DestinationState {
    return this.#store.kv.get<DestinationState>(`bulletin ${destination}`) ?? { bulletin: null, dueAtMs: 0 };
  }

  #put(destination: Destination, line: DestinationState): void {
    this.#store.kv.put(`bulletin ${destination}`, line);
  }
}

function addressOf(destination: Destination, settings: AlertSettings): string | undefined {
  return destination === "room" ? settings.room : settings.webhook_url;
}
