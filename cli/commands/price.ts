import type { PricedEntry } from "../../shared/api/journal-routes.ts";
import { adminOf } from "../gateway/client.ts";
import type { ReadOptions } from "../menu/options.ts";
import { UserError } from "../terminal/errors.ts";
import { plural, report } from "../terminal/output.ts";

type PriceOptions = ReadOptions & { since: string; model?: string; all?: boolean };

export async function price(only: string | undefined, options: PriceOptions): Promise<void> {
  const { since, model, all } = options;
  if (!only === !all) throw new UserError("Name one tenant, or give --all.");
  const admin = adminOf(options);
  const entries: (PricedEntry & { tenant: string })[] = [];
  for (const tenant of only ? [only] : await admin.all("listTenants")) {
    for (const entry of await admin.all("priceUsage", { tenant, body: { since, model } }))
      entries.push({ tenant, ...entry });
  }
  const priced = entries.filter(({ unpriced_models }) => unpriced_models.length === 0);
  const usd = entries.reduce((sum, { added_usd }) => sum + added_usd, 0);
  const left = Map.groupBy(
    entries.flatMap(({ unpriced_models }) => unpriced_models),
    (name) => name,
  );
  report(
    options,
    { entries },
    `Priced ${plural(priced.length, "entry", "entries")} since ${since}, which added $${usd.toFixed(6)}.`,
    ...[...left].map(([name, { length }]) => `Left ${plural(length, "entry", "entries")} unpriced: ${whyLeft(name)}`),
  );
}

function whyLeft(model: string | null): string {
  return model === null
    ? "no model was recorded. Name it with --model."
    : `"${model}" has no price in the applied configuration, or the tenant no longer uses it.`;
}
