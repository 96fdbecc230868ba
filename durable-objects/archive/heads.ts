import { Buffer } from "node:buffer";
import book from "../../migrations/book/index.ts";
import registry from "../../migrations/registry/index.ts";
import tenant from "../../migrations/tenant/index.ts";
import { Vault } from "../../shared/platform/crypto.ts";
import type { BackedUpObject, DumpHead, Refused } from "../../shared/protocol/backup.ts";
import type { Env } from "../env.ts";

export const MIGRATIONS = { registry, tenant, book };

/** In storage a key is bound to its object's id, which differs in another account. In a backup it is bound to the name. */
const vaultOf = (env: Env) => Vault.fromKeyList(env.TOLLGATE_KEY, "backups");
const placeOf = ({ kind, name }: BackedUpObject) => `${kind} ${name}`;

export function encryptForBackup(env: Env, object: BackedUpObject, key: string): string {
  return vaultOf(env).encrypt(placeOf(object), key).toString("base64");
}

export function decryptFromBackup(env: Env, object: BackedUpObject, ciphertext: string): string {
  return vaultOf(env).decrypt(placeOf(object), Buffer.from(ciphertext, "base64"));
}

/** Why this gateway could not take the dump, if it could not. */
export function headRefusal(env: Env, object: BackedUpObject, { migrations, key }: DumpHead): Refused | null {
  if (migrations > MIGRATIONS[object.kind].length)
    return {
      refusal: "The backup was made by a newer Tollgate. Deploy that version or a later one, and restore again.",
    };
  try {
    if (key !== null) decryptFromBackup(env, object, key);
    return null;
  } catch {
    return {
      refusal:
        "No key in the gateway's TOLLGATE_KEY opens this backup. Add the key that was newest when the backup was made.",
    };
  }
}
