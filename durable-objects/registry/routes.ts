import { and, eq, gt, isNull, lte } from "drizzle-orm";
import type { Route } from "../../shared/domain/routing.ts";
import { invitations, moves, rooms } from "./schema.ts";
import type { Store } from "./store.ts";

export function route({ db }: Store, name: string): Route {
  const find = (room: string) => db.select().from(rooms).where(eq(rooms.name, room)).get();
  const direct = find(name);
  const origin = direct?.tenant ? undefined : db.select().from(moves).where(eq(moves.name, name)).get()?.origin;
  const room = origin === undefined ? direct : find(origin);
  if (!room?.tenant) return { state: "unbound" };
  return room.releasing === null ? { state: "bound", tenant: room.tenant, room: room.name } : { state: "unsettled" };
}

export function move(store: Store, from: string, to: string): void {
  const origin = store.db.select().from(moves).where(eq(moves.name, from)).get()?.origin ?? from;
  if (route(store, origin).state === "unbound") return;
  store.db.insert(moves).values({ name: to, origin }).onConflictDoNothing().run();
}

export function release({ db }: Store, tenant: string): void {
  db.delete(rooms)
    .where(and(eq(rooms.releasing, tenant), isNull(rooms.tenant)))
    .run();
  db.update(rooms).set({ releasing: null }).where(eq(rooms.releasing, tenant)).run();
}

export function invite({ db, vault }: Store, tenant: string, code: string, expiresAtMs: number, nowMs: number): void {
  db.delete(invitations).where(lte(invitations.expiresAtMs, nowMs)).run();
  db.insert(invitations)
    .values({ fingerprint: vault.fingerprint(code), tenant, expiresAtMs })
    .run();
}

/** Uses the code up and binds the room, or does neither. Gives the tenant. */
export function join(store: Store, room: string, code: string, nowMs: number): string | null {
  const { db, vault } = store;
  if (route(store, room).state !== "unbound") return null;
  const valid = and(eq(invitations.fingerprint, vault.fingerprint(code)), gt(invitations.expiresAtMs, nowMs));
  const [invitation] = db.delete(invitations).where(valid).returning().all();
  if (!invitation) return null;
  const set = { tenant: invitation.tenant, joined: true };
  db.insert(rooms)
    .values({ name: room, ...set })
    .onConflictDoUpdate({ target: rooms.name, set })
    .run();
  store.touch(invitation.tenant);
  return invitation.tenant;
}
