import type { Env } from "../durable-objects/env.ts";
import { type ChannelConfig, forgeOf } from "../shared/channels/index.ts";
import { sha256 } from "../shared/domain/digest.ts";
import { withBoundedText } from "../shared/domain/forge-event.ts";
import { problem } from "../shared/problem.ts";
import { Directory, TRUST } from "./directory.ts";
import { tenantObject } from "./objects.ts";

/**
 * Null for a failed proof. A forge does not deliver again, so the event is stored before its actor is looked up.
 * A replay has a new delivery id and the same body, so it is the body that names a delivery.
 */
export async function receiveEvent(
  env: Env,
  config: ChannelConfig,
  headers: Headers,
  body: Uint8Array,
): Promise<Response | null> {
  const delivered = forgeOf(config).receive(headers, body);
  if (delivered.kind === "forged") return null;
  if (delivered.kind === "misconfigured") return problem(415, delivered.problem);
  if (delivered.kind === "event") {
    const bodyDigest = sha256(body);
    for (const trust of TRUST) {
      const tenant = await Directory.of(env).soleTenant(config.name, trust);
      const admission =
        tenant === null
          ? "not-mine"
          : await tenantObject(env, tenant).admitEvent(config.name, withBoundedText(delivered.event), bodyDigest);
      if (admission === "no-rule") break;
      if (admission !== "not-mine") return new Response(null, { status: 202 });
    }
  }
  return new Response(null, { status: 204 });
}
