// The stages that remove a tenant, and what each does.

import type { Departure } from "../../shared/api/views.ts";
import { depart, doubtfulMint, nextDeparture, UNPROVISIONED } from "../../shared/domain/tenancy/lifecycle.ts";
import { DEPARTURE, type DepartureStage } from "../../shared/domain/tenancy/stages.ts";
import { NO_MEMBERS } from "../../shared/protocol/provisioning.ts";
import { bookObject, registry, tenantObject } from "../objects.ts";
import { push } from "./activation.ts";
import { acceptedOperator, deleteRetired, retireOrphans } from "./members.ts";
import { type ProvisioningRun, Stopped, Throttled } from "./provisioning-run.ts";

interface Consent {
  /** Cancel what is still open, and do not wait for replies that cannot be shown. */
  force: boolean;
  /** The caller has written the export. */
  exported: boolean;
}

/** Goes as far as it can. Each stage is saved when it is done, and is safe to do twice. */
export async function deprovision(run: ProvisioningRun, consent: Consent): Promise<Departure> {
  const reached = () => DEPARTURE.slice(0, run.lifecycle.departed);
  try {
    for (let stage = nextDeparture(run.lifecycle); stage; stage = nextDeparture(run.lifecycle)) {
      const waitingFor = await pass(run, stage, consent);
      if (waitingFor) return { reached: reached(), waiting_for: waitingFor, obstacle: null };
      run.lifecycle = depart(run.lifecycle, stage, Date.now());
      await run.save();
    }
    return { reached: reached(), waiting_for: null, obstacle: null };
  } catch (error) {
    if (!(error instanceof Stopped)) throw error;
    return { reached: reached(), waiting_for: null, obstacle: error.obstacle };
  }
}

async function pass(
  run: ProvisioningRun,
  stage: DepartureStage,
  { force, exported }: Consent,
): Promise<Departure["waiting_for"]> {
  const { env } = run;
  const { name } = run.config;
  switch (stage) {
    case "admission_stopped":
      // Found out now, while the tenant is still whole.
      if (!force) await checkOperator(run);
      return null;
    case "entries_settled": {
      const state = await registry(env).provisioningState(name);
      if (!state || (await push(env, [state.config])).size > 0) return "entries";
      return (await tenantObject(env, name).windDown(force)) > 0 ? "entries" : null;
    }
    case "exported":
      return exported ? null : "export";
    case "members_deleted":
      await deleteMembers(run, force);
      return null;
    case "objects_erased":
      await registry(env).keepFinalUsage(name, run.config.incarnation, await tenantObject(env, name).settledDays());
      await bookObject(env, name).erase();
      await tenantObject(env, name).erase(run.config.incarnation);
      return null;
    case "removed":
      // After an interruption an import may have filled it again, and the name's next tenant would find that.
      await bookObject(env, name).erase();
      run.lifecycle = { ...UNPROVISIONED, departed: run.lifecycle.departed, history: run.lifecycle.history };
      return null;
  }
}

/** With `force`, what cannot be deleted stays listed among the retired tokens. */
async function deleteMembers(run: ProvisioningRun, force: boolean): Promise<void> {
  const isLasting = (error: unknown) => error instanceof Stopped && !(error instanceof Throttled);
  const tolerate = (error: unknown) => (force && isLasting(error) ? undefined : Promise.reject(error));
  await checkOperator(run).catch(tolerate);
  await retireOrphans(run).catch(tolerate);
  for (const held of Object.values(run.members)) if (held) run.retire(held.member, held.token, "deprovisioned");
  run.members = NO_MEMBERS;
  await run.save();
  await deleteRetired(run).catch(tolerate);
}

async function checkOperator(run: ProvisioningRun): Promise<void> {
  const { member, activation } = run.lifecycle;
  const created = [activation?.member, member].find((each) => each?.provenance === "created");
  const url = (created ?? doubtfulMint(run.lifecycle))?.url;
  if (url) await acceptedOperator(run, url, "delete the tenant's IronClaw account");
}
