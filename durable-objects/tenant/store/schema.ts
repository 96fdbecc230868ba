import { sql } from "drizzle-orm";
import { index, integer, primaryKey, sqliteTable, text } from "drizzle-orm/sqlite-core";
import type { Outcome } from "../../../shared/domain/entry/entry.ts";
import type { AlertCause } from "../../../shared/domain/operations/alerts.ts";
import { bytes } from "../../storage.ts";

const ciphertext = () => bytes("sealed").notNull();

/** The journal. An entry is open while it has no outcome. */
export const entries = sqliteTable(
  "entries",
  {
    id: integer().primaryKey(),
    lane: text().notNull(),
    outcome: text().$type<Outcome>(),
    dueAtMs: integer(),
    /** The entry as JSON, less its id. The other columns repeat what queries need of it. */
    state: text().notNull(),
  },
  ({ lane, id }) => [
    index("open_entries").on(lane).where(sql`outcome IS NULL`),
    index("parked_entries").on(id).where(sql`outcome = 'needs-operator'`),
  ],
);

/** What has been admitted. It outlives the entry when the act was paid for. */
export const acts = sqliteTable("acts", {
  key: text().primaryKey(),
  entry: integer().notNull(),
  fingerprint: text().notNull(),
});

/** An open entry's text. The id is the entry's, followed by a chunk number. */
export const payloads = sqliteTable("spool", { id: integer().primaryKey(), ciphertext: ciphertext() });

/** The files that came with questions. An upload has no entry or lane until its question is admitted. */
export const files = sqliteTable(
  "files",
  {
    number: integer().primaryKey(),
    id: text().notNull().unique(),
    entry: integer(),
    lane: text(),
    bytes: integer().notNull(),
    isWhole: integer({ mode: "boolean" }).notNull(),
    storedAtMs: integer().notNull(),
  },
  ({ lane }) => [index("files_by_lane").on(lane)],
);

/** A file's bytes. The id is the file's number, followed by a chunk number. */
export const fileChunks = sqliteTable("file_chunks", { id: integer().primaryKey(), ciphertext: ciphertext() });

/** The history of a tenant that keeps one. `speaker` is the entry's keyed digest. */
export const exchanges = sqliteTable("exchanges", {
  entry: integer().primaryKey(),
  atMs: integer().notNull(),
  speaker: text(),
  ciphertext: ciphertext(),
});

/** Encrypted values that are read by name and expire. */
function expiring(name: string) {
  return sqliteTable(name, { name: text().primaryKey(), expiresAtMs: integer().notNull(), ciphertext: ciphertext() });
}
export type ExpiringTable = ReturnType<typeof expiring>;
export const threads = expiring("threads");
export const mailbox = expiring("mailbox");
export const multiparts = expiring("gatherings");
export const jobRequests = expiring("job_requests");
export const cancellations = expiring("cancellations");
export const jobLogs = expiring("job_logs");
export const transcripts = expiring("transcripts");
export const retries = expiring("retries");
export const proposals = expiring("proposals");
export const speakerNames = expiring("speaker_names");

/** Settled bills: priced when spent, and never compacted. */
export const usage = sqliteTable("usage", {
  day: integer().primaryKey(),
  turns: integer().notNull(),
  jobs: integer().notNull(),
  tokens: integer().notNull(),
  microUsd: integer().notNull(),
  /** Turns whose usage never arrived, and the part of the totals that is only their reservations. */
  unmeteredTurns: integer().notNull(),
  unmeteredTokens: integer().notNull(),
  unmeteredMicroUsd: integer().notNull(),
  /** The part of `tokens` that went to models with no known price, and so is not in `microUsd`. */
  unpricedTokens: integer().notNull().default(0),
  /** What has been settled, by quarter of an hour, so that a month can be cut in any time zone with no further row. */
  quarters: text().notNull().default("{}"),
  /** What the customer was charged, and the part of that which came out of a prepaid balance. */
  priceMicroUsd: integer().notNull().default(0),
  drawnMicroUsd: integer().notNull().default(0),
});

export const credits = sqliteTable("credits", {
  id: integer().primaryKey(),
  reference: text().notNull().unique(),
  microUsd: integer().notNull(),
  balanceAfterMicroUsd: integer().notNull(),
  atMs: integer().notNull(),
});

/** How many turns each person has had, and how many jobs each issue. */
export const speakers = sqliteTable(
  "speakers",
  { speaker: text().notNull(), day: integer().notNull(), count: integer().notNull() },
  ({ speaker, day }) => [primaryKey({ columns: [speaker, day] })],
);

/** The part of the daily totals that is each repository's, or each budgeted token's, whose turns are in `jobs`. Reservations count. */
export const repositoryUsage = sqliteTable(
  "repository_usage",
  {
    repository: text().notNull(),
    day: integer().notNull(),
    jobs: integer().notNull(),
    tokens: integer().notNull(),
    microUsd: integer().notNull(),
  },
  ({ repository, day }) => [primaryKey({ columns: [repository, day] })],
);

export const alerts = sqliteTable(
  "alarms",
  {
    cause: text().$type<AlertCause>().notNull(),
    subject: text().notNull(),
    count: integer().notNull(),
    lastAtMs: integer().notNull(),
  },
  ({ cause, subject }) => [primaryKey({ columns: [cause, subject] })],
);

/** Rooms that refused a reply. Nothing is paid for there until the channel takes one again. */
export const closedRooms = sqliteTable("closed_rooms", { room: text().primaryKey() });
