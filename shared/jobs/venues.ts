import * as z from "zod";
import type { Refuse } from "../config/faults.ts";
import { count, type Secret, token } from "../config/fields.ts";
import type { Overlapping } from "../domain/tenancy/secret-overlap.ts";
import type { ProfileSettings } from "./settings.ts";

/** Cloudflare's two smaller sizes cannot hold pi and its tools. */
const INSTANCES = {
  "standard-1": { memory_mb: 4096, disk_mb: 8000 },
  "standard-2": { memory_mb: 6144, disk_mb: 12_000 },
  "standard-3": { memory_mb: 8192, disk_mb: 16_000 },
  "standard-4": { memory_mb: 12_288, disk_mb: 20_000 },
};
export type Instance = keyof typeof INSTANCES;

export function venueSettings(secret: Secret) {
  return z.discriminatedUnion("kind", [
    z.strictObject({ kind: z.literal("runner"), token: secret(token) }),
    z.strictObject({
      kind: z.literal("cloudflare"),
      instance: z.enum(Object.keys(INSTANCES) as [Instance]).default("standard-1"),
      max_running: count.max(1000).default(2),
    }),
  ]);
}
export type VenueSettings = z.output<ReturnType<typeof venueSettings>> & Overlapping;
export type CloudflareVenue = Extract<VenueSettings, { kind: "cloudflare" }>;

/** Refuses what a tenant asks of its jobs and its venue cannot give. */
export function checkFit(
  section: string,
  jobs: ProfileSettings,
  venue: VenueSettings | undefined,
  refuse: Refuse,
): void {
  if (venue?.kind !== "cloudflare") return;
  if (jobs.egress.length > 0) {
    refuse(
      `${section}.egress`,
      `The venue "${jobs.venue}" is on Cloudflare, where a job reaches only the broker.`,
      'Leave egress out and put what the job needs in its image, or use a venue of the kind "runner".',
    );
  }
  for (const key of ["memory_mb", "disk_mb"] as const) {
    const most = INSTANCES[venue.instance][key];
    if (jobs[key] > most) {
      refuse(
        `${section}.${key}`,
        `A ${venue.instance} instance has ${most}.`,
        `Ask for less, or give venues.${jobs.venue} a larger instance.`,
      );
    }
  }
}
