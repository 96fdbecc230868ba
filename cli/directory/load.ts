import { existsSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { parse as parseToml } from "smol-toml";
import {
  GATEWAY_FILE,
  guidancePath,
  languagePath,
  pausesPath,
  servicePath,
  tenantPath,
  triggersPath,
} from "../../shared/config/faults.ts";
import { type Deployment, gatewayFile, serviceFile, tenantFile } from "../../shared/config/files.ts";
import { languageFile, languageTag } from "../../shared/config/languages.ts";
import { type Plan, planDeployment } from "../../shared/config/plan.ts";
import { DEFAULT_LANGUAGE } from "../../shared/domain/language/words.ts";
import { pauseWindowsFile } from "../../shared/jobs/pause-windows.ts";
import { triggersFile } from "../../shared/jobs/triggers.ts";
import { type PlacementSettings, placementSettings } from "../deploy/placement.ts";
import { ConfigError } from "../terminal/errors.ts";
import { atItsSource, defaultsSchema, mayBeInherited, type Table, valueAt, withDefaults } from "./defaults.ts";
import type { Environment } from "./environment.ts";
import { pathInService, readTextFile } from "./files.ts";
import { listPrices } from "./prices.ts";
import { type Drafts, parseJsonSettings, Reader } from "./reader.ts";
import { following, type ReadSecret, secretsFrom } from "./references.ts";

/** Stands in for a tollgate.toml with faults, so that those of the other files are found too. */
const UNREAD = {
  channels: {},
  runtimes: {} as Deployment["runtimes"],
  venues: {},
  prices: {},
  defaults: {},
  cloudflare: {},
};

export interface Loaded {
  /** What [defaults] gives every tenant. */
  defaults: Table;
  /** Only `deploy` reads it. */
  cloudflare: PlacementSettings;
  deployment: Deployment;
  plan: Plan;
  warnings: string[];
}

/**
 * Reads and checks a whole directory, with no network, and with no secret if `env` is null. Throws with every fault that
 * it finds. `drafts` are read in place of the files that they name.
 */
export function loadDirectory(root: string, env: Environment | ReadSecret | null, drafts: Drafts = {}): Loaded {
  if (!existsSync(join(root, GATEWAY_FILE))) {
    const fix = "Name the deployment directory, or make one with `tollgate init DIR`.";
    throw new ConfigError([{ file: GATEWAY_FILE, key: "", problem: `There is none in ${resolve(root)}.`, fix }]);
  }
  const reader = new Reader(root, drafts);
  const secret = secretsFrom(() => reader.current, env);
  const prose = following("Write it as the path of a file, in quotes.", (path) =>
    readTextFile(pathInService(root, path)),
  );
  const [serviceSchema, tenantSchema] = [serviceFile(prose), tenantFile(secret)];

  const gatewaySchema = gatewayFile(secret).extend({
    defaults: defaultsSchema,
    cloudflare: placementSettings.default({}),
  });
  const read = reader.document(GATEWAY_FILE, parseToml, gatewaySchema);
  const { defaults, cloudflare, ...gateway } = read ?? UNREAD;
  const services: Deployment["services"] = {};
  for (const name of reader.names("services", (path) => path.endsWith(".json"), ".json")) {
    const service = reader.document(servicePath(name), parseJsonSettings, serviceSchema);
    if (service) services[name] = service;
  }
  const languages: Deployment["languages"] = {};
  for (const tag of reader.names("languages", (path) => path.endsWith(".toml"), ".toml", languageTag)) {
    const wording = reader.document(languagePath(tag), parseToml, languageFile());
    if (wording) languages[tag] = wording;
  }
  const tenants: Deployment["tenants"] = {};
  const written = new Map<string, Table>();
  for (const name of reader.names("tenants", (path) => isFolder(path) || path.endsWith(".toml"))) {
    const inheriting = (text: string) => {
      const own = parseToml(text);
      written.set(tenantPath(name), own);
      return withDefaults(own, defaults);
    };
    const settings = reader.document(tenantPath(name), inheriting, tenantSchema);
    const onlyRunsJobs = settings ? !settings.chat : written.get(tenantPath(name))?.jobs !== undefined;
    const guidance = onlyRunsJobs ? undefined : reader.text(guidancePath(name));
    const triggers = reader.optionalJson(triggersPath(name), triggersFile);
    const pause_windows = reader.optionalJson(pausesPath(name), pauseWindowsFile);
    if (!settings || guidance === null || triggers === null || pause_windows === null) continue;
    const skill_folders = Object.fromEntries([
      ...reader.skills(tenantPath(name), "jobs.skills", settings.jobs?.skills),
      ...(triggers?.triggers ?? []).flatMap(({ run }, index) =>
        reader.skills(triggersPath(name), `triggers.${index}.run.skillsDir`, run.skillsDir),
      ),
    ]);
    tenants[name] = { ...settings, guidance, triggers, pause_windows, skill_folders };
  }
  if (reader.faults.length > 0)
    throw new ConfigError(reader.faults.filter((fault) => read || !written.has(fault.file) || !mayBeInherited(fault)));

  const default_language = String(valueAt(defaults, "language") ?? DEFAULT_LANGUAGE);
  const deployment = {
    ...gateway,
    services,
    tenants,
    languages,
    default_language,
    list_prices: listPrices({ ...gateway, tenants }),
  };
  const planned = planDeployment(deployment);
  if ("faults" in planned) {
    const placed = planned.faults.map((fault) => atItsSource(fault, written.get(fault.file), defaults));
    throw new ConfigError([...new Map(placed.map((fault) => [JSON.stringify(fault), fault])).values()]);
  }
  return { deployment, defaults, cloudflare, ...planned };
}

/** A dangling link counts, so that it is reported and its tenant is not silently left out. */
function isFolder(path: string): boolean {
  return statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? true;
}
