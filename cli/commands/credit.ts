import { randomUUID } from "node:crypto";
import { adminOf, Unreachable } from "../gateway/client.ts";
import type { ReadOptions } from "../menu/options.ts";
import { UserError } from "../terminal/errors.ts";
import { balanceWords, money, printJson, printTable, report, toSeconds } from "../terminal/output.ts";

export async function change(tenant: string, usd: number, options: ReadOptions & { reference?: string }) {
  const { reference = randomUUID() } = options;
  const done = await adminOf(options)
    .call("addCredit", { tenant, body: { usd, reference } })
    .catch((error) => {
      // Only a refusal proves that nothing was added.
      if (!(error instanceof Unreachable)) throw error;
      throw new UserError(`${error.message} To try again with no risk of doing it twice, add --reference ${reference}`);
    });
  const what = usd > 0 ? `Added ${money(usd)} to ${tenant}` : `Took ${money(-usd)} back from ${tenant}`;
  report(
    options,
    { tenant, ...done },
    done.repeated
      ? `Nothing changed: "${reference}" was entered at ${toSeconds(done.credit.at)}.`
      : `${what}, under the reference "${reference}".`,
    balanceWords(tenant, done.balance),
  );
}

export async function list(tenant: string, options: ReadOptions): Promise<void> {
  const admin = adminOf(options);
  const [balance, credits] = [await admin.call("getBalance", { tenant }), await admin.all("listCredits", { tenant })];
  if (options.json) return printJson({ tenant, balance, credits });
  console.log(balanceWords(tenant, balance, await admin.customerOf()));
  if (credits.length > 0)
    printTable(
      ["AT", "AMOUNT", "BALANCE AFTER", "REFERENCE"],
      credits.map((each) => [toSeconds(each.at), money(each.usd), money(each.balance_after_usd), each.reference]),
    );
}
