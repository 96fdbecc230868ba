import type { Env } from "../../durable-objects/env.ts";
import type { Caller } from "../../shared/domain/access.ts";
import { sha256 } from "../../shared/domain/digest.ts";
import { isSameSecret, secretList } from "../../shared/sealing.ts";
import { registry } from "../objects.ts";

export const TOKEN_PREFIX = "tga_";

/** `TOLLGATE_ADMIN_TOKEN` may list several, so that its holders can change over one by one. */
export function isAdminToken(env: Env, presented: string): boolean {
  return secretList(env.TOLLGATE_ADMIN_TOKEN).some((token) => isSameSecret(presented, token));
}

/** Not cached, so that a revocation holds at once. */
export async function callerOf(env: Env, token: string): Promise<Caller | null> {
  if (isAdminToken(env, token)) return { name: "TOLLGATE_ADMIN_TOKEN", scope: "admin", tenant: null };
  return token.startsWith(TOKEN_PREFIX) ? registry(env).callerWith(sha256(token)) : null;
}
