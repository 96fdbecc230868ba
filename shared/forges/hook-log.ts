// Reads a forge's record of the webhooks that it sent, so that missed ones can be sent again.

import { log } from "../platform/log.ts";
import type { AttemptsRead, DeliveryAttempt, DeliveryLog, ForgeResult, HookOwner } from "./forge.ts";
import { attempt, mapResult, must, ok, refused } from "./results.ts";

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

/** How one forge reaches the hooks that repositories and their owners have of their own. */
interface OwnHooks {
  /** The owner's path in the API. Null for what cannot have hooks, such as a person. */
  homeOf(owner: HookOwner): Promise<ForgeResult<string | null>>;
  hooksAt(home: string): Promise<ForgeResult<{ id: string; url: string }[]>>;
  readerOf(home: string, hookId: string, sinceMs: number): LogReader;
  resend(home: string, handle: string): Promise<ForgeResult<null>>;
}

export function logOfOwnHooks({ homeOf, hooksAt, readerOf, resend }: OwnHooks): DeliveryLog {
  async function hooksOf(owner: HookOwner) {
    const home = await must(homeOf(owner));
    return home === null ? [] : (await must(hooksAt(home))).map((hook) => ({ ...hook, home }));
  }
  return {
    isChannelWide: false,
    async attempts(owner, hookPath, sinceMs) {
      const hooks = await attempt(hooksOf(owner));
      if (hooks.kind !== "ok") return hooks;
      const ours = hooks.value.filter(({ url }) => leadsTo(url, hookPath));
      const readers = ours.map(({ home, id }) => readerOf(home, id, sinceMs));
      return readLogs(readers, sinceMs);
    },
    hookUrls: async (owner) => mapResult(await attempt(hooksOf(owner)), (hooks) => hooks.map(({ url }) => url)),
    async resend(owner, handle) {
      const home = await homeOf(owner);
      if (home.kind !== "ok") return home;
      return home.value === null ? refused("not-found") : resend(home.value, handle);
    },
  };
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
