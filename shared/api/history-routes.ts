import * as z from "zod";
import { moment, paged, pageOf, route, time } from "./route.ts";
import { OUTCOMES } from "./words.ts";

const speaker = z
  .string()
  .max(512)
  .regex(
    /^[^:]+:[\s\S]+$/,
    'Write a speaker as "CHANNEL:ID", such as "telegram:123456789", or "_api:USER" for a user of the API.',
  );

const exchangeView = z.object({
  entry: z.int(),
  at: time.describe("When it was asked"),
  room: z.string(),
  thread: z.string().nullable(),
  speaker: z.string().nullable().describe("CHANNEL:ID. Null for a schedule, the playground and a nameless caller"),
  speaker_name: z.string().nullable(),
  question: z.string(),
  files: z.array(z.string()).describe("The names of those that came with it"),
  answer: z.string().describe("The model's answer, or the notice that stood in its place"),
  notes: z.array(z.string()).describe("The gateway's own remarks under the answer"),
  outcome: z.enum(OUTCOMES),
  reason: z.string().nullable(),
  model: z.string().nullable(),
  instructions: z.string().nullable().describe("Their version: the start of their SHA-256. Null if no model was asked"),
  records: z
    .array(z.object({ id: z.string(), name: z.string().nullable(), updated_at: z.string().nullable() }))
    .describe("The first few that were sent with it, or earlier in its thread"),
  record_count: z.int(),
  documents: z.array(z.string()).describe("Where each passage came from"),
  tools: z.array(
    z.object({
      tool: z.string(),
      arguments: z.string().describe("Only the start of long ones"),
      outcome: z.enum(["result", "error", "held"]),
    }),
  ),
});
export type ExchangeView = z.output<typeof exchangeView>;

const historySearch = z.strictObject({
  text: z.string().max(1000).default("").describe('Words and "quoted phrases", all of which must be found'),
  speaker: speaker.optional(),
  room: z.string().max(512).optional(),
  entry: z.int().positive().optional(),
  since: moment.optional(),
  before: moment.optional(),
  limit: z.int().min(1).max(1000).default(100),
});
export type HistorySearch = z.output<typeof historySearch>;

const historyPage = pageOf(exchangeView).extend({
  keep_seconds: z.int().nullable().describe("Null if the tenant keeps no history"),
});
export type HistoryPage = z.output<typeof historyPage>;

const forgotten = z.object({
  entries: z.int().describe("The speaker's entries, which stay in the journal with no text or name"),
  exchanges: z.int(),
  threads: z.int(),
  files: z.int(),
  open: z.int().describe("Their entries that have yet to settle. Unless every page says 0, start again later"),
  next: z.string().nullable(),
});
export type Forgotten = z.output<typeof forgotten>;

export const HISTORY_ROUTES = {
  // A POST keeps the words out of access logs, and has each page entered in the audit log before it is read.
  searchHistory: route("POST /tenants/:tenant/history/searches", "history", {
    summary: "The questions and answers that the tenant keeps, newest first. Every request is audited",
    query: paged,
    body: historySearch,
    reply: historyPage,
    audit: ["speaker", "room", "entry", "since", "before"],
  }),
  forgetSpeaker: route("POST /tenants/:tenant/erasures", "admin", {
    summary: "Erase one speaker from the history, the threads and the files. Pass `next` as `after` until it is null",
    query: z.strictObject({
      after: z
        .string()
        .regex(/^\d:.*$/)
        .optional(),
    }),
    body: z.strictObject({ speaker }),
    reply: forgotten,
    audit: ["speaker"],
  }),
};
