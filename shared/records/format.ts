import * as z from "zod";
import { ACCOUNT_FIELDS, type AccountRecord, type Activity } from "../domain/records/account.ts";

/** Leaves room beside it in a 2 MB row, and in a request. */
export const MAX_RECORD_BYTES = 512 * 1024;

const isKnown = (value: unknown) => value !== null && value !== undefined && value !== "";
const required = z.string().regex(/\S/, "It is blank.");
const optional = z
  .string()
  .nullish()
  .transform((text) => text || undefined);

export const recordId = z
  .union([z.string().trim(), z.int().transform(String)], "Write it as text in quotes.")
  .pipe(z.string().regex(/^\P{Cc}{1,128}$/u, "An id is 1 to 128 characters."));

export const activity: z.ZodType<Activity> = z.object({
  activity_id: recordId,
  occurred_at: optional,
  kind: optional,
  body: required,
  contributor: optional,
});

const contact = z.object({
  name: required,
  title: optional,
  engaged: z
    .boolean()
    .nullish()
    .transform((engaged) => engaged ?? undefined),
  notes: optional,
});

const list = <Item>(item: z.ZodType<Item>) =>
  z
    .array(item)
    .nullish()
    .transform((items) => items ?? []);

/** A record as both stores keep it. Keys come out in one order, so that equal records have one version. */
export const accountRecord: z.ZodType<AccountRecord> = z.object({
  record_id: recordId,
  account: z
    .looseObject({ name: required, facts: z.record(z.string(), z.unknown()).nullish() })
    .transform((account) => {
      const facts = Object.entries(account.facts ?? {})
        .filter(([, value]) => isKnown(value))
        .sort(([a], [b]) => (a < b ? -1 : 1));
      return {
        name: account.name,
        ...Object.fromEntries(
          ACCOUNT_FIELDS.filter((field) => isKnown(account[field])).map((field) => [field, account[field]]),
        ),
        ...(facts.length > 0 && { facts: Object.fromEntries(facts) }),
      };
    }),
  contacts: list(contact),
  activities: list(activity),
});
