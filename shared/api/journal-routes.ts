import * as z from "zod";
import { flowName, model } from "../config/fields.ts";
import { ACTIONS } from "../domain/entry/resolution.ts";
import { FILE_CHUNK_BYTES, KIB, MAX_FILE_BYTES, MAX_FILES } from "../domain/util/limits.ts";
import { approvalRequest } from "./approval-routes.ts";
import { moment, monthly, nothing, paged, pageOf, route } from "./route.ts";
import {
  dailyStatement,
  entryDetail,
  entryView,
  jobTotal,
  jobView,
  KINDS,
  OUTCOMES,
  statement,
  tenantStatus,
  usageView,
} from "./views.ts";
import { FACETS } from "./words.ts";

/** The caller's own id for the request, so that sending it again starts nothing more. */
const requestId = z.string().regex(/^[\w-]{1,128}$/, "Use 1 to 128 letters, digits, _ or -.");
const CHUNK_BASE64 = (FILE_CHUNK_BYTES / 3) * 4;
const prose = z
  .string()
  .regex(/\S/, "It must not be blank.")
  .max(32 * KIB);
const started = z.object({ entry: z.int() });
const playgroundReply = z.object({
  outcome: z.enum(OUTCOMES),
  text: z.string(),
  notes: z.array(z.string()),
  command: z.string().optional(),
  retry: z.literal(true).optional().describe("Send `/retry` in its thread to have it run again"),
  approval: approvalRequest.optional().describe("Send `/approve ID` or `/deny ID` to decide it"),
  job: z
    .object({ id: z.int(), repository: z.string(), pull_request: z.string().nullable() })
    .optional()
    .describe("The job that a `/job` started, and the address of its pull request"),
  calls: z
    .array(z.object({ tool: z.string(), arguments: z.string(), outcome: z.enum(["result", "error", "held"]) }))
    .optional()
    .describe("The tools that the model asked for, with the start of their arguments. `held` waits for an approval"),
});

const entryFilter = paged.extend({
  order: z.enum(["oldest", "newest"]).default("oldest"),
  limit: z.coerce.number().int().min(1).max(1000).default(1000),
  state: z.enum(["open", ...OUTCOMES]).optional(),
  kind: z.enum(KINDS).optional(),
  room: z.string().optional(),
  room_has: z.string().optional().describe("Part of a room's name, in any case"),
  speaker: z.string().optional().describe("Part of a speaker's id or name, in any case"),
  reason: z.string().optional(),
  since: moment.optional(),
  until: moment.optional().describe("Only entries admitted before this"),
  repository: z.string().optional(),
  issue: z.coerce.number().int().optional(),
  pull_request: z.coerce.number().int().optional(),
  asker: z.string().optional(),
  flow: z.string().optional(),
});
export type EntryFilter = z.output<typeof entryFilter>;

const totalling = entryFilter.omit({ order: true, limit: true }).extend({ by: z.enum(FACETS) });
export type Totalling = z.output<typeof totalling>;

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

const pricedEntry = z.object({
  entry: z.int(),
  added_usd: z.number(),
  unpriced_models: z
    .array(z.string().nullable())
    .describe("The models of its calls that still have no price. Null is for a call that did not record its model"),
});
export type PricedEntry = z.output<typeof pricedEntry>;

export const JOURNAL_ROUTES = {
  listTenants: route("GET /tenants", "view", {
    summary: "The names of the tenants that the caller may see",
    query: paged,
    reply: pageOf(z.string()),
  }),
  listFleet: route("GET /fleet", "view", {
    summary: "The status of each tenant that the caller may see. It is null for one that has none to give",
    query: paged,
    reply: pageOf(z.object({ tenant: z.string(), status: tenantStatus.nullable() })),
  }),
  getTenant: route("GET /tenants/:tenant", "view", {
    summary: "A tenant's health, spending and alarms",
    reply: tenantStatus,
  }),
  listEntries: route("GET /tenants/:tenant/entries", "view", {
    summary: "A tenant's journal. A page looks at no more than 1,000 entries, so a rare filter gives short ones",
    query: entryFilter,
    reply: pageOf(entryView),
  }),
  listJobTotals: route("GET /tenants/:tenant/job-totals", "view", {
    summary: "What the matching jobs cost. A page totals no more than 1,000 entries, so add the pages up by name",
    query: totalling,
    reply: pageOf(jobTotal),
  }),
  getEntry: route("GET /tenants/:tenant/entries/:id", "view", {
    summary: "An entry, with its attempts",
    reply: entryDetail,
  }),
  listParked: route("GET /tenants/:tenant/parked", "view", {
    summary: "The entries that need an operator, with their text",
    query: paged,
    reply: pageOf(entryDetail),
  }),
  resolveEntry: route("POST /tenants/:tenant/entries/:id/resolution", "admin", {
    summary: "Resend, mark as delivered, rerun or abandon an entry that needs an operator",
    body: resolving,
    reply: resolved,
    audit: ["action", "accept_repeat", "release_budget"],
  }),
  resolveEntries: route("POST /tenants/:tenant/resolutions", "admin", {
    summary: "Do the same to each that was admitted since a date. One that it does not suit is left, and says why",
    query: paged,
    body: resolving.extend({ since: moment }),
    reply: pageOf(resolved),
    audit: ["action", "since", "accept_repeat", "release_budget"],
  }),
  releaseReservations: route("POST /tenants/:tenant/releases", "admin", {
    summary: "Give back the reservation of each entry since a date that ended with no answer and no usage",
    query: paged,
    body: z.strictObject({ since: moment }),
    reply: pageOf(z.int().describe("An entry's number")),
    audit: ["since"],
  }),
  priceUsage: route("POST /tenants/:tenant/pricings", "admin", {
    summary: "Give the unpriced usage of each settled entry since a date the tenant's present prices",
    query: paged,
    body: z.strictObject({
      since: moment,
      model: model.optional().describe("The model to assume for a call that did not record its own"),
    }),
    reply: pageOf(pricedEntry),
    audit: ["since", "model"],
  }),
  listUsage: route("GET /tenants/:tenant/usage", "view", {
    summary: "A tenant's totals for each day on which it spent",
    query: paged.extend({ since: z.iso.date().optional() }),
    reply: pageOf(usageView),
  }),
  listDailyStatements: route("GET /tenants/:tenant/statements", "view", {
    summary: "A tenant's statement for each day on which a bill settled",
    query: paged,
    reply: pageOf(dailyStatement),
  }),
  listStatements: route("GET /usage", "view", {
    summary: "A month's usage for each tenant that the caller may see",
    query: monthly,
    reply: pageOf(statement),
  }),
  askInPlayground: route("POST /tenants/:tenant/playground", "admin", {
    summary: "Ask a tenant a question. It is paid for like any other",
    body: z
      .strictObject({
        request_id: requestId,
        thread: requestId,
        text: prose.or(z.literal("")),
        files: z
          .array(z.strictObject({ name: z.string().min(1), type: z.string().max(256).optional() }))
          .optional()
          .describe("Those that were uploaded for it, in the order of their numbers"),
      })
      .refine(({ text, files }) => text || files?.length, { path: ["text"], error: "Give a question or a file." }),
    reply: started,
    audit: ["request_id"],
  }),
  uploadInPlayground: route("POST /tenants/:tenant/playground/:request_id/files", "admin", {
    summary: "Upload one chunk of a file, ahead of its question",
    body: z
      .strictObject({
        file: z
          .int()
          .min(0)
          .max(MAX_FILES - 1),
        chunk: z
          .int()
          .min(0)
          .max(Math.floor(MAX_FILE_BYTES / FILE_CHUNK_BYTES)),
        base64: z.base64().max(CHUNK_BASE64).describe(`${FILE_CHUNK_BYTES} bytes, or fewer in the last chunk`),
        last: z.boolean(),
      })
      .refine(({ base64, last }) => last || (base64.length === CHUNK_BASE64 && !base64.endsWith("=")), {
        path: ["base64"],
        error: `Every chunk but the last must hold ${FILE_CHUNK_BYTES} bytes.`,
      }),
    reply: z.object({}),
    audit: ["file", "chunk"],
  }),
  getPlaygroundReply: route("GET /tenants/:tenant/playground/:request_id", "admin", {
    summary: "Its reply, or null if that takes more than 20 s",
    reply: z.object({ reply: playgroundReply.nullable() }),
  }),
  streamPlaygroundReply: route("GET /tenants/:tenant/playground/:request_id/stream", "admin", {
    summary: "Its reply while it is written. Ask again if the stream ends with no `answer`",
    streams: true,
    reply: z.union([
      z.object({ type: z.literal("draft"), text: z.string().describe("Replaces the text so far") }),
      z.object({ type: z.literal("delta"), text: z.string().describe("Adds to the text so far") }),
      z.object({ type: z.literal("pending") }),
      playgroundReply.extend({ type: z.literal("answer") }),
    ]),
  }),
  startJob: route("POST /tenants/:tenant/jobs", "admin", {
    summary: "Start a job by hand",
    body: z.strictObject({ request_id: requestId, repository: z.string(), flow: flowName, task: prose }),
    reply: started,
    audit: ["repository", "flow"],
  }),
  getJob: route("GET /tenants/:tenant/jobs/:id", "view", {
    summary: "A job, with its log",
    reply: jobView,
  }),
  rerunJob: route("POST /tenants/:tenant/jobs/:id/reruns", "admin", {
    summary: "Pay for a new job on the same text and commit",
    body: z.strictObject({ request_id: requestId }),
    reply: started,
  }),
  cancelJob: route("POST /tenants/:tenant/jobs/:id/cancellation", "admin", {
    summary: "Stop a job",
    reply: started,
  }),
  resumeSchedule: route("POST /tenants/:tenant/schedules/:id/resumption", "admin", {
    summary: "Start a cron rule that paused itself",
    reply: nothing,
  }),
};
