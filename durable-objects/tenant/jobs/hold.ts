import { isOpen, type OpenEntry } from "../../../shared/domain/entry/entry.ts";
import { isSameName } from "../../../shared/domain/forge/repositories.ts";
import type { Hold } from "../../../shared/domain/jobs/job.ts";
import { pausedUntilMs } from "../../../shared/domain/jobs/pause-windows.ts";
import { roomName, splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import { MINUTE_MS } from "../../../shared/domain/util/limits.ts";
import { profileFor } from "../../../shared/jobs/plan.ts";
import type { Journal } from "../engine/journal.ts";
import { payloadOf } from "./payload.ts";

/** A job that ends wakes the next. This is for one that ended some other way. */
const LOOK_AGAIN_MS = 5 * MINUTE_MS;

/** Why a job may not start now. It has reserved nothing, so waiting costs nothing. */
export function holdOn(journal: Journal, entry: OpenEntry): Hold | null {
  const { setup, entries } = journal;
  const { jobs } = setup.config;
  if (!jobs || !setup.rooms.has(entry.room)) return null;
  if (setup.config.suspension) return { kind: "suspended" };
  const untilMs = pauseEndMs(journal, entry);
  if (untilMs !== null) return { kind: "paused", untilMs };

  const { request, names = [] } = payloadOf(journal, entry);
  const { channel } = splitRoomName(entry.room);
  const running = [...entries.startedJobs.members.values()];
  const here = running.filter((repository) => repository === entry.repository);
  const { concurrency } = profileFor(jobs, channel, names, request.recipe);
  return running.length >= jobs.concurrency || here.length >= (concurrency ?? jobs.concurrency)
    ? { kind: "busy" }
    : null;
}

/** Null outside every window. */
export function pauseEndMs(journal: Journal, entry: OpenEntry): number | null {
  const { names = [] } = payloadOf(journal, entry);
  const { channel } = splitRoomName(entry.room);
  const scopes = ["*", ...names, ...names.map((name) => roomName(channel, name))];
  const pauses = journal.setup.config.jobs?.pauses ?? [];
  const windows = pauses.filter((window) => scopes.some((scope) => isSameName(scope, window.scope)));
  return pausedUntilMs(windows, journal.nowMs);
}

/** For a job that a pause overtook while it waited for a runner. It has made no call, so all that it reserved goes back. */
export function holdAgain(journal: Journal, entry: OpenEntry): OpenEntry {
  wakeNextHeld(journal, entry);
  return { ...journal.released(entry), bill: null, progress: { phase: "held", why: "paused" } };
}

/** What the survey found is stale after a wait, so a job that is let go is surveyed again. */
export function keepHolding(journal: Journal, entry: OpenEntry): OpenEntry {
  const { nowMs } = journal;
  const hold = holdOn(journal, entry);
  if (!hold) return { ...entry, progress: { phase: "surveying", failures: 0, sinceMs: nowMs } };
  const held: OpenEntry = { ...entry, progress: { phase: "held", why: hold.kind } };
  return journal.waiting(held, hold.kind === "paused" ? hold.untilMs - nowMs : LOOK_AGAIN_MS);
}

/** The oldest of each repository, since any one may be at its own limit. */
export function wakeNextHeld(journal: Journal, leaving: OpenEntry): void {
  const oldest = new Map<string | undefined, number>();
  for (const [id, repository] of journal.entries.jobsAwaitingAPlace.members)
    if (id !== leaving.id) oldest.set(repository, Math.min(id, oldest.get(repository) ?? id));
  for (const id of [...oldest.values()].sort((a, b) => a - b)) {
    const entry = journal.entries.get(id);
    if (entry && isOpen(entry)) journal.wake(entry);
  }
}

export function wakeAllHeld(journal: Journal): void {
  for (const entry of journal.entries.waitingIn("held")) journal.wake(entry);
}
