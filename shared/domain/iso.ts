export function isoTime(ms: number): string;
export function isoTime(ms: number | null): string | null;
export function isoTime(ms: number | null): string | null {
  return ms === null ? null : new Date(ms).toISOString();
}

/** The day in UTC, as 2027-01-31. */
export function isoDate(ms: number): string {
  return isoTime(ms).slice(0, 10);
}

/** For people, as 2027-01-31 09:30 UTC. */
export function utcMinute(ms: number): string {
  return `${isoTime(ms).slice(0, 16).replace("T", " ")} UTC`;
}
