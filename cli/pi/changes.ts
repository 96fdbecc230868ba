// How a change that a model asks for is made: it is checked, shown to the operator, and only then carried out.

import { existsSync, readFileSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { tenantSubject } from "../../shared/doctor/outlines.ts";
import { withEscapes } from "../../shared/domain/chat/approval.ts";
import { applyAndActivate } from "../commands/apply.ts";
import { describeDifference, unapplied } from "../commands/dry-run.ts";
import { environmentOf } from "../directory/environment.ts";
import { type Loaded, loadDirectory } from "../directory/load.ts";
import { AdminClient } from "../gateway/client.ts";
import { ConfigError, UserError } from "../terminal/errors.ts";

const UNCONFIRMED = {
  declined: "The operator did not confirm it. Do not ask again unless they tell you to.",
  "nobody-there": "A person must confirm it in pi's terminal interface, and this session has none.",
  "too-long": "It cannot be shown whole in the operator's terminal. Shorten it, or have them enlarge the window.",
};

export type Confirm = (lines: string[]) => Promise<"confirmed" | keyof typeof UNCONFIRMED>;

export interface Session {
  directory: string;
  confirm: Confirm;
}

/** Throws unless the operator says yes to these very lines. */
export async function requireConfirmation({ confirm }: Session, admin: AdminClient, lines: string[]): Promise<void> {
  const answer = await confirm([`Tollgate at ${admin.url}`, ...lines].map(withEscapes));
  if (answer !== "confirmed") throw new UserError(`Nothing was done. ${UNCONFIRMED[answer]}`);
}

interface Edit {
  text: string;
  /** What the operator is asked to confirm. */
  shown: string[];
}

/** `text` is null if there is no such file. */
type Editor = (text: string | null) => Edit;

export function requireTenant({ deployment: { tenants } }: Loaded, tenant: string) {
  const settings = Object.hasOwn(tenants, tenant) && tenants[tenant];
  if (settings) return settings;
  throw new UserError(`The directory has no tenant "${tenant}". It has: ${Object.keys(tenants).join(", ")}.`);
}

/** Edits one of a tenant's files and applies the directory, so that the two stay the same. */
export async function changeFile(session: Session, tenant: string, file: string, editor: Editor) {
  const env = environmentOf(session.directory);
  const admin = AdminClient.from(env);
  const path = join(session.directory, file);

  async function prepare() {
    const current = loadDirectory(session.directory, env);
    requireTenant(current, tenant);
    await requireApplied(admin, current);
    const before = existsSync(path) ? readFileSync(path, "utf8") : null;
    const mark = before?.startsWith("\ufeff") ? "\ufeff" : "";
    const { text, shown } = editor(before?.slice(mark.length) ?? null);
    const loaded = loadDirectory(session.directory, env, { [file]: text });
    if (isDeepStrictEqual(loaded.deployment, current.deployment))
      throw new UserError("Nothing was done, since that would change nothing.");
    const warnings = loaded.warnings.filter((warning) => !current.warnings.includes(warning));
    return { before, after: mark + text, loaded, shown: [...shown, ...warnings.map((each) => `Warning: ${each}`)] };
  }

  const asked = await prepare();
  await requireConfirmation(session, admin, [`Change ${file}, and apply it?`, ...asked.shown]);
  // The operator may have taken minutes.
  const { before, after, loaded, shown } = await prepare();
  if (before !== asked.before)
    throw new UserError(`Nothing was done, since ${file} changed while the operator was being asked.`);

  // In place, as an editor does, so that the file keeps its owner, its mode and its links.
  await writeFile(path, after, { flush: true });
  const warnings: string[] = [];
  try {
    const warn = (warning: string) => void warnings.push(warning);
    const { refusals } = await applyAndActivate(admin, loaded, { env, say() {}, warn, unsaid: loaded.warnings });
    return { applied: file, change: shown, warnings: [...warnings, ...refusals] };
  } catch (error) {
    if (!(error instanceof ConfigError))
      throw new UserError(
        `${file} was changed, and the gateway may not have it: ${(error as Error).message} To finish, the operator runs \`tollgate apply\`.`,
      );
    await (before === null ? rm(path) : writeFile(path, before, { flush: true }));
    throw error;
  }
}

/** An apply sends the whole directory, so any other difference would go in with a change that does not show it. */
async function requireApplied(admin: AdminClient, { plan }: Loaded): Promise<void> {
  const others = (await unapplied(admin, plan)).filter(
    ({ kind, subject }) => kind !== "unlisted" || !subject.startsWith(tenantSubject("")),
  );
  if (others.length === 0) return;
  throw new UserError(
    [
      "Nothing was done, since the directory already differs from what the gateway runs:",
      ...others.map((each) => describeDifference(each)),
      "The operator must first run `tollgate apply`, or bring the directory up to date.",
    ].join("\n"),
  );
}
