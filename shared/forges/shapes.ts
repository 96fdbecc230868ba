import { Buffer } from "node:buffer";
import * as z from "zod";

export const id = z.int().transform(String);

export const identified = z.object({ id });

/** As GitLab and Gitea both write it. */
export const branch = z
  .object({ commit: z.object({ id: z.string() }), protected: z.boolean() })
  .transform((found) => ({ sha: found.commit.id, isProtected: found.protected }));

export const timeMs = z.iso.datetime({ offset: true }).transform(Date.parse);

export const text = z
  .string()
  .nullish()
  .transform((value) => value ?? "");

export const base64Text = text.transform((encoded) => Buffer.from(encoded, "base64").toString());

/** An empty list may be sent as null. */
export function list<Item>(item: z.ZodType<Item>): z.ZodType<Item[]> {
  return z
    .array(item)
    .nullable()
    .transform((items) => items ?? []);
}
