import type { CapView } from "../../shared/api/views.ts";
import { amount } from "../wording.ts";

export function CapMeter({ cap: { meter, period, spent, limit } }: { cap: CapView }) {
  const share = limit > 0 ? Math.min(1, spent / limit) : 1;
  return (
    <label class="cap">
      <span>
        {amount(meter, spent)}{" "}
        <span class="quiet">
          of {amount(meter, limit)} {meter === "usd" ? "" : meter} a {period}
        </span>
      </span>
      <progress class={share >= 1 ? "bad" : share >= 0.8 ? "warn" : ""} max="1" value={String(share)} />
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
