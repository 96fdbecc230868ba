import type { TableListing, TableSummary } from "../../shared/api/records-routes.ts";
import { tenantLink } from "../address.ts";
import { CALM_MS, useLoad } from "../loading.ts";
import { Empty, Loaded, None, Prose, Section, When } from "../parts/basics.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { useSession } from "../session.ts";
import { count, plural, words } from "../wording.ts";

const ROWS_SHOWN = 20;

export function Tables({ tenant, table }: { tenant: string; table?: string }) {
  const { api } = useSession();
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
      <Empty title="No tables yet">
        Add one with <code>{`tollgate records import ${tenant} FILE --table NAME`}</code>.
      </Empty>
    );
  return (
    <div>
      <Loaded from={listed} show={show} />
      {table && <Contents tenant={tenant} table={table} />}
    </div>
  );
}

type Understood = TableListing["columns"][number];

function troubleWith({ type, doubt, unreadable, unlinked, links_to }: Understood): string | null {
  if (doubt)
    return `Held as text, for doubt about its ${words(doubt).toLowerCase()}. \`tollgate records tables\` says how to settle that.`;
  if (unreadable > 0) return `${plural(unreadable, "cell")} with no ${type}, which a query takes as empty.`;
  return unlinked > 0 ? `${plural(unlinked, "cell")} that no one row of ${links_to} matches.` : null;
}

const UNDERSTOOD: Column<Understood>[] = [
  { name: "Column", cell: ({ name }) => <code>{name}</code> },
  { name: "Read as", cell: ({ type, unit }) => words(type) + (unit ? ` (${unit})` : "") },
  { name: "Links to", cell: ({ links_to }) => links_to ?? <None /> },
  { name: "Trouble", cell: (column) => <Prose text={troubleWith(column) ?? "None"} /> },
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
