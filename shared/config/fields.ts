// The schemas of values that several configuration files use: secrets, names, URLs and spending caps.

import * as z from "zod";
import { LONGEST_KEEP_DAYS, parseKeep } from "../domain/chat/history.ts";
import { MAX_CREDIT_USD } from "../domain/util/limits.ts";

/**
 * Makes the schema of a secret from the schema of its value. In a file a secret is a reference that the CLI
 * resolves, and on the way to the Worker it is the value, so one set of schemas serves both.
 */
export type Secret = (value: z.ZodType<string, string>) => z.ZodType<string, string>;

export const resolvedSecret: Secret = (value) => value;

const STORED = "stored:";
const MAX_SECRET_LENGTH = 16_384;

export const secretName = z.string().regex(/^\w[\w-]{0,63}$/, "Name it with up to 64 letters, digits, _ and -.");

export const secretValue = z
  .string()
  .min(1, "The value is empty.")
  .max(MAX_SECRET_LENGTH, `A secret has at most ${MAX_SECRET_LENGTH} characters.`)
  .refine((value) => !value.startsWith(STORED), `A secret's value cannot begin with "${STORED}".`);

/** The NAME of `stored:NAME`, or null. */
export function storedName(text: string): string | null {
  return text.startsWith(STORED) ? (secretName.safeParse(text.slice(STORED.length)).data ?? null) : null;
}

/** Only the gateway has a stored secret's value, so its reference travels in its place and is checked there. */
export const valueOrStored: Secret = (value) =>
  z.string().superRefine((text, context) => {
    if (storedName(text)) return;
    for (const { message } of value.safeParse(text).error?.issues ?? []) context.addIssue({ code: "custom", message });
  });

export const name = z
  .string()
  .regex(/^[a-z0-9][a-z0-9-]{0,62}$/, "Use lower-case letters, digits and hyphens, at most 63 of them.");

export const token = z.string().regex(/^[!-~]+$/, "Use a value of visible ASCII characters, with no spaces.");

export const model = z.string().regex(/^[!-~](?:[ -~]{0,254}[!-~])?$/, "Name the model exactly. There is no default.");

export const effort = z.enum(["none", "minimal", "low", "medium", "high", "xhigh", "max"]);

export const count = z.int().positive();

export const whole = z.int().nonnegative();

export const url = z
  .string()
  .refine(isSafeUrl, "Use an https:// URL with no user name or password. Plain http is for loopback addresses only.");

export const baseUrl = url
  .refine((text) => !/[?#]/.test(text), "Leave out the query and the fragment.")
  .overwrite((text) => text.replace(/\/+$/, ""));

export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d+){3}|\[::1\])$/.test(host);
}

function isSafeUrl(text: string): boolean {
  const parsed = URL.parse(text);
  if (!parsed || parsed.username || parsed.password) return false;
  return parsed.protocol === "https:" || (parsed.protocol === "http:" && isLoopback(parsed.hostname));
}

export const roomReference = z
  .string()
  .regex(/^[^:]+:.+$/, 'Write a room as "CHANNEL:ID", such as "telegram:-1001234567890".');

export const amount = z.number().nonnegative();

const periods = (cap: z.ZodNumber) => ({
  day: cap.optional().describe("The cap for a UTC day."),
  week: cap.optional().describe("The cap for a week, from Monday."),
  month: cap.optional().describe("The cap for a calendar month."),
});
const counts = z.strictObject(periods(whole)).default({});
const withJob = (cap: z.ZodNumber) =>
  z.strictObject({ ...periods(cap), job: cap.optional().describe("The cap for one job.") }).default({});

/** The caps that one repository can have too. */
export const spendingCaps = {
  jobs: counts.describe("Jobs started. Default: 25 a day."),
  tokens: withJob(whole).describe(
    "Tokens, of questions and jobs together. Default: 10 million a day and 5 million a job, for a model with no known price.",
  ),
  usd: withJob(amount).describe(
    "US dollars, of questions and jobs together. It needs a model with a known price. Default: $50 a day and $10 a job.",
  ),
};

export const budgetSettings = z
  .strictObject({
    turns: counts.describe("Questions. Default: 1,000 a day."),
    turns_per_speaker: counts.describe("One person's questions. Default: 100 a day."),
    jobs_per_issue: counts.describe("Jobs on one issue. Default: 5 a day."),
    ...spendingCaps,
    soft_hold_percent: z
      .int()
      .min(1)
      .max(99)
      .optional()
      .describe("Past this share of a `jobs` cap, only `tollgate run` and `tollgate rerun` start jobs."),
  })
  .prefault({});

const sum = amount.max(MAX_CREDIT_USD);

export const billingSettings = z.strictObject({
  markup_percent: amount.max(100_000).optional().describe("The price is your cost and this much more. Default: 0."),
  usd_per_turn: sum.optional().describe("A fixed price for a question, in place of the markup."),
  usd_per_job: sum.optional().describe("A fixed price for a job, in place of the markup."),
  prepaid: z
    .boolean()
    .default(false)
    .describe("Whether work is paid for from a balance, and stops when that runs out."),
  low_balance_usd: sum
    .optional()
    .describe("The balance at which to warn. Default: a fifth of the balance after the last credit."),
});

export const historySettings = z.strictObject({
  keep: z
    .string()
    .refine(parseKeep, `Write it as "30d" or "12h", up to "${LONGEST_KEEP_DAYS}d". To keep nothing, leave it out.`)
    .optional()
    .describe('How long to keep them, such as `"30d"` or `"12h"`. Default: nothing is kept.'),
});

export const flowName = z
  .string()
  .regex(/^[a-z0-9](?:[a-z0-9_-]{0,62}[a-z0-9])?$/, "Use a skill's name: lower-case letters, digits, _ and -.");

const shortLine = z.string().regex(/^\P{Cc}{1,100}$/u, "Write one line of up to 100 characters.");

/** Who runs the gateway, as its customers know them. */
export const operatorSettings = z.strictObject({
  name: shortLine.describe("Your name, as your customers know it."),
  contact: shortLine.optional().describe("How they reach you, such as an email address."),
});
export type Operator = z.output<typeof operatorSettings>;
