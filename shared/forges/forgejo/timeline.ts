// What only an issue's timeline tells: which labels a webhook added, and whether a merge is scheduled.

import * as z from "zod";
import type { ForgeEvent, LabelAddition } from "../../domain/forge/event.ts";
import { SECOND_MS } from "../../domain/util/limits.ts";
import { type Api, list, text, timeMs } from "../api.ts";
import type { Forge, ForgeResult, Repository } from "../forge.ts";
import { actor, repoPath } from "../hub.ts";
import { attempt, mapResult, must, ok } from "../results.ts";

/** Times are whole seconds, so two writes of one request can be this far apart. */
const TICK_MS = SECOND_MS;
const LONGEST_REQUEST_MS = 60 * SECOND_MS;
const PAGE_SIZE = 50;
const MAX_PAGES = 60;
/** How many empty pages in a row end a timeline, by whether its newest row is known and has been reached. */
const EMPTY_PAGES = { afterTheNewest: 2, otherwise: 10 };
const ADDED = "1";
const MERGE_PLANS = ["pull_scheduled_merge", "pull_cancel_scheduled_merge"];

const row = z.object({
  id: z.int(),
  type: z.string(),
  body: text,
  user: actor.nullish(),
  label: z.object({ name: z.string() }).nullish(),
  created_at: timeMs,
});
type Row = z.output<typeof row>;

export function timelineCalls(api: Api) {
  return {
    async labelsAdded(repo, event) {
      const { act, subject } = event;
      if (act.type !== "labels") return ok([]);
      const before = iso(act.atMs + TICK_MS);
      // A pull request is read from its start, to know its first push.
      const span = { before, ...(!subject.pull && { since: iso(act.atMs - LONGEST_REQUEST_MS) }) };
      return mapResult(await timeline(api, issuePath(repo, subject.number), span, act.atMs), (rows) =>
        additions(writtenBy(rows, event.actor.id, act.atMs), event),
      );
    },

    /** No route tells of a scheduled merge, but setting one and cancelling it each leave a row. */
    async landsByItself(repo, number) {
      return mapResult(
        await timeline(api, issuePath(repo, number), {}),
        (rows) => rows.findLast(({ type }) => MERGE_PLANS.includes(type))?.type === "pull_scheduled_merge",
      );
    },
  } satisfies Partial<Forge>;
}

const iso = (atMs: number) => new Date(atMs).toISOString();
const issuePath = (repo: Repository, number: number) => `${repoPath(repo)}/issues/${number}`;

/** Oldest first. `writtenAtMs` is the issue's `updated_at`, if that is known. */
async function timeline(api: Api, issue: string, span: object, writtenAtMs?: number): Promise<ForgeResult<Row[]>> {
  const rows = await attempt(allRows(api, issue, span, writtenAtMs));
  if (rows.kind !== "ok") return rows;
  return rows.value ? ok(rows.value.toSorted((a, b) => a.id - b.id)) : { kind: "unknown" };
}

/**
 * Null if the end was not reached. Line comments and references from private repositories are hidden after a page is
 * cut, so neither a short page nor an empty one is the end, and the count in the header is only the page's.
 */
async function allRows(api: Api, issue: string, span: object, writtenAtMs?: number): Promise<Row[] | null> {
  const read = (query: Record<string, string>) =>
    must(api.get(`${issue}/timeline?${new URLSearchParams({ ...span, limit: `${PAGE_SIZE}`, ...query })}`, list(row)));
  // An older server that is asked for no page ignores the limit, and gives every row.
  const unpaged = await read({ limit: "1" });
  if (unpaged.length > 1) return unpaged;

  const lastMs = writtenAtMs ?? (await must(api.get(issue, z.object({ updated_at: timeMs })))).updated_at;
  // An old comment that was edited just now is among these, and says nothing of where the end is.
  const recent = await read({ since: iso(lastMs - TICK_MS), page: "1" });
  const newest = recent.filter(({ created_at }) => created_at >= lastMs - TICK_MS);
  const enough = newest.length > 0 ? EMPTY_PAGES.afterTheNewest : EMPTY_PAGES.otherwise;
  const rows = new Map<number, Row>();
  for (let page = 1, empty = 0; page <= MAX_PAGES; page++) {
    const found = await read({ page: `${page}` });
    for (const each of found) rows.set(each.id, each);
    empty = found.length > 0 ? 0 : empty + 1;
    if (empty >= enough && recent.every(({ id }) => rows.has(id))) return [...rows.values()];
  }
  return null;
}

/**
 * The rows of the request behind a webhook, newest first. Writing a row moves the issue's `updated_at`, and the
 * webhook holds that time for good, so they are the sender's unbroken run of rows that ends then. The sender's
 * requests of a second earlier cannot be told apart, but a row keeps its id whichever webhook finds it.
 */
function writtenBy(rows: Row[], senderId: string, atMs: number): Row[] {
  const firstPush = rows.find(({ type }) => type === "pull_push");
  const run: Row[] = [];
  let earliestMs = atMs - TICK_MS;
  for (const row of rows.toReversed()) {
    if (row.user?.id !== senderId || row.created_at > atMs) continue;
    if (row.created_at < earliestMs) break;
    run.push(row);
    // Opening a pull request writes its labels, waits for git, and only then records its first push.
    earliestMs = row.created_at - (row === firstPush ? LONGEST_REQUEST_MS : TICK_MS);
  }
  return run;
}

function additions(newestFirst: Row[], { actor, subject }: ForgeEvent): LabelAddition[] {
  const changes = (name: string) => newestFirst.filter(({ label }) => label?.name === name);
  // Replacing the labels delivers an empty set, whatever they became. Then only the rows can say which stayed.
  const present =
    subject.labels.length > 0
      ? subject.labels
      : newestFirst.flatMap(({ label }) => (label && changes(label.name)[0]?.body === ADDED ? [label.name] : []));
  return [...new Set(present)].flatMap((label) => {
    const added = changes(label).find(({ body }) => body === ADDED);
    return added ? [{ id: String(added.id), label, actor }] : [];
  });
}
