import type { Child } from "hono/jsx";
import { useState } from "hono/jsx/dom";
import type { TableListing, TableSummary } from "../../shared/api/records-routes.ts";
import type { TableUploaded } from "../../shared/api/upload-routes.ts";
import { MAX_UPLOAD_MIB } from "../../shared/domain/util/limits.ts";
import { tenantLink } from "../address.ts";
import { CALM_MS, useLoad } from "../loading.ts";
import { Empty, Loaded, None, Prose, Section, When } from "../parts/basics.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { Upload } from "../parts/upload.tsx";
import { useSession } from "../session.ts";
import { count, plural, words } from "../wording.ts";

const ROWS_SHOWN = 20;

export function Tables({ tenant, table }: { tenant: string; table?: string }) {
  const { api } = useSession();
  const [uploaded, setUploaded] = useState<TableUploaded | null>(null);
  const listed = useLoad(() => api.call("listTables", { tenant }), [tenant], CALM_MS);
  const columns: Column<TableSummary>[] = [
    { name: "Table", cell: ({ name }) => <a href={tenantLink(tenant, "tables", name)}>{name}</a> },
    { name: "Columns", cell: ({ column_names }) => column_names.join(", ") },
    { name: "Imported", cell: ({ imported_at }) => <When time={imported_at} /> },
    { name: "Rows", isNumber: true, cell: ({ rows }) => count(rows) },
  ];
  const show = ({ tables }: { tables: TableSummary[] }) =>
    tables.length > 0 ? (
      <Table rows={tables} columns={columns} keyOf={({ name }) => name} />
    ) : (
      <Empty title="No tables yet">Upload one, and the assistant can look up its rows and total them.</Empty>
    );
  return (
    <div>
      <Section title="Tables" tools={<UploadTable tenant={tenant} onUploaded={setUploaded} />}>
        <Loaded from={listed} show={show} />
      </Section>
      <div>{!!uploaded?.remarks.length && <Remarks {...uploaded} />}</div>
      {table && <Contents tenant={tenant} table={table} />}
    </div>
  );
}

/** The gateway's words name the command line's flags. */
const withoutFlags = (text: string) =>
  text
    .replace(/pass --force/g, 'tick "Replace it even so"')
    .replace(/pass --sheet and --table/g, "upload it again with a sheet and a table named")
    .replace(/with --table/g, "under Table")
    .replace(/--sheet/g, "the sheet");

function UploadTable({ tenant, onUploaded }: { tenant: string; onUploaded(uploaded: TableUploaded): void }) {
  const { api } = useSession();
  const send = async (file: { name: string; base64: string }, form: FormData) => {
    const [table, sheet] = ["table", "sheet"].map((name) => String(form.get(name)).trim() || undefined);
    const uploaded = await api
      .call("uploadTable", { tenant, body: { ...file, table, sheet, force: form.has("force") } })
      .catch(({ message }: Error) => Promise.reject(new Error(withoutFlags(message))));
    onUploaded(uploaded);
    const { rows, added, changed, removed } = uploaded;
    return `${uploaded.table} has ${plural(rows, "row")}: ${count(added)} added, ${count(changed)} changed, ${count(removed)} removed.`;
  };
  return (
    <Upload
      what="a table"
      accept=".csv,.tsv,.txt,.json,.xlsx,.xlsm"
      mostMib={MAX_UPLOAD_MIB.table}
      command="tollgate records import"
      send={send}
    >
      <p>CSV, JSON or Excel. It replaces the table of that name, so a row that it lacks is removed.</p>
      <label>
        Table
        <input name="table" placeholder="Named after the file" />
      </label>
      <label>
        Sheet, of a workbook
        <input name="sheet" placeholder="The table's own, or the first" />
      </label>
      <label class="check">
        <input type="checkbox" name="force" />
        Replace it even so, if many rows or columns would go
      </label>
    </Upload>
  );
}

function Remarks({ table, remarks }: TableUploaded) {
  return (
    <Section title={`How the file for ${table} was read`}>
      <ul class="concerns">
        {remarks.map((remark) => (
          <li>{withoutFlags(remark)}</li>
        ))}
      </ul>
    </Section>
  );
}

type Understood = TableListing["columns"][number];

function troubleWith({ type, doubt, unreadable, unlinked, links_to }: Understood): Child {
  if (doubt)
    return (
      <Prose
        text={`Held as text, for doubt about its ${words(doubt).toLowerCase()}. \`tollgate records tables\` says how to resolve that.`}
      />
    );
  if (unreadable > 0) return `${plural(unreadable, "cell")} with no ${type}, which a query takes as empty.`;
  return unlinked > 0 ? `${plural(unlinked, "cell")} that no one row of ${links_to} matches.` : null;
}

const UNDERSTOOD: Column<Understood>[] = [
  { name: "Column", cell: ({ name }) => <code>{name}</code> },
  { name: "Read as", cell: ({ type, unit }) => words(type) + (unit ? ` (${unit})` : "") },
  { name: "Links to", cell: ({ links_to }) => links_to ?? <None /> },
  { name: "Trouble", cell: (column) => troubleWith(column) ?? <None /> },
];

function Contents({ tenant, table }: { tenant: string; table: string }) {
  const { api } = useSession();
  const listing = useLoad(() => api.call("getTable", { tenant, table }), [tenant, table]);
  const first = useLoad(
    () => api.call("queryRecords", { tenant, body: { table, limit: ROWS_SHOWN } }),
    [tenant, table],
  );
  return (
    <div>
      <Section title={`How ${table} is understood`}>
        <Loaded
          from={listing}
          show={({ columns }) => <Table rows={columns} columns={UNDERSTOOD} keyOf={({ name }) => name} />}
        />
      </Section>
      <Section title="Its first rows, as the model is given them">
        <Loaded
          from={first}
          show={({ columns, rows }) => (
            <Table
              rows={rows}
              columns={columns.map((name, index) => ({
                name,
                cell: (row: (typeof rows)[number]) => row[index] ?? <None />,
              }))}
              keyOf={(row) => rows.indexOf(row)}
            />
          )}
        />
      </Section>
    </div>
  );
}
