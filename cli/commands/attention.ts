import type { TenantStatus } from "../../shared/api/views.ts";
import type { AlertCause } from "../../shared/domain/operations/alerts.ts";
import { remedyFor, whomToAsk } from "../../shared/domain/operations/customer-advice.ts";
import { HOUR_MS } from "../../shared/domain/util/limits.ts";
import { adminOf } from "../gateway/client.ts";
import type { ReadOptions } from "../menu/options.ts";
import { oneLine, printJson, printTable, toSeconds } from "../terminal/output.ts";

/** Not 1, which is any failure to answer at all. */
const NEEDS_ATTENTION = 2;
const MOST_NAMED = 3;
const LASTING: AlertCause[] = ["runtime-credential", "runtime-region", "runtime-quota", "runtime-rejected"];

export async function attention(only: string | undefined, options: ReadOptions): Promise<void> {
  const admin = adminOf(options);
  const fleet =
    only === undefined
      ? await admin.all("listFleet")
      : [{ tenant: only, status: await admin.call("getTenant", { tenant: only }) }];
  const customerOf = await admin.customerOf();
  const tell = customerOf && `Tell ${whomToAsk(customerOf)}.`;
  const troubles = fleet.flatMap(({ tenant, status }) =>
    troublesOf(tenant, status).map(({ problem, fix }) => ({ tenant, problem, fix: tell ?? fix })),
  );
  const entries = [];
  for (const { tenant } of fleet.filter(({ status }) => status?.needs_operator))
    for (const entry of await admin.all("listParked", { tenant })) entries.push({ tenant, ...entry });

  const isQuiet = troubles.length + entries.length === 0;
  if (!isQuiet) process.exitCode = NEEDS_ATTENTION;
  if (options.json) return printJson({ troubles, entries });
  const refusals = fleet.flatMap(({ tenant, status }) =>
    refusalsIn(status).map(({ what, cause }) => `${tenant}: ${what} ${remedyFor(cause, customerOf)}`),
  );
  for (const line of refusals) console.log(line);
  if (isQuiet) return console.log(`Nothing ${refusals.length > 0 ? "else " : ""}needs an operator.`);
  for (const { tenant, problem, fix } of troubles) console.log(`${tenant}: ${problem} ${tell ?? `Run \`${fix}\`.`}`);
  if (entries.length === 0) return;
  printTable(
    ["TENANT", "ID", "ADMITTED", "ROOM", "REASON", "ACTIONS"],
    entries.map(({ tenant, id, admitted_at, room, reason, actions }) => [
      tenant,
      id,
      toSeconds(admitted_at),
      room,
      reason,
      actions.join(", "),
    ]),
  );
  // An outage parks many entries for one reason, which is said once.
  for (const [explanation, alike] of Map.groupBy(entries, (entry) => entry.explanation)) {
    const named = alike.slice(0, MOST_NAMED).map(({ tenant, id }) => `${tenant} ${id}`);
    const others = alike.length > named.length ? ` and ${alike.length - named.length} more` : "";
    if (explanation) console.log(`\n${named.join(", ")}${others}: ${oneLine(explanation)}`);
  }
  const clears = customerOf ? `${whomToAsk(customerOf)} can clear` : "`tollgate resolve TENANT ACTION ID` clears";
  console.log(`\n\`tollgate entry TENANT ID\` shows one, and ${clears} it.`);
}

/** These park nothing, and may have been mended since, so they are told and not counted. */
function refusalsIn(status: TenantStatus | null): { what: string; cause: AlertCause }[] {
  const refusals = (status?.alarms ?? [])
    .filter(({ cause, last_at }) => LASTING.includes(cause) && Date.now() - Date.parse(last_at) < HOUR_MS)
    .map(({ cause, subject, last_at }) => ({ what: `${subject} refused a call at ${toSeconds(last_at)}.`, cause }));
  if (status?.balance?.state === "out") refusals.push({ what: "It is out of credit.", cause: "no-credit" });
  if (status?.out_of_budget) refusals.push({ what: "It is out of budget.", cause: "over-budget" });
  return refusals;
}

function troublesOf(tenant: string, status: TenantStatus | null): { problem: string; fix: string }[] {
  const examine = (problem: string) => [{ problem, fix: `tollgate doctor ${tenant}` }];
  if (!status) return examine("It gave no status.");
  return [
    ...(status.active || status.suspension ? [] : examine("It is not activated.")),
    ...(status.health === "stalled" ? examine("It is stalled.") : []),
    ...status.schedules
      .filter(({ paused }) => paused)
      .map(({ id }) => ({
        problem: `The schedule ${id} paused itself.`,
        fix: `tollgate schedule resume ${tenant} ${id}`,
      })),
  ];
}
