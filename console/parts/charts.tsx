import type { CapView, TenantStatus } from "../../shared/api/views.ts";
import { amount } from "../wording.ts";
import { None } from "./basics.tsx";

/** A call reserves its worst case, so a cap refuses requests before its spending reaches it. */
const isFull = ({ meter, period }: CapView, { out_of_budget }: TenantStatus) =>
  out_of_budget?.meter === meter && out_of_budget.period === period;
const shareOf = ({ spent, limit }: CapView) => (limit > 0 ? Math.min(1, spent / limit) : 1);

export function TightestCap({ status }: { status: TenantStatus }) {
  const { budget } = status;
  const cap = budget.find((cap) => isFull(cap, status)) ?? budget.toSorted((a, b) => shareOf(b) - shareOf(a))[0];
  return cap ? <CapMeter cap={cap} status={status} /> : <None />;
}

export function CapMeter({ cap, status }: { cap: CapView; status: TenantStatus }) {
  const { meter, period, spent, limit } = cap;
  const share = shareOf(cap);
  return (
    <label class="cap">
      <span>
        {amount(meter, spent)}{" "}
        <span class="quiet">
          of {amount(meter, limit)} {meter === "usd" ? "" : meter} a {period}
        </span>
      </span>
      <progress
        class={share >= 1 || isFull(cap, status) ? "bad" : share >= 0.8 ? "warn" : ""}
        max="1"
        value={String(share)}
      />
    </label>
  );
}

interface Bar {
  date: string;
  total: number;
  /** The part of the total that is an upper bound. */
  unmetered: number;
}

export function DailyChart({ meter, bars, limit }: { meter: string; bars: Bar[]; limit?: number }) {
  const top = Math.max(limit ?? 0, ...bars.map(({ total }) => total));
  const height = (value: number) => `${top > 0 ? (100 * value) / top : 0}%`;
  const describe = ({ date, total, unmetered }: Bar) =>
    `${date}: ${amount(meter, total)}${unmetered > 0 ? `, of which ${amount(meter, unmetered)} unmetered` : ""}`;
  const summary = bars.filter(({ total }) => total > 0).map(describe);
  return (
    <div class="chart" role="img" aria-label={summary.join(". ") || "Nothing was spent"}>
      <div class="axis scale">
        <span>{top > 0 ? amount(meter, top) : ""}</span>
        <span>0</span>
      </div>
      <div class="plot">
        {bars.map((bar) => (
          <div class="day" title={describe(bar)}>
            <div class="unmetered" style={{ height: height(bar.unmetered) }} />
            <div
              class={bar.total > bar.unmetered ? "metered" : ""}
              style={{ height: height(bar.total - bar.unmetered) }}
            />
          </div>
        ))}
        {limit !== undefined && (
          <div class="limit" style={{ bottom: height(limit) }}>
            Daily budget {amount(meter, limit)}
          </div>
        )}
      </div>
      <div class="axis dates">
        <span>{bars[0]?.date}</span>
        <span>Today</span>
      </div>
    </div>
  );
}
