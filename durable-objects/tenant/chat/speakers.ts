// Who a speaker is. An entry holds only a keyed digest of them. Their id and name are kept once, encrypted, for as long as
// their entries, so erasing that one value makes all of those anonymous.

import type { Message } from "../../../shared/domain/chat/message.ts";
import { splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import { DAY_MS, ENTRY_KEPT_MS } from "../../../shared/domain/util/limits.ts";
import type { Transaction } from "../engine/transaction.ts";
import type { SpeakerName } from "../store/index.ts";

/** So that few turns write a row for it. */
const RENEWED_AFTER_MS = 7 * DAY_MS;

/** What entries know a speaker by, from CHANNEL:ID. It has no room in it, so an allowance follows its person. */
export function keyOfSpeaker({ vault }: Transaction, named: string): string {
  const colon = named.indexOf(":");
  return vault.fingerprint([named.slice(0, colon), named.slice(colon + 1)]);
}

/** `key` is the entry's `speaker`. */
export function noteSpeaker(tx: Transaction, key: string | null, room: string, { speaker }: Message): void {
  const { speakerNames, nowMs } = tx;
  if (!key || !speaker || nowMs < (nameOfSpeaker(tx, key)?.notedAtMs ?? 0) + RENEWED_AFTER_MS) return;
  const id = `${splitRoomName(room).channel}:${speaker.id}`;
  const displayName = speaker.name === speaker.id ? null : speaker.name;
  speakerNames.put(key, { id, displayName, notedAtMs: nowMs }, nowMs + ENTRY_KEPT_MS + RENEWED_AFTER_MS);
}

export function nameOfSpeaker({ speakerNames, nowMs }: Transaction, key: string | null): SpeakerName | null {
  return key === null ? null : speakerNames.find(key, nowMs);
}
