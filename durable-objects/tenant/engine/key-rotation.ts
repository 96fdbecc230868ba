import type { Resealed } from "../../../shared/api/secret-routes.ts";
import type { RunResult } from "../../../shared/domain/chat/run.ts";
import type { OpenEntry } from "../../../shared/domain/entry/entry.ts";
import { splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import { type JobProfile, profileFor } from "../../../shared/jobs/plan.ts";
import { addressOf, membershipOf, type RuntimeTarget } from "../../../shared/runtimes/index.ts";
import { resealedAtMs } from "../../storage.ts";
import type { JobPayload, Started } from "../jobs/payload.ts";
import type { Journal } from "./journal.ts";

/** Gives a started turn the tenant's present model key, and says whether that is another than it had. */
export function renewKey({ spool, setup }: Journal, { id }: OpenEntry): boolean {
  const payload = spool.get(id);
  const { request } = payload;
  if (!request) return false;
  const runtime = withKeyOf(setup.config.chat?.runtime, request.runtime);
  if (runtime === request.runtime) return false;
  spool.put(id, { ...payload, request: { ...request, runtime } });
  return true;
}

/** A key that was replaced while the call was on its way is no reason to give the turn up. */
export function retryIfKeyRotated(journal: Journal, entry: OpenEntry, result: RunResult): RunResult {
  const isOfKey = result.kind === "rejected" && result.cause === "runtime-credential";
  return isOfKey && renewKey(journal, entry) ? { kind: "deferred", retryAfterMs: 0 } : result;
}

/** A job's profile as it was fixed, with the present secret for each address in it. */
export function withPresentSecrets(
  { setup }: Journal,
  { room }: OpenEntry,
  { started: { profile }, names = [], request }: JobPayload & { started: Started },
): JobProfile {
  const { jobs } = setup.config;
  if (!jobs) return profile;
  const present = profileFor(jobs, splitRoomName(room).channel, names, request.recipe);
  const registries = Object.entries(profile.settings.registries).map(([scope, fixed]) => {
    const now = present.settings.registries[scope];
    return [scope, now?.url === fixed.url ? now : fixed];
  });
  return {
    ...profile,
    runtime: withKeyOf(present.runtime, profile.runtime),
    settings: { ...profile.settings, registries: Object.fromEntries(registries) },
  };
}

/** A Call object's result and a job's token are sealed under `TOLLGATE_KEY` itself, and matter until their work ends. */
export function workUnderOlderKeys(journal: Journal | undefined): Omit<Resealed, "tenant"> {
  const sinceMs = journal ? resealedAtMs(journal.kv) : 0;
  const deadlines = (journal?.entries.inPhases(["running", "cancelling", "working"]) ?? [])
    .filter(({ admittedAtMs }) => admittedAtMs <= sinceMs)
    .map(
      ({ progress }) =>
        ("deadlineMs" in progress ? progress : "run" in progress ? progress.run : null)?.deadlineMs ?? 0,
    );
  return { waitingFor: deadlines.length, untilMs: deadlines.length > 0 ? Math.max(...deadlines) : null };
}

/** A key goes only to the address that it is for. A member's token is who asks, so a turn never changes that. */
function withKeyOf(present: RuntimeTarget | undefined, fixed: RuntimeTarget): RuntimeTarget {
  if (!present || present.credential === fixed.credential || membershipOf(fixed)) return fixed;
  return addressOf(present) === addressOf(fixed) ? { ...fixed, credential: present.credential } : fixed;
}
