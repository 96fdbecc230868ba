// [cloudflare] in tollgate.toml: where the gateway's objects and its queue are made.

import * as z from "zod";
import { cannotMove, JURISDICTIONS, LOCATIONS, type Placement } from "../../shared/platform/placement.ts";
import { UserError } from "../terminal/errors.ts";
import type { Wrangler } from "./wrangler.ts";

export const placementSettings = z.strictObject({
  location: z
    .enum(LOCATIONS)
    .optional()
    .describe("A hint for where storage is made. Changing it moves nothing that exists."),
  jurisdiction: z
    .enum(JURISDICTIONS)
    .optional()
    .describe("Where all stored data must stay. It cannot be changed after the first deploy."),
});
export type PlacementSettings = z.output<typeof placementSettings>;

export function placementVariables({ location, jurisdiction }: PlacementSettings): Placement {
  return {
    ...(location && { TOLLGATE_LOCATION: location }),
    ...(jurisdiction && { TOLLGATE_JURISDICTION: jurisdiction }),
  };
}

/** What an environment of the Worker's configuration says of its place. Overrides may have set the variable too. */
const placed = z.object({
  vars: z.object({ TOLLGATE_JURISDICTION: z.enum(JURISDICTIONS).optional() }),
  queues: z.object({ producers: z.tuple([z.object({ queue: z.string() })], z.unknown()) }),
});

/** A queue keeps the jurisdiction that it was made in, so it shows the gateway's before anything is uploaded. */
export async function placeQueue(wrangler: Wrangler): Promise<void> {
  const parsed = placed.safeParse(wrangler.environment);
  if (!parsed.success) throw new UserError(`wrangler.overrides.toml: ${z.prettifyError(parsed.error)}`);
  const [wanted, { queue }] = [parsed.data.vars.TOLLGATE_JURISDICTION, parsed.data.queues.producers[0]];
  const found = await wrangler.findQueue(queue);
  if (found && found.jurisdiction !== wanted)
    throw new UserError(
      `Nothing was deployed, because the queue "${queue}" is in another jurisdiction. ${cannotMove(found.jurisdiction ?? null)}`,
    );
  // A deploy makes a queue that is missing, but in no jurisdiction.
  if (!found && wanted) await wrangler.createQueue(queue, wanted);
}
