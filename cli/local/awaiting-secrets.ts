import { setTimeout as sleep } from "node:timers/promises";
import { storedName } from "../../shared/config/fields.ts";
import { slotsOf } from "../../shared/config/secrets.ts";
import { redact } from "../directory/environment.ts";
import type { Loaded } from "../directory/load.ts";
import { type AdminClient, Unreachable } from "../gateway/client.ts";
import { ConfigError, UserError } from "../terminal/errors.ts";
import { printable } from "../terminal/output.ts";

const LOOK_MS = 250;

/** `tollgate secret` needs a running gateway, so a start that it could mend waits for it and does not fail. */
export async function applyOnceSecretsAllow(
  admin: AdminClient,
  { plan, deployment }: Loaded,
  howToReach: string,
  apply: () => Promise<unknown>,
): Promise<void> {
  const usesStored = slotsOf(plan, deployment.runtimes).some(({ value }) => storedName(value));
  const revision = async () => (await admin.call("listSecrets")).revision;
  for (;;) {
    const tried = await revision();
    try {
      await apply();
      return;
    } catch (error) {
      const isRetired = retiredIn(error).length > 0;
      if (!(error instanceof UserError) || error instanceof Unreachable || !(usesStored || isRetired)) throw error;
      console.error(printable(redact(error.message)));
      console.error(`\nWaiting for \`tollgate secret\`, from another terminal: ${howToReach}`);
      console.error("If it is a file that must change, stop with Ctrl-C and start again.");
    }
    while ((await revision()) === tried) await sleep(LOOK_MS);
  }
}

/** For a gateway whose secrets are whatever its environment has today, so that going back to one is no mistake. */
export async function applyReinstating(admin: AdminClient, apply: () => Promise<unknown>): Promise<void> {
  try {
    await apply();
  } catch (error) {
    const ids = retiredIn(error);
    if (ids.length === 0) throw error;
    for (const id of ids) await admin.call("reinstateSecret", { id });
    await apply();
  }
}

function retiredIn(error: unknown): string[] {
  return error instanceof ConfigError ? error.faults.flatMap(({ retired }) => retired ?? []) : [];
}
