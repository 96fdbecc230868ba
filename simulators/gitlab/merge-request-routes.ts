import * as z from "zod";
import type { Pull } from "../forge/types.ts";
import { type Routes, refuse } from "./call.ts";
import type { GitLabSimulator } from "./index.ts";
import { extractCommands } from "./text.ts";
import { iso, mergeRequestView, userView, versionsOf } from "./views.ts";

export const MERGE_REQUEST = "/projects/:project/merge_requests/:iid";

const newMergeRequest = z.object({
  source_branch: z.string(),
  target_branch: z.string(),
  title: z.string().refine((title) => title.trim() !== "" && [...title].length <= 255),
  description: z.string().max(1_048_576).default(""),
});

const changes = z.object({
  title: newMergeRequest.shape.title.optional(),
  description: z.string().max(1_048_576).optional(),
  reviewer_ids: z.array(z.int()).optional(),
});
const DRAFT = /^(draft:|\[draft\]|\(draft\))/i;

export function mergeRequestRoutes(gitlab: GitLabSimulator): Routes {
  const { model } = gitlab;
  return {
    "GET /projects/:project/merge_requests": (call) => {
      const filters = ["state", "source_branch", "target_branch"].filter((key) => call.url.searchParams.has(key));
      const all: Record<string, unknown>[] = call
        .project()
        .pulls.map((pull) => mergeRequestView(pull, call.url.origin));
      return call.page(
        all.filter((view) => filters.every((key) => view[key] === call.url.searchParams.get(key))).reverse(),
      );
    },

    "POST /projects/:project/merge_requests": (call) => {
      const { source_branch: branch, target_branch: base, title, description } = call.body(newMergeRequest);
      const { git, branchedAtMs } = call.project("write");
      if (!git.tip(branch) || model.now() < (branchedAtMs.get(branch) ?? 0) + gitlab.branchLagMs)
        return Response.json({ message: { source_branch: ["does not exist"] } }, { status: 400 });
      const { text: body, commands } = extractCommands(description);
      const isDraft = DRAFT.test(title);
      const pull = model.openPull(call.account, call.project("write"), { branch, base, title, body, isDraft });
      if (pull === "already-open")
        return refuse(409, "Another open merge request already exists for this source branch");
      if (pull === "no-branch") return refuse(400, "The branch does not exist");
      gitlab.run(call.account, pull, commands);
      return mergeRequestView(pull, call.url.origin);
    },

    [`GET ${MERGE_REQUEST}`]: (call) => {
      const pull = call.mergeRequest();
      const sha = gitlab.pipelineShas.get(pull);
      return {
        ...mergeRequestView(pull, call.url.origin),
        head_pipeline: sha ? { sha, project_id: pull.repo.id } : null,
      };
    },

    [`PUT ${MERGE_REQUEST}`]: (call) => {
      call.project("write");
      const pull = call.mergeRequest();
      const { title = pull.title, description = pull.body, reviewer_ids } = call.body(changes);
      const { text: body, commands } = extractCommands(description);
      pull.isDraft = DRAFT.test(title);
      if (reviewer_ids) pull.reviewers = model.accounts.filter(({ id }) => reviewer_ids.includes(id));
      model.edit(call.account, pull, { title, body });
      gitlab.run(call.account, pull, commands);
      return mergeRequestView(pull, call.url.origin);
    },

    [`GET ${MERGE_REQUEST}/approvals`]: (call) => {
      const latest = new Map(call.mergeRequest().reviews.map((review) => [review.author, review]));
      const standing = [...latest.values()].filter(({ state }) => state === "approved");
      const dated = (atMs: number) => gitlab.datesApprovals && { approved_at: iso(atMs) };
      return { approved_by: standing.map(({ author, atMs }) => ({ user: userView(author), ...dated(atMs) })) };
    },

    [`GET ${MERGE_REQUEST}/versions`]: (call) => call.page(versionsOf(call.mergeRequest())),

    [`GET ${MERGE_REQUEST}/versions/:version`]: (call) => {
      const pull = call.mergeRequest();
      const version = versionsOf(pull).find(({ id }) => String(id) === call.params.version) ?? refuse(404, "Not found");
      return { ...version, ...changesOf(pull, version.head_commit_sha) };
    },
  };
}

export function changesOf({ repo, base }: Pull, sha: string) {
  const { baseSha, files } = repo.git.diff(base, sha);
  const diffs = files.map(({ path, hunks }) => ({ old_path: path, new_path: path, diff: hunks }));
  return { base_commit_sha: baseSha, start_commit_sha: baseSha, diffs };
}
