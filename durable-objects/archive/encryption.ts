// Encrypts what leaves an object for a backup: its head under `TOLLGATE_KEY`, and its pages under a key that the head holds.

import { Buffer } from "node:buffer";
import { randomKey, Vault } from "../../shared/platform/crypto.ts";
import {
  type BackedUpObject,
  type DumpHead,
  type DumpPage,
  type PageContents,
  tenantsIn,
} from "../../shared/protocol/backup.ts";
import type { Env } from "../env.ts";

interface Facts {
  takenAtMs: number;
  migrations: number;
  /** The object's own keys. */
  key: string | null;
}

/** `backup` and `pageKey` are null in format 1, where nothing but the object's keys is encrypted. */
export type OpenHead = Facts & ({ backup: string; pageKey: string } | { backup: null; pageKey: null });

/** In storage a key is bound to its object's id, which differs in another account. In a backup it is bound to the name. */
const vaultOf = (env: Env) => Vault.fromKeyList(env.TOLLGATE_KEY, "backups");
const placeOfKey = ({ kind, name }: BackedUpObject) => `${kind} ${name}`;
/** Differs from a key's place, so that no part of an encrypted dump can be passed off as format 1. */
const placeOfHead = (object: BackedUpObject) => `head of ${placeOfKey(object)}`;
/** Covers all that a page has in clear. */
const placeOfPage = (number: number, { last, tenants }: { last?: true; tenants?: string[] }) =>
  JSON.stringify({ number, last, tenants });

/** Gives a function that takes a dump's pages in order. The first gets the head. */
export function pageEncrypter(env: Env, object: BackedUpObject, facts: Facts & { backup: string }) {
  const pageKey = randomKey();
  const encrypted = vaultOf(env).encrypt(placeOfHead(object), { ...facts, pageKey } satisfies OpenHead);
  const head = { backup: facts.backup, encrypted: encrypted.toString("base64") };
  const vault = Vault.fromOwnKeys(pageKey);
  let number = 0;
  return (contents: PageContents, isLast: boolean): DumpPage => {
    const clear = {
      ...(number === 0 && { head }),
      ...(object.kind === "registry" && { tenants: tenantsIn(contents) }),
      ...(isLast && { last: true as const }),
    };
    return { ...clear, encrypted: vault.encrypt(placeOfPage(number++, clear), contents).toString("base64") };
  };
}

/** Null if the key is missing, or the head was altered or is another object's. */
export function openHead(env: Env, object: BackedUpObject, head: DumpHead): OpenHead | null {
  const open = <Value>(place: string, text: string) => vaultOf(env).decrypt<Value>(place, Buffer.from(text, "base64"));
  try {
    if ("encrypted" in head) return open<OpenHead>(placeOfHead(object), head.encrypted);
    const key = head.key === null ? null : open<string>(placeOfKey(object), head.key);
    return { ...head, key, backup: null, pageKey: null };
  } catch {
    return null;
  }
}

/** Null unless it is that very page of the dump. */
export function decryptPage({ pageKey }: OpenHead, number: number, page: DumpPage): PageContents | null {
  if (!("encrypted" in page)) return pageKey ? null : page;
  if (!pageKey) return null;
  return Vault.fromOwnKeys(pageKey).tryDecrypt(placeOfPage(number, page), Buffer.from(page.encrypted, "base64"));
}
