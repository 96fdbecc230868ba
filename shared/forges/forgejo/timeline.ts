// What only an issue's timeline tells: which labels a webhook added, and whether a merge is scheduled.

import * as z from "zod";
import type { ForgeEvent, LabelAddition } from "../../domain/forge/event.ts";
import { SECOND_MS } from "../../domain/util/limits.ts";
import { type Api, list, text, timeMs } from "../api.ts";
import type { Forge, ForgeResult, Repository } from "../forge.ts";
import { actor, repoPath } from "../hub.ts";
import { mapResult, ok } from "../results.ts";

/** Times are whole seconds, so two writes of one request can be this far apart. */
const TICK_MS = SECOND_MS;
const LONGEST_REQUEST_MS = 60 * SECOND_MS;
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
      const query = new URLSearchParams({ before: new Date(act.atMs + TICK_MS).toISOString() });
      // A pull request is read from its start, to know its first push.
      if (!subject.pull) query.set("since", new Date(act.atMs - LONGEST_REQUEST_MS).toISOString());
      return mapResult(await timeline(api, repo, subject.number, `?${query}`), (rows) =>
        additions(writtenBy(rows, event.actor.id, act.atMs), event),
      );
    },

    /** No route tells of a scheduled merge, but setting one and cancelling it each leave a row. */
    async landsByItself(repo, number) {
      return mapResult(
        await timeline(api, repo, number),
        (rows) => rows.findLast(({ type }) => MERGE_PLANS.includes(type))?.type === "pull_scheduled_merge",
      );
    },
  } satisfies Partial<Forge>;
}

/** Asks for no page, and so gets every row. Hidden rows can leave a page empty, which would look like the end. */
async function timeline(api: Api, repo: Repository, number: number, query = ""): Promise<ForgeResult<Row[]>> {
  const rows = await api.get(`${repoPath(repo)}/issues/${number}/timeline${query}`, list(row));
  return mapResult(rows, (all) => all.toSorted((a, b) => a.id - b.id));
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
