import { stringify } from "csv-stringify/sync";
import { timeZone as validZone } from "../../shared/config/schedules.ts";
import { adminOf } from "../gateway/client.ts";
import type { ReadOptions } from "../menu/options.ts";
import { UserError } from "../terminal/errors.ts";
import { printJson, printTable } from "../terminal/output.ts";

const COLUMNS = [
  "tenant",
  "month",
  "time_zone",
  "turns",
  "jobs",
  "tokens",
  "usd",
  "unpriced_tokens",
  "unmetered_turns",
  "unmetered_jobs",
  "unmetered_tokens",
  "unmetered_usd",
  "deprovisioned_at",
  "estimated_turns",
  "estimated_tokens",
  "estimated_usd",
] as const;

/** The gateway counts whole millionths of a dollar, so six places lose nothing. */
const exactly = (usd: number) => usd.toFixed(6);

export async function usage(options: ReadOptions & { month?: string; timeZone: string; csv?: boolean }): Promise<void> {
  const { timeZone } = options;
  const [issue] = validZone.safeParse(timeZone).error?.issues ?? [];
  if (issue) throw new UserError(`--time-zone is not valid. ${issue.message}`);
  const month = options.month ?? thisMonth(timeZone);
  const period = { month, time_zone: timeZone };
  const statements = (await adminOf(options).all("listStatements", period)).map((each) => ({ ...period, ...each }));
  if (options.json) return printJson(statements);

  const rows = statements.map((each) =>
    COLUMNS.map((column) => (column.endsWith("usd") ? exactly(Number(each[column])) : each[column])),
  );
  if (process.stdout.isTTY && !options.csv)
    printTable(
      COLUMNS.map((column) => column.toUpperCase()),
      rows,
    );
  else process.stdout.write(stringify([[...COLUMNS], ...rows], { escape_formulas: true }));
}

function thisMonth(timeZone: string): string {
  const part = (wanted: Intl.DateTimeFormatOptions) => new Date().toLocaleString("en", { timeZone, ...wanted });
  return `${part({ year: "numeric" })}-${part({ month: "2-digit" })}`;
}
