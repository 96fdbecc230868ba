// Tries a model API's key and model by free GETs of its models route. That route often says less than a real call
// would, or something else, so only a plain answer counts against a configuration.

import * as z from "zod";
import { SECOND_MS } from "../domain/util/limits.ts";
import { isoDate } from "../domain/util/time.ts";
import { exchange, type HttpReply } from "../platform/http.ts";
import { withTimeout } from "../platform/timing.ts";
import { addressOf, type RuntimeTarget, runtimeKind } from "../runtimes/index.ts";
import { routeBeside } from "../runtimes/reachability.ts";
import { modelsOf, type TenantPlan } from "./tenant-config.ts";

const CHECK_MS = 5 * SECOND_MS;
/** Their models route takes any name that a call would, aliases too. */
const VENDORS = /^api\.(openai|anthropic)\.com$/;
/** A key may be allowed to call a model and not to list them. */
const MAY_NOT_LIST = /scope|permission|not allowed/i;
const NAMES_A_BAD_KEY =
  /invalid.api.key|api.key.invalid|(incorrect|a valid) api key|api key not valid|authentication_error/i;

const described = z.object({
  id: z.string(),
  owned_by: z.string().catch(""),
  aliases: z.array(z.string()).catch([]),
  shutdown_date: z.iso.date().nullable().catch(null),
});
const listing = z.object({ data: z.array(described), has_more: z.boolean().catch(false) });
const refusal = z.object({
  error: z.object({ code: z.unknown().optional(), type: z.unknown().optional(), message: z.string() }),
});

/** Gravest first. `refused` cannot work. `wrong` was said as plainly, but by a server that may treat a real call differently. */
export interface ModelTrouble {
  kind: "refused" | "wrong" | "doubtful" | "unreachable" | "untold";
  of: "key" | "model" | "server";
  problem: string;
  fix: string;
}

/** `trouble` is null if nothing was found. */
export interface TriedModel {
  section: string;
  trouble: ModelTrouble | null;
}

export const isAzure = (host: string) => /\.azure(-api)?\.(com|net|us|cn)$/.test(host);

/** Serves one request to the gateway, in which each key and model is tried once however many tenants share it. */
export class ModelChecker {
  readonly #tried = new Map<string, Promise<ModelTrouble | null>>();
  readonly #silent = new Map<string, ModelTrouble>();

  /** IronClaw is left out: its member is measured instead. */
  async check(plan: TenantPlan): Promise<TriedModel[]> {
    const found: TriedModel[] = [];
    for (const { section, runtime } of modelsOf(plan)) {
      if (!runtimeKind(runtime).wire) continue;
      const name = JSON.stringify([addressOf(runtime), runtime.credential, runtime.model]);
      const trying = this.#tried.get(name) ?? this.#try(runtime);
      this.#tried.set(name, trying);
      found.push({ section, trouble: await trying });
    }
    return found;
  }

  /** A server that has hung once is not waited for again with each tenant's key. */
  #try(runtime: RuntimeTarget): Promise<ModelTrouble | null> {
    const address = addressOf(runtime);
    return withTimeout(CHECK_MS, async (signal) => {
      const trouble = this.#silent.get(address) ?? (await checkModel(runtime, signal));
      if (trouble && signal.aborted) this.#silent.set(address, trouble);
      return trouble;
    });
  }
}

export async function checkModel(runtime: RuntimeTarget, signal: AbortSignal): Promise<ModelTrouble | null> {
  const { wire } = runtimeKind(runtime);
  if (!wire) return null;
  const { url, headers } = wire.endpoint(runtime);
  const { model } = runtime;
  const { host } = new URL(url);
  const get = (path: string) => exchange(routeBeside(url, path), { headers, signal });

  // OpenRouter lists its models to anyone, and has a route for the key.
  if (host === "openrouter.ai" && (await get("key"))?.status === 401) return badKey("refused", host);
  // Azure lists the models that could be deployed, and a call names a deployment.
  if (wire.api !== "chat-completions" && !isAzure(host)) {
    const one = await get(`models/${encodeURIComponent(model)}`);
    const found = one?.status === 200 && described.safeParse(one.json).data;
    if (found) return shutdownOf(found.shutdown_date, model, host);
    if (one && deniesModel(one, model)) return noSuchModel(model, host);
    if (!one || one.status === 401) return troubleOf(one, host);
  }
  const all = await get("models");
  if (all?.status !== 200) return troubleOf(all, host);
  return isAzure(host) ? null : judgeList(all, model, host);
}

function deniesModel({ status, json }: HttpReply, model: string): boolean {
  const error = status === 404 && refusal.safeParse(json).data?.error;
  if (!error) return false;
  return error.code === "model_not_found" || (error.type === "not_found_error" && error.message.includes(model));
}

function judgeList({ json }: HttpReply, model: string, host: string): ModelTrouble | null {
  const { data = [], has_more } = listing.safeParse(json).data ?? {};
  const exact = data.find(({ id }) => id === model);
  if (exact) return shutdownOf(exact.shutdown_date, model, host);
  const isListed = data.some(({ id, aliases }) => [id, ...aliases].some((name) => stem(name) === stem(model)));
  // llama.cpp lists its file, and answers to any name.
  if (isListed || has_more || data.every(({ owned_by }) => owned_by === "llamacpp")) return null;
  return {
    kind: "doubtful",
    of: "model",
    problem: `${host} does not list the model "${model}".`,
    fix: "Check the name. If the server takes names that it does not list, nothing is wrong.",
  };
}

/** Without Gemini's prefix, a tag or variant after a colon, and the date that an alias leaves out. */
function stem(name: string): string {
  return name.toLowerCase().replace(/^models\/|:.*$|-(latest|\d{4}-?\d\d-?\d\d)$/g, "");
}

/** OpenAI goes on describing a model after it has shut it down. */
function shutdownOf(date: string | null, model: string, host: string): ModelTrouble | null {
  if (date === null) return null;
  // It may still answer on the day itself.
  const isPast = date < isoDate(Date.now());
  return {
    kind: isPast ? denialBy(host) : "doubtful",
    of: "model",
    problem: `${host} ${isPast ? "shut" : "will shut"} the model "${model}" down on ${date}.`,
    fix: "Choose another model.",
  };
}

function noSuchModel(model: string, host: string): ModelTrouble {
  const problem = `${host} has no model "${model}" for this key.`;
  return { kind: denialBy(host), of: "model", problem, fix: "Check the name, and that the key may use that model." };
}

/** A proxy may give models names of its own in a call, and pass this route on unchanged. */
function denialBy(host: string): "refused" | "wrong" {
  return VENDORS.test(host) ? "refused" : "wrong";
}

function badKey(kind: "refused" | "doubtful", host: string): ModelTrouble {
  const problem = `${host} does not accept the key${kind === "refused" ? "" : " for its list of models"}.`;
  return { kind, of: "key", problem, fix: "Copy the key again." };
}

/** The server's own words are never passed on, since they may quote the key. */
function troubleOf(reply: HttpReply | null, host: string): ModelTrouble {
  if (!reply || (reply.status >= 500 && reply.status !== 501)) {
    const problem = `${host} did not answer, so the key and the model were not tried.`;
    return { kind: "unreachable", of: "server", problem, fix: "Check that it is up, and try again." };
  }
  const { status, text } = reply;
  if (!MAY_NOT_LIST.test(text)) {
    // Gemini and xAI refuse a key with a 400.
    if ((status === 400 || status === 401) && NAMES_A_BAD_KEY.test(text)) return badKey("refused", host);
    if (status === 401) return badKey("doubtful", host);
  }
  return {
    kind: "untold",
    of: "server",
    problem: `${host} did not list its models (HTTP ${status}), so the key and the model were not tried.`,
    fix: `Ask a question to try them.${status === 404 ? " If that fails, check the runtime's url, which usually ends in /v1." : ""}`,
  };
}
