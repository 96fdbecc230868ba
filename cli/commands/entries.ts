import type { EntryFilter } from "../../shared/api/journal-routes.ts";
import { addUp, type Total } from "../../shared/domain/billing/job-totals.ts";
import type { Facet } from "../../shared/domain/jobs/about.ts";
import { errorWords } from "../../shared/domain/operations/explanation.ts";
import { labelOf } from "../../shared/domain/operations/labels.ts";
import { adminOf, firstItems } from "../gateway/client.ts";
import type { ReadOptions } from "../menu/options.ts";
import { costOf, money, oneLine, printEntries, printJson, printTable, stateOf } from "../terminal/output.ts";

type Filter = Omit<EntryFilter, "after" | "order" | "limit" | "pull_request">;

export async function entries(
  tenant: string,
  {
    dir,
    json,
    last,
    totalBy,
    pullRequest,
    ...rest
  }: ReadOptions & Filter & { last?: number; totalBy?: Facet; pullRequest?: number },
): Promise<void> {
  const admin = adminOf({ dir });
  const filter = { ...rest, ...(pullRequest !== undefined && { pull_request: pullRequest }) };
  if (totalBy) {
    const totals = addUp(await admin.all("listJobTotals", { tenant, by: totalBy, ...filter }));
    return json ? printJson(totals) : printTotals(totalBy, totals);
  }
  const newest = (limit: number) => admin.pages("listEntries", { tenant, ...filter, order: "newest", limit });
  const found = last
    ? (await firstItems(last, newest)).reverse()
    : await admin.all("listEntries", { tenant, ...filter });
  if (json) return printJson(found);
  if (found.length > 0) return printEntries(found);
  console.log(`${tenant} has no entries ${Object.keys(filter).length > 0 ? "that match" : "yet"}.`);
}

function printTotals(by: Facet, totals: Total[]): void {
  printTable(
    [by.toUpperCase(), "JOBS", "TOKENS", "USD", "UNMETERED_USD"],
    totals.map(({ name, jobs, tokens, usd, unmetered_usd }) => [
      name,
      jobs,
      tokens,
      usd.toFixed(4),
      unmetered_usd.toFixed(4),
    ]),
  );
}

export async function entry(tenant: string, id: number, options: ReadOptions): Promise<void> {
  const admin = adminOf(options);
  const found = await admin.call("getEntry", { tenant, id });
  if (options.json) return printJson(found);
  const mayResolve = found.actions.length > 0 && !(await admin.customerOf());
  const facts = {
    Entry: `${id}, a ${found.kind} in ${found.room}`,
    Repo: found.repository,
    Issue: found.issue,
    PR: found.pull_request,
    Asker: found.asker,
    Flow: found.flow,
    State: stateOf(found),
    Why: found.explanation,
    Model: found.model && `${found.model}${found.fallback ? ", the fallback" : ""}`,
    Error: errorWords(found.error),
    Retry: found.retry_until && `until ${found.retry_until}`,
    Admitted: found.admitted_at,
    Ended: found.settled_at,
    Billing: [found.billing, costOf(found)].filter(Boolean).join(", "),
    Price: found.price_usd !== null && money(found.price_usd),
    Delivery: found.delivery.join(", "),
    "Rerun as": found.resolution?.entry,
    Question: found.text?.question,
    Resolve: mayResolve && `tollgate resolve ${tenant} ${found.actions.join("|")} ${id}`,
  };
  for (const [name, fact] of Object.entries(facts)) if (fact) console.log(name.padEnd(10) + oneLine(String(fact)));
  if (found.timeline.length === 0) return;
  console.log();
  printTable(
    ["AT", "TASK", "RESULT", "TIMES"],
    found.timeline.map(({ at, task, result, times }) => [at, labelOf(task), result, times]),
  );
}
