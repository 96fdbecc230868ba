import * as z from "zod";
import { MAX_CREDIT_USD } from "../domain/util/limits.ts";
import { monthly, paged, pageOf, route, time } from "./route.ts";
import { balanceView, statementLine } from "./views.ts";
import { BREAKDOWNS } from "./words.ts";

const crediting = z.strictObject({
  usd: z
    .number()
    .refine(
      (usd) => usd !== 0 && Math.abs(usd) <= MAX_CREDIT_USD && Number(usd.toFixed(6)) === usd,
      `Give an amount of up to $${MAX_CREDIT_USD / 1e6} million, other than 0, with at most six decimal places.`,
    )
    .describe("Below 0 to take credit back"),
  reference: z
    .string()
    .regex(/^[!-~]([ -~]{0,126}[!-~])?$/, "Use 1 to 128 ASCII characters, with no space at either end.")
    .describe("Such as a payment's id. A repeat under the same one changes nothing. The customer can see it"),
});
export type Crediting = z.output<typeof crediting>;

const creditView = z.object({
  id: z.int(),
  at: time,
  reference: z.string(),
  usd: z.number(),
  balance_after_usd: z.number(),
});
export type CreditView = z.output<typeof creditView>;

const credited = z.object({
  credit: creditView,
  repeated: z.boolean().describe("The reference was known, so nothing changed"),
  balance: balanceView,
});
export type Credited = z.output<typeof credited>;

export const BILLING_ROUTES = {
  getBalance: route("GET /tenants/:tenant/balance", "view", {
    summary: "What is left of a tenant's credit",
    reply: balanceView,
  }),
  listCredits: route("GET /tenants/:tenant/credits", "view", {
    summary: "The credit that was added or taken back, newest first",
    query: paged,
    reply: pageOf(creditView),
  }),
  addCredit: route("POST /tenants/:tenant/credits", "admin", {
    summary: "Add to a tenant's balance, or take from it, once for each reference",
    body: crediting,
    reply: credited,
    audit: ["usd", "reference"],
  }),
  listStatementLines: route("GET /tenants/:tenant/statement-lines", "view", {
    summary: "A month's statement, broken down. A page totals no more than 1,000 entries, so add the pages up by name",
    query: monthly.extend({ by: z.enum(BREAKDOWNS) }),
    reply: pageOf(statementLine),
  }),
};
