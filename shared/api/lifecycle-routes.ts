import * as z from "zod";
import { baseUrl, token } from "../config/fields.ts";
import { type ApiRoute, flag, paged, pageOf, time } from "./route.ts";
import { activation, applied, attestation, departure, lifecycleView, residualView, suspension } from "./views.ts";

/** `recover` takes every lease back, for when all steps are known to be dead. `drain` holds new turns briefly, or until `resume`. */
export const SWEEPS = ["recover", "drain", "resume", "count"] as const;
export type Sweep = (typeof SWEEPS)[number];

const operator = z
  .strictObject({ url: baseUrl, token })
  .nullable()
  .default(null)
  .describe("The runtime operator's token, used for this call and not stored");
const measurement = z.object({ attestation: z.union([attestation, z.enum(["no-member", "unreachable"])]) });

export const LIFECYCLE_ROUTES = {
  apply: {
    method: "PUT",
    path: "/deployment",
    summary: "Swap a whole deployment in, or nothing of it",
    access: "apply",
    query: z.strictObject({ prune: flag }),
    body: z.unknown().describe("A directory with its references resolved, as `tollgate apply` sends it"),
    reply: applied,
    audit: "itself",
  },
  activate: {
    method: "POST",
    path: "/activations",
    summary: "Provision each tenant as far as it can be, and push its configuration",
    access: "apply",
    query: paged,
    body: z.strictObject({ operator }).prefault({}),
    reply: pageOf(activation),
    audit: "itself",
  },
  provision: {
    method: "POST",
    path: "/lifecycles/:tenant/provisioning",
    summary: "Provision one tenant, confine its member again, or replace that",
    access: "admin",
    body: z.strictObject({
      operator,
      aim: z.enum(["provision", "confine", "replace", "replace-rejected"]).default("provision"),
    }),
    reply: activation,
    audit: ["aim"],
  },
  getLifecycle: {
    method: "GET",
    path: "/lifecycles/:tenant",
    summary: "A tenant's stages, member and history, even once it has gone",
    access: "read",
    outlivesTenant: true,
    reply: lifecycleView,
  },
  reopen: {
    method: "POST",
    path: "/lifecycles/:tenant/reopening",
    summary: "Let a deployment use the name of a tenant that was deprovisioned",
    access: "admin",
    outlivesTenant: true,
    reply: z.object({ reopened: z.boolean() }),
  },
  attest: {
    method: "POST",
    path: "/lifecycles/:tenant/attestation",
    summary: "Measure a tenant's member, and record it",
    access: "admin",
    reply: measurement,
  },
  getConfinement: {
    method: "GET",
    path: "/lifecycles/:tenant/confinement",
    summary: "Measure it, and record nothing",
    access: "read",
    reply: measurement,
  },
  suspend: {
    method: "PUT",
    path: "/lifecycles/:tenant/suspension",
    summary: "Pause, suspend or resume a tenant",
    access: "admin",
    body: z.strictObject({ suspension }),
    reply: z.object({ suspension }),
    audit: ["suspension"],
  },
  pauseAll: {
    method: "POST",
    path: "/suspensions",
    summary: "Pause or resume every tenant that is not suspended",
    access: "admin",
    query: paged,
    body: z.strictObject({ suspension: z.literal("paused").nullable() }),
    reply: pageOf(z.string()),
    audit: ["suspension"],
  },
  deprovision: {
    method: "POST",
    path: "/lifecycles/:tenant/deprovisioning",
    summary: "Take a tenant as far towards its removal as it can go",
    access: "admin",
    outlivesTenant: true,
    body: z.strictObject({ operator, force: z.boolean().default(false), exported: z.boolean().default(false) }),
    reply: departure,
    audit: "itself",
  },
  listResiduals: {
    method: "GET",
    path: "/residuals",
    summary: "The ledger of tokens that were let go of",
    access: "read",
    query: paged,
    reply: pageOf(residualView),
  },
  probeResiduals: {
    method: "POST",
    path: "/residuals/probes",
    summary: "Ask whether each still works. Gives those that the runtime did not answer for",
    access: "admin",
    query: paged,
    reply: pageOf(z.int()),
  },
  waiveResidual: {
    method: "PUT",
    path: "/residuals/:id/waiver",
    summary: "Mark one as a TEST_RESIDUAL",
    access: "admin",
    body: z.strictObject({ reason: z.string().max(1000) }),
    reply: residualView,
    audit: ["reason"],
  },
  invite: {
    method: "POST",
    path: "/tenants/:tenant/invitations",
    summary: "Make a code that binds one chat to a tenant",
    access: "admin",
    reply: z.object({ code: z.string(), expires_at: time }),
  },
  unbindRoom: {
    method: "DELETE",
    path: "/tenants/:tenant/rooms/:room",
    summary: "Take back a room that a code bound",
    access: "admin",
    reply: z.object({ rooms: z.array(z.string()) }),
  },
  sweep: {
    method: "POST",
    path: "/sweeps/:sweep",
    summary: `One of ${SWEEPS.join(", ")}, for every tenant. Gives how many entries each has with outside work under way`,
    access: "admin",
    query: paged,
    reply: pageOf(z.object({ tenant: z.string(), busy: z.int() })),
    audit: "itself",
  },
  redeliver: {
    method: "POST",
    path: "/redeliveries",
    summary: "Have the forges send again what they could not deliver",
    access: "admin",
    reply: z.object({ resent: z.int() }),
    audit: "itself",
  },
} as const satisfies Record<string, ApiRoute>;
