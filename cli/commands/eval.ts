// `tollgate eval`. All that can be refused for free is, for every file of cases, before the first question is paid for.

import { checkModel } from "../../shared/config/model-check.ts";
import { slotsOf } from "../../shared/config/secrets.ts";
import { memberRuntimeOf, modelsOf } from "../../shared/config/tenant-config.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import { mapConcurrently } from "../../shared/platform/timing.ts";
import { type Environment, environmentOf } from "../directory/environment.ts";
import type { Unreadable } from "../directory/files.ts";
import { type Loaded, loadDirectory } from "../directory/load.ts";
import { availableSecrets } from "../directory/references.ts";
import { narrowedTo, readSuites, refuseUnknownTools, type Suite } from "../evaluation/cases.ts";
import type { ToolNames } from "../evaluation/checks.ts";
import { type Data, importData, readData, serveAccounts } from "../evaluation/data.ts";
import { withGateway } from "../evaluation/gateway.ts";
import { type CaseReport, caseLines, caseReport, summaryLine, summaryOf } from "../evaluation/report.ts";
import { notRun, type Run, runCase } from "../evaluation/running.ts";
import { chatOf, onJudge, planTrial, type Trial, toolNamesIn } from "../evaluation/trial.ts";
import { ConfigError, UserError } from "../terminal/errors.ts";
import { narrator, plural, report, warn } from "../terminal/output.ts";

const MOST = { repeat: 100, parallel: 16 };
const CHECK_MS = 10 * SECOND_MS;

interface Options {
  cases?: string;
  only?: string[];
  runtime?: string;
  judge?: string;
  repeat: number;
  parallel: number;
  json?: boolean;
}

interface Prepared {
  suite: Suite;
  trial: Trial;
  data: Data;
  tools: ToolNames;
}

export async function evaluate(directory: string, tenant: string, options: Options): Promise<void> {
  for (const key of ["repeat", "parallel"] as const)
    if (options[key] > MOST[key]) throw new UserError(`--${key} is at most ${MOST[key]}.`);
  const env = environmentOf(directory);
  const { read, unread } = availableSecrets(env);
  const loaded = loadDirectory(directory, read);
  const { service } = chatOf(loaded.deployment, tenant);
  const all = readSuites(directory, tenant, service, options.cases);
  const prepared: Prepared[] = [];
  for (const suite of options.only ? narrowedTo(options.only, all) : all) {
    const each = await prepare(loaded, tenant, suite, {
      ...options,
      member: env.TOLLGATE_EVAL_MEMBER?.trim() || undefined,
    });
    await refuseUnlessReachable(each.trial, env, unread);
    prepared.push(each);
  }
  if (service.capabilities.runtime_tools === "sandbox")
    warn("The sandbox is off during an evaluation, since it can write.");

  const stop = new AbortController();
  const cases: CaseReport[] = [];
  for (const each of prepared) {
    const run = () => runSuite(each, env, stop, options);
    const ran = await run().catch((error) => {
      // Once something has been paid for, it is reported whatever follows.
      if (cases.length === 0 || !(error instanceof UserError)) throw error;
      stop.abort(error.message);
      return run();
    });
    cases.push(...ran);
  }
  const summary = summaryOf(cases);
  const files = prepared.map(({ suite, trial }) => ({ file: suite.file, ...modelsIn(trial) }));
  report(options, { tenant, ...summary, files, cases }, summaryLine(summary));
  if (!summary.ok) process.exitCode = 1;
}

async function prepare(
  loaded: Loaded,
  tenant: string,
  suite: Suite,
  choices: Options & { member?: string },
): Promise<Prepared> {
  const { records } = chatOf(loaded.deployment, tenant).settings;
  const data = await readData(suite, records);
  const accountService =
    records?.store === "http" && data.accounts ? await serveAccounts(records.org, data.accounts) : undefined;
  if (records?.store === "builtin" && Object.keys(suite.records).length === 0)
    warn(`${suite.file} names no [records], so its cases meet an empty record store.`);
  const trial = planTrial(loaded, tenant, suite, { ...choices, accountService });
  const tools = toolNamesIn(trial, data.documents.size > 0);
  refuseUnknownTools(suite, tools);
  return { suite, trial, data, tools };
}

/** Activation only warns of a server that does not answer, and each case would then wait for it. */
async function refuseUnlessReachable(
  { plan, judge }: Trial,
  env: Environment,
  unread: Map<string, Unreadable>,
): Promise<void> {
  const faults = slotsOf(plan).flatMap(({ file, key, value }) => {
    const why = unread.get(value);
    return why ? [onJudge({ file, key, ...why }, judge)] : [];
  });
  if (faults.length > 0) throw new ConfigError(faults);
  if (plan.tenants.some((each) => memberRuntimeOf(each)?.credential === null) && !env.IRONCLAW_OPERATOR_TOKEN)
    throw new UserError(
      "An evaluation does not use the tenant's own IronClaw account. Set IRONCLAW_OPERATOR_TOKEN to have one made and then deleted, or put a spare IronClaw account's token in TOLLGATE_EVAL_MEMBER.",
    );
  for (const { runtime } of plan.tenants.flatMap(modelsOf)) {
    const trouble = await checkModel(runtime, AbortSignal.timeout(CHECK_MS));
    if (trouble?.kind === "unreachable") throw new UserError(`${trouble.problem} ${trouble.fix}`);
  }
}

function modelsIn({ plan, tenant, judge }: Trial) {
  const modelOf = (wanted: string | null) =>
    plan.tenants.find(({ name }) => name === wanted)?.chat?.runtime.model ?? null;
  return { model: modelOf(tenant), judge: modelOf(judge) };
}

/** Prints each case once it and all before it are over. */
async function runSuite(
  { suite, trial, data, tools }: Prepared,
  env: Environment,
  stop: AbortController,
  options: Options,
) {
  const { file, cases } = suite;
  const say = narrator(options);
  const { model, judge } = modelsIn(trial);
  const judged = judge === null ? "" : `, judged by ${judge === model ? "the same model" : judge}`;
  if (!stop.signal.aborted) say(`${file}: ${plural(cases.length, "case")}, answered by ${model}${judged}.`);

  const width = Math.max(...cases.map(({ name }) => name.length));
  const tries = cases.map((given) => ({ given, runs: [] as Run[] }));
  const reports: CaseReport[] = [];
  const runAll = (run: (given: (typeof cases)[number]) => Promise<Run>) =>
    mapConcurrently(
      tries.flatMap((each) => Array.from({ length: options.repeat }, () => each)),
      options.parallel,
      async ({ given, runs }) => {
        runs.push(await run(given));
        for (let next = tries[reports.length]; next?.runs.length === options.repeat; next = tries[reports.length]) {
          const done = caseReport(file, next.given.name, next.runs);
          reports.push(done);
          say(caseLines(done, width).join("\n"));
        }
      },
    );

  if (stop.signal.aborted) await runAll(async () => notRun("error", `Not run. ${stop.signal.reason}`));
  else
    await withGateway(trial, env, stop, async (gateway) => {
      const hasBook = trial.deployment.tenants[trial.tenant]?.records?.store === "builtin";
      await importData(gateway.admin, trial.tenant, data, hasBook);
      await runAll((given) => runCase({ gateway, trial, tools, stop }, given));
    });
  say("");
  return reports;
}
