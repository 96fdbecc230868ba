import * as z from "zod";
import type { Account, Place, Pull } from "../forge/types.ts";
import { type Call, type Routes, refuse } from "./call.ts";
import type { GitLabSimulator } from "./index.ts";
import { changesOf, MERGE_REQUEST } from "./merge-request-routes.ts";
import { extractCommands } from "./text.ts";
import { notesOf, noteView, versionsOf } from "./views.ts";

const NOTES = "/projects/:project/:kind/:iid/notes";
const DRAFTS = `${MERGE_REQUEST}/draft_notes`;

const noteText = z.string().max(1_000_000).regex(/\S/);
const position = z.object({
  position_type: z.literal("text"),
  base_sha: z.string(),
  start_sha: z.string(),
  head_sha: z.string(),
  old_path: z.string(),
  new_path: z.string(),
  old_line: z.int().optional(),
  new_line: z.int(),
});
const newNote = z.object({ body: noteText });
const newDraft = z.object({ note: noteText, position: position.optional() });
const NO_POSITION = { head_sha: null, new_path: null, new_line: null };

export type Draft = z.output<typeof newDraft> & { id: number; pull: Pull; author: Account };

export function noteRoutes(gitlab: GitLabSimulator): Routes {
  const { model, drafts } = gitlab;
  const draftsOf = (call: Call) => {
    const pull = call.mergeRequest();
    return [...drafts].filter((draft) => draft.pull === pull && draft.author === call.account);
  };
  const draftView = ({ id, note, position }: Draft) => ({ id, note, position: position ?? NO_POSITION });
  const onlyCommands = () => Response.json({ commands_changes: {} }, { status: 202 });

  return {
    [`GET ${NOTES}`]: (call) => {
      const notes = notesOf(call.topic());
      return call.page(call.url.searchParams.get("sort") === "asc" ? notes : notes.reverse());
    },

    [`POST ${NOTES}`]: (call) => {
      const comment = gitlab.writeNote(call.account, call.topic(), call.body(newNote).body);
      return comment ? noteView(comment) : onlyCommands();
    },

    [`PUT ${NOTES}/:note`]: (call) => {
      const topic = call.topic();
      const comment = topic.comments.find(({ id }) => String(id) === call.params.note) ?? refuse(404, "Not found");
      if (comment.author !== call.account) call.project("admin");
      const { text, commands } = extractCommands(call.body(newNote).body);
      if (text !== "") model.editComment(call.account, topic, comment, text);
      gitlab.run(call.account, topic, commands);
      return text === "" ? onlyCommands() : noteView(comment);
    },

    [`GET ${MERGE_REQUEST}/discussions`]: (call) => {
      const pull = call.mergeRequest();
      const firstOf = (note: { id: number }) => pull.comments.find(({ id }) => id === note.id)?.replyTo ?? note;
      const discussions = Map.groupBy(notesOf(pull), (note) => firstOf(note).id.toString(16));
      return call.page([...discussions]).map(([id, notes]) => ({ id, notes }));
    },

    [`GET ${DRAFTS}`]: (call) => draftsOf(call).map(draftView),

    [`POST ${DRAFTS}`]: (call) => {
      const draft = { ...call.body(newDraft), id: model.nextId(), pull: call.mergeRequest(), author: call.account };
      drafts.add(draft);
      return draftView(draft);
    },

    [`DELETE ${DRAFTS}/:draft`]: (call) => {
      drafts.delete(draftsOf(call).find(({ id }) => String(id) === call.params.draft) ?? refuse(404, "Not found"));
      return new Response(null, { status: 204 });
    },

    [`POST ${DRAFTS}/bulk_publish`]: (call) => {
      for (const draft of draftsOf(call)) {
        drafts.delete(draft);
        const place = draft.position ? placeOf(draft.pull, draft.position) : null;
        // One that fits no line is lost, and the call still succeeds.
        if (place !== undefined) gitlab.writeNote(call.account, draft.pull, draft.note, place);
      }
      return new Response(null, { status: 204 });
    },
  };
}

/** An added line has no old number, and an unchanged line must be given its own. */
function placeOf(pull: Pull, at: z.output<typeof position>): Place | undefined {
  if (!versionsOf(pull).some(({ head_commit_sha }) => head_commit_sha === at.head_sha)) return undefined;
  const { base_commit_sha, diffs } = changesOf(pull, at.head_sha);
  const diff = diffs.find(({ new_path }) => new_path === at.new_path)?.diff ?? "";
  const fits = diff.split(/^(?=@@)/m).some((hunk) => {
    const [header = "", ...rows] = hunk.split("\n");
    const [oldStart = 0, newStart = 0] = header.match(/(?<= [-+])\d+/g)?.map(Number) ?? [];
    const numberOf = (index: number, start: number, side: RegExp) =>
      side.test(rows[index] ?? "") ? start + rows.slice(0, index).filter((row) => side.test(row)).length : undefined;
    return rows.some(
      (_, index) =>
        numberOf(index, newStart, /^[ +]/) === at.new_line && numberOf(index, oldStart, /^[ -]/) === at.old_line,
    );
  });
  return fits && at.base_sha === base_commit_sha
    ? { path: at.new_path, line: at.new_line, sha: at.head_sha }
    : undefined;
}
