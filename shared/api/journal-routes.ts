import * as z from "zod";
import { flowName } from "../config/fields.ts";
import { ACTIONS } from "../domain/entry/resolution.ts";
import { KIB } from "../domain/util/limits.ts";
import { type ApiRoute, moment, nothing, paged, pageOf } from "./route.ts";
import { entryDetail, entryView, jobView, KINDS, OUTCOMES, statement, tenantStatus, usageView } from "./views.ts";

/** The caller's own id for the request, so that sending it again starts nothing more. */
const requestId = z.string().regex(/^[\w-]{1,128}$/, "Use 1 to 128 letters, digits, _ or -.");
const prose = z
  .string()
  .regex(/\S/, "It must not be blank.")
  .max(32 * KIB);
const started = z.object({ entry: z.int() });

const entryFilter = paged.extend({
  order: z.enum(["oldest", "newest"]).default("oldest"),
  limit: z.coerce.number().int().min(1).max(1000).default(1000),
  state: z.enum(["open", ...OUTCOMES]).optional(),
  kind: z.enum(KINDS).optional(),
  room: z.string().optional(),
  reason: z.string().optional(),
  since: moment.optional(),
});
export type EntryFilter = z.output<typeof entryFilter>;

export const resolving = z.strictObject({
  action: z.enum(ACTIONS),
  accept_cost: z.boolean().default(false).describe("A rerun is paid for like a new request, and needs this"),
  accept_repeat: z.boolean().default(false).describe("Resend even a part that people may have read"),
  release_budget: z.boolean().default(false).describe("With `abandon`: give back a reservation whose usage never came"),
});
export type Resolving = z.output<typeof resolving>;

const resolved = z.object({
  id: z.int(),
  entry: z.int().nullable().describe("The new entry, for a rerun"),
  refusal: z.string().nullable(),
});
export type Resolved = z.output<typeof resolved>;

export const JOURNAL_ROUTES = {
  listTenants: {
    method: "GET",
    path: "/tenants",
    summary: "The names of the tenants that the caller may see",
    access: "view",
    query: paged,
    reply: pageOf(z.string()),
  },
  listFleet: {
    method: "GET",
    path: "/fleet",
    summary: "The status of each tenant that the caller may see. It is null for one that has none to give",
    access: "view",
    query: paged,
    reply: pageOf(z.object({ tenant: z.string(), status: tenantStatus.nullable() })),
  },
  getTenant: {
    method: "GET",
    path: "/tenants/:tenant",
    summary: "A tenant's health, spending and alarms",
    access: "view",
    reply: tenantStatus,
  },
  listEntries: {
    method: "GET",
    path: "/tenants/:tenant/entries",
    summary: "A tenant's journal. A page looks at no more than 1,000 entries, so a rare filter gives short ones",
    access: "view",
    query: entryFilter,
    reply: pageOf(entryView),
  },
  getEntry: {
    method: "GET",
    path: "/tenants/:tenant/entries/:id",
    summary: "An entry, with its attempts",
    access: "view",
    reply: entryDetail,
  },
  listParked: {
    method: "GET",
    path: "/tenants/:tenant/parked",
    summary: "The entries that need an operator, with their text",
    access: "view",
    query: paged,
    reply: pageOf(entryDetail),
  },
  resolveEntry: {
    method: "POST",
    path: "/tenants/:tenant/entries/:id/resolution",
    summary: "Resend, mark as delivered, rerun or abandon an entry that needs an operator",
    access: "admin",
    body: resolving,
    reply: resolved,
    audit: ["action", "accept_repeat", "release_budget"],
  },
  resolveEntries: {
    method: "POST",
    path: "/tenants/:tenant/resolutions",
    summary: "Do the same to each that was admitted since a date. One that it does not suit is left, and says why",
    access: "admin",
    query: paged,
    body: resolving.extend({ since: moment }),
    reply: pageOf(resolved),
    audit: ["action", "since", "accept_repeat", "release_budget"],
  },
  releaseReservations: {
    method: "POST",
    path: "/tenants/:tenant/releases",
    summary: "Give back the reservation of each entry since a date that ended with no answer and no usage",
    access: "admin",
    query: paged,
    body: z.strictObject({ since: moment }),
    reply: pageOf(z.int().describe("An entry's number")),
    audit: ["since"],
  },
  listUsage: {
    method: "GET",
    path: "/tenants/:tenant/usage",
    summary: "A tenant's totals for each day on which it spent",
    access: "view",
    query: paged.extend({ since: z.iso.date().optional() }),
    reply: pageOf(usageView),
  },
  listStatements: {
    method: "GET",
    path: "/usage",
    summary: "A month's usage for each tenant that the caller may see",
    access: "view",
    query: paged.extend({
      month: z.string().regex(/^\d{4}-(0[1-9]|1[0-2])$/, "Write the month as 2027-01."),
      time_zone: z.string().default("UTC"),
    }),
    reply: pageOf(statement),
  },
  askInPlayground: {
    method: "POST",
    path: "/tenants/:tenant/playground",
    summary: "Ask a tenant a question. It is paid for like any other",
    access: "admin",
    body: z.strictObject({ request_id: requestId, thread: requestId, text: prose }),
    reply: started,
    audit: ["request_id"],
  },
  getPlaygroundReply: {
    method: "GET",
    path: "/tenants/:tenant/playground/:request_id",
    summary: "Its reply, or null if that takes more than 20 s",
    access: "admin",
    reply: z.object({
      reply: z.object({ outcome: z.enum(OUTCOMES), text: z.string(), notes: z.array(z.string()) }).nullable(),
    }),
  },
  startJob: {
    method: "POST",
    path: "/tenants/:tenant/jobs",
    summary: "Start a job by hand",
    access: "admin",
    body: z.strictObject({ request_id: requestId, repository: z.string(), flow: flowName, task: prose }),
    reply: started,
    audit: ["repository", "flow"],
  },
  getJob: {
    method: "GET",
    path: "/tenants/:tenant/jobs/:id",
    summary: "A job, with its log",
    access: "view",
    reply: jobView,
  },
  rerunJob: {
    method: "POST",
    path: "/tenants/:tenant/jobs/:id/reruns",
    summary: "Pay for a new job on the same text and commit",
    access: "admin",
    body: z.strictObject({ request_id: requestId }),
    reply: started,
  },
  cancelJob: {
    method: "POST",
    path: "/tenants/:tenant/jobs/:id/cancellation",
    summary: "Stop a job",
    access: "admin",
    reply: started,
  },
  resumeSchedule: {
    method: "POST",
    path: "/tenants/:tenant/schedules/:id/resumption",
    summary: "Start a cron rule that paused itself",
    access: "admin",
    reply: nothing,
  },
} as const satisfies Record<string, ApiRoute>;
