import { lstatSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { JobSpec } from "../../../shared/jobs/protocol.ts";
import type { Broker } from "./broker.ts";
import { gitList } from "./git.ts";
import { WORKSPACE } from "./paths.ts";

type Registries = JobSpec["registries"];

const LOCK_FILES = ["package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml"];

export function pointNpmAtBroker({ url, token }: Broker, registries: Registries): void {
  const proxy = `${url}/npm/`;
  const settings = [
    ["registry", proxy],
    ...registries.flatMap(({ scope }) => (scope ? [[`${scope}:registry`, proxy]] : [])),
    // Lock files name the real registries' hosts.
    ["replace-registry-host", "always"],
    // The pauses add up to six minutes, which outlasts a restart of the gateway.
    ["fetch-retries", "7"],
    ...["audit", "fund", "update-notifier"].map((name) => [name, "false"]),
  ] as [string, string][];
  // The environment outranks a repository's .npmrc. The file is for shells that drop names such as a scope's.
  for (const [name, value] of settings)
    process.env[`npm_config_${name.replace(/^[\w-]+$/, (plain) => plain.replaceAll("-", "_"))}`] = value;
  const lines = [...settings, [`${proxy.replace(/^https?:/, "")}:_authToken`, token]].map((pair) => pair.join("="));
  writeFileSync(join(homedir(), ".npmrc"), `${lines.join("\n")}\n`);
}

function withRealAddresses(lockFile: string, brokerUrl: string, registries: Registries): string {
  const proxy = `${brokerUrl}/npm/`.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
  const tarball = new RegExp(`${proxy}(?:[^\\s"/]+/)*?((?:(@[^\\s"/]+)/)?[^\\s"/]+/-/)`, "g");
  return lockFile.replace(tarball, (address, path: string, scope: string | undefined) => {
    const registry = registries.find((each) => each.scope === scope) ?? registries.find((each) => each.scope === null);
    return registry ? `${registry.url.replace(/\/$/, "")}/${path}` : address;
  });
}

export async function repairLockFiles({ url }: Broker, registries: Registries): Promise<void> {
  const patterns = LOCK_FILES.map((name) => `:(glob)**/${name}`);
  for (const name of await gitList("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", ...patterns)) {
    const path = join(WORKSPACE, name);
    if (!lstatSync(path, { throwIfNoEntry: false })?.isFile()) continue;
    const text = readFileSync(path, "utf8");
    if (text.includes(url)) writeFileSync(path, withRealAddresses(text, url, registries));
  }
}
