import { existsSync } from "node:fs";
import { GATEWAY_FILE } from "../../shared/config/faults.ts";
import type { Plan } from "../../shared/config/plan.ts";
import { missingPrices, priceWarnings } from "../../shared/config/prices.ts";
import { examine } from "../../shared/doctor/examine.ts";
import {
  about,
  type DoctorReport,
  type Finding,
  fail,
  orPass,
  type Result,
  reportOf,
  warn,
} from "../../shared/domain/operations/doctor.ts";
import { labelOf } from "../../shared/domain/operations/labels.ts";
import { type Environment, environmentOf, redact } from "../directory/environment.ts";
import { loadDirectory } from "../directory/load.ts";
import { readOnlyClient } from "../gateway/client.ts";
import { checkedPublicUrl } from "../setup/telegram.ts";
import { ConfigError, UserError } from "../terminal/errors.ts";
import { printable, printJson, printTable } from "../terminal/output.ts";
import { doctorLive, type LiveOptions } from "./doctor-live.ts";

const MOST_SHOWN = 10;
const MOST_NAMED = 5;

const VERDICTS: Record<DoctorReport["verdict"], string> = {
  PASS: "every check ran, and none failed.",
  FAIL: "something above needs fixing.",
  BLOCKED: "nothing failed, but some checks could not run.",
  NOT_READY: "nothing failed, but something is not serving yet.",
};

interface DoctorOptions extends LiveOptions {
  live?: boolean;
  publicUrl?: string;
}

export async function doctor(tenant: string | undefined, options: DoctorOptions): Promise<void> {
  if (options.live) return doctorLive(tenant, options);
  if (options.room !== undefined || options.yes) throw new UserError("--room and --yes need --live.");
  const diagnosis = await diagnose(tenant, options);
  if (options.json) printJson(diagnosis);
}

/** Sets the exit status, and prints the findings unless JSON is wanted. */
export async function diagnose(tenant: string | undefined, { dir, json, publicUrl }: DoctorOptions) {
  if (tenant === "") throw new UserError("Give a tenant's name, or leave it out to check them all.");
  const env = environmentOf(dir ?? ".");
  const hasDirectory = dir !== undefined || existsSync(GATEWAY_FILE);
  const { plan, results } = hasDirectory ? checkDirectory(dir ?? ".", env) : { plan: undefined, results: [] };
  const examined = await examine(readOnlyClient(env), {
    tenant,
    plan,
    publicUrl: checkedPublicUrl(publicUrl),
    onProgress: (count) => process.stderr.isTTY && process.stderr.write(`Examined ${count} tenants …\r`),
  });
  if (process.stderr.isTTY) process.stderr.clearLine(0);
  const report = reportOf([...results, ...examined]);
  process.exitCode = report.exit_code;
  if (!json) {
    print(report);
    if (!plan) console.log("No directory was compared with the gateway.");
    console.log(`${report.verdict.replace("_", " ")}: ${VERDICTS[report.verdict]}`);
  }
  return { ...report, directory_loaded: plan !== undefined };
}

function checkDirectory(dir: string, env: Environment): { plan?: Plan; results: Result[] } {
  try {
    const { plan, warnings } = loadDirectory(dir, env);
    // These have a check of their own, where they share a paragraph with what the gateway finds.
    const ofPrices = priceWarnings(plan.tenants);
    const advice = warnings
      .filter((warning) => !ofPrices.includes(warning))
      .map((warning) => warn(warning, "Edit the file that it names, and run `tollgate check`."));
    const prices = missingPrices(plan.tenants).map(({ problem, fix }) => warn(problem, fix));
    return { plan, results: about("directory", { configuration: orPass(advice), prices }) };
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    const results = error.faults.flatMap(({ file, key, problem, fix }) =>
      about([file, key].filter(Boolean).join(": "), { configuration: fail(redact(problem), redact(fix)) }),
    );
    return { results };
  }
}

/** One outage is one paragraph, however many tenants and checks it touches. */
function print({ checks, findings }: DoctorReport): void {
  const alike = Map.groupBy(findings, ({ status, problem, fix }) => JSON.stringify([status, problem, fix]));
  for (const [kind, groups] of Map.groupBy(
    alike.values(),
    ([first]) => `${first?.status} ${labelOf(first?.check ?? "")}`,
  )) {
    for (const group of groups.slice(0, MOST_SHOWN)) console.log(printable(describe(group)));
    const hidden = groups.slice(MOST_SHOWN).flat().length;
    if (hidden > 0) console.log(`${kind}: ${hidden} more. --json lists them all.\n`);
  }
  printTable(
    ["CHECK", "STATUS", "PASS", "WARN", "FAIL", "BLOCKED"],
    checks.map((row) => [labelOf(row.check), row.status, row.pass, row.warn, row.fail, row.blocked]),
  );
  console.log();
}

function describe(group: Finding[]): string {
  const distinct = (key: "check" | "subject") => [...new Set(group.map((finding) => finding[key]))];
  const subjects = distinct("subject");
  const more = subjects.length > MOST_NAMED ? ` and ${subjects.length - MOST_NAMED} more` : "";
  const { status, problem, fix } = group[0] ?? {};
  return `${status} ${distinct("check").map(labelOf).join(", ")}: ${subjects.slice(0, MOST_NAMED).join(", ")}${more}\n  ${problem}\n  Fix: ${fix}\n`;
}
