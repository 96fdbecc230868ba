import { existsSync, rmSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { guidancePath, tenantPath } from "../../shared/config/faults.ts";
import { name as validName } from "../../shared/config/fields.ts";
import { environmentOf } from "../directory/environment.ts";
import { type Loaded, loadDirectory } from "../directory/load.ts";
import { ANALYST, BUILTIN_BOOK, writeTenant } from "../directory/starter.ts";
import { AdminClient, adminOf, Unreachable } from "../gateway/client.ts";
import type { ReadOptions } from "../menu/options.ts";
import { UserError } from "../terminal/errors.ts";
import { narrator, report } from "../terminal/output.ts";
import { applyLoaded } from "./apply.ts";
import { printInvitation } from "./invite.ts";

interface AddOptions extends ReadOptions {
  room?: string;
  api?: boolean;
  service?: string;
  runtime?: string;
  credential?: string;
}

export async function addTenant(name: string, options: AddOptions): Promise<void> {
  const { dir, room, api } = options;
  const [issue] = validName.safeParse(name).error?.issues ?? [];
  if (issue) throw new UserError(`That is not a tenant's name. ${issue.message}`);
  const folder = dirname(join(dir, tenantPath(name)));
  if (existsSync(folder))
    throw new UserError(`${folder} exists already. For another /join code, run \`tollgate invite ${name}\`.`);

  const env = environmentOf(dir);
  const admin = env.TOLLGATE_ADMIN_TOKEN ? AdminClient.from(env) : null;
  // Its book and rooms outlive its folder, and would pass to the new team.
  if (await admin?.call("getLifecycle", { tenant: name }).catch(() => null))
    throw new UserError(`The gateway has, or has had, a tenant "${name}". Choose another name.`);
  const { service, settings } = settingsFor(loadDirectory(dir, env), options);
  writeTenant(dir, name, service, settings);
  let loaded: Loaded;
  try {
    loaded = loadDirectory(dir, env);
  } catch (error) {
    rmSync(folder, { recursive: true });
    throw error;
  }
  const say = narrator(options);
  say(`Wrote ${tenantPath(name)} and ${guidancePath(name)}. The guidance is generic until you edit it.`);

  const uninvited = { tenant: name, code: null, expires_at: null };
  const later = `Once a gateway is running, ${stepsLeft(name, options)}.`;
  if (!admin) return report(options, uninvited, `TOLLGATE_ADMIN_TOKEN is not set. ${later}`);
  try {
    await applyLoaded(admin, loaded, { env, say });
  } catch (error) {
    if (!(error instanceof Unreachable)) throw error;
    throw new UserError(`${error.message}\n${later}`);
  }
  if (api) await printKey(admin, name, options);
  else if (room) report(options, uninvited, `"${name}" answers in ${room}.`);
  else await printInvitation(admin, name, options);
}

export async function unbind(tenant: string, room: string, options: ReadOptions): Promise<void> {
  const left = await adminOf(options).call("unbindRoom", { tenant, room });
  report(options, left, `"${tenant}" no longer answers in ${room}.`);
}

function stepsLeft(name: string, { dir, room, api }: AddOptions): string {
  const apply = `\`tollgate apply ${dir}\``;
  if (api)
    return `${apply} and then \`tollgate token create ${name} --scope ask --tenant ${name} --dir ${dir}\` print the key`;
  return room ? `run ${apply}` : `${apply} and then \`tollgate invite ${name} --dir ${dir}\` print the /join code`;
}

async function printKey(admin: AdminClient, tenant: string, options: AddOptions): Promise<void> {
  const { id, token } = await admin.call("createToken", { body: { name: tenant, scope: "ask", tenant } });
  const base_url = `${admin.url}/v1`;
  report(
    options,
    { tenant, base_url, model: tenant, token, token_id: id },
    `Give these to any OpenAI client. Keep the key now: it is never shown again.\n`,
    `  Base URL  ${base_url}\n  API key   ${token}\n  Model     ${tenant}`,
  );
}

/** Writes only what [defaults] does not already say. */
function settingsFor({ deployment, defaults }: Loaded, options: AddOptions) {
  const inherited = (defaults.chat ?? {}) as Pick<AddOptions, "service" | "runtime">;
  const choose = (key: "service" | "runtime", names: string[]) => {
    const chosen = options[key] ?? inherited[key] ?? (names.length === 1 ? names[0] : undefined);
    if (chosen === undefined)
      throw new UserError(`Say which ${key} with --${key}: ${names.join(", ") || "the directory has none yet"}.`);
    return chosen;
  };
  const [service, runtime] = [
    choose("service", Object.keys(deployment.services)),
    choose("runtime", Object.keys(deployment.runtimes)),
  ];
  // A path was typed from here, and in the file it would be read from the tenant's folder.
  const credential = options.credential?.replace(/^file:(.+)$/, (_, path) => `file:${resolve(path)}`);
  const chat = {
    service: service === inherited.service ? undefined : service,
    runtime: runtime === inherited.runtime ? undefined : runtime,
    credential,
  };
  const mayRead = deployment.services[service]?.capabilities?.records !== "none";
  const optsOut = defaults.records && !mayRead;
  const book = service === ANALYST && mayRead && !defaults.records ? BUILTIN_BOOK : undefined;
  return { service, settings: { rooms: options.room ? [options.room] : [], records: optsOut ? false : book, chat } };
}
