import type { Env } from "../../durable-objects/env.ts";
import { adminTokenFault, type Caller } from "../../shared/domain/tenancy/access.ts";
import { sha256 } from "../../shared/domain/util/digest.ts";
import { isSameSecret, secretList } from "../../shared/platform/crypto.ts";
import { registry } from "../objects.ts";

export const TOKEN_PREFIX = "tga_";

/** `TOLLGATE_ADMIN_TOKEN` may list several, so that its holders can change over one by one. */
export function isAdminToken(env: Env, presented: string): boolean {
  return secretList(env.TOLLGATE_ADMIN_TOKEN).some((token) => isSameSecret(presented, token));
}

/** Why nobody may call the admin API, or null. A request cannot show that it is local: its Host is the caller's word. */
export function whyClosed(env: Env): string | null {
  const fault = env.TOLLGATE_ON_LOOPBACK ? null : adminTokenFault(secretList(env.TOLLGATE_ADMIN_TOKEN));
  return fault && `${fault} The admin API is closed until \`wrangler secret put TOLLGATE_ADMIN_TOKEN\` has set it.`;
}

/** Not cached, so that a revocation holds at once. */
export async function callerOf(env: Env, token: string): Promise<Caller | null> {
  if (isAdminToken(env, token)) return { name: "TOLLGATE_ADMIN_TOKEN", scope: "admin", tenant: null };
  return token.startsWith(TOKEN_PREFIX) ? registry(env).callerWith(sha256(token)) : null;
}
