// Encryption of stored values, and comparison of secrets.

import { Buffer } from "node:buffer";
import {
  createCipheriv,
  createDecipheriv,
  createHmac,
  createSecretKey,
  hash,
  type KeyObject,
  randomBytes,
  timingSafeEqual,
} from "node:crypto";

const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
export const NO_KEY_OPENS = "No key in TOLLGATE_KEY opens the stored data";

/**
 * Encrypts JSON or bytes with AES-256-GCM. It is synchronous, unlike WebCrypto, so it works inside a storage transaction.
 * `place` is authenticated: an encrypted value that is copied to another row does not open there.
 */
export class Vault {
  readonly #newest: KeyObject;
  readonly #keys: KeyObject[];
  #forFingerprints: KeyObject;

  constructor(newest: Uint8Array, ...older: Uint8Array[]) {
    this.#newest = createSecretKey(newest);
    this.#keys = [this.#newest, ...older.map((key) => createSecretKey(key))];
    this.#forFingerprints = this.#newest;
  }

  /** Takes an object's own keys, newest first. Its fingerprints are kept for good, so they stay under the oldest. */
  static fromOwnKeys(keyList: string): Vault {
    const [newest, ...older] = secretList(keyList).map((key) => Buffer.from(key, "base64"));
    if (!newest) throw new TypeError("A vault needs a key");
    const vault = new Vault(newest, ...older);
    vault.#forFingerprints = vault.#keys.at(-1) ?? vault.#newest;
    return vault;
  }

  /** Takes `TOLLGATE_KEY`: base64 keys, newest first, separated by commas. Each scope gets keys of its own. */
  static fromKeyList(keyList: string | undefined, scope: string): Vault {
    const keys = secretList(keyList).map((key) => Buffer.from(key, "base64"));
    const [newest, ...older] = keys.map((key) => createHmac("sha256", key).update(scope).digest());
    if (!newest || keys.some((key) => key.length < KEY_BYTES)) {
      throw new KeyError("TOLLGATE_KEY must be one or more base64 keys of 32 bytes: try `openssl rand -base64 32`.");
    }
    return new Vault(newest, ...older);
  }

  encrypt(place: string, value: unknown): Buffer {
    return this.encryptBytes(place, Buffer.from(JSON.stringify(value)));
  }

  decrypt<Value>(place: string, ciphertext: Uint8Array): Value {
    return JSON.parse(this.decryptBytes(place, ciphertext).toString());
  }

  /** Null where `decrypt` would throw: for a ciphertext that may be made up, or damaged. */
  tryDecrypt<Value>(place: string, ciphertext: Uint8Array): Value | null {
    try {
      return this.decrypt(place, ciphertext);
    } catch {
      return null;
    }
  }

  encryptBytes(place: string, clear: Uint8Array): Buffer {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv("aes-256-gcm", this.#newest, nonce).setAAD(Buffer.from(place));
    return Buffer.concat([nonce, cipher.update(clear), cipher.final(), cipher.getAuthTag()]);
  }

  decryptBytes(place: string, ciphertext: Uint8Array): Buffer {
    for (const key of this.#keys) {
      const decipher = createDecipheriv("aes-256-gcm", key, ciphertext.subarray(0, NONCE_BYTES));
      decipher.setAAD(Buffer.from(place)).setAuthTag(ciphertext.subarray(-TAG_BYTES));
      const clear = decipher.update(ciphertext.subarray(NONCE_BYTES, -TAG_BYTES));
      try {
        decipher.final();
      } catch {
        continue;
      }
      return clear;
    }
    throw new KeyError(`${NO_KEY_OPENS}. Add the key that encrypted it to the list.`);
  }

  /** A digest that cannot be tested against guesses without the key. */
  fingerprint(value: unknown): string {
    return createHmac("sha256", this.#forFingerprints).update(JSON.stringify(value)).digest("hex").slice(0, 32);
  }
}

/** Its message is written for the operator, and holds no data. */
class KeyError extends Error {
  override name = "KeyError";
}

/** The gateway's own two secrets are lists, newest first, separated by commas. */
export function secretList(text: string | undefined): string[] {
  return (text ?? "").split(",").flatMap((each) => each.trim() || []);
}

/** The same wherever the list's first key is the same. */
export function newestKeyMark(keyList: string | undefined): string {
  return Vault.fromKeyList(keyList, "mark").fingerprint("key");
}

export function randomKey(): string {
  return randomBytes(KEY_BYTES).toString("base64");
}

/** Compares digests, so that neither the content nor the length of the secret shows in the timing. */
export function isSameSecret(presented: string, secret: string): boolean {
  const hashed = (text: string) => hash("sha256", text, "buffer");
  return secret !== "" && timingSafeEqual(hashed(presented), hashed(secret));
}
