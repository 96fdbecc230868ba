import { adminOf } from "../gateway/client.ts";
import type { ReadOptions } from "../menu/options.ts";
import { plural, report } from "../terminal/output.ts";

export async function release(tenant: string, options: ReadOptions & { since: string }): Promise<void> {
  const { since } = options;
  const entries = await adminOf(options).all("releaseReservations", { tenant, body: { since } });
  report(options, { entries }, `Gave back ${plural(entries.length, "reservation")} made since ${since}.`);
}
