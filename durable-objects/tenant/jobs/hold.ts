// Keeps a job waiting, with nothing reserved, during a pause or until there is a place for it.

import { releaseBill } from "../../../shared/domain/billing/bill.ts";
import { isOpen, type JobEntry } from "../../../shared/domain/entry/entry.ts";
import { isSameName } from "../../../shared/domain/forge/repositories.ts";
import { type Hold, untried } from "../../../shared/domain/jobs/job.ts";
import { pausedUntilMs } from "../../../shared/domain/jobs/pause-windows.ts";
import { roomName, splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import { MINUTE_MS } from "../../../shared/domain/util/limits.ts";
import { profileFor } from "../../../shared/jobs/plan.ts";
import { rebilled } from "../engine/billing.ts";
import { type Transaction, waiting, wake } from "../engine/transaction.ts";
import { jobOf } from "./payload.ts";

/** A job that ends wakes the next. This is for one that ended some other way. */
const LOOK_AGAIN_MS = 5 * MINUTE_MS;

/** Why a job may not start now. It has reserved nothing, so waiting costs nothing. */
export function holdOn(tx: Transaction, entry: JobEntry): Hold | null {
  const { tenant, entries } = tx;
  const { jobs } = tenant.config;
  if (!jobs || !tenant.rooms.has(entry.room)) return null;
  if (tenant.config.suspension) return { kind: "suspended" };
  const untilMs = pauseEndMs(tx, entry);
  if (untilMs !== null) return { kind: "paused", untilMs };

  const { request, names = [] } = jobOf(tx, entry);
  const { channel } = splitRoomName(entry.room);
  const running = [...entries.startedJobs.get().values()];
  const here = running.filter(({ repository }) => repository === entry.repository);
  const { concurrency } = profileFor(jobs, channel, names, request.recipe);
  return running.length >= jobs.concurrency || here.length >= (concurrency ?? jobs.concurrency)
    ? { kind: "busy" }
    : null;
}

/** Null outside every window. */
export function pauseEndMs(tx: Transaction, entry: JobEntry): number | null {
  const { names = [] } = jobOf(tx, entry);
  const { channel } = splitRoomName(entry.room);
  const scopes = ["*", ...names, ...names.map((name) => roomName(channel, name))];
  const pauses = tx.tenant.config.jobs?.pauses ?? [];
  const windows = pauses.filter((window) => scopes.some((scope) => isSameName(scope, window.scope)));
  return pausedUntilMs(windows, tx.nowMs);
}

/** For a job that a pause overtook while it waited for a runner. It has made no call, so all that it reserved goes back. */
export function holdAgain(tx: Transaction, entry: JobEntry): JobEntry {
  wakeNextHeld(tx, entry);
  return { ...rebilled(tx, entry, releaseBill), progress: { phase: "held", why: "paused" } };
}

/** What the survey found is stale after a wait, so a job that is let go is surveyed again. */
export function keepHolding(tx: Transaction, entry: JobEntry): JobEntry {
  const { nowMs } = tx;
  const hold = holdOn(tx, entry);
  if (!hold) return { ...entry, progress: untried("surveying", nowMs) };
  const held: JobEntry = { ...entry, progress: { phase: "held", why: hold.kind } };
  return waiting(tx, held, hold.kind === "paused" ? hold.untilMs - nowMs : LOOK_AGAIN_MS);
}

/** The oldest of each repository, since any one may be at its own limit. */
export function wakeNextHeld(tx: Transaction, leaving: JobEntry): void {
  const oldest = new Map<string, number>();
  for (const [id, repository] of tx.entries.jobsAwaitingAPlace.get())
    if (id !== leaving.id) oldest.set(repository, Math.min(id, oldest.get(repository) ?? id));
  for (const id of [...oldest.values()].sort((a, b) => a - b)) {
    const entry = tx.entries.get(id);
    if (isOpen(entry)) wake(tx, entry);
  }
}

export function wakeAllHeld(tx: Transaction): void {
  for (const entry of tx.entries.waitingIn("held")) wake(tx, entry);
}
