import * as z from "zod";
import { resolvedSecret } from "../../shared/config/fields.ts";
import { tenantFile } from "../../shared/config/files.ts";

export type Table = Record<string, unknown>;

const { chat, budget, limits, records } = tenantFile(resolvedSecret).shape;
const [builtin] = records.unwrap().options;

/** Whatever belongs to one tenant alone has no default: rooms, credentials, contributors, schedules. */
const shareable = z.strictObject({
  chat: chat.omit({ credential: true }).partial().optional(),
  budget,
  limits,
  records: builtin.omit({ contributors: true }).optional(),
});

/** Checked here, so that a fault is reported where it was written. It comes out as written, with nothing filled in. */
export const defaultsSchema = z
  .record(z.string(), z.unknown())
  .superRefine((table, context) => {
    for (const issue of shareable.safeParse(table, { reportInput: true }).error?.issues ?? [])
      context.addIssue({ ...issue });
  })
  .default({});

/** Tables merge key by key, and the tenant's value wins. A tenant on another record store takes nothing from the default one. */
export function withDefaults(own: Table, defaults: Table): Table {
  const merged = new Map(Object.entries(defaults));
  for (const [key, value] of Object.entries(own)) {
    const inherited = merged.get(key);
    const blends = isTable(value) && isTable(inherited) && (value.store ?? inherited.store) === inherited.store;
    merged.set(key, blends ? withDefaults(value, inherited) : value);
  }
  return Object.fromEntries(merged);
}

function isTable(value: unknown): value is Table {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
