import type { Statement, TenantStatus, UsageView } from "../../shared/api/views.ts";
import { DAY_MS } from "../../shared/domain/util/limits.ts";
import { type Address, linkTo, tenantLink } from "../address.ts";
import { CALM_MS, useLoad, usePages } from "../loading.ts";
import { Empty, Facts, Heading, Loaded, None, Section } from "../parts/basics.tsx";
import { CapMeter, DailyChart, TightestCap } from "../parts/charts.tsx";
import { Field } from "../parts/field.tsx";
import { type Column, Paged, Table } from "../parts/table.tsx";
import { useSession } from "../session.ts";
import { count, money, plural, totalCost, words } from "../wording.ts";

const DAYS = 30;
const CHARTS = ["usd", "tokens", "turns", "jobs"] as const;

const dateOf = (daysAgo: number) => new Date(Date.now() - daysAgo * DAY_MS).toISOString().slice(0, 10);
const sumOf = (days: UsageView[], meter: Exclude<keyof UsageView, "date">) =>
  days.reduce((sum, day) => sum + day[meter], 0);

export function TenantSpend({ status, query }: { status: TenantStatus; query: Address["query"] }) {
  const { api, caller, usdName } = useSession();
  const { tenant } = status;
  // A tenant has caps on jobs whether or not it runs any.
  const budget = status.budget.filter(({ meter }) => status.runs_jobs || meter !== "jobs");
  const dates = Array.from({ length: DAYS }, (_, index) => dateOf(DAYS - 1 - index));
  const usage = useLoad(() => api.all("listUsage", { tenant, since: dates[0] }), [tenant], CALM_MS);
  const show = (days: UsageView[]) => (
    <div class="halves">
      {CHARTS.filter((meter) => status.runs_jobs || meter !== "jobs").map((meter) => {
        const bars = dates.map((date) => {
          const day = days.find((day) => day.date === date);
          return {
            date,
            total: day?.[meter] ?? 0,
            unmetered: meter === "jobs" ? 0 : (day?.[`unmetered_${meter}`] ?? 0),
          };
        });
        const limit = budget.find((cap) => cap.meter === meter && cap.period === "day")?.limit;
        return (
          <figure class="card">
            <figcaption>{meter === "usd" ? usdName : words(meter)}</figcaption>
            <p class="title">
              {meter === "usd"
                ? totalCost(sumOf(days, "usd"), sumOf(days, "unpriced_tokens"))
                : count(sumOf(days, meter))}
            </p>
            <DailyChart meter={meter} bars={bars} limit={limit} />
          </figure>
        );
      })}
    </div>
  );
  return (
    <div>
      <TenantMonth tenant={tenant} query={query} />
      <Section title="Budget">
        {budget.length === 0 ? (
          <Empty title="No cap on the whole tenant">
            {caller.tenant === null && "Set one under [budget] in its tenant.toml."}
          </Empty>
        ) : (
          <div class="card caps">
            {budget.map((cap) => (
              <CapMeter cap={cap} status={status} />
            ))}
          </div>
        )}
      </Section>
      <Section title={`The last ${DAYS} days`}>
        <p class="quiet">Days are UTC. An amber part is unmetered: no usage came, so its whole reservation counts.</p>
        <Loaded from={usage} show={show} />
      </Section>
    </div>
  );
}

const thisMonth = () => dateOf(0).slice(0, 7);
const monthIn = ({ month = "" }: Address["query"]) => (/^\d{4}-\d\d$/.test(month) ? month : thisMonth());

function MonthPicker({ path, month }: { path: string[]; month: string }) {
  const pick = ({ target }: Event) => {
    const { value } = target as HTMLInputElement;
    if (value) location.replace(linkTo(path, { month: value }));
  };
  return <Field class="aside" type="month" aria-label="Month" value={month} onInput={pick} />;
}

type Figures = Omit<Statement, "tenant" | "deprovisioned_at">;

/** A customer's statements come with the price as their cost, and with no margin. */
function Sums({ of: statements }: { of: Figures[] }) {
  const { usdName } = useSession();
  const sum = (figure: keyof Figures) => statements.reduce((total, statement) => total + (statement[figure] ?? 0), 0);
  const isSold = statements.some(({ margin_usd }) => margin_usd !== null);
  // A statement keeps what is in doubt apart. Here it is counted in, as in the charts and the budget.
  const jobs = sum("jobs") + sum("unmetered_jobs");
  const facts = {
    Turns: count(sum("turns") + sum("unmetered_turns")),
    "Turns in doubt": sum("unmetered_turns") > 0 && count(sum("unmetered_turns")),
    Jobs: jobs > 0 && count(jobs),
    [usdName]: totalCost(sum("usd"), sum("unpriced_tokens")),
    "In doubt, at most": sum("unmetered_usd") > 0 && money(sum("unmetered_usd")),
    ...(isSold && { Price: money(sum("price_usd")), Margin: money(sum("margin_usd")) }),
  };
  return <Facts as="figures" facts={facts} />;
}

function TenantMonth({ tenant, query }: { tenant: string; query: Address["query"] }) {
  const { api } = useSession();
  const month = monthIn(query);
  const days = useLoad(() => api.all("listDailyStatements", { tenant }), [tenant], CALM_MS);
  return (
    <Section title="The month" tools={<MonthPicker path={["tenants", tenant, "spend"]} month={month} />}>
      <Loaded from={days} show={(all) => <Sums of={all.filter(({ date }) => date.startsWith(month))} />} />
    </Section>
  );
}

type Row = Statement & { status?: TenantStatus | null };

const COLUMNS: Column<Row>[] = [
  {
    name: "Tenant",
    cell: ({ tenant, deprovisioned_at }) =>
      deprovisioned_at ? (
        `${tenant} (deprovisioned ${deprovisioned_at.slice(0, 10)})`
      ) : (
        <a href={tenantLink(tenant, "spend")}>{tenant}</a>
      ),
  },
  { name: "Turns", isNumber: true, cell: ({ turns, unmetered_turns }) => count(turns + unmetered_turns) },
  { name: "Jobs", isNumber: true, cell: ({ jobs, unmetered_jobs }) => count(jobs + unmetered_jobs) },
  { name: "Tokens", isNumber: true, cell: ({ tokens }) => count(tokens) },
  { name: "Cost", isNumber: true, cell: ({ usd, unpriced_tokens }) => totalCost(usd, unpriced_tokens) },
  {
    name: "Of which estimated",
    isNumber: true,
    cell: ({ estimated_turns, estimated_usd }) =>
      estimated_turns > 0 ? `${plural(estimated_turns, "turn")}, ${money(estimated_usd)}` : <None />,
  },
  {
    name: "In doubt",
    isNumber: true,
    cell({ unmetered_turns, unmetered_jobs, unmetered_usd }) {
      const entries = unmetered_turns + unmetered_jobs;
      return entries > 0 ? `${plural(entries, "entry", "entries")}, at most ${money(unmetered_usd)}` : <None />;
    },
  },
  { name: "Price", isNumber: true, cell: ({ price_usd }) => (price_usd === null ? <None /> : money(price_usd)) },
  { name: "Budget now", cell: ({ status }) => (status ? <TightestCap status={status} /> : <None />) },
];

export function Statements({ query }: { query: Address["query"] }) {
  const { api } = useSession();
  const month = monthIn(query);
  const load = async (after: number) => {
    const [{ items, next }, fleet] = await Promise.all([
      api.call("listStatements", { after, month }),
      api.call("listFleet", { after }),
    ]);
    const statusOf = (row: Statement) => fleet.items.find(({ tenant }) => tenant === row.tenant)?.status;
    return { items: items.map((row): Row => (row.deprovisioned_at ? row : { ...row, status: statusOf(row) })), next };
  };
  const statements = usePages(load, [month]);
  const show = (rows: Row[]) => (
    <div class="stack">
      <Sums of={rows} />
      {(statements.back || statements.forward) && <p class="quiet">The totals are for this page.</p>}
      <Table rows={rows} columns={COLUMNS} keyOf={({ tenant, deprovisioned_at }) => `${tenant} ${deprovisioned_at}`} />
    </div>
  );
  return (
    <div>
      <Heading
        title="Spend"
        about="What each tenant used in a UTC month. A call in doubt gave no answer and no usage, so it is apart from the cost here. Budgets and the Fleet page count both."
      >
        <MonthPicker path={["spend"]} month={month} />
      </Heading>
      <Paged from={statements} empty={<Empty title="No tenants yet" />} show={show} />
    </div>
  );
}
