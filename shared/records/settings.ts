import * as z from "zod";
import { baseUrl, count, name, roomReference, type Secret, token } from "../config/fields.ts";
import { DAY_MS, HOUR_MS, KIB, MINUTE_MS, SECOND_MS } from "../domain/util/limits.ts";

const UNIT_MS = { s: SECOND_MS, m: MINUTE_MS, h: HOUR_MS, d: DAY_MS, w: 7 * DAY_MS };

const common = {
  max_bytes: count
    .min(2 * KIB)
    .max(160 * KIB)
    .default(96 * KIB),
  contributors: z
    .array(
      z.strictObject({
        name,
        room: roomReference,
        actor: z.string().regex(/^[!-~]{1,128}$/, "Use the id that /id shows that person."),
      }),
    )
    .default([]),
};

export function recordsSettings(secret: Secret) {
  return z.discriminatedUnion("store", [
    z.strictObject({
      store: z.literal("builtin"),
      max_age: z
        .string()
        .regex(/^[1-9]\d*[smhdw]$/, 'Write a number and a unit, such as "36h", "7d" or "2w".')
        .optional(),
      id_column: z.string().min(1).optional(),
      name_column: z.string().min(1).optional(),
      ignore: z.array(z.string()).default([]),
      ...common,
    }),
    z.strictObject({
      store: z.literal("http"),
      url: baseUrl,
      org: name,
      credential: secret(token),
      append_credential: secret(token).optional(),
      ...common,
    }),
  ]);
}
export type RecordsSettings = z.output<ReturnType<typeof recordsSettings>>;
export type BookSettings = Extract<RecordsSettings, { store: "builtin" }>;
export type ServiceSettings = Extract<RecordsSettings, { store: "http" }>;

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
