// Takes in a forge's webhook: checks its signature, finds the repository's tenant, and has the event stored.

import type { Env } from "../../durable-objects/env.ts";
import { type ChannelConfig, forgeOf, servesManyTenants } from "../../shared/channels/index.ts";
import { type WebhookEvent, withBoundedText } from "../../shared/domain/forge/event.ts";
import { deliveryName, type IgnoredReason } from "../../shared/domain/jobs/job.ts";
import { roomName } from "../../shared/domain/tenancy/routing.ts";
import { sha256 } from "../../shared/domain/util/digest.ts";
import { repositoriesOf } from "../../shared/forges/kind.ts";
import { problem } from "../../shared/platform/http.ts";
import { log } from "../../shared/platform/log.ts";
import { tenantObject } from "../objects.ts";
import { admitByRoute, RouteCache, type Trust } from "./route-cache.ts";

/**
 * Null for a failed proof. A forge does not deliver again, so the event is stored before its actor is looked up.
 * A replay has a new delivery id and the same body, so it is the body that names a webhook.
 */
export async function receiveEvent(
  env: Env,
  config: ChannelConfig,
  headers: Headers,
  body: Uint8Array,
): Promise<Response | null> {
  const received = forgeOf(config).receive(headers, body);
  if (received.kind === "forged") return null;
  if (received.kind === "misconfigured") return problem(415, received.problem);
  if (received.kind === "ignored") return ignore(env, config, received.reason);

  const webhook = withBoundedText(received.event);
  const bodyDigest = sha256(body);
  const admitted = await admitByRoute(
    env,
    deliveryName(config.name, bodyDigest),
    (trust) => routeOf(env, config, webhook, trust),
    (tenant) => tenant.admitEvent(config.name, webhook, bodyDigest),
  );
  if (admitted === "unsettled") return problem(503, "The room's configuration is changing. Send the event again.");
  if (admitted === "not-mine") return ignore(env, config, "not-a-room");
  if (admitted === "no-rule" || admitted === "suspended") return ignore(env, config, admitted);
  return new Response(null, { status: 202 });
}

/** Null for a repository that is nobody's. */
async function routeOf(env: Env, { name, settings }: ChannelConfig, webhook: WebhookEvent, trust: Trust) {
  const cache = RouteCache.of(env);
  if (!servesManyTenants(settings)) {
    const tenant = await cache.soleTenant(name, trust);
    return tenant === null ? null : ({ state: "bound", tenant, room: "", former: null } as const);
  }
  const identity = (await cache.channel(name, trust))?.identity;
  const room = identity && repositoriesOf(identity).roomOf(webhook.repository);
  const route = room ? await cache.route(roomName(name, room), trust) : null;
  return route?.state === "unbound" ? null : route;
}

/** A failure would get the hook switched off. The forge's own log keeps the header, beside the delivery. */
async function ignore(env: Env, { name, settings }: ChannelConfig, reason: IgnoredReason): Promise<Response> {
  if (reason === "unknown-event" || reason === "malformed") {
    log("delivery-ignored", { channel: name, reason });
    const tenant = servesManyTenants(settings) ? null : await RouteCache.of(env).soleTenant(name, "usual");
    if (tenant)
      await tenantObject(env, tenant)
        .countIgnored(name, reason)
        .catch(() => {});
  }
  return new Response(null, { status: 204, headers: { "tollgate-ignored": reason } });
}
