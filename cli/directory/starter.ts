import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { stringify } from "smol-toml";
import { GATEWAY_FILE, guidancePath, tenantPath } from "../../shared/config/faults.ts";
import { isLoopback } from "../../shared/config/fields.ts";
import { isAzure } from "../../shared/config/model-check.ts";
import { guidanceMarker } from "../../shared/domain/chat/instructions.ts";
import { AGENTS, type AgentName } from "../../shared/jobs/agents.ts";
import { randomKey } from "../../shared/platform/crypto.ts";
import { PACKAGE_ROOT } from "../package-root.ts";
import { UserError } from "../terminal/errors.ts";
import type { Environment } from "./environment.ts";
import { schemaLine } from "./schemas.ts";

export const STARTER_TENANT = "demo";

export const ANALYST = "analyst";
export const BUILTIN_BOOK = { store: "builtin" };
export const ASSISTANT = "assistant";
/** The channel that `tollgate chat` asks through. */
export const STARTER_CHANNEL = `${STARTER_TENANT}-api`;

const GUIDANCE = `<!-- Replace the text below with what is true of this team. Comments like this one never reach the model. -->

The people in this room work together, and they ask in passing, often from a phone. Give the answer first and the reasons
after it, and keep the whole reply to a few short paragraphs unless someone asks for more. Use a list only for things that
really are a list. When a question could mean two things, answer the likelier one and name the other. Never make up a
figure, a date or a name: say that you do not have it, and say who or what might.
`;

export interface StarterRuntime {
  kind: string;
  model: string;
  url?: string;
  key?: string;
  max_tokens_field?: string;
}

export const ANTHROPIC = { kind: "anthropic", key: "env:ANTHROPIC_API_KEY", model: "claude-sonnet-5-5" };
const OPENAI = { kind: "openai", key: "env:OPENAI_API_KEY", model: "gpt-6.1-sol" };

/** The model that the environment points to, if any. The files name it exactly, so it never changes by itself. */
export function runtimeFrom(env: Environment): StarterRuntime | null {
  const model = (otherwise: string) => env.TOLLGATE_MODEL || otherwise;
  const key = (name: string) => (env[name] ? `env:${name}` : undefined);
  if (env.TOLLGATE_MODEL_URL)
    return {
      kind: "openai-compatible",
      url: env.TOLLGATE_MODEL_URL,
      key: key("TOLLGATE_MODEL_KEY"),
      model: model("local"),
    };
  if (env.ANTHROPIC_API_KEY) return adjusted(ANTHROPIC, env.ANTHROPIC_BASE_URL, env);
  const url = env.OPENAI_BASE_URL;
  const host = URL.parse(url ?? "")?.hostname ?? "";
  if (url && host !== "api.openai.com") {
    // Only a server on this machine is likely to have one model, and to answer to any name.
    if (!env.TOLLGATE_MODEL && !isLoopback(host))
      throw new UserError("OPENAI_BASE_URL is set, and its server needs a model's name. Set TOLLGATE_MODEL too.");
    const max_tokens_field = isAzure(host) ? "max_completion_tokens" : undefined;
    return { kind: "openai-compatible", url, key: key("OPENAI_API_KEY"), model: model("local"), max_tokens_field };
  }
  if (env.OPENAI_API_KEY) return { ...OPENAI, model: model(OPENAI.model) };
  return null;
}

/** An agent that speaks one API gets that API's model, whichever other keys are set. */
export function runtimeFor(agent: AgentName, env: Environment): StarterRuntime {
  const { api } = AGENTS[agent];
  if (api === "anthropic") return adjusted(ANTHROPIC, env.ANTHROPIC_BASE_URL, env);
  if (api === "responses") return adjusted(OPENAI, env.OPENAI_BASE_URL, env);
  return runtimeFrom(env) ?? ANTHROPIC;
}

function adjusted(runtime: StarterRuntime, url: string | undefined, env: Environment): StarterRuntime {
  return { ...runtime, url: url || undefined, model: env.TOLLGATE_MODEL || runtime.model };
}

/** Writes a deployment with one tenant. Gives the secrets that it refers to and that had to be made. */
export function writeStarter(
  directory: string,
  runtime: StarterRuntime,
  env: Environment,
  service = ASSISTANT,
): Record<string, string> {
  const telegram = env.TELEGRAM_BOT_TOKEN
    ? {
        kind: "telegram",
        token: "env:TELEGRAM_BOT_TOKEN",
        webhook_secret: "env:TELEGRAM_WEBHOOK_SECRET",
        api_url: env.TELEGRAM_API_URL || undefined,
      }
    : undefined;
  const api = { kind: "http", webhook_secret: "env:DEMO_API_SECRET" };
  copyServices(directory);
  write(
    directory,
    GATEWAY_FILE,
    schemaLine(directory, GATEWAY_FILE, "tollgate") +
      stringify({
        channels: { [STARTER_CHANNEL]: api, telegram },
        runtimes: { model: runtime },
        defaults: { chat: { service: ASSISTANT } },
      }),
  );
  writeTenant(directory, STARTER_TENANT, service, {
    rooms: [`${STARTER_CHANNEL}:default`],
    chat: { service, runtime: "model" },
    records: service === ANALYST ? BUILTIN_BOOK : undefined,
  });
  return { DEMO_API_SECRET: `whsec_${randomKey()}`, TELEGRAM_WEBHOOK_SECRET: randomKey().replace(/\W/g, "") };
}

export function writeTenant(directory: string, tenant: string, service: string, settings: object): void {
  write(directory, tenantPath(tenant), schemaLine(directory, tenantPath(tenant), "tenant") + stringify(settings));
  writeGuidance(directory, tenant, service);
}

export function writeGuidance(directory: string, tenant: string, service: string): void {
  write(directory, guidancePath(tenant), `${guidanceMarker(tenant, service)}\n${GUIDANCE}`);
}

/** With their personas and evaluations. */
export function copyServices(directory: string): void {
  cpSync(join(PACKAGE_ROOT, "examples", "starter"), directory, { recursive: true });
}

export function write(directory: string, file: string, text: string): void {
  mkdirSync(dirname(join(directory, file)), { recursive: true });
  writeFileSync(join(directory, file), text);
}
