import { CsvError, parse } from "csv-parse/sync";
import { fieldKey } from "../../shared/domain/account.ts";
import type { Columns } from "../../shared/records/importing.ts";
import { UserError } from "../errors.ts";
import { accountOf, type Table } from "./rows.ts";

const DELIMITERS = [",", ";", "\t", "|"];
const LINES_ABOVE_A_HEADER = 30;
/** Likeliest first. */
const ID_HEADERS = ["record_id", "account_id", "company_id", "customer_id", "organization_id", "id"];
const NAME_HEADERS = [
  "account_name",
  "company_name",
  "organization_name",
  "customer_name",
  "name",
  "account",
  "company",
  "organization",
  "customer",
];

interface Line {
  number: number;
  cells: string[];
}

interface Header {
  delimiter: string;
  line: number;
  labels: string[];
  id: number;
  name: number;
}

export function readCsv(text: string, columns: Columns, ignore: ReadonlySet<string>): Table {
  const { delimiter, line, labels, id, name } = findHeader(text, columns);
  const keys = labels.map(fieldKey);
  const repeated = labels.find(
    (_, column) => keys[column] && !ignore.has(keys[column]) && keys.indexOf(keys[column]) !== column,
  );
  if (repeated)
    throw new UserError(
      `Line ${line} has two columns called "${repeated}". Rename one, or list it under records.ignore.`,
    );

  const rows = readLines(text, delimiter, line + 1).flatMap(({ number, cells }) => {
    // Reports repeat their header on each page.
    if (cells.every((cell, column) => fieldKey(cell) === (keys[column] ?? ""))) return [];
    if (cells.slice(labels.length).some(Boolean)) {
      throw new UserError(
        `Line ${number} has more cells than the header. Put quotes around the cell that holds a "${delimiter}".`,
      );
    }
    const values = labels.flatMap((label, column): [string, string][] =>
      column === id || column === name ? [] : [[keys[column] || label || `column_${column + 1}`, cells[column] ?? ""]],
    );
    return [
      {
        where: `line ${number}`,
        value: { record_id: cells[id] ?? "", account: accountOf(cells[name] ?? "", values, ignore) },
      },
    ];
  });
  return { rows, remarks: [`The header is line ${line}, with ids in "${labels[id]}" and names in "${labels[name]}".`] };
}

/** The first line that names the id and the name. That also settles the delimiter, with nothing to guess. */
function findHeader(text: string, { id_column, name_column }: Columns): Header {
  const top = text.split("\n", LINES_ABOVE_A_HEADER);
  const find = (labels: string[], wanted: string[]) =>
    wanted.map((header) => labels.map(fieldKey).indexOf(fieldKey(header))).find((column) => column >= 0);
  let nearest = "";
  for (const index of top.keys()) {
    for (const delimiter of DELIMITERS) {
      const options = { delimiter, relax_quotes: true, skip_records_with_error: true, to: 1, trim: true };
      const [labels = []]: string[][] = parse(top.slice(index).join("\n"), options);
      const id = find(labels, id_column ? [id_column] : ID_HEADERS);
      const name = find(labels, name_column ? [name_column] : NAME_HEADERS);
      if (id !== undefined && name !== undefined) return { delimiter, line: index + 1, labels, id, name };
      if (labels.filter(Boolean).length > 1)
        nearest ||= ` Line ${index + 1} has ${labels.map((label) => `"${label}"`).join(", ")}.`;
    }
  }
  const wanted = `an id column ("${id_column ?? "id"}") and a name column ("${name_column ?? "name"}")`;
  throw new UserError(
    `No line near the top has ${wanted}.${nearest} Name them with records.id_column and records.name_column in tenant.toml.`,
  );
}

function readLines(text: string, delimiter: string, from: number): Line[] {
  const lines: Line[] = [];
  const body = text
    .split("\n")
    .slice(from - 2)
    .join("\n");
  try {
    parse(body, {
      delimiter,
      from: 2,
      trim: true,
      relax_quotes: true,
      relax_column_count: true,
      on_record: (cells: string[], { lines: read }) => {
        if (cells.some((cell) => cell.trim() !== ""))
          lines.push({ number: read + from - 2, cells: cells.map((cell) => cell.trim()) });
        return null;
      },
    });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    throw new UserError(
      `The row after line ${lines.at(-1)?.number ?? from - 1} opens a quote that is not closed properly.`,
    );
  }
  return lines;
}
