// Brings tenants into service: runs provisioning, commits its result, and pushes each its configuration.

import type { Env } from "../../durable-objects/env.ts";
import type { Activation, Obstacle } from "../../shared/api/views.ts";
import { ModelChecker, type TriedModel } from "../../shared/config/model-check.ts";
import { memberOf, type TenantConfig } from "../../shared/config/tenant-config.ts";
import { isSameMember } from "../../shared/domain/tenancy/lifecycle.ts";
import type { Attestation, Observation } from "../../shared/domain/tenancy/member.ts";
import { STAGES } from "../../shared/domain/tenancy/stages.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import { logError } from "../../shared/platform/log.ts";
import { mapConcurrently, sleep, withTimeout } from "../../shared/platform/timing.ts";
import type { OperatorPass, ProvisioningState } from "../../shared/protocol/provisioning.ts";
import { registry, TENANTS_AT_ONCE, tenantObject } from "../objects.ts";
import { deleteRetired, MEASURING_MS, retireOrphans } from "./members.ts";
import { type Aim, Provisioning } from "./provisioning.ts";
import { Overtaken, ProvisioningRun, Stopped } from "./provisioning-run.ts";

/** Confining a new member is about fifty requests. */
const PROVISIONING_MS = 60 * SECOND_MS;
const TIDYING_MS = 30 * SECOND_MS;
const TRIES = 3;
const NOT_PUSHED: Obstacle = {
  kind: "unreachable",
  key: "",
  problem: "The tenant does not hold its new configuration yet.",
  fix: "Run the command again. The watchdog also keeps trying.",
};

interface ActivationRequest {
  aim: Aim;
  operator: OperatorPass | null;
}

/** Provisions each tenant as far as it can be, and brings its object up to date. One that is leaving is left alone. */
export async function activate(
  env: Env,
  states: ProvisioningState[],
  request: ActivationRequest = { aim: "provision", operator: null },
  tries = TRIES,
): Promise<Activation[]> {
  const staying = states.filter(({ lifecycle }) => lifecycle.departed === 0);
  const checker = new ModelChecker();
  const runs = await mapConcurrently(staying, TENANTS_AT_ONCE, (state) => provision(env, state, request, checker));
  const finished = runs.flatMap(({ run, tried, result }) => (result ? [{ run, tried, ...result }] : []));
  const concluded = await registry(env).concludeRuns(
    finished.map(({ run, verifiedIdentity }) => ({ ...run.progress, version: run.config.version, verifiedIdentity })),
  );
  const failed = await push(
    env,
    concluded.filter((each) => each !== null && each !== "stale"),
  );

  const standing = finished.filter((_, index) => concluded[index] !== "stale");
  const activations = await mapConcurrently(
    standing,
    TENANTS_AT_ONCE,
    async ({ run, tried, verifiedIdentity, obstacle, observation }) => {
      const tenant = run.config.name;
      const stages = STAGES.slice(0, run.lifecycle.reached);
      if (failed.has(tenant)) return { tenant, active: false, stages, finding: NOT_PUSHED, old_members_in_use: 0 };
      const told = obstacle ?? (observation && (await tell(run, observation)));
      const { inUse, left } = await tidy(run, request.operator);
      const finding = told ?? left;
      const warnings = warningsOf(tried).filter(({ problem }) => problem !== finding?.problem);
      const activation = { tenant, active: verifiedIdentity !== null, stages, finding, old_members_in_use: inUse };
      return warnings.length > 0 ? { ...activation, warnings } : activation;
    },
  );

  // Another apply, or the watchdog, got in between. It is given a moment, so that two do not keep undoing each other.
  const overtaken = staying.filter(({ config }) => !activations.some(({ tenant }) => tenant === config.name));
  if (overtaken.length > 0 && tries > 1) await sleep(SECOND_MS);
  const again = await mapConcurrently(overtaken, TENANTS_AT_ONCE, async ({ config: { name }, members }) => {
    if (tries === 1) return [{ tenant: name, active: false, stages: [], finding: NOT_PUSHED, old_members_in_use: 0 }];
    const fresh = await registry(env).provisioningState(name);
    // The other run may have made the replacement that this one was asked for.
    const aim = isSameMember(fresh?.members.serving?.member, members.serving?.member) ? request.aim : "provision";
    return fresh ? activate(env, [fresh], { ...request, aim }, tries - 1) : [];
  });
  return [...activations, ...again.flat()];
}

async function provision(
  env: Env,
  state: ProvisioningState,
  { aim, operator }: ActivationRequest,
  checker: ModelChecker,
) {
  const tried = await checker.check(state.config);
  const isRoutine = aim === "provision" && state.lifecycle.reached === STAGES.length && !state.awaitsActivation;
  return withTimeout(isRoutine ? MEASURING_MS : PROVISIONING_MS, async (signal) => {
    const run = new ProvisioningRun(env, state, operator, signal);
    const result = await new Provisioning(run, tried).pursue(aim).catch(unlessOvertaken);
    return { run, tried, result };
  });
}

/** A server with no list of models is no news at each apply. `doctor` mentions it. */
function warningsOf(tried: TriedModel[]): NonNullable<Activation["warnings"]> {
  return tried.flatMap(({ section: key, trouble }) =>
    trouble && trouble.kind !== "untold" ? { key, problem: trouble.problem, fix: trouble.fix } : [],
  );
}

/** An apply that finds nothing new writes nothing, so it does not renew an attestation. */
async function tell({ env, config, members }: ProvisioningRun, observation: Observation): Promise<Obstacle | null> {
  const of = members.serving && memberOf(members.serving.member.url, members.serving.token);
  const attested: Attestation | null = of
    ? await tenantObject(env, config.name).attest(of, observation, "if-changed")
    : null;
  if (observation.kind === "unreachable") return { ...observation, key: "chat.credential", kind: "unreachable" };
  return attested && attested.verdict !== "verified"
    ? { kind: "held", key: "chat.credential", problem: attested.problem, fix: attested.fix }
    : null;
}

/** Deletes the members that were minted for the tenant and are not its own. What is left, the next run finds. */
async function tidy({ env, config, lifecycle }: ProvisioningRun, operator: OperatorPass | null) {
  const state = operator && lifecycle.mint && (await registry(env).provisioningState(config.name));
  if (!state || state.lifecycle.departed > 0) return { inUse: 0, left: null };
  try {
    return await withTimeout(TIDYING_MS, async (signal) => {
      const run = new ProvisioningRun(env, state, operator, signal);
      if (run.lifecycle.mint?.url === operator.url) await retireOrphans(run).catch(unlessOvertaken);
      return { inUse: await deleteRetired(run), left: null };
    });
  } catch (error) {
    if (!(error instanceof Stopped)) throw error;
    return { inUse: 0, left: error.obstacle };
  }
}

function unlessOvertaken(error: unknown): null {
  if (error instanceof Overtaken) return null;
  throw error;
}

/** Hands each Tenant object its configuration. Gives the tenants that could not be reached. */
export async function push(env: Env, configs: TenantConfig[]): Promise<Set<string>> {
  const failed = new Set<string>();
  await mapConcurrently(configs, TENANTS_AT_ONCE, async (config) => {
    try {
      await tenantObject(env, config.name).configure(config);
    } catch (error) {
      logError("push-failed", error, { tenant: config.name });
      failed.add(config.name);
    }
  });
  const pushed = configs.filter(({ name }) => !failed.has(name)).map(({ name, version }) => ({ name, version }));
  if (pushed.length > 0) await registry(env).recordPushes(pushed);
  return failed;
}
