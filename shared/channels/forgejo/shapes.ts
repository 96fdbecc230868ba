import * as z from "zod";
import type { Actor } from "../../domain/forge-event.ts";

export const id = z.int().transform(String);

export const timeMs = z.iso.datetime({ offset: true }).transform(Date.parse);

export const text = z
  .string()
  .nullish()
  .transform((value) => value ?? "");

/** An empty list may be sent as null. */
export function list<Item>(item: z.ZodType<Item>): z.ZodType<Item[]> {
  return z
    .array(item)
    .nullable()
    .transform((items) => items ?? []);
}

/** The server's own actors (Actions, the ghost of a deleted account) have ids below 1. */
export const actor = z
  .object({ id: z.int(), login: z.string(), type: z.string().optional() })
  .transform(
    ({ id, login, type }): Actor => ({ id: String(id), login, isBot: id < 1 || type?.toLowerCase() === "bot" }),
  );

const side = z.object({ ref: z.string(), sha: z.string(), repo_id: z.int() });

export const sides = z.object({ head: side, base: side });

/** An AGit pull request, which any reader can open, claims the base repository but has no branch there. */
export function isFromFork({ head, base }: z.output<typeof sides>): boolean {
  return head.repo_id !== base.repo_id || head.ref.startsWith("refs/");
}
