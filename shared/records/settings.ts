import * as z from "zod";
import { baseUrl, count, name, roomReference, type Secret, token } from "../config/fields.ts";
import { ACCOUNTS, isAccountPart } from "../domain/records/tables.ts";
import { DAY_MS, HOUR_MS, KIB, MINUTE_MS, SECOND_MS } from "../domain/util/limits.ts";

const UNIT_MS = { s: SECOND_MS, m: MINUTE_MS, h: HOUR_MS, d: DAY_MS, w: 7 * DAY_MS };

export const tableName = z
  .string()
  .regex(/^[a-z][a-z0-9]*(_[a-z0-9]+)*$/, "Name a table with lower-case letters, digits and _, starting with a letter.")
  .max(40)
  .refine((table) => !isAccountPart(table), "That name is kept for what the accounts of a JSON file hold.");

/** How a file is read. A table takes what it leaves out from `[records]`, apart from its id column and links. */
export const fileSettings = z.strictObject({
  id_column: z.string().min(1).optional().describe("The file's column of ids."),
  ignore: z
    .array(z.string())
    .default([])
    .describe("Columns that an import leaves out. They are never sent to the gateway."),
  date_order: z.enum(["day-first", "month-first"]).optional().describe("How to read a date such as 03/04/2027."),
  decimal_mark: z.enum([".", ","]).optional().describe("How to read a number such as 1,250."),
  links: z
    .record(z.string(), z.string().regex(/^\w+(\.name)?$/, 'Name a table, such as "accounts" or "accounts.name".'))
    .optional()
    .describe(
      'From a column to the table whose ids it holds, as in `{ Customer = "accounts" }`. Write `"accounts.name"` if it holds names.',
    ),
});
export type FileSettings = z.output<typeof fileSettings> & { name_column?: string };

const common = {
  max_bytes: count
    .min(2 * KIB)
    .max(160 * KIB)
    .default(96 * KIB)
    .describe("The most bytes of records that one question carries. The runtime's own limit may be lower."),
  contributors: z
    .array(
      z.strictObject({
        name: name.describe("The name on their notes."),
        room: roomReference.describe(
          "Their private chat with the bot, as `CHANNEL:ID`. It becomes one of the tenant's rooms.",
        ),
        actor: z
          .string()
          .regex(/^[!-~]{1,128}$/, "Use the id that /id shows that person.")
          .describe("Their id. `/id` in that chat shows it."),
      }),
    )
    .default([])
    .describe("People who may add a note to an account."),
};

export function recordsSettings(secret: Secret) {
  return z.discriminatedUnion("store", [
    z.strictObject({
      store: z.literal("builtin").describe("A record store inside the gateway, which you import files into."),
      max_age: z
        .string()
        .regex(/^[1-9]\d*[smhdw]$/, 'Write a number and a unit, such as "36h", "7d" or "2w".')
        .optional()
        .describe(
          'Such as `"36h"`, `"7d"` or `"2w"`. Past it, the model is told that the records are out of date, and you get the alert `records-stale`.',
        ),
      ...fileSettings.shape,
      name_column: z
        .string()
        .min(1)
        .optional()
        .describe("The file's column of accounts' names. It may be the column of ids."),
      tables: z
        .record(
          tableName.refine((table) => table !== ACCOUNTS, "Set these under [records] itself."),
          fileSettings,
        )
        .optional()
        .describe("How the files of other tables are read. See docs/guides/tables.md."),
      ...common,
    }),
    z.strictObject({
      store: z.literal("http").describe("An account service of your own, which is read on each turn."),
      url: baseUrl.describe("The service's address."),
      org: name.describe("The organisation that it must answer for. No two tenants may share one."),
      credential: secret(token).describe("A token to read with. No two tenants may share one."),
      append_credential: secret(token).optional().describe("A second token, which contributors need."),
      ...common,
    }),
  ]);
}
export type RecordsSettings = z.output<ReturnType<typeof recordsSettings>>;
export type BookSettings = Extract<RecordsSettings, { store: "builtin" }>;
export type ServiceSettings = Extract<RecordsSettings, { store: "http" }>;

export function settingsOfTable(settings: BookSettings, table: string): FileSettings {
  const { id_column, name_column, ignore, date_order, decimal_mark, links, tables = {} } = settings;
  if (table === ACCOUNTS) return { id_column, name_column, ignore, date_order, decimal_mark, links };
  const own = Object.hasOwn(tables, table) ? tables[table] : undefined;
  return { date_order, decimal_mark, ...own, ignore: [...ignore, ...(own?.ignore ?? [])] };
}

export function maxAgeMs(settings: RecordsSettings): number | null {
  const age = settings.store === "builtin" ? settings.max_age : undefined;
  return age ? Number.parseInt(age, 10) * UNIT_MS[age.at(-1) as keyof typeof UNIT_MS] : null;
}

export function orgOf(tenant: string, settings: RecordsSettings): string {
  return settings.store === "http" ? settings.org : tenant;
}

/** Whose records these are. A new token for the same org changes nothing, since every reply names its org. */
export function storeIdentity(tenant: string, settings: RecordsSettings): string {
  return `${settings.store === "http" ? settings.url : "builtin"} ${orgOf(tenant, settings)}`;
}
