import type { AlarmView, EntryView, TenantStatus } from "../shared/api/views.ts";
import { REMEDIES } from "../shared/domain/operations/alerts.ts";
import { sentenceFor } from "../shared/domain/operations/explanation.ts";
import { labelOf } from "../shared/domain/operations/labels.ts";
import { DAY_MS } from "../shared/domain/util/limits.ts";

const counts = new Intl.NumberFormat("en");
const cents = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });
const fractions = new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumFractionDigits: 4 });
const moments = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const days = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

export const count = (value: number) => counts.format(value);
export const plural = (value: number, one: string, many = `${one}s`) => `${count(value)} ${value === 1 ? one : many}`;
export const moment = (time: string) => moments.format(new Date(time));

/** In the reader's time zone, with the day unless that is today. */
export function clockTime(time: string): string {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? clock.format(date) : `${days.format(date)}, ${clock.format(date)}`;
}

/** A turn often costs less than a cent. */
export function money(usd: number): string {
  if (usd > 0 && usd < 0.0001) return "<$0.0001";
  return (usd < 1 ? fractions : cents).format(usd);
}

/** A model with no known price adds nothing to a total, and $0.00 would say that it is free. */
export function totalCost(usd: number, unpricedTokens: number): string {
  if (unpricedTokens === 0) return money(usd);
  return usd === 0 ? "Unpriced" : `${money(usd)} + unpriced`;
}

export function entryCost({ kind, usd, billing }: Pick<EntryView, "kind" | "usd" | "billing">): string | null {
  if (billing === null || billing === "released") return null;
  if (usd === null) return "Unpriced";
  // A job is charged call by call, and a turn reserves its most at the start.
  if (billing === "reserved" && kind === "job") return `${money(usd)} so far`;
  if (usd === 0) return money(0);
  if (billing === "estimated") return `about ${money(usd)}`;
  return billing === "metered" ? money(usd) : `≤ ${money(usd)}`;
}

export const amount = (meter: string, value: number) => (meter === "usd" ? money(value) : count(value));

/** `needs-operator`, `member_minted` and `resolveEntry` as words. */
export function words(code: string): string {
  const label = labelOf(code);
  const spaced =
    label === code
      ? code
          .replace(/([a-z])([A-Z])/g, "$1 $2")
          .replace(/[-_]/g, " ")
          .toLowerCase()
      : label;
  return spaced.charAt(0).toUpperCase() + spaced.slice(1);
}

export function duration(ms: number): string {
  const seconds = Math.max(0, ms) / 1000;
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 86_400 ? `${Math.floor(seconds / 3600)} h` : plural(Math.floor(seconds / 86_400), "day");
}

export const between = (from: string, to: string) => duration(Date.parse(to) - Date.parse(from));

export function ago(time: string): string {
  const ms = Date.now() - Date.parse(time);
  if (Math.abs(ms) < 10_000) return "just now";
  return ms < 0 ? `in ${duration(-ms)}` : `${duration(ms)} ago`;
}

export const speakerOf = ({ speaker }: EntryView) => speaker && (speaker.name ?? speaker.id);

export function statusWordOf(status: TenantStatus | null): string {
  if (!status) return "no-status";
  const { suspension, active, health } = status;
  if (suspension || !active || health === "stalled") return suspension ?? (active ? health : "inactive");
  return status.out_of_budget ? "out-of-budget" : status.balance?.state === "out" ? "out-of-credit" : health;
}

/** Why the tenant's requests are being refused for want of money, with what to do. Null if they are not. */
export function shortageOf({ out_of_budget: cap, balance }: TenantStatus): string | null {
  if (cap) {
    const budget = `The ${cap.period}'s budget${cap.meter === "usd" ? "" : ` of ${cap.meter}`}`;
    return `${budget} has too little left for the most that a request may take, so requests are refused. ${REMEDIES["over-budget"]}`;
  }
  return balance?.state === "out"
    ? `The credit does not cover the most that a request may cost, so requests are refused. ${REMEDIES["no-credit"]}`
    : null;
}

/** The last alarm of each cause that was raised within a day, and that nothing since has shown to be over. */
function liveAlarmsOf({ alarms, unmended }: TenantStatus): AlarmView[] {
  return unmended
    .flatMap((cause) => alarms.find((alarm) => alarm.cause === cause) ?? [])
    .filter(({ last_at }) => Date.now() - Date.parse(last_at) < DAY_MS);
}

/** The status shows these for exactly as long as they last, so their alarms add nothing. */
const SHOWN_BY_STATUS = /^(stalled|schedule-paused|no-credit|member-(drifted|unverifiable|rejected|unsealed))$/;

/** Why an operator should look at a tenant, each with its next step. Empty when all is well. */
export function concernsOf(status: TenantStatus | null, isCustomer = false): string[] {
  if (!status) return [`It gave no status, and may never have been activated. ${REMEDIES["not-ready"]}`];
  const { health, active, needs_operator, attestation, schedules, balance, cursor, out_of_budget } = status;
  return [
    health === "stalled" && `Its work is overdue. The oldest open entry is #${cursor}. ${REMEDIES.stalled}`,
    !active && `It is not active yet. ${REMEDIES["not-ready"]}`,
    shortageOf(status),
    balance?.state === "low" && `Its credit is down to ${money(balance.balance_usd)}. ${REMEDIES["low-credit"]}`,
    needs_operator > 0 && `${plural(needs_operator, "entry needs", "entries need")} an operator.`,
    attestation &&
      attestation.verdict !== "verified" &&
      (isCustomer
        ? `Its agent has not passed its check. ${REMEDIES["member-unverifiable"]}`
        : `${attestation.problem} ${attestation.fix}`),
    ...schedules.map(({ id, paused }) => paused && `The schedule ${id} paused itself. ${REMEDIES["schedule-paused"]}`),
    ...liveAlarmsOf(status)
      .filter(({ cause }) => !SHOWN_BY_STATUS.test(cause) && !(cause === "over-budget" && out_of_budget))
      .map(({ cause, last_at }) => `${sentenceFor(cause) ?? words(cause)}, ${ago(last_at)}. ${REMEDIES[cause]}`),
  ].filter((concern) => typeof concern === "string");
}

/** A time with no zone is the reader's own. */
export function timeIn(typed = ""): string | undefined {
  return /^\d{4}-/.test(typed) ? (new Date(typed).toJSON() ?? undefined) : undefined;
}

export function typedNumber(typed = ""): number | undefined {
  const [digits] = /\d{1,15}/.exec(typed) ?? [];
  return digits ? Number(digits) : undefined;
}
