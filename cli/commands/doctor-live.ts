import { type LivePlan, planLiveCheck, runLiveCheck } from "../../shared/doctor/live.ts";
import { describeCost } from "../../shared/doctor/live-report.ts";
import { adminOf } from "../gateway/client.ts";
import { UserError } from "../terminal/errors.ts";
import { plural, printable, printJson, printTable } from "../terminal/output.ts";
import { askAtTerminal } from "../terminal/question.ts";

export interface LiveOptions {
  dir?: string;
  json?: boolean;
  room?: string;
  yes?: boolean;
}

/** Only the question names tenants and rooms. All else that it prints is safe to share. */
export async function doctorLive(
  tenant: string | undefined,
  { dir = ".", json, room, yes }: LiveOptions,
): Promise<void> {
  const admin = adminOf({ dir });
  const plan = await planLiveCheck(admin, { tenant, room });
  if ("problem" in plan) throw new UserError(plan.problem);
  const posting = plan.post ? ", and leaves one message in the room" : "";
  const cost = describeCost(plan.turns.map(({ quote }) => quote));
  const warning = `This runs ${plural(plan.turns.length, "real turn")}${posting}. ${cost}`;
  if (yes) console.error(warning);
  else if (!/^y(es)?$/i.test(await askAtTerminal(warning, printable(`${namesIn(plan)}Go on? [y/N] `))))
    throw new UserError("Nothing was run.");

  const report = await runLiveCheck(admin, plan);
  process.exitCode = report.exit_code;
  if (json) return printJson(report);
  console.log("\nLive check. From this line on there is no secret, address, tenant or room, so it is safe to share.\n");
  printTable(
    ["CHECK", "OF", "STATUS", "DETAIL"],
    report.results.map(({ check, subject, status, detail }) => [check, subject, status, detail]),
  );
  console.log(`\n${report.verdict}. Spent: ${report.spent.tokens} tokens, $${report.spent.usd.toFixed(4)}.`);
}

function namesIn({ turns }: LivePlan): string {
  return turns
    .map(({ subject, tenant, section }) => `  ${subject} is [${section}] of ${tenant}, whose budget pays\n`)
    .join("");
}
