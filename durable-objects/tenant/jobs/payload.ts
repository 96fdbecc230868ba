// Reading and changing a job's payload.

import type { JobEntry } from "../../../shared/domain/entry/entry.ts";
import { splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import type { Transaction } from "../engine/transaction.ts";
import type { JobPayload } from "../store/payloads.ts";

export function jobOf({ payloads }: Transaction, entry: JobEntry): JobPayload {
  return payloads.get(entry, "request");
}

export function amend(tx: Transaction, entry: JobEntry, changes: Partial<JobPayload>): void {
  tx.payloads.put(entry, { ...jobOf(tx, entry), ...changes });
}

export function startedOf({ payloads }: Transaction, entry: JobEntry) {
  return payloads.get(entry, "started");
}

/** A started job's room is not enough: another tenant may since have taken its repository out of an `owner/*`. */
export function isStillOurs(tx: Transaction, entry: JobEntry): boolean {
  const { repository } = startedOf(tx, entry).started.survey;
  return tx.tenant.forges.roomOf(splitRoomName(entry.room).channel, repository) !== undefined;
}
