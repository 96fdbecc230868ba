// The format of an account record, and of the batches in which an import sends records to a book.

import * as z from "zod";
import { ACCOUNT_FIELDS, type AccountRecord, type Activity, SHARED_NOTE } from "../domain/records/account.ts";
import type { BookSettings } from "./settings.ts";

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

export const MAX_ACCOUNTS = 100_000;
export const TOO_MANY_ACCOUNTS = `A book may hold ${MAX_ACCOUNTS / 1000},000 accounts, and this has more.`;
const MOST_LOST_SHARE = 0.2;

/** A batch is applied in one transaction, during which nothing else in the isolate runs. */
export const MAX_BATCH_CHANGES = 250;

/** One request's worth of an import: only what differs from the book. Batches follow each other in order of id. */
export const importBatch = z
  .strictObject({
    records: z.array(accountRecord).default([]),
    notes: z.array(z.strictObject({ account_id: recordId, activity })).default([]),
    remove: z.array(recordId).default([]),
  })
  .refine((batch) => new Set(idsOf(batch)).size === idsOf(batch).length, "Send each account once.")
  .refine((batch) => changesIn(batch) <= MAX_BATCH_CHANGES, `A batch may hold ${MAX_BATCH_CHANGES} changes.`);
export type ImportBatch = z.output<typeof importBatch>;

export const importEnd = z.strictObject({
  /** How many accounts the book must then hold. It shows up a batch that went missing. */
  accounts: z.int().nonnegative(),
  force: z.boolean().default(false),
});
export type ImportEnd = z.output<typeof importEnd>;

export type Columns = Pick<BookSettings, "id_column" | "name_column" | "ignore">;

/** The accounts that a batch writes or removes. */
export function idsOf({ records, remove }: { records: AccountRecord[]; remove: string[] }): string[] {
  return [...records.map(({ record_id }) => record_id), ...remove];
}

export function changesIn({ records, notes, remove }: Record<"records" | "notes" | "remove", unknown[]>): number {
  return records.length + notes.length + remove.length;
}

/** A file that was cut short or filtered looks just like a book that lost its accounts. */
export function importRefusal(before: number, after: number, force: boolean): string | null {
  if (after > MAX_ACCOUNTS) return TOO_MANY_ACCOUNTS;
  if (force || before - after <= before * MOST_LOST_SHARE) return null;
  return `This would shrink the book from ${before} accounts to ${after}, which is over 20%. If that is meant, pass --force.`;
}

/** Shared notes belong to the book and not to the file, so an export that comes back keeps them as notes. */
export function splitNotes(whole: AccountRecord): { record: AccountRecord; notes: Activity[] } {
  const isNote = ({ kind, activity_id }: Activity) => kind === SHARED_NOTE && activity_id.startsWith("share-");
  return {
    record: { ...whole, activities: whole.activities.filter((item) => !isNote(item)) },
    notes: whole.activities.filter(isNote),
  };
}
