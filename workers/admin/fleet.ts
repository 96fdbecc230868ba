import type { Page } from "../../shared/api/route.ts";
import { mapConcurrently } from "../../shared/platform/timing.ts";
import { registry, TENANTS_A_PAGE, TENANTS_AT_ONCE } from "../objects.ts";
import type { Scene } from "./serving.ts";

/** A tenant's own token sees a fleet of one. */
export async function eachVisible<Item>(
  { env, caller }: Scene,
  after: number,
  read: (tenant: string) => Promise<Item>,
): Promise<Page<Item>> {
  const { items, next } =
    caller.tenant === null
      ? await registry(env).tenantNames(after, TENANTS_A_PAGE)
      : { items: [caller.tenant], next: null };
  return { items: await mapConcurrently(items, TENANTS_AT_ONCE, read), next };
}
