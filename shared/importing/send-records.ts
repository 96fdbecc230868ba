// Sends what differs between a file and a tenant's book, in batches, and sees it applied.

import type { ApiClient } from "../api/client.ts";
import type { BookSummary } from "../api/records-routes.ts";
import { type AccountRecord, versionOf } from "../domain/records/account.ts";
import { ACCOUNTS, type TableRow, versionOfRow } from "../domain/records/tables.ts";
import { Unreachable, UserError } from "../domain/util/errors.ts";
import { KIB } from "../domain/util/limits.ts";
import { mapConcurrently } from "../platform/timing.ts";
import {
  changesIn,
  type ImportBatch,
  importRefusal,
  MAX_BATCH_CHANGES,
  splitNotes,
  type TableHeading,
} from "../records/importing.ts";

const BATCH_BYTES = 512 * KIB;
const BATCHES_AT_ONCE = 4;

export type Counts = Record<"added" | "changed" | "unchanged" | "removed", number>;
export type OnProgress = (phase: "Sent" | "Indexed", done: number, of: number) => void;

interface Options {
  force: boolean;
  onProgress: OnProgress;
}

/** An account or a row, as it is compared and sent. */
interface Wanted {
  version(): string;
  change: Partial<ImportBatch>;
  /** Sent even if it is unchanged. */
  extras?: Partial<ImportBatch>[];
}

export async function uploadBook(
  admin: ApiClient,
  tenant: string,
  records: AccountRecord[],
  options: Options,
): Promise<Counts & { accounts: number }> {
  const wanted = records.map((whole): [string, Wanted] => {
    const { record, notes } = splitNotes(whole);
    const extras = notes.map((activity) => ({ notes: [{ account_id: whole.record_id, activity }] }));
    return [whole.record_id, { version: () => versionOf(record), change: { records: [record] }, extras }];
  });
  return { accounts: records.length, ...(await upload(admin, tenant, undefined, new Map(wanted), options)) };
}

export function uploadTable(
  admin: ApiClient,
  tenant: string,
  heading: TableHeading,
  rows: TableRow[],
  options: Options,
): Promise<Counts> {
  const wanted = rows.map((row): [string, Wanted] => [
    row.id,
    { version: () => versionOfRow(row), change: { rows: [row] } },
  ]);
  return upload(admin, tenant, heading, new Map(wanted), options);
}

/** Sends only what differs from the book, and sees it applied. */
async function upload(
  admin: ApiClient,
  tenant: string,
  table: TableHeading | undefined,
  wanted: Map<string, Wanted>,
  { force, onProgress }: Options,
): Promise<Counts> {
  const { id } = await admin.call("beginImport", { tenant, body: { table } });
  const listed = table
    ? await admin.all("listRows", { tenant, table: table.name })
    : await admin.all("listAccounts", { tenant });
  const held = new Map(listed.map((each) => [each.id, each.version]));
  const gone = [...held.keys()].filter((each) => !wanted.has(each));
  const sizes = { before: held.size, after: wanted.size, removed: gone.length };
  const added = [...wanted.keys()].filter((each) => !held.has(each));
  const refusal = (force ? null : renumbering(gone, added)) ?? importRefusal(table?.name ?? ACCOUNTS, sizes, force);
  if (refusal) throw new UserError(`${refusal}\nNothing was imported.`);

  const counts = { added: 0, changed: 0, unchanged: 0, removed: gone.length };
  const changes = [...wanted.keys(), ...gone].sort().flatMap((each): Partial<ImportBatch>[] => {
    const [now, before] = [wanted.get(each), held.get(each)];
    if (!now) return [{ remove: [each] }];
    const state = before === undefined ? "added" : before === now.version() ? "unchanged" : "changed";
    counts[state]++;
    return [...(state === "unchanged" ? [] : [now.change]), ...(now.extras ?? [])];
  });

  const batches = inBatches(changes);
  let sent = 0;
  await mapConcurrently([...batches.entries()], BATCHES_AT_ONCE, async ([number, batch]) => {
    await admin.call("stageImport", { tenant, id, number, body: batch });
    onProgress("Sent", ++sent, batches.length);
  });
  try {
    const end = { accounts: wanted.size, force };
    await finishImport(admin, tenant, await admin.call("commitImport", { tenant, id, body: end }), onProgress);
  } catch (error) {
    if (!(error instanceof Unreachable)) throw error;
    throw new UserError(
      `${error.message}\nIf the gateway accepted the import, it will finish it. Repeating it is safe.`,
    );
  }
  return counts;
}

/** Returns once the import that `summary` shows, if any, is all in the book. */
export async function finishImport(
  admin: ApiClient,
  tenant: string,
  summary: BookSummary,
  onProgress: OnProgress,
): Promise<void> {
  for (let { importing } = summary; importing; ) {
    const { of } = importing;
    ({ importing } = await admin.call("advanceImport", { tenant }));
    onProgress("Indexed", importing?.applied ?? of, importing?.of ?? of);
  }
}

/** A spreadsheet turns 007 into 7, and keeps 15 digits. The account would come back as a new one, without its notes. */
function renumbering(removed: string[], added: string[]): string | null {
  const asNumber = (id: string) =>
    /^\d+(\.0+)?$/.test(id) ? id.replace(/^0+|\.0+$/g, "").replace(/(?<=.{15})./g, "0") : null;
  const gone = new Map(removed.map((id) => [asNumber(id), id]));
  gone.delete(null);
  const mangled = gone.size > 0 && added.find((id) => gone.has(asNumber(id)));
  if (!mangled) return null;
  return `The stored id "${gone.get(asNumber(mangled))}" is "${mangled}" in the file, as if a spreadsheet had read it as a number. Keep that column as text, or pass --force.`;
}

function inBatches(changes: Partial<ImportBatch>[]): ImportBatch[] {
  const batches: ImportBatch[] = [];
  let bytes = 0;
  for (const change of changes) {
    let batch = batches.at(-1);
    if (!batch || bytes > BATCH_BYTES || changesIn(batch) === MAX_BATCH_CHANGES) {
      batch = { records: [], rows: [], notes: [], remove: [] };
      batches.push(batch);
      bytes = 0;
    }
    batch.records.push(...(change.records ?? []));
    batch.rows.push(...(change.rows ?? []));
    batch.notes.push(...(change.notes ?? []));
    batch.remove.push(...(change.remove ?? []));
    bytes += Buffer.byteLength(JSON.stringify(change));
  }
  return batches;
}
