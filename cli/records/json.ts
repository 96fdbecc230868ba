import * as z from "zod";
import { UserError } from "../errors.ts";
import { accountOf, type Table } from "./rows.ts";

const shaped = z.looseObject({ account: z.looseObject({ facts: z.record(z.string(), z.unknown()).nullish() }) });

export function readJson(text: string, ignore: ReadonlySet<string>): Table {
  let items: unknown;
  try {
    items = JSON.parse(text);
  } catch (error) {
    throw new UserError(`It is not valid JSON: ${(error as Error).message}`);
  }
  if (!Array.isArray(items))
    throw new UserError("It must be an array of records, as `tollgate records export` writes.");
  const rows = items.map((item, index) => {
    const record = shaped.safeParse(item).data;
    if (!record) return { where: `record ${index + 1}`, value: item };
    const { name, facts, account_id, ...others } = record.account;
    const account = accountOf(name, [...Object.entries(others), ...Object.entries(facts ?? {})], ignore);
    return { where: `record ${index + 1}`, value: { ...record, record_id: record.record_id ?? account_id, account } };
  });
  return { rows, remarks: [] };
}
