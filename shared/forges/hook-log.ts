import { log } from "../platform/log.ts";
import { ok } from "./api.ts";
import type { AttemptsRead, DeliveryAttempt, ForgeResult } from "./forge.ts";

export interface LogPage {
  /** Newest first, and only those that are recent enough. */
  attempts: DeliveryAttempt[];
  /** Null when no later page is of use. */
  next: string | null;
}

export interface LogReader {
  /** The hook's path in the forge's API. */
  hook: string;
  /** As many as can be read in the time that a sweep has. */
  maxPages: number;
  readPage(cursor: string | null): Promise<ForgeResult<LogPage>>;
}

export function leadsTo(hookUrl: string, hookPath: string): boolean {
  return URL.parse(hookUrl)?.pathname.endsWith(hookPath) ?? false;
}

/**
 * A log that is too long gives its newest part, which never shows a failure without the success that followed. To
 * give nothing would hold up every later failure too, so the stretch that was not read is left to the operator.
 */
export async function readLogs(readers: LogReader[], sinceMs: number): Promise<AttemptsRead> {
  let isPartial = false;
  const found: DeliveryAttempt[] = [];
  for (const { hook, maxPages, readPage } of readers) {
    let cursor: string | null = null;
    for (let count = 0; count < maxPages; count++) {
      const page = await readPage(cursor);
      if (page.kind !== "ok") return page;
      found.push(...page.value.attempts);
      cursor = page.value.next;
      if (cursor === null) break;
    }
    if (cursor !== null) {
      isPartial = true;
      const [from, to] = [new Date(sinceMs), new Date(found.at(-1)?.atMs ?? Date.now())];
      log("redelivery-incomplete", { hook, from: from.toISOString(), to: to.toISOString() });
    }
  }
  return { ...ok(found), ...(isPartial && { isPartial }) };
}
