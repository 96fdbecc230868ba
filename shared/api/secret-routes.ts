import * as z from "zod";
import { baseUrl, secretValue } from "../config/fields.ts";
import { LONGEST_OVERLAP_MS, USUAL_OVERLAP_MS } from "../domain/tenancy/secret-overlap.ts";
import { MINUTE_MS } from "../domain/util/limits.ts";
import { paged, pageOf, route, time } from "./route.ts";

const names = z.array(z.string());

const storedSecrets = z.object({
  names,
  revision: z.int().describe("Rises whenever one is set, removed or reinstated"),
});
export type StoredSecrets = z.output<typeof storedSecrets>;

const secretChange = z.object({
  changed: names.describe("Tenants that must be activated again to hold it"),
  places: names.describe("The places that have the value now"),
  bots: names.describe("Telegram bots whose webhook must be registered again"),
  warnings: names,
});
export type SecretChange = z.output<typeof secretChange>;

const overlapsEnded = z.object({ ended: names.describe("Such as `channels.api`"), changed: names });
export type OverlapsEnded = z.output<typeof overlapsEnded>;

const resealed = z.object({
  tenant: z.string(),
  waitingFor: z
    .int()
    .describe("Turns and jobs under way whose Call object or job token may be sealed under an older key"),
  untilMs: z.int().nullable().describe("When the last of them runs out of time"),
});
export type Resealed = z.output<typeof resealed>;

/** No route gives a secret's value back. */
export const SECRET_ROUTES = {
  listSecrets: route("GET /secrets", "read", {
    summary: "The names of the stored secrets",
    reply: storedSecrets,
  }),
  setSecret: route("PUT /secrets/:name", "admin", {
    summary: "Store a secret, once every service that would be sent it has taken it",
    body: z.strictObject({
      value: secretValue,
      overlap_minutes: z
        .int()
        .min(0)
        .max(LONGEST_OVERLAP_MS / MINUTE_MS)
        .default(USUAL_OVERLAP_MS / MINUTE_MS),
    }),
    reply: secretChange,
    audit: ["overlap_minutes"],
  }),
  removeSecret: route("DELETE /secrets/:name", "admin", {
    summary: "Remove one that is not in use",
    reply: z.object({ removed: z.boolean() }),
  }),
  reinstateSecret: route("DELETE /retired-secrets/:id", "admin", {
    summary: "Let a value that was replaced be used again",
    reply: z.object({ retired: z.boolean() }),
  }),
  endOverlaps: route("DELETE /overlaps", "admin", {
    summary: "Stop taking every former proof",
    reply: overlapsEnded,
  }),
  endOverlap: route("DELETE /overlaps/:holder", "admin", {
    summary: "Stop taking the former proof of `channels.NAME` or `venues.NAME`",
    reply: overlapsEnded,
  }),
  expectToken: route("POST /channels/:channel/expected-token", "admin", {
    summary: "Hold a channel's replies for a while, since its token is about to be replaced",
    reply: z.object({ until: time }),
  }),
  registerWebhook: route("PUT /channels/:channel/webhook", "apply", {
    summary: "Point a Telegram bot at the gateway",
    body: z.strictObject({ public_url: baseUrl }),
    reply: z.object({ url: z.string() }),
    audit: ["public_url"],
  }),
  countKeys: route("GET /keys", "read", {
    summary: "How many keys TOLLGATE_KEY lists",
    reply: z.object({ count: z.int() }),
  }),
  reseal: route("POST /resealings", "admin", {
    summary: "Seal each object's key under the newest of them",
    query: paged,
    reply: pageOf(resealed),
  }),
};
