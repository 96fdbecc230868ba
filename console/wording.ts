import type { TenantStatus } from "../shared/api/views.ts";

const counts = new Intl.NumberFormat("en");
const cents = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });
const fractions = new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumFractionDigits: 4 });
const moments = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const count = (value: number) => counts.format(value);
export const plural = (value: number, one: string, many = `${one}s`) => `${count(value)} ${value === 1 ? one : many}`;
export const moment = (time: string) => moments.format(new Date(time));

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

export const amount = (meter: string, value: number) => (meter === "usd" ? money(value) : count(value));

/** `needs-operator`, `member_minted` and `resolveEntry` as words. */
export function words(code: string): string {
  const spaced = code.replace(/([a-z])([A-Z])/g, "$1 $2").replace(/[-_]/g, " ");
  return spaced.charAt(0).toUpperCase() + spaced.slice(1).toLowerCase();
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

export function standingOf(status: TenantStatus | null): string {
  if (!status) return "no-status";
  return status.suspension ?? (status.active ? status.health : "inactive");
}

/** Why an operator should look at a tenant. Empty when all is well. */
export function concernsOf(status: TenantStatus | null): string[] {
  if (!status) return ["It gave no status. It may never have been activated: run tollgate doctor."];
  const { health, active, needs_operator, attestation, schedules, budget, alarms, cursor } = status;
  const recent = alarms.filter(({ last_at }) => Date.now() - Date.parse(last_at) < 86_400_000);
  return [
    health === "stalled" && `Its work is overdue. The oldest open entry is #${cursor}.`,
    !active && "It is not active yet. Run tollgate apply to see what stops it.",
    needs_operator > 0 && `${plural(needs_operator, "entry needs", "entries need")} an operator.`,
    attestation && attestation.verdict !== "verified" && `${attestation.problem} ${attestation.fix}`,
    ...schedules.map(({ id, paused }) => paused && `The schedule ${id} paused itself.`),
    ...budget.map(
      ({ meter, period, spent, limit }) => limit > 0 && spent >= limit && `Its ${meter} for the ${period} are spent.`,
    ),
    recent.length > 0 && `Alarms in the last day: ${[...new Set(recent.map(({ cause }) => cause))].join(", ")}.`,
  ].filter((concern) => typeof concern === "string");
}
