import { ACCOUNT_FIELDS, fieldKey } from "../../shared/domain/account.ts";

/** One account as a file gives it, before it is checked. */
export interface Row {
  /** Where a person would look for it, such as "line 12". */
  where: string;
  value: unknown;
}

export interface Table {
  rows: Row[];
  /** What was decided about the file, for the summary. */
  remarks: string[];
}

const FIELDS: ReadonlySet<string> = new Set(ACCOUNT_FIELDS);

/** Sorts labelled values into an account's own fields and its facts. */
export function accountOf(name: unknown, values: [label: string, value: unknown][], ignore: ReadonlySet<string>) {
  const kept = values.filter(([label]) => !ignore.has(fieldKey(label)));
  const fields = kept.flatMap(([label, value]) => (FIELDS.has(fieldKey(label)) ? [[fieldKey(label), value]] : []));
  return {
    name,
    ...Object.fromEntries(fields),
    facts: Object.fromEntries(kept.filter(([label]) => !FIELDS.has(fieldKey(label)))),
  };
}
