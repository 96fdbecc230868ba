import { isOpen, type OpenEntry } from "../../../shared/domain/entry.ts";
import { type Working, watch } from "../../../shared/domain/job.ts";
import { hasCallInFlight, mayOfferAgain } from "../../../shared/domain/job-tally.ts";
import { SECOND_MS } from "../../../shared/domain/limits.ts";
import { extendTrail } from "../../../shared/domain/trail.ts";
import type { Assignment } from "../../../shared/jobs/protocol.ts";
import type { Journal } from "../journal.ts";
import { isStillOurs, startedOf, tallyOf } from "./contents.ts";
import { endJob } from "./ending.ts";
import { holdAgain, pauseEndMs } from "./holding.ts";
import { offering } from "./starting.ts";

/** Null if another runner was first, or the job may not start after all. */
export function claimJob(
  journal: Journal,
  id: number,
  venue: string,
  claim: string,
): Omit<Assignment, "id" | "token"> | null {
  const entry = journal.entries.get(id);
  if (!entry || !isOpen(entry) || entry.progress.phase !== "offering") return null;
  const { started, request } = startedOf(journal, entry);
  const { settings } = started.profile;
  if (settings.venue !== venue || journal.setup.config.suspension) return null;
  if (!isStillOurs(journal, entry)) {
    journal.interrupt(endJob(journal, entry, { kind: "not-ready" }));
    return null;
  }
  if (pauseEndMs(journal, entry) !== null) {
    journal.interrupt(holdAgain(journal, entry));
    return null;
  }
  const { nowMs } = journal;
  const tally = tallyOf(entry);
  const working: Working = {
    phase: "working",
    claim,
    deadlineMs: nowMs + settings.timeout_seconds * SECOND_MS,
    seenAtMs: nowMs,
    suspected: false,
  };
  journal.save(
    watchOver(
      journal,
      {
        ...entry,
        trail: extendTrail(entry.trail, "offering", "claimed", nowMs),
        tally: { ...tally, claims: tally.claims + 1 },
      },
      working,
    ),
  );
  return {
    image: request.recipe.image,
    memoryMb: settings.memory_mb,
    diskMb: settings.disk_mb,
    timeoutSeconds: settings.timeout_seconds,
    egress: settings.egress,
  };
}

export function watchOver(journal: Journal, entry: OpenEntry, working: Working): OpenEntry {
  if (!isStillOurs(journal, entry)) return endJob(journal, entry, { kind: "not-ready" });
  const seen = watch(working, journal.nowMs);
  if (seen.verdict === "wait") return journal.waiting({ ...entry, progress: seen.working }, seen.waitMs);
  return seen.verdict === "runner-lost"
    ? lose(journal, entry, "runner-lost")
    : endJob(journal, entry, {
        kind: "timed-out",
        seconds: startedOf(journal, entry).started.profile.settings.timeout_seconds,
      });
}

/** The jobs that a deploy would end, by cutting a model call off. */
export function countCalling({ entries }: Journal): number {
  return entries.inPhases(["working"]).filter((entry) => hasCallInFlight(tallyOf(entry))).length;
}

/** The commit that offers it again is the one that kills its token. */
export function lose(journal: Journal, lost: OpenEntry, kind: "runner-lost" | "job-failed"): OpenEntry {
  const entry = { ...lost, trail: extendTrail(lost.trail, "working", kind, journal.nowMs) };
  return mayOfferAgain(tallyOf(entry)) ? offering(journal, entry) : endJob(journal, entry, { kind });
}
