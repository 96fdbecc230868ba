import { useState } from "hono/jsx/dom";
import type { Statement, TenantStatus, UsageView } from "../../shared/api/views.ts";
import { DAY_MS } from "../../shared/domain/util/limits.ts";
import { tenantLink } from "../address.ts";
import { CALM_MS, useLoad, usePages } from "../loading.ts";
import { Empty, Heading, Loaded, None, Section } from "../parts/basics.tsx";
import { CapMeter, DailyChart } from "../parts/charts.tsx";
import { type Column, PagedTable } from "../parts/table.tsx";
import { useSession } from "../session.ts";
import { count, money, plural, totalCost } from "../wording.ts";

const DAYS = 30;
const CHARTS = [
  ["usd", "Cost"],
  ["tokens", "Tokens"],
  ["turns", "Turns"],
  ["jobs", "Jobs"],
] as const;

const dateOf = (daysAgo: number) => new Date(Date.now() - daysAgo * DAY_MS).toISOString().slice(0, 10);
const sumOf = (days: UsageView[], meter: Exclude<keyof UsageView, "date">) =>
  days.reduce((sum, day) => sum + day[meter], 0);

export function TenantSpend({ status: { tenant, budget } }: { status: TenantStatus }) {
  const { api } = useSession();
  const dates = Array.from({ length: DAYS }, (_, index) => dateOf(DAYS - 1 - index));
  const usage = useLoad(() => api.all("listUsage", { tenant, since: dates[0] }), [tenant], CALM_MS);
  const show = (days: UsageView[]) => (
    <div class="halves">
      {CHARTS.map(([meter, name]) => {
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
            <figcaption>{name}</figcaption>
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
      <Section title="Budget">
        {budget.length === 0 ? (
          <Empty title="No cap on the whole tenant">Set one under [budget] in its tenant.toml.</Empty>
        ) : (
          <div class="card caps">
            {budget.map((cap) => (
              <CapMeter cap={cap} />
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

const COLUMNS: Column<Statement>[] = [
  {
    name: "Tenant",
    cell: ({ tenant, deprovisioned_at }) =>
      deprovisioned_at ? (
        `${tenant} (deprovisioned ${deprovisioned_at.slice(0, 10)})`
      ) : (
        <a href={tenantLink(tenant, "spend")}>{tenant}</a>
      ),
  },
  { name: "Turns", isNumber: true, cell: ({ turns }) => count(turns) },
  { name: "Jobs", isNumber: true, cell: ({ jobs }) => count(jobs) },
  { name: "Tokens", isNumber: true, cell: ({ tokens }) => count(tokens) },
  { name: "Cost", isNumber: true, cell: ({ usd, unpriced_tokens }) => totalCost(usd, unpriced_tokens) },
  {
    name: "Of which estimated",
    isNumber: true,
    cell: ({ estimated_turns, estimated_usd }) =>
      estimated_turns > 0 ? `${plural(estimated_turns, "turn")}, ${money(estimated_usd)}` : <None />,
  },
  {
    name: "Unmetered",
    isNumber: true,
    cell({ unmetered_turns, unmetered_jobs, unmetered_usd }) {
      const entries = unmetered_turns + unmetered_jobs;
      return entries > 0 ? `${plural(entries, "entry", "entries")}, at most ${money(unmetered_usd)}` : <None />;
    },
  },
];

export function Statements() {
  const { api } = useSession();
  const [month, setMonth] = useState(dateOf(0).slice(0, 7));
  const statements = usePages((after) => api.call("listStatements", { after, month }), [month]);
  return (
    <div>
      <Heading
        title="Spend"
        about="What each tenant used in a UTC month. Entries that ended with no answer and no usage are counted apart, and a model with no known price adds no cost."
      >
        <input
          class="aside"
          type="month"
          aria-label="Month"
          value={month}
          onInput={({ target }: Event) => setMonth((target as HTMLInputElement).value)}
        />
      </Heading>
      <PagedTable
        from={statements}
        empty={<Empty title="No tenants yet" />}
        columns={COLUMNS}
        keyOf={({ tenant, deprovisioned_at }) => `${tenant} ${deprovisioned_at}`}
      />
    </div>
  );
}
