import type * as z from "zod";
import { baseUrl, name as workerName } from "../../shared/config/fields.ts";
import type { Plan } from "../../shared/config/plan.ts";
import { agentsToInstall } from "../../shared/jobs/agents.ts";
import { profilesOf } from "../../shared/jobs/plan.ts";
import { unreachableAddresses } from "../deploy/addresses.ts";
import { leftToDo } from "../deploy/by-hand.ts";
import { placementVariables } from "../deploy/placement.ts";
import { DeployRecord } from "../deploy/record.ts";
import { type RolloutOptions, rollOut } from "../deploy/rollout.ts";
import { workerConfig } from "../deploy/worker-config.ts";
import { Wrangler } from "../deploy/wrangler.ts";
import { environmentOf } from "../directory/environment.ts";
import { loadDirectory } from "../directory/load.ts";
import { AdminClient } from "../gateway/client.ts";
import { checkedPublicUrl } from "../setup/telegram.ts";
import { explain, UserError } from "../terminal/errors.ts";
import { childOutput, narrator, report } from "../terminal/output.ts";
import { applyLoaded } from "./apply.ts";
import { diagnose } from "./doctor.ts";

interface DeployOptions extends RolloutOptions {
  name: string;
  publicUrl?: string;
  dryRun?: boolean;
  apply: boolean;
}

export async function deploy(directory: string, options: DeployOptions): Promise<void> {
  const name = checked("--name", workerName, options.name);
  const url = checked("--url", baseUrl.optional(), options.url);
  const hooksAt = checkedPublicUrl(options.publicUrl);
  const env = environmentOf(directory);
  const loaded = loadDirectory(directory, env);
  for (const warning of unreachableAddresses(loaded.deployment)) console.error(`Warning: ${warning}`);
  const hasContainers = Object.values(loaded.plan.venues).some(({ kind }) => kind === "cloudflare");
  const config = workerConfig(directory, name, placementVariables(loaded.cloudflare), agentsOnCloudflare(loaded.plan));
  const wrangler = new Wrangler(config, hasContainers, env, childOutput(options));
  const say = narrator(options);

  if (options.dryRun) {
    await wrangler.dryRun();
    return report(
      options,
      { name, deployed: false },
      `The directory is valid, and the Worker "${name}" builds. Nothing was deployed.`,
    );
  }

  const record = new DeployRecord(directory, name);
  const reach = await rollOut(wrangler, record, env, { ...options, url });
  // From here on this process is one that has been pointed at the gateway, as the operator's shell will be.
  Object.assign(process.env, reach);
  say(`Deployed "${name}" at ${reach.TOLLGATE_URL}. For other commands: . '${record.path}'`);
  const deployed = { name, deployed: true, url: reach.TOLLGATE_URL, recovery_copy: record.path };
  if (!options.apply) return report(options, deployed);

  const publicUrl = hooksAt ?? reach.TOLLGATE_URL;
  const applied = await applyLoaded(AdminClient.from(process.env), loaded, { env, publicUrl, say }).catch((error) => {
    throw new UserError(`${explain(error)}\n\nThe Worker is deployed. Fix the above, and run this again.`);
  });
  const chores = leftToDo(loaded.plan, publicUrl);
  if (chores.length > 0) say(`\nTo do by hand, once:\n${chores.map((chore) => `  - ${chore}\n`).join("")}`);
  const doctor = await diagnose(undefined, { dir: directory, publicUrl, json: options.json });
  report(options, { ...deployed, applied, to_do: chores, doctor });
}

function checked<Value>(flag: string, schema: z.ZodType<Value>, given: unknown): Value {
  const parsed = schema.safeParse(given);
  if (!parsed.success) throw new UserError(`${flag} is not valid. ${parsed.error.issues[0]?.message}`);
  return parsed.data;
}

function agentsOnCloudflare({ tenants, venues }: Plan): string[] {
  const profiles = tenants.flatMap(({ jobs }) => (jobs ? profilesOf(jobs) : []));
  const there = profiles.filter(({ settings }) => venues[settings.venue]?.kind === "cloudflare");
  return agentsToInstall(there.flatMap(({ settings }) => settings.agent ?? []));
}
