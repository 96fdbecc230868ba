import * as z from "zod";
import { whole } from "./fields.ts";

export const amount = z.number().nonnegative();

const periods = (cap: z.ZodNumber) => ({ day: cap.optional(), week: cap.optional(), month: cap.optional() });
const counts = z.strictObject(periods(whole)).default({});
const withJob = (cap: z.ZodNumber) => z.strictObject({ ...periods(cap), job: cap.optional() }).default({});

/** The caps that one repository can have too. */
export const spendingCaps = { jobs: counts, tokens: withJob(whole), usd: withJob(amount) };

export const budgetSettings = z
  .strictObject({
    turns: counts,
    turns_per_speaker: counts,
    jobs_per_issue: counts,
    ...spendingCaps,
    soft_hold_percent: z.int().min(1).max(99).optional(),
  })
  .prefault({});
