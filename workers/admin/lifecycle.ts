// The admin routes that apply a deployment, and provision, suspend and remove tenants.

import { randomBytes } from "node:crypto";
import * as z from "zod";
import { type LIFECYCLE_ROUTES, SWEEPS } from "../../shared/api/lifecycle-routes.ts";
import { mapPage } from "../../shared/api/route.ts";
import type { LifecycleView, ResidualView } from "../../shared/api/views.ts";
import type { Fault } from "../../shared/config/faults.ts";
import { classify, isRemoved, type Member, type RetiredToken } from "../../shared/domain/tenancy/lifecycle.ts";
import { DEPARTURE, STAGES } from "../../shared/domain/tenancy/stages.ts";
import { HOUR_MS, MINUTE_MS, SECOND_MS } from "../../shared/domain/util/limits.ts";
import { isoTime } from "../../shared/domain/util/time.ts";
import { problem } from "../../shared/platform/http.ts";
import { withTimeout } from "../../shared/platform/timing.ts";
import { redeliverMissed } from "../cron/redelivery.ts";
import { registry, retryOnce, TENANTS_A_PAGE, tenantObject } from "../objects.ts";
import { activate, push } from "../tenancy/activation.ts";
import { applyDeployment } from "../tenancy/apply.ts";
import { deprovision } from "../tenancy/deprovisioning.ts";
import { attestTenant, probeRetiredTokens } from "../tenancy/members.ts";
import { stagePage } from "../tenancy/pages.ts";
import { Overtaken, ProvisioningRun } from "../tenancy/provisioning-run.ts";
import { eachVisible, type Handlers, noTenant, numberIn } from "./serving.ts";

const INVITATION_MS = HOUR_MS;

type Standing = Awaited<ReturnType<ReturnType<typeof registry>["lifecycle"]>>;

export const lifecycleHandlers: Handlers<typeof LIFECYCLE_ROUTES> = {
  async apply({ body, prune }, { env, caller }) {
    return unlessFaulty(await applyDeployment(env, body, prune, caller));
  },

  stagePage: async ({ body }, { env, caller }) => unlessFaulty(await stagePage(env, body, caller)),

  async activate({ after, body }, { env, audit }) {
    const { items, next } = await registry(env).provisioningStates(after, TENANTS_A_PAGE);
    const unfinished = items.filter(
      ({ lifecycle, awaitsActivation }) => awaitsActivation || lifecycle.reached < STAGES.length,
    );
    if (unfinished.length > 0) await audit({ tenants: unfinished.map(({ config }) => config.name) });
    return { items: await activate(env, items, { aim: "provision", ...body }), next };
  },

  async provision({ tenant, body }, { env }) {
    const state = await registry(env).provisioningState(tenant);
    if (!state) return noTenant(tenant);
    const [activation] = await activate(env, [state], body);
    return activation ?? problem(409, "The tenant is being deprovisioned. Finish that first.");
  },

  async getLifecycle({ tenant }, { env }) {
    const standing = await registry(env).lifecycle(tenant);
    return standing.exists || standing.lifecycle.history.length > 0
      ? viewOfLifecycle(tenant, standing)
      : noTenant(tenant);
  },

  reopen: async ({ tenant }, { env }) => ({ reopened: await registry(env).reopen(tenant) }),
  attest: async ({ tenant }, { env }) => ({ attestation: await attestTenant(env, tenant, "renew") }),
  getConfinement: async ({ tenant }, { env }) => ({ attestation: await attestTenant(env, tenant, "look") }),

  async suspend({ tenant, body }, { env }) {
    const config = await registry(env).suspend(tenant, body.suspension);
    if (!config) return noTenant(tenant);
    return (await push(env, [config])).size > 0 ? notHeld() : { suspension: config.suspension };
  },

  async pauseAll({ after, body }, { env }) {
    const { items, next } = await registry(env).pauseAll(body.suspension, after, TENANTS_A_PAGE);
    return (await push(env, items)).size > 0 ? notHeld() : { items: items.map(({ name }) => name), next };
  },

  async deprovision({ tenant, body: { operator, ...consent } }, { env, audit }) {
    const state = await registry(env).provisioningState(tenant);
    if (!state) {
      const wasRemoved = isRemoved((await registry(env).lifecycle(tenant)).lifecycle);
      return wasRemoved ? { reached: [...DEPARTURE], waiting_for: null, obstacle: null } : noTenant(tenant);
    }
    // The calls between these two only wait for entries.
    if (state.lifecycle.departed === 0 || consent.exported || consent.force) await audit(consent);
    try {
      return await withTimeout(MINUTE_MS, (signal) =>
        deprovision(new ProvisioningRun(env, state, operator, signal), consent),
      );
    } catch (error) {
      if (!(error instanceof Overtaken)) throw error;
      return problem(503, "Another command changed the tenant meanwhile. Run this one again.");
    }
  },

  listResiduals: async ({ after }, { env }) =>
    mapPage(await registry(env).retiredTokens(after, TENANTS_A_PAGE), viewOfRetiredToken),
  probeResiduals: ({ after }, { env }) => probeRetiredTokens(env, after),
  async waiveResidual({ id, body }, { env }) {
    const waived = await registry(env).waive(numberIn(id), body.reason);
    return waived
      ? viewOfRetiredToken(waived)
      : problem(422, "A waiver needs the number of a retired token, and a reason.");
  },

  async invite({ tenant }, { env }) {
    const code = randomBytes(12).toString("hex");
    const expiresAtMs = Date.now() + INVITATION_MS;
    await registry(env).invite(tenant, code, expiresAtMs);
    return { code, expires_at: isoTime(expiresAtMs) };
  },

  async unbindRoom({ tenant, room }, { env }) {
    const config = await registry(env).leave(tenant, room);
    if (!config)
      return problem(404, "No invitation bound that room to the tenant. A room in tenant.toml is removed there.");
    const failed = await push(env, [config]);
    return failed.size > 0
      ? problem(503, "The room is unbound, and its tenant will be told within a minute.")
      : { rooms: config.rooms };
  },

  sweep({ sweep, after, body }, context) {
    const kind = z.enum(SWEEPS).parse(sweep);
    return eachVisible(context, after, async (tenant) => ({
      tenant,
      busy: await retryOnce(() => tenantObject(context.env, tenant).sweep(kind, body.hold_seconds * SECOND_MS)),
    }));
  },

  version: async (_, { env }) => ({ worker: env.VERSION?.id ?? null, registry: await registry(env).version() }),

  async redeliver(_, { env, audit }) {
    return { resent: await redeliverMissed(env, "now", () => audit({})) };
  },
};

function notHeld(): Response {
  return problem(503, "It is recorded, and a tenant could not be told yet. Run the command again.");
}

function viewOfLifecycle(tenant: string, { lifecycle, suspension, runtimeUrl, exists }: Standing): LifecycleView {
  const state = lifecycle.departed > 0 ? "leaving" : (suspension ?? (lifecycle.activation ? "active" : "provisioning"));
  return {
    tenant,
    state: exists ? state : "removed",
    stages: STAGES.slice(0, lifecycle.reached),
    departure: DEPARTURE.slice(0, lifecycle.departed),
    runtime_url: runtimeUrl,
    org: lifecycle.org,
    member: viewOfMember(lifecycle.activation?.member ?? lifecycle.member),
    certificate: lifecycle.activation?.certificate ?? null,
    history: lifecycle.history.map(({ event, atMs }) => ({ event, at: isoTime(atMs) })),
  };
}

function viewOfMember(member: Member | null): LifecycleView["member"] {
  if (!member) return null;
  const { url, runtimeTenant, userId, provenance, expiresAtMs, isExpiryKnown } = member;
  return {
    url,
    runtime_tenant: runtimeTenant,
    user_id: userId,
    provenance,
    expires_at: isoTime(expiresAtMs),
    expiry_known: isExpiryKnown,
  };
}

function viewOfRetiredToken(retired: RetiredToken & { id: number }): ResidualView {
  const { id, tenant, member, why, recordedAtMs, deletedAtMs, waiver: waived } = retired;
  return {
    id,
    tenant,
    classification: classify(retired, Date.now()),
    why,
    url: member.url,
    user_id: member.userId,
    provenance: member.provenance,
    recorded_at: isoTime(recordedAtMs),
    deleted_at: isoTime(deletedAtMs),
    expires_at: isoTime(member.expiresAtMs),
    waiver: waived?.reason ?? null,
  };
}

function unlessFaulty<Result extends object>(result: Result | { faults: Fault[] }): Result | Response {
  return "faults" in result ? problem(422, "The configuration was refused whole.", result) : result;
}
