import { setTimeout as sleep } from "node:timers/promises";
import type { Activation, Obstacle } from "../../shared/api/views.ts";
import { tenantPath } from "../../shared/config/faults.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import type { OperatorPass } from "../../shared/protocol/provisioning.ts";
import type { Environment } from "../directory/environment.ts";
import { plural, warn } from "../terminal/output.ts";

const MOST_FRUITLESS_WAITS = 3;

/** There is one variable for the token, so it is sent only where there is one server that it can be meant for. */
export function operatorPass(env: Environment, urls: (string | null | undefined)[]): OperatorPass | null {
  const token = env.IRONCLAW_OPERATOR_TOKEN?.trim();
  const [url, other] = new Set(urls.filter((each) => typeof each === "string"));
  return token && url && !other ? { url, token } : null;
}

/** Repeats `attempt` whenever IronClaw's rate limit has let up, for as long as that leaves fewer tenants waiting. */
export async function outlastRateLimit<Result>(
  attempt: () => Promise<Result>,
  obstaclesOf: (result: Result) => (Obstacle | null)[],
): Promise<Result> {
  for (let [fewest, fruitless] = [Number.POSITIVE_INFINITY, 0]; ; ) {
    const result = await attempt();
    const waits = obstaclesOf(result).flatMap((obstacle) => obstacle?.retry_after_seconds ?? []);
    [fewest, fruitless] = waits.length < fewest ? [waits.length, 0] : [fewest, fruitless + 1];
    if (waits.length === 0 || fruitless === MOST_FRUITLESS_WAITS) return result;
    const seconds = Math.max(...waits);
    console.error(`Waiting ${seconds} s for IronClaw's rate limit …`);
    await sleep(seconds * SECOND_MS);
  }
}

export function describeObstacle(tenant: string, { key, problem, fix }: Omit<Obstacle, "kind">): string {
  return `${[tenantPath(tenant), key].filter(Boolean).join(": ")}\n  ${problem}\n  Fix: ${fix}`;
}

/** Tenants share keys and models, so each problem is told once. */
export function warnOfModels(activations: Activation[], tell = warn): void {
  const all = activations.flatMap(({ tenant, warnings = [] }) => warnings.map((warning) => ({ tenant, ...warning })));
  for (const alike of Map.groupBy(all, ({ problem }) => problem).values()) {
    const [first] = alike;
    const others = new Set(alike.map(({ tenant }) => tenant)).size - 1;
    const more = others > 0 ? `\n  The same goes for ${plural(others, "other tenant")}.` : "";
    if (first) tell(describeObstacle(first.tenant, first) + more);
  }
}
