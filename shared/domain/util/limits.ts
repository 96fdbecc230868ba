export const SECOND_MS = 1000;
export const MINUTE_MS = 60 * SECOND_MS;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;
export const KIB = 1024;

export const MAX_CHAT_BODY_BYTES = 1024 * KIB;
export const MAX_FORGE_BODY_BYTES = 5 * 1024 * KIB;
export const MAX_TENANTS = 10_000;
export const MAX_INSTRUCTIONS_BYTES = 256 * KIB;
export const MAX_ANSWER_BYTES = 256 * KIB;

export const MAX_FILES = 10;
/** Of all the files of one question. In base64 that still fits the 32 MB that Anthropic takes in a request. */
export const MAX_FILE_BYTES = 20 * KIB * KIB;
export const MAX_PAGES = 200;
export const MAX_AUDIO_SECONDS = 20 * 60;
/** A file is stored and moved in these. It is a multiple of 3, so each can be put into base64 by itself. */
export const FILE_CHUNK_BYTES = 768 * KIB;

/** How many calls to other services one request may have open on Cloudflare. */
export const CONNECTIONS = 6;

/** Cloudflare cancels background work after 30 s. */
export const STEP_MS = 25 * SECOND_MS;
export const LEASE_MS = 30 * SECOND_MS;
/** Telegram sleeps through up to 8 s of flood waits itself, and a send that we abandon may still land. */
export const SEND_NEEDS_MS = 15 * SECOND_MS;

/** An answer that comes sooner is shown whole, with no draft before it. */
export const QUICK_ANSWER_MS = SECOND_MS;

export const THREAD_KEPT_MS = 14 * DAY_MS;
export const MAILBOX_KEPT_MS = DAY_MS;
export const RETRY_KEPT_MS = DAY_MS;
export const ENTRY_KEPT_MS = 90 * DAY_MS;

/** The limits that a tenant's configuration may change. */
export interface Limits {
  question_bytes: number;
  open_per_lane: number;
  open_per_tenant: number;
  turn_seconds: number;
}

/** For one credit. Millionths of a dollar then stay exact in any sum. */
export const MAX_CREDIT_USD = 1_000_000;

/** Of a file that the gateway itself imports. The command line reads larger ones on the operator's machine. */
export const MAX_UPLOAD_MIB = { table: 2, document: 10 };
