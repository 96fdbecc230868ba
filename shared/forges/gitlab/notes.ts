import * as z from "zod";
import type { Topic } from "../../domain/forge/event.ts";
import type { Api } from "../api.ts";
import type { ForgeResult, Posted, PostedOnALine, Repository } from "../forge.ts";
import { id, text, timeMs } from "../shapes.ts";
import { mapResult } from "../wire.ts";
import { getAll, mergeRequestPath, notesPath } from "./api.ts";
import { actor } from "./shapes.ts";

const note = z.object({
  id,
  body: text,
  author: actor,
  system: z.boolean(),
  // Whoever writes a note through the API may leave out either path.
  position: z.object({ old_path: text, new_path: text, new_line: z.int().nullish() }).nullish(),
  resolved: z.boolean().nullish(),
});
const created = note.extend({ created_at: timeMs });
const discussion = z.object({ notes: z.array(note.extend({ updated_at: timeMs })) });

/** What people wrote on the topic itself, oldest first. */
export async function comments(
  api: Api,
  repo: Repository,
  topic: Topic,
  sinceMs: number,
): Promise<ForgeResult<Posted[]>> {
  const path = `${notesPath(repo, topic)}?order_by=created_at&sort=desc&per_page=100`;
  // This route has no filter by time, so it is read until a page on which all are too old.
  const recent = z.array(created).transform((notes) => notes.filter(({ created_at }) => created_at >= sinceMs));
  return mapResult(await api.getAll(path, recent, 1), (notes) =>
    notes
      .filter(({ system, position }) => !system && !position)
      .map(({ id, body, author }) => ({ id, body, authorId: author.id }))
      .reverse(),
  );
}

export async function lineComments(api: Api, repo: Repository, number: number): Promise<ForgeResult<PostedOnALine[]>> {
  return mapResult(await getAll(api, `${mergeRequestPath(repo, number)}/discussions`, discussion), (discussions) =>
    discussions
      .flatMap(({ notes }) => notes)
      .flatMap(({ system, position, body, author, resolved, updated_at: atMs }) => {
        if (system || !position) return [];
        const place = { path: position.new_path || position.old_path, line: position.new_line ?? null };
        return { ...place, body, author, reviewId: null, atMs, isResolved: resolved === true };
      }),
  );
}
