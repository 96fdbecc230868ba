import * as z from "zod";
import type { ForgeEvent, LabelAddition } from "../../domain/forge-event.ts";
import { SECOND_MS } from "../../domain/limits.ts";
import type { Asked } from "../forge/forge.ts";
import { mapAsked, ok } from "../forge/wire.ts";
import { type Api, repoPath } from "./api.ts";
import { actor, list, text, timeMs } from "./shapes.ts";

const row = z.object({
  id: z.int(),
  type: z.string(),
  body: text,
  user: actor.nullish(),
  label: z.object({ name: z.string() }).nullish(),
  created_at: timeMs,
});
export type Row = z.output<typeof row>;

export async function labelsAdded(api: Api, repo: string, event: ForgeEvent): Promise<Asked<LabelAddition[]>> {
  if (event.act.type !== "labels") return ok([]);
  const { atMs } = event.act;
  const since = new Date(atMs - SECOND_MS).toISOString();
  const rows = await timeline(api, repo, event.subject.number, `?since=${since}`);
  return mapAsked(rows, (all) =>
    all.flatMap(({ id, body, user, label, created_at }) =>
      label && body === "1" && user?.id === event.actor.id && created_at <= atMs
        ? [{ id: String(id), label: label.name, actor: event.actor }]
        : [],
    ),
  );
}

/** No route tells of a scheduled merge, but setting one and cancelling it each leave a row. */
export async function landsByItself(api: Api, repo: string, number: number): Promise<Asked<boolean>> {
  return mapAsked(
    await timeline(api, repo, number),
    (rows) =>
      rows.findLast(({ type }) => /^pull_(cancel_)?scheduled_merge$/.test(type))?.type === "pull_scheduled_merge",
  );
}

async function timeline(api: Api, repo: string, number: number, query = ""): Promise<Asked<Row[]>> {
  const rows = await api.get(`${repoPath(repo)}/issues/${number}/timeline${query}`, list(row));
  return mapAsked(rows, (all) => all.toSorted((a, b) => a.id - b.id));
}
