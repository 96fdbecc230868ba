import { useState } from "hono/jsx/dom";
import type { EntryFilter, Totalling } from "../../shared/api/journal-routes.ts";
import type { EntryView } from "../../shared/api/views.ts";
import { FACETS } from "../../shared/api/words.ts";
import { addUp, type Total } from "../../shared/domain/billing/job-totals.ts";
import type { Facet } from "../../shared/domain/jobs/about.ts";
import { type Address, linkTo, tenantLink } from "../address.ts";
import { LIVE_MS, useLoad, usePages } from "../loading.ts";
import { Badge, Empty, Loaded, None, When } from "../parts/basics.tsx";
import { type Column, PagedTable, Table } from "../parts/table.tsx";
import { useSession } from "../session.ts";
import { between, count, money, words } from "../wording.ts";

const ENTRIES_A_PAGE = 50;
const STATES: EntryFilter["state"][] = ["open", "answered", "refused", "failed", "cancelled", "needs-operator"];
const KINDS: EntryFilter["kind"][] = ["turn", "job", "command"];

export function EntryState({ entry: { open, phase, outcome, resolution } }: { entry: EntryView }) {
  if (open) return <Badge word={phase} tone="busy" />;
  return <Badge word={resolution && outcome === "needs-operator" ? "resolved" : (outcome ?? phase)} />;
}

export function costOf({ kind, usd, billing }: EntryView): string | null {
  if (billing === null || billing === "released") return null;
  if (usd === null) return "Unpriced";
  // A job is charged call by call, and a turn reserves its most at the start.
  if (billing === "reserved" && kind === "job") return `${money(usd)} so far`;
  if (billing === "estimated") return `about ${money(usd)}`;
  return billing === "metered" ? money(usd) : `≤ ${money(usd)}`;
}

function Where({ entry: { room, repository, issue, pull_request, asker, flow } }: { entry: EntryView }) {
  const facts = [issue && `issue ${issue}`, pull_request && `pull request ${pull_request}`, asker, flow].filter(
    Boolean,
  );
  return (
    <span class="row">
      <code>{repository ?? room}</code>
      {facts.length > 0 && <span class="quiet">{facts.join(" · ")}</span>}
    </span>
  );
}

const columnsFor = (tenant: string): Column<EntryView>[] => [
  {
    name: "Entry",
    cell: ({ id, kind }) => <a href={tenantLink(tenant, "entries", id)}>{`${words(kind)} #${id}`}</a>,
  },
  {
    name: "State",
    cell: (entry) => (
      <span class="row">
        <EntryState entry={entry} />
        <span class="quiet">{entry.reason}</span>
      </span>
    ),
  },
  { name: "Room", cell: (entry) => <Where entry={entry} /> },
  { name: "Admitted", cell: ({ admitted_at }) => <When time={admitted_at} /> },
  {
    name: "Took",
    isNumber: true,
    cell: ({ admitted_at, settled_at }) => (settled_at ? between(admitted_at, settled_at) : <None />),
  },
  {
    name: "Tokens",
    isNumber: true,
    cell: ({ usage }) => (usage ? count(Object.values(usage).reduce((sum, tokens) => sum + tokens)) : <None />),
  },
  { name: "Cost", isNumber: true, cell: (entry) => costOf(entry) ?? <None /> },
];

/** The filters are kept in the address, so that a view can be sent to a colleague. */
export function Entries({ tenant, query }: { tenant: string; query: Address["query"] }) {
  const filter = {
    state: STATES.find((state) => state === query.state),
    kind: KINDS.find((kind) => kind === query.kind),
    room: query.room,
    reason: query.reason,
    since: query.since,
    repository: query.repository,
    issue: numberIn(query.issue),
    pull_request: numberIn(query.pull_request),
    asker: query.asker,
    flow: query.flow,
  };
  const by = FACETS.find((facet) => facet === query.total_by);
  const [startsOpen] = useState([...FACETS, "total_by"].some((name) => query[name]));
  const { api } = useSession();
  const entries = usePages(
    (after) => api.call("listEntries", { tenant, after, order: "newest", limit: ENTRIES_A_PAGE, ...filter }),
    [tenant, filter],
    LIVE_MS,
  );
  const isFiltered = Object.values(filter).some(Boolean);
  const empty = isFiltered ? (
    <Empty title="No entry matches">
      <a href={tenantLink(tenant)}>Clear the filters</a>
    </Empty>
  ) : (
    <Empty title="No entries yet">Each question and job appears here as soon as it is admitted.</Empty>
  );
  return (
    <div class="stack">
      <div class="row filters">
        <Filter name="state" choices={STATES} tenant={tenant} query={query} />
        <Filter name="kind" choices={KINDS} tenant={tenant} query={query} />
        <Filter name="room" tenant={tenant} query={query} />
        <Filter name="reason" tenant={tenant} query={query} />
        <Filter name="since" tenant={tenant} query={query} />
        {!entries.error && <span class="live aside">Live</span>}
      </div>
      <details open={startsOpen}>
        <summary>Filter and total jobs</summary>
        <div class="row filters">
          {FACETS.map((name) => (
            <Filter name={name} tenant={tenant} query={query} />
          ))}
          <Filter name="total_by" choices={[...FACETS]} tenant={tenant} query={query} />
        </div>
      </details>
      {by && <Totals asked={{ tenant, by, ...filter }} />}
      <PagedTable from={entries} empty={empty} columns={columnsFor(tenant)} keyOf={({ id }) => id} />
    </div>
  );
}

function numberIn(typed = ""): number | undefined {
  const [digits] = /\d{1,15}/.exec(typed) ?? [];
  return digits ? Number(digits) : undefined;
}

function Totals({ asked }: { asked: Omit<Totalling, "after"> & { tenant: string } }) {
  const { api } = useSession();
  const totals = useLoad(() => api.all("listJobTotals", asked).then(addUp), [asked]);
  const columns: Column<Total>[] = [
    { name: words(asked.by), cell: ({ name }) => name ?? <None /> },
    { name: "Jobs", isNumber: true, cell: ({ jobs }) => count(jobs) },
    { name: "Tokens", isNumber: true, cell: ({ tokens }) => count(tokens) },
    { name: "Cost", isNumber: true, cell: ({ usd, unmetered_usd }) => `${unmetered_usd > 0 ? "≤ " : ""}${money(usd)}` },
  ];
  return (
    <Loaded from={totals} show={(rows) => <Table rows={rows} columns={columns} keyOf={({ name }) => name ?? ""} />} />
  );
}

interface FilterProps {
  name: "state" | "kind" | "room" | "reason" | "since" | "total_by" | Facet;
  choices?: (string | undefined)[];
  tenant: string;
  query: Address["query"];
}

function Filter({ name, choices, tenant, query }: FilterProps) {
  const field = {
    id: `filter-${name}`,
    value: query[name] ?? "",
    onInput({ target }: Event) {
      location.replace(linkTo(["tenants", tenant], { ...query, [name]: (target as HTMLInputElement).value }));
    },
  };
  return (
    <label for={field.id}>
      {name === "since" ? "Since (UTC)" : words(name)}
      {choices ? (
        <select {...field}>
          {["", ...choices].map((choice) => (
            <option value={choice}>{words(choice || "any")}</option>
          ))}
        </select>
      ) : (
        <input {...field} type={name === "since" ? "date" : "text"} placeholder="Any" />
      )}
    </label>
  );
}
