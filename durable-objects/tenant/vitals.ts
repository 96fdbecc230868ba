import type { VenueLoad } from "../../shared/api/doctor-routes.ts";
import { LONG_WAIT_MS, type Vitals } from "../../shared/domain/doctor-tenants.ts";
import { healthOf } from "../../shared/domain/health.ts";
import { profilesOf } from "../../shared/jobs/plan.ts";
import { startedOf } from "./jobs/contents.ts";
import type { Journal } from "./journal.ts";
import type { Setup } from "./setup.ts";
import { scheduleViews } from "./ticks.ts";

export type Checkup = Vitals & { expected: Setup["expected"]; loads: VenueLoad[] };

export function checkupOf(journal: Journal, nowMs: number): Checkup {
  const { setup, entries, history } = journal;
  const holds = entries.waitingIn("queued").map(({ progress }) => progress.phase === "queued" && progress.held?.why);
  return {
    isActive: !setup.config.chat || setup.verified !== null,
    health: healthOf(entries.backlog(), nowMs),
    needsOperator: history.countParked(),
    unattested: holds.filter((why) => why === "unattested").length,
    pausedSchedules: scheduleViews(journal).flatMap(({ id, paused }) => (paused ? [id] : [])),
    expected: setup.expected,
    loads: loadsOf(journal, nowMs),
  };
}

function loadsOf(journal: Journal, nowMs: number): VenueLoad[] {
  const { jobs, suspension } = journal.setup.config;
  // No runner may take a job of a tenant that is paused, so none is missed.
  const open = journal.entries.inPhases(suspension ? ["working"] : ["offering", "working"]);
  const byVenue = Map.groupBy(open, (entry) => startedOf(journal, entry).started.profile.settings.venue);
  const configured = (jobs ? profilesOf(jobs) : []).map(({ settings }) => settings.venue);
  return [...new Set([...configured, ...byVenue.keys()])].map((venue) => {
    const own = byVenue.get(venue) ?? [];
    const waitsMs = own.flatMap(({ progress }) => (progress.phase === "offering" ? [nowMs - progress.sinceMs] : []));
    const overdue = waitsMs.filter((ms) => ms > LONG_WAIT_MS).length;
    return { venue, waiting: waitsMs.length, overdue, working: own.length - waitsMs.length };
  });
}
