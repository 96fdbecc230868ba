import { randomBytes } from "node:crypto";
import { accessSync, appendFileSync, constants, existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { GATEWAY_FILE } from "../../shared/config/faults.ts";
import { baseUrl } from "../../shared/config/fields.ts";
import { addressesOf, PUBLIC_API_URL } from "../../shared/forges/github/api.ts";
import { environmentOf } from "../directory/environment.ts";
import { publicHookUrl } from "../gateway/client.ts";
import { convert, startCreation } from "../setup/github-app.ts";
import { UserError } from "../terminal/errors.ts";
import { narrator, report } from "../terminal/output.ts";

interface Options {
  dir: string;
  name: string;
  port: number;
  publicUrl?: string;
  apiUrl?: string;
  org?: string;
  shared?: boolean;
  json?: boolean;
}

const PRIVATE = { mode: 0o600, flush: true };

export async function createApp(channel: string, options: Options): Promise<void> {
  const { dir, name, org } = options;
  const hookUrl = publicHookUrl(channel, options.publicUrl);
  const apiUrl = baseUrl.safeParse(options.apiUrl ?? PUBLIC_API_URL).data;
  if (!apiUrl) throw new UserError("Give the Enterprise Server's https address with --api-url.");
  if (org !== undefined && !/^[\w-]+$/.test(org)) throw new UserError("Give the organisation's login with --org.");
  const keyFile = `${channel}-app.pem`;
  const variable = `${channel.toUpperCase().replaceAll("-", "_")}_WEBHOOK_SECRET`;
  checkRoom(dir, keyFile, variable);

  const addresses = addressesOf(apiUrl);
  const creation = await startCreation(addresses.site, { name, hookUrl, isPublic: !!options.shared }, options);
  narrator(options)(`Open this in a browser that is signed in to GitHub, and confirm there:\n\n  ${creation.url}\n`);
  const code = await creation.code;
  checkRoom(dir, keyFile, variable);
  const app = await convert(addresses, code);

  for (const secretFile of [keyFile, ".env"]) addLine(join(dir, ".gitignore"), secretFile);
  writeFileSync(join(dir, keyFile), app.pem, { ...PRIVATE, flag: "wx" });
  addLine(join(dir, ".env"), `${variable}=${app.webhook_secret ?? randomBytes(32).toString("hex")}`, PRIVATE);
  if (app.webhook_secret === null)
    narrator(options)(
      `GitHub gave no usable webhook secret. Copy ${variable} from .env to "Webhook secret" in the App's settings.\n`,
    );
  const settings = {
    kind: "github",
    ...(apiUrl !== PUBLIC_API_URL && { api_url: apiUrl }),
    app_id: app.id,
    private_key: `file:${keyFile}`,
    webhook_secret: `env:${variable}`,
  };
  const installUrl = `${app.html_url}/installations/new`;
  report(
    options,
    { channel, settings, install_url: installUrl },
    `Wrote the App's key to ${join(dir, keyFile)}, and ${variable} to .env. Add this to ${GATEWAY_FILE}:\n`,
    stringify({ channels: { [channel]: settings } }).trim(),
    `\nThen install the App on your repositories:\n\n  ${installUrl}`,
  );
}

/** GitHub shows the secrets once, so there has to be a place for them before they are asked for. */
function checkRoom(dir: string, keyFile: string, variable: string): void {
  if (!statSync(dir, { throwIfNoEntry: false })?.isDirectory())
    throw new UserError(`${dir} is not a directory. Make one with \`tollgate init\`.`);
  for (const path of [dir, join(dir, ".env"), join(dir, ".gitignore")].filter(existsSync))
    accessSync(path, constants.W_OK);
  const taken = existsSync(join(dir, keyFile)) ? keyFile : variable in environmentOf(dir) && variable;
  if (taken) throw new UserError(`${taken} exists, and nothing was changed. Remove it, or name another channel.`);
}

function addLine(path: string, line: string, creation = {}): void {
  const text = existsSync(path) ? readFileSync(path, "utf8") : "";
  if (!text.split(/\r?\n/).includes(line))
    appendFileSync(path, `${/[^\n]$/.test(text) ? "\n" : ""}${line}\n`, creation);
}
