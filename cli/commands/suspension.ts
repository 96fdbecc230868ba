import { setTimeout as sleep } from "node:timers/promises";
import type { Suspension } from "../../shared/config/tenant-config.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import { environmentOf } from "../directory/environment.ts";
import { AdminClient } from "../gateway/client.ts";
import type { ReadOptions } from "../menu/options.ts";
import { UserError } from "../terminal/errors.ts";
import { narrator, plural, report } from "../terminal/output.ts";

interface SuspensionOptions extends ReadOptions {
  all?: boolean;
  wait?: boolean;
}

export async function setSuspension(
  suspension: Suspension | null,
  tenant: string | undefined,
  options: SuspensionOptions,
): Promise<void> {
  if (!tenant === !options.all) throw new UserError("Name one tenant, or give --all.");
  const admin = AdminClient.from(environmentOf(options.dir));
  if (tenant) await admin.call("suspend", { tenant, body: { suspension } });
  const names = tenant ? [tenant] : await admin.all("pauseAll", { body: { suspension: suspension && "paused" } });
  const verb = { paused: "Paused", suspended: "Suspended", resumed: "Resumed" }[suspension ?? "resumed"];
  narrator(options)(`${verb} ${tenant ?? `${plural(names.length, "tenant")}. Any that is suspended stays so`}.`);
  if (options.wait) await untilIdle(admin, new Set(names));
  report(options, { tenants: names, suspension }, ...(options.wait ? ["No turn is under way."] : []));
}

async function untilIdle(admin: AdminClient, tenants: Set<string>): Promise<void> {
  const isBusy = async () =>
    (await admin.all("sweep", { sweep: "count" })).some(({ tenant, busy }) => busy > 0 && tenants.has(tenant));
  while (await isBusy()) await sleep(SECOND_MS / 2);
}
