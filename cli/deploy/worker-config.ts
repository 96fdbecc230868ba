import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { parse as parseToml } from "smol-toml";
import { isJson } from "../../shared/domain/util/text.ts";
import { PACKAGE_ROOT } from "../package-root.ts";
import { UserError } from "../terminal/errors.ts";

const OVERRIDES_FILE = "wrangler.overrides.toml";
const JOB_IMAGE = "runner/image/Containerfile";

type Table = Record<string, unknown>;

/**
 * Tollgate's wrangler.toml for a Worker of that name, under the directory's overrides. It works from any folder.
 * `agents` are installed in each job image.
 */
export function workerConfig(directory: string, name: string, vars: object = {}, agents: string[] = []): Table {
  // Its build step writes into the package, which may be read-only. `Wrangler` builds the console itself.
  const { name: ownName, build, ...ours } = readToml(join(PACKAGE_ROOT, "wrangler.toml"));
  const adapt = (key: string, value: unknown) => {
    if (isJson(value) && value.dockerfile === JOB_IMAGE && agents.length > 0)
      return merge({ build_vars: { AGENTS: agents.join(" ") } }, value);
    if (typeof value !== "string") return value;
    // A queue has one consumer, so two gateways in one account cannot share it.
    if (key === "queue") return value.replace(String(ownName), name);
    return key === "main" || key === "dockerfile" ? resolve(PACKAGE_ROOT, value) : value;
  };
  const overrides = join(directory, OVERRIDES_FILE);
  const merged = merge(ours, existsSync(overrides) ? readToml(overrides) : {});
  return JSON.parse(JSON.stringify(merge(merged, { name, vars, env: { containers: { name, vars } } }), adapt));
}

function readToml(path: string): Table {
  try {
    return parseToml(readFileSync(path, "utf8"));
  } catch (error) {
    throw new UserError(`${path}: ${(error as Error).message}`);
  }
}

/** A table adds to a table, or to the one table of a list such as `[[containers]]`. Anything else replaces. */
function merge(under: Table, over: Table): Table {
  const merged = Object.entries(over).map(([key, value]) => {
    const old = under[key];
    if (!isJson(value)) return [key, value];
    if (Array.isArray(old) && old.length === 1 && isJson(old[0])) return [key, [merge(old[0], value)]];
    return [key, isJson(old) ? merge(old, value) : value];
  });
  return { ...under, ...Object.fromEntries(merged) };
}
