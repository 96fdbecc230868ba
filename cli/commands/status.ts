import type { TenantStatus } from "../../shared/api/views.ts";
import { labelOf } from "../../shared/domain/operations/labels.ts";
import { adminOf } from "../gateway/client.ts";
import type { ReadOptions } from "../menu/options.ts";
import { UserError } from "../terminal/errors.ts";
import {
  balanceWords,
  explainCodes,
  money,
  oneLine,
  plural,
  printJson,
  printTable,
  toSeconds,
} from "../terminal/output.ts";

const say = (line: string) => console.log(oneLine(line));
const standing = ({ suspension, active, health, balance }: TenantStatus) =>
  suspension ?? (!active ? "not activated" : health === "idle" && balance?.state === "out" ? "out of credit" : health);
const dollars = ({ microUsd }: TenantStatus["today"]) => (microUsd / 1e6).toFixed(2);

function totalCost(today: TenantStatus["today"]): string {
  if (today.unpricedTokens === 0) return dollars(today);
  return today.microUsd === 0 ? "unpriced" : `${dollars(today)} + unpriced`;
}

export async function status(tenant: string | undefined, options: ReadOptions): Promise<void> {
  if (tenant === undefined) return fleet(options);
  const admin = adminOf(options);
  const found = await admin.call("getTenant", { tenant });
  if (options.json) return printJson(found);
  const { open, needs_operator, today, instructions, alarms } = found;
  say(`${tenant}: ${standing(found)}, ${open} open, ${needs_operator} needing an operator`);
  say(
    `Today (UTC): ${plural(today.turns, "turn")}, ${plural(today.jobs, "job")}, ${plural(today.tokens, "token")}, $${dollars(today)} at known prices${today.unpricedTokens > 0 ? `, and ${plural(today.unpricedTokens, "token")} with no price` : ""}`,
  );
  for (const { meter, period, spent, limit } of found.budget) say(`Budget, ${meter} a ${period}: ${spent} of ${limit}`);
  if (found.billing) say(`Charged today (UTC): ${money(today.priceMicroUsd / 1e6)}`);
  if (found.balance) say(balanceWords(tenant, found.balance, await admin.customerOf()));
  say(`Rooms: ${found.rooms.join(", ") || "none"}`);
  if (found.attestation)
    say(`IronClaw account: ${labelOf(found.attestation.verdict)} at ${new Date(found.attestation.atMs).toISOString()}`);
  if (instructions) say(`Instructions: ${instructions.label}`);
  for (const { id, paused, failures, next_at } of found.schedules)
    say(`Schedule ${id}: ${paused ? `paused after ${plural(failures, "failure")}` : `next at ${next_at}`}`);
  for (const [what, count] of Object.entries(found.ignored_deliveries)) say(`Ignored deliveries, ${what}: ${count}`);
  if (alarms.length > 0)
    printTable(
      ["ALERT", "ABOUT", "TIMES", "LAST"],
      alarms.map(({ cause, subject, count, last_at }) => [cause, subject, count, last_at]),
    );
  explainCodes(alarms.map(({ cause }) => cause));
}

async function fleet(options: ReadOptions): Promise<void> {
  const tenants = await adminOf(options).all("listFleet");
  if (options.json) printJson(tenants);
  else await printFleet(tenants, options);
  const silent = tenants.filter(({ status }) => !status).length;
  if (silent > 0)
    throw new UserError(
      `No status for ${plural(silent, "tenant")}. Either storage failed, as on a full disk, and the gateway's log says so, or \`tollgate apply\` has yet to finish.`,
    );
}

async function printFleet(tenants: { tenant: string; status: TenantStatus | null }[], options: ReadOptions) {
  if (tenants.length === 0) return say("The gateway has no tenants. `tollgate apply DIR` gives it some.");
  printTable(
    ["TENANT", "STATE", "OPEN", "NEED OPERATOR", "ALERTS", "TURNS TODAY", "JOBS TODAY", "USD TODAY", "LAST REQUEST"],
    tenants.map(({ tenant, status }) => {
      if (!status) return [tenant, "no status"];
      const { open, needs_operator, alarms, today, last_admitted_at: last } = status;
      return [
        tenant,
        standing(status),
        open,
        needs_operator,
        alarms.length,
        today.turns,
        today.jobs,
        totalCost(today),
        last && toSeconds(last),
      ];
    }),
  );
  await printGatewayAlerts(options);
}

async function printGatewayAlerts(options: ReadOptions): Promise<void> {
  const admin = adminOf(options);
  // Channels and venues may be shared, so a tenant's token is not told of them.
  if (await admin.customerOf()) return;
  for (const { about, cause, last_at, fix } of await admin.all("listAlarms"))
    say(`Alert ${cause}, about ${about}, last at ${toSeconds(last_at)}. ${fix}`);
}
