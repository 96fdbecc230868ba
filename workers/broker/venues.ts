import { randomUUID } from "node:crypto";
import { Hono } from "hono";
import type { Env } from "../../durable-objects/env.ts";
import { stillGood } from "../../shared/domain/tenancy/secret-overlap.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import type { Assignment } from "../../shared/jobs/protocol.ts";
import { assignmentId } from "../../shared/jobs/runner.ts";
import { encryptPass } from "../../shared/jobs/token.ts";
import { isSameSecret } from "../../shared/platform/crypto.ts";
import { problem } from "../../shared/platform/http.ts";
import { OFFERS_TOPIC } from "../../shared/protocol/topics.ts";
import { RouteCache } from "../ingress/route-cache.ts";
import { tenantObject, venueObject } from "../objects.ts";
import { bearerOf } from "../requests.ts";
import { hear } from "../waiting.ts";

const CLAIM_WAIT_MS = 20 * SECOND_MS;

/** Where runners come for work. */
export const venues = new Hono<{ Bindings: Env }>().post("/:venue/claims", async (c) => {
  const venue = c.req.param("venue");
  if (!(await isRunner(c.env, venue, bearerOf(c))))
    return problem(401, "There is no such runner pool, or its token is wrong.");
  for (const endMs = Date.now() + CLAIM_WAIT_MS; Date.now() < endMs; ) {
    const offer = await venueObject(c.env, venue).next();
    if (!offer) {
      if ((await hear(venueObject(c.env, venue), OFFERS_TOPIC, endMs)) === "silence") break;
      // Back to this same address, which only a runner that is still there will ask for.
      return c.redirect("claims", 307);
    }
    const pass = { ...offer, claim: randomUUID() };
    const terms = await tenantObject(c.env, offer.tenant).claimJob(pass, venue);
    const id = assignmentId(pass);
    if (terms) return c.json({ id, token: encryptPass(c.env.TOLLGATE_KEY, pass), ...terms } satisfies Assignment);
  }
  return c.body(null, 204);
});

async function isRunner(env: Env, venue: string, token: string): Promise<boolean> {
  const matches = async (trust: "usual" | "doubted") => {
    const settings = (await RouteCache.of(env).venues(trust)).get(venue);
    if (settings?.kind !== "runner") return false;
    const former = trust === "doubted" ? stillGood(settings, Date.now()) : [];
    return [settings.token, ...former].some((secret) => isSameSecret(token, secret));
  };
  return (await matches("usual")) || matches("doubted");
}
