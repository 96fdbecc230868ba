import type { AppendResult, Note } from "../domain/records/notes.ts";
import type { RecordsQuery, Selection } from "../domain/records/selection.ts";

/** Where one tenant's records are. No argument names a tenant: which book is read follows from the store itself. */
export interface RecordStore {
  select(query: RecordsQuery, waitMs: number): Promise<Selection>;
  /** Safe to repeat: a note's id is its key. */
  append(note: Note, waitMs: number): Promise<AppendResult>;
}
