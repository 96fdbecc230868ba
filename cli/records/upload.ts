import { type AccountRecord, versionOf } from "../../shared/domain/account.ts";
import { KIB } from "../../shared/domain/limits.ts";
import { type BookListing, type ImportBatch, importRefusal, splitNotes } from "../../shared/records/importing.ts";
import { type AdminClient, tenantRoute } from "../client.ts";
import { UserError } from "../errors.ts";

const BATCH_BYTES = 512 * KIB;

export interface Imported {
  accounts: number;
  added: number;
  changed: number;
  unchanged: number;
  removed: number;
}

/** Sends only what differs from the book, and then commits it in one step. */
export async function uploadBook(
  admin: AdminClient,
  tenant: string,
  records: AccountRecord[],
  { force, onProgress }: { force: boolean; onProgress(sent: number, of: number): void },
): Promise<Imported> {
  const route = (rest: string) => tenantRoute(tenant, `/records${rest}`);
  const { id } = await admin.call<{ id: string }>("POST", route("/imports"));
  const held = new Map(
    (await admin.all<BookListing>("GET", route("/accounts"))).map((listed) => [listed.id, listed.version]),
  );
  const refusal = importRefusal(held.size, records.length, force) ?? (force ? null : renumbering(held, records));
  if (refusal) throw new UserError(`${refusal}\nNothing was imported.`);

  const counts = { added: 0, changed: 0, unchanged: 0 };
  const changes = records.flatMap((whole): Partial<ImportBatch>[] => {
    const { record, notes } = splitNotes(whole);
    const before = held.get(record.record_id);
    const state = before === undefined ? "added" : before === versionOf(record) ? "unchanged" : "changed";
    counts[state]++;
    held.delete(record.record_id);
    return [
      ...(state === "unchanged" ? [] : [{ records: [record] }]),
      ...notes.map((activity) => ({ notes: [{ account_id: record.record_id, activity }] })),
    ];
  });
  for (const gone of held.keys()) changes.push({ remove: [gone] });

  const batches = inBatches(changes);
  for (const [number, batch] of batches.entries()) {
    await admin.call("PUT", route(`/imports/${id}/batches/${number}`), batch);
    onProgress(number + 1, batches.length);
  }
  await admin.call("POST", route(`/imports/${id}/commit`), { accounts: records.length, force });
  return { accounts: records.length, ...counts, removed: held.size };
}

/** A spreadsheet turns 007 into 7, and keeps 15 digits. The account would come back as a new one, without its notes. */
function renumbering(held: ReadonlyMap<string, unknown>, records: AccountRecord[]): string | null {
  const asNumber = (id: string) =>
    /^\d+(\.0+)?$/.test(id) ? id.replace(/^0+|\.0+$/g, "").replace(/(?<=.{15})./g, "0") : null;
  const ids = new Set(records.map(({ record_id }) => record_id));
  const gone = new Map([...held.keys()].filter((id) => !ids.has(id)).map((id) => [asNumber(id), id]));
  gone.delete(null);
  const mangled = gone.size > 0 && [...ids].find((id) => !held.has(id) && gone.has(asNumber(id)));
  if (!mangled) return null;
  return `The book's id "${gone.get(asNumber(mangled))}" is "${mangled}" in the file, as if a spreadsheet had read it as a number. Keep that column as text, or pass --force.`;
}

function inBatches(changes: Partial<ImportBatch>[]): ImportBatch[] {
  const batches: ImportBatch[] = [];
  let bytes = 0;
  for (const change of changes) {
    let batch = batches.at(-1);
    if (!batch || bytes > BATCH_BYTES) {
      batch = { records: [], notes: [], remove: [] };
      batches.push(batch);
      bytes = 0;
    }
    batch.records.push(...(change.records ?? []));
    batch.notes.push(...(change.notes ?? []));
    batch.remove.push(...(change.remove ?? []));
    bytes += Buffer.byteLength(JSON.stringify(change));
  }
  return batches;
}
