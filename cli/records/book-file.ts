import { type AccountRecord, fieldKey } from "../../shared/domain/account.ts";
import { KIB } from "../../shared/domain/limits.ts";
import { byteLength } from "../../shared/domain/text.ts";
import { accountRecord, MAX_RECORD_BYTES } from "../../shared/records/format.ts";
import { type Columns, importRefusal } from "../../shared/records/importing.ts";
import { UserError } from "../errors.ts";
import { readText } from "../text-files.ts";
import { readCsv } from "./csv.ts";
import { readJson } from "./json.ts";
import type { Row } from "./rows.ts";

const MOST_PROBLEMS_SHOWN = 10;

export interface BookFile {
  records: AccountRecord[];
  remarks: string[];
}

/** Reads every row or none: a row that was skipped would be removed from the book. */
export function readBookFile(path: string, settings: Columns): BookFile {
  const text = readText(path);
  if (typeof text !== "string") throw new UserError(`${text.problem} ${text.fix}`);
  const ignore = new Set(settings.ignore.map(fieldKey));
  try {
    const { rows, remarks } = /\.json$/i.test(path) ? readJson(text, ignore) : readCsv(text, settings, ignore);
    const tooMany = importRefusal(0, rows.length, true);
    if (tooMany) throw new UserError(tooMany);
    return { records: checked(rows), remarks };
  } catch (error) {
    throw error instanceof UserError ? new UserError(`${path}: ${error.message}\nNothing was imported.`) : error;
  }
}

function checked(rows: Row[]): AccountRecord[] {
  const problems: string[] = [];
  const firstSeen = new Map<string, string>();
  const records = rows.flatMap(({ where, value }) => {
    const { data: record, error } = accountRecord.safeParse(value);
    const [issue] = error?.issues ?? [];
    const earlier = record && firstSeen.get(record.record_id);
    if (!record) problems.push(`${where}: ${issue?.path.join(".") || "the record"}: ${issue?.message}`);
    else if (earlier) problems.push(`${where}: the id ${JSON.stringify(record.record_id)} is also on ${earlier}.`);
    else if (byteLength(JSON.stringify(record)) > MAX_RECORD_BYTES)
      problems.push(`${where}: it is over the limit of ${MAX_RECORD_BYTES / KIB} KiB.`);
    else firstSeen.set(record.record_id, where);
    return record ?? [];
  });
  if (problems.length === 0) return records;
  const more = problems.length > MOST_PROBLEMS_SHOWN ? [`and ${problems.length - MOST_PROBLEMS_SHOWN} more.`] : [];
  throw new UserError(["Some rows cannot be used.", ...problems.slice(0, MOST_PROBLEMS_SHOWN), ...more].join("\n  "));
}
