import { useState } from "hono/jsx/dom";
import type { EntryFilter, Totalling } from "../../shared/api/journal-routes.ts";
import type { EntryView } from "../../shared/api/views.ts";
import { FACETS } from "../../shared/api/words.ts";
import { addUp, type Total } from "../../shared/domain/billing/job-totals.ts";
import type { Facet } from "../../shared/domain/jobs/about.ts";
import { type Address, linkTo, tenantLink } from "../address.ts";
import { LIVE_MS, useLoad, usePages } from "../loading.ts";
import { Badge, Clock, Empty, Loaded, None } from "../parts/basics.tsx";
import { Field } from "../parts/field.tsx";
import { type Column, PagedTable, Table } from "../parts/table.tsx";
import { useSession } from "../session.ts";
import { between, count, entryCost, money, speakerOf, timeIn, typedNumber, words } from "../wording.ts";

const ENTRIES_A_PAGE = 50;
const STATES: EntryFilter["state"][] = ["open", "answered", "refused", "failed", "cancelled", "needs-operator"];
const KINDS: EntryFilter["kind"][] = ["turn", "job", "command"];

export function EntryState({ entry: { open, phase, outcome, resolution } }: { entry: EntryView }) {
  if (open) return <Badge word={phase} tone="busy" />;
  if (resolution) return <Badge word={resolution.entry ? "run-again" : "resolved"} />;
  return <Badge word={outcome ?? phase} />;
}

function Where({ entry }: { entry: EntryView }) {
  const { room, repository, issue, pull_request, flow } = entry;
  const asker = entry.asker ?? speakerOf(entry);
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

const columnsFor = (tenant: string, usdName: string): Column<EntryView>[] => [
  {
    name: "Entry",
    cell: ({ id, kind }) => <a href={tenantLink(tenant, "entries", id)}>{`${words(kind)} #${id}`}</a>,
  },
  {
    name: "State",
    cell: (entry) => (
      <span class="row">
        <EntryState entry={entry} />
        <span class="quiet">{entry.reason && words(entry.reason)}</span>
      </span>
    ),
  },
  { name: "Room", cell: (entry) => <Where entry={entry} /> },
  { name: "Admitted", cell: ({ admitted_at }) => <Clock time={admitted_at} /> },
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
  { name: usdName, isNumber: true, cell: (entry) => entryCost(entry) ?? <None /> },
];

/** The filters are kept in the address, so that a view can be sent to a colleague. */
export function Entries({ tenant, query }: { tenant: string; query: Address["query"] }) {
  const filter = {
    state: STATES.find((state) => state === query.state),
    kind: KINDS.find((kind) => kind === query.kind),
    room_has: query.room,
    speaker: query.speaker,
    reason: query.reason,
    since: timeIn(query.since),
    until: timeIn(query.until),
    repository: query.repository,
    issue: typedNumber(query.issue),
    pull_request: typedNumber(query.pull_request),
    asker: query.asker,
    flow: query.flow,
  };
  const by = FACETS.find((facet) => facet === query.total_by);
  const [startsOpen] = useState([...FACETS, "total_by"].some((name) => query[name]));
  const { api, usdName } = useSession();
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
        <Filter name="speaker" tenant={tenant} query={query} />
        <Filter name="reason" tenant={tenant} query={query} />
        <Filter name="since" tenant={tenant} query={query} />
        <Filter name="until" tenant={tenant} query={query} />
        {!entries.error && <span class="live aside wide">Live</span>}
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
      <PagedTable from={entries} empty={empty} columns={columnsFor(tenant, usdName)} keyOf={({ id }) => id} />
    </div>
  );
}

export function Totals({ asked }: { asked: Omit<Totalling, "after"> & { tenant: string } }) {
  const { api, usdName } = useSession();
  const totals = useLoad(() => api.all("listJobTotals", asked).then(addUp), [asked]);
  const entriesOf = (name: string) => {
    const [repository, number] = name.split("#");
    return linkTo(["tenants", asked.tenant], number ? { repository, [asked.by]: number } : { [asked.by]: name });
  };
  const columns: Column<Total>[] = [
    { name: words(asked.by), cell: ({ name }) => (name ? <a href={entriesOf(name)}>{name}</a> : <None />) },
    { name: "Jobs", isNumber: true, cell: ({ jobs }) => count(jobs) },
    { name: "Tokens", isNumber: true, cell: ({ tokens }) => count(tokens) },
    {
      name: usdName,
      isNumber: true,
      cell: ({ usd, unmetered_usd }) => `${unmetered_usd > 0 ? "≤ " : ""}${money(usd)}`,
    },
  ];
  const show = (rows: Total[]) =>
    rows.length > 0 ? (
      <Table rows={rows} columns={columns} keyOf={({ name }) => name ?? ""} />
    ) : (
      <Empty title="No jobs to total">A job is counted here once it has begun to spend.</Empty>
    );
  return <Loaded from={totals} show={show} />;
}

interface FilterProps {
  name: "state" | "kind" | "room" | "reason" | "speaker" | "since" | "until" | "total_by" | Facet;
  choices?: (string | undefined)[];
  tenant: string;
  query: Address["query"];
}

function Filter({ name, choices, tenant, query }: FilterProps) {
  const field = {
    id: `filter-${name}`,
    onInput({ target }: Event) {
      location.replace(linkTo(["tenants", tenant], { ...query, [name]: (target as HTMLInputElement).value }));
    },
  };
  return (
    <label for={field.id}>
      {words(name)}
      {choices ? (
        <select {...field} value={query[name] ?? ""}>
          {["", ...choices].map((choice) => (
            <option value={choice}>{words(choice || "any")}</option>
          ))}
        </select>
      ) : (
        <Field
          {...field}
          value={query[name] ?? ""}
          type={name === "since" || name === "until" ? "datetime-local" : "text"}
          placeholder="Any"
        />
      )}
    </label>
  );
}
