import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { GATEWAY_FILE, tenantPath } from "../../shared/config/faults.ts";
import { name as validName } from "../../shared/config/fields.ts";
import { type AgentName, agentsToInstall, DEFAULT_AGENT } from "../../shared/jobs/agents.ts";
import { randomKey } from "../../shared/platform/crypto.ts";
import { forgeVariable, JOB_STARTER, writeJobStarter } from "../directory/job-starter.ts";
import { pointServicesAtSchema, writeSchemas } from "../directory/schemas.ts";
import { runtimeFor, runtimeFrom, STARTER_TENANT, type StarterRuntime, writeStarter } from "../directory/starter.ts";
import { DEFAULT_PORT } from "../menu/defaults.ts";
import { FORGE_SETUPS, type ForgeName, repositoryAt } from "../setup/forges.ts";
import { UserError } from "../terminal/errors.ts";
import { report, warn } from "../terminal/output.ts";

const LOCAL_SERVER = { kind: "openai-compatible", url: "http://127.0.0.1:8080/v1", model: "local" };
/** The shell's values override those in a directory's `.env`. */
const GATEWAY_VARIABLES = ["TOLLGATE_URL", "TOLLGATE_ADMIN_TOKEN", "TOLLGATE_KEY"];
const TYPED_AS: Record<string, string> = { tollgate: "npm run -s tollgate --", npx: "npx tollgate" };
const tollgate = TYPED_AS[process.env.npm_lifecycle_event ?? ""] ?? "tollgate";

interface Options {
  jobs?: boolean;
  repo?: string;
  forge?: ForgeName;
  agent?: AgentName;
  chat?: boolean;
  json?: boolean;
}

export function init(directory: string, options: Options): void {
  if (existsSync(directory) && readdirSync(directory).some((entry) => entry !== ".git")) {
    throw new UserError(`${directory} is not empty, and nothing in it was changed. Name a new directory.`);
  }
  if (options.jobs) initJobs(directory, options);
  else initChat(directory, options);
  const inherited = GATEWAY_VARIABLES.filter((name) => process.env[name]);
  if (inherited.length > 0)
    warn(
      `This shell is set up for another gateway, so commands in ${directory} may change that one. Open a new terminal, or run: unset ${inherited.join(" ")}`,
    );
}

function initChat(directory: string, options: Options): void {
  const runtime: StarterRuntime = runtimeFrom(process.env) ?? LOCAL_SERVER;
  writeSchemas(directory);
  writeSecrets(directory, writeStarter(directory, runtime, process.env));
  pointServicesAtSchema(directory);
  const bot = "It is also a Telegram bot, because TELEGRAM_BOT_TOKEN is set.";
  report(
    options,
    { directory, tenant: STARTER_TENANT, model: runtime.model },
    ...describe(directory, runtime),
    ...(process.env.TELEGRAM_BOT_TOKEN ? [bot] : []),
    ...unsaved(directory, runtime.key, "env:TELEGRAM_BOT_TOKEN"),
    `\n  ${tollgate} dev ${directory}`,
    `  ${tollgate} chat ${STARTER_TENANT} --dir ${directory}`,
  );
}

function initJobs(directory: string, options: Options): void {
  const repository = repositoryAt(options.repo ?? FORGE_SETUPS[options.forge ?? "github"].example, options.forge);
  const { title, tokens, protection, webhook, afterword, hasWorkItems } = FORGE_SETUPS[repository.forge];
  const { channel, venue, label, phrase } = JOB_STARTER;
  const { agent = DEFAULT_AGENT, chat } = options;
  const runtime = runtimeFor(agent, process.env);
  const key = runtime.key?.replace(/^env:/, "");
  const isKeyUnset = key !== undefined && !process.env[key];
  const toFill = [...Object.keys(tokens).map(forgeVariable), ...(isKeyUnset ? [key] : [])];
  const named = options.repo && validName.safeParse(repository.name.toLowerCase().replace(/[^a-z0-9]+/g, "-")).data;
  const tenant = named || STARTER_TENANT;
  writeSchemas(directory);
  const secrets = writeJobStarter(directory, tenant, repository, runtime, { agent: options.agent, chat });
  if (chat) pointServicesAtSchema(directory);
  writeSecrets(directory, { ...secrets, ...Object.fromEntries(toFill.map((name) => [name, ""])) });

  const [dotEnv, settings] = [join(directory, ".env"), join(directory, tenantPath(tenant))];
  const rules = hasWorkItems ? " and the triggers.json beside it" : "";
  const server = repository.apiUrl ? `, and your server under api_url in ${GATEWAY_FILE}` : "";
  const build = [`${tollgate} runner build`, ...agentsToInstall([agent])].join(" --agent ");
  const fullName = `${repository.owner}/${repository.name}`;
  const steps = [
    !options.repo && `Name your repository in place of the capitals in ${settings}${rules}${server}.`,
    ...Object.entries(tokens).map(([key, how]) => `${how} Put it in ${dotEnv}, as ${forgeVariable(key)}.`),
    key !== undefined &&
      (isKeyUnset
        ? `Put your model's key in ${dotEnv}, as ${key}.`
        : `${key} is set in this terminal, and was not copied. If your other terminals lack it, put it in ${dotEnv}.`),
    protection,
    `In ${settings}, set the commands that install your project and run its tests.`,
    `Start the gateway:\n  ${tollgate} dev ${directory}`,
    `In a second terminal, start a runner. It needs Linux, with podman or Docker:\n  ${build}\n  ${tollgate} runner ${venue} --dir ${directory}`,
    `Add a webhook for GATEWAY/hooks/${channel}. The gateway listens on http://127.0.0.1:${DEFAULT_PORT}, so a forge elsewhere needs a tunnel. ${webhook} is FORGE_WEBHOOK_SECRET, from ${dotEnv}.`,
    `Make a label ${label} and add it to an issue, or comment ${phrase} on one. To try it with no webhook:\n  ${tollgate} run ${tenant} --repo "${fullName}" --task "Add a CHANGELOG" --follow --dir ${directory}`,
    chat === true &&
      `Or start a job from a chat:\n  ${tollgate} chat ${tenant} "/job ${repository.name} Add a CHANGELOG" --dir ${directory}`,
  ].filter((step) => step !== false);
  report(
    options,
    { directory, tenant, model: runtime.model, forge: repository.forge, unset: toFill, steps },
    ...describe(directory, runtime),
    ...unsaved(directory, runtime.key),
    `\nTo run jobs on ${title}${options.repo || options.forge ? "" : " (--forge names another)"}:\n`,
    ...steps.map((step, index) => `${`${index + 1}.`.padEnd(4)}${wrapped(step).replaceAll("\n", "\n    ")}`),
    ...(afterword ? [`\n${wrapped(afterword)}`] : []),
  );
}

/** Only the first line is prose. The rest are commands, which must stay whole. */
function wrapped(step: string): string {
  return step.replace(/^.*/, (prose) => prose.replace(/(.{1,96})(?: |$)/g, "$1\n").trimEnd());
}

function describe(directory: string, { model, url, kind }: StarterRuntime): string[] {
  return [
    `Wrote a deployment to ${directory}, with its secrets in .env.`,
    `Its model is "${model}" at ${url ?? kind}. To use another, edit ${GATEWAY_FILE}.`,
  ];
}

/** Names the secrets that the files refer to and that only this shell has. */
function unsaved(directory: string, ...references: (string | undefined)[]): string[] {
  const names = references.flatMap((each) => each?.replace("env:", "") ?? []).filter((name) => process.env[name]);
  if (names.length === 0) return [];
  return [`Other terminals need ${names.join(" and ")} too, which you can add to ${join(directory, ".env")}.`];
}

function writeSecrets(directory: string, secrets: Record<string, string>): void {
  const all = { TOLLGATE_KEY: randomKey(), TOLLGATE_ADMIN_TOKEN: randomKey(), ...secrets };
  const lines = Object.entries(all).map(([name, value]) => `${name}=${value}\n`);
  writeFileSync(join(directory, ".env"), lines.join(""), { mode: 0o600 });
  writeFileSync(join(directory, ".gitignore"), ".env\n.tollgate/\n");
}
