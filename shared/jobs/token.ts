import { Buffer } from "node:buffer";
import { Vault } from "../platform/crypto.ts";

const PREFIX = "tgj_";

/** One claim of one job. It works only while the journal holds the same claim. */
export interface JobPass {
  tenant: string;
  entry: number;
  claim: string;
}

const vaultOf = (keyList: string | undefined) => Vault.fromKeyList(keyList, "job tokens");

/** Sealed, so that a made-up token is refused before any tenant is touched. */
export function encryptPass(keyList: string | undefined, pass: JobPass): string {
  return PREFIX + vaultOf(keyList).encrypt("pass", pass).toString("base64url");
}

export function decryptPass(keyList: string | undefined, token: string): JobPass | null {
  try {
    return token.startsWith(PREFIX)
      ? vaultOf(keyList).decrypt("pass", Buffer.from(token.slice(PREFIX.length), "base64url"))
      : null;
  } catch {
    return null;
  }
}
