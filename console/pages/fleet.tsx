import type { TenantStatus } from "../../shared/api/views.ts";
import { tenantLink } from "../address.ts";
import { CALM_MS, usePages } from "../loading.ts";
import { Badge, Empty, Facts, Heading, None, When } from "../parts/basics.tsx";
import { TightestCap } from "../parts/charts.tsx";
import { type Column, Paged, Table } from "../parts/table.tsx";
import { useSession } from "../session.ts";
import { ago, count, shortageOf, statusWordOf, totalCost } from "../wording.ts";

export interface Member {
  tenant: string;
  status: TenantStatus | null;
}

function progressOf(status: TenantStatus): string {
  const { open, oldest_open_at } = status;
  if (oldest_open_at) return `${count(open)} open, the oldest from ${ago(oldest_open_at)}`;
  return shortageOf(status) ? "Refusing requests" : "Nothing open";
}

const COLUMNS: Column<Member>[] = [
  { name: "Tenant", cell: ({ tenant }) => <a href={tenantLink(tenant)}>{tenant}</a> },
  { name: "Health", cell: ({ status }) => <Badge word={statusWordOf(status)} /> },
  { name: "Progress", cell: ({ status }) => (status ? progressOf(status) : <None />) },
  {
    name: "Needs you",
    cell: ({ tenant, status }) =>
      status?.needs_operator ? (
        <a class="badge warn" href={tenantLink(tenant, "attention")}>
          {count(status.needs_operator)}
        </a>
      ) : (
        <None />
      ),
  },
  { name: "Last request", cell: ({ status }) => <When time={status?.last_admitted_at ?? null} /> },
  {
    name: "Tightest budget",
    cell: ({ status }) => (status ? <TightestCap status={status} /> : <None />),
  },
  {
    name: "Today",
    isNumber: true,
    cell: ({ status }) => (status ? totalCost(status.today.microUsd / 1e6, status.today.unpricedTokens) : <None />),
  },
];

export function Fleet() {
  const { api } = useSession();
  const fleet = usePages((after) => api.call("listFleet", { after }), [], CALM_MS);
  const show = (members: Member[]) => {
    const sum = (read: (status: TenantStatus) => number) =>
      members.reduce((total, { status }) => total + (status ? read(status) : 0), 0);
    const figures = {
      [fleet.back || fleet.forward ? "Tenants on this page" : "Tenants"]: count(members.length),
      Stalled: count(sum(({ health }) => Number(health === "stalled"))),
      "Need an operator": count(sum(({ needs_operator }) => needs_operator)),
      "Requests today": count(sum(({ today }) => today.turns + today.jobs)),
      "Spent today": totalCost(
        sum(({ today }) => today.microUsd) / 1e6,
        sum(({ today }) => today.unpricedTokens),
      ),
    };
    return (
      <div class="stack">
        <Facts as="figures" facts={figures} />
        <Table rows={members} columns={COLUMNS} keyOf={({ tenant }) => tenant} />
      </div>
    );
  };
  const empty = (
    <Empty title="No tenants yet">
      Write a directory with <code>tollgate init</code>, and send it with <code>tollgate apply</code>.
    </Empty>
  );
  return (
    <div>
      <Heading
        title="Fleet"
        about="Costs here are what the budget counts: what was metered, and the most that calls in flight or in doubt can cost. Spend shows the two apart."
      />
      <Paged from={fleet} empty={empty} show={show} />
    </div>
  );
}
