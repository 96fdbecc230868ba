import type { Period } from "../../shared/domain/billing/budget.ts";
import type { Scope } from "../../shared/domain/tenancy/access.ts";
import type { TokenBudget } from "../../shared/domain/tenancy/ask-tokens.ts";
import { adminOf, firstItems } from "../gateway/client.ts";
import type { ReadOptions } from "../menu/options.ts";
import { UserError } from "../terminal/errors.ts";
import { printJson, printTable, report, toSeconds } from "../terminal/output.ts";

/** The token is alone on standard output, so that it can be piped to where it is kept. */
export async function createToken(
  name: string,
  options: ReadOptions & {
    scope: Scope;
    tenant?: string;
    expires?: number;
    budget?: number;
    turns?: number;
    per?: Period;
  },
): Promise<void> {
  const { scope, tenant, expires, budget: usd, turns, per } = options;
  const budget = usd || turns ? { usd, turns, per } : null;
  if (per && !budget) throw new UserError("--per is the period of --budget or --turns. Give one of those too.");
  const made = await adminOf(options).call("createToken", {
    body: { name, scope, tenant, expires_in_hours: expires, budget },
  });
  const use = scope === "ask" ? `an OpenAI client's API key, with the model "${tenant}"` : "TOLLGATE_ADMIN_TOKEN";
  console.error(`Made token ${made.id}. Use it as ${use}, and keep it now: it is never shown again.`);
  report(options, made, made.token);
}

export async function listTokens(options: ReadOptions): Promise<void> {
  const tokens = await adminOf(options).all("listTokens");
  if (options.json) return printJson(tokens);
  if (tokens.length === 0)
    return console.log("There is no token but the gateway's own. `tollgate token create` makes one.");
  printTable(
    ["ID", "NAME", "SCOPE", "TENANT", "CREATED", "EXPIRES", "BUDGET", "SPENT"],
    tokens.map(({ id, name, scope, tenant, created_at, expires_at, budget, spent }) => [
      id,
      name,
      scope,
      tenant,
      toSeconds(created_at),
      toSeconds(expires_at ?? "never"),
      budget && budgetWords(budget),
      spent && `$${spent.usd.toFixed(4)}, ${spent.turns} turns`,
    ]),
  );
}

function budgetWords({ usd, turns, per }: TokenBudget): string {
  return `${[usd && `$${usd}`, turns && `${turns} turns`].filter(Boolean).join(" and ")} a ${per}`;
}

export async function revokeToken(id: number, options: ReadOptions): Promise<void> {
  await adminOf(options).call("revokeToken", { id });
  report(options, { id }, `Revoked token ${id}.`);
}

export async function audit(tenant: string | undefined, options: ReadOptions & { last: number }): Promise<void> {
  const changes = await firstItems(options.last, (limit) => adminOf(options).pages("listAudit", { tenant, limit }));
  if (options.json) return printJson(changes);
  if (changes.length === 0) return console.log("No change has been recorded.");
  printTable(
    ["AT", "WHO", "ACTION", "TENANT", "STATUS", "DETAIL"],
    changes.map(({ at, actor, action, tenant, status, detail }) => [
      toSeconds(at),
      actor,
      action,
      tenant,
      status ?? "unknown",
      JSON.stringify(detail),
    ]),
  );
}
