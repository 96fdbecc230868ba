import type { Resolved } from "../../shared/api/journal-routes.ts";
import type { Action } from "../../shared/domain/entry/resolution.ts";
import { adminOf } from "../gateway/client.ts";
import type { ReadOptions } from "../menu/options.ts";
import { UserError } from "../terminal/errors.ts";
import { report } from "../terminal/output.ts";

interface ResolveOptions extends ReadOptions {
  since?: string;
  acceptCost?: boolean;
  acceptRepeat?: boolean;
  releaseBudget?: boolean;
}

const DONE: Record<Action, string> = {
  resend: "is being sent again, at no cost",
  "mark-delivered": "is marked as delivered",
  rerun: "is being paid for again",
  abandon: "is abandoned",
};

/** Exits 1 if any entry was left as it was. */
export async function resolve(
  tenant: string,
  action: Action,
  id: number | undefined,
  options: ResolveOptions,
): Promise<void> {
  const { since, acceptCost, acceptRepeat, releaseBudget } = options;
  if (!id === !since) throw new UserError("Give one entry's number, or --since DATE.");
  if (releaseBudget && action !== "abandon") throw new UserError("--release-budget goes only with abandon.");
  if (action === "rerun" && !acceptCost)
    throw new UserError(
      "A rerun costs money, like a new request, and the first run may have been billed too. To go on, add --accept-cost.",
    );
  const admin = adminOf(options);
  const body = { action, accept_cost: acceptCost, accept_repeat: acceptRepeat, release_budget: releaseBudget };
  const results = since
    ? await admin.all("resolveEntries", { tenant, body: { ...body, since } })
    : [await admin.call("resolveEntry", { tenant, id: String(id), body })];

  const describe = ({ id, entry, refusal }: Resolved) =>
    refusal ? `Entry ${id} was left. ${refusal}` : `Entry ${id} ${DONE[action]}${entry ? `, as entry ${entry}` : ""}.`;
  report(options, results, results.map(describe).join("\n") || `No entry since ${since} needs an operator.`);
  if (results.some(({ refusal }) => refusal)) process.exitCode = 1;
}
