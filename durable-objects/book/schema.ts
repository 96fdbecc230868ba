import { index, integer, primaryKey, sqliteTable, text } from "drizzle-orm/sqlite-core";

// The Book must be searched, so it is the one store that is not encrypted. `search`, its FTS5 table, is keyed by
// `accounts.number` and is made by a hand-written migration.

export const accounts = sqliteTable("accounts", {
  number: integer().primaryKey(),
  id: text().notNull().unique(),
  version: text().notNull(),
  noteCount: integer().notNull(),
  record: text().notNull(),
});

export const names = sqliteTable("names", { key: text().notNull(), id: text().notNull() }, ({ key, id }) => [
  primaryKey({ columns: [key, id] }),
]);

/** No import touches these. They wait for an account that an import dropped, in case it comes back. */
export const notes = sqliteTable(
  "notes",
  { id: text().primaryKey(), account: text().notNull(), activity: text().notNull() },
  ({ account }) => [index("notes_of_account").on(account)],
);

/** The batches of the import under way. The batch itself comes last, so that the rest can be read without it. */
export const staged = sqliteTable("staged", {
  number: integer().primaryKey(),
  /** The accounts that it adds, less those that it removes. */
  growth: integer().notNull(),
  firstId: text(),
  lastId: text(),
  batch: text().notNull(),
});

/** The names that an import's batches have added so far, as JSON, until they go into `names` together. */
export const newNames = sqliteTable("new_names", { number: integer().primaryKey(), pairs: text().notNull() });
