import { fullName } from "../forge/model.ts";
import type { Account, Comment, Owner, Pull, Repo, Topic } from "../forge/types.ts";

export const iso = (ms: number) => new Date(ms).toISOString();

export function userView({ id, login }: Account) {
  return { id, username: login, name: login };
}

export function namespaceView({ id, name, isPerson }: Owner) {
  return { id, path: name.split("/").at(-1), full_path: name, kind: isPerson ? "user" : "group" };
}

export function projectView(repo: Repo) {
  return {
    id: repo.id,
    name: repo.name,
    path_with_namespace: fullName(repo),
    default_branch: repo.defaultBranch,
    archived: repo.isArchived ?? false,
    visibility: repo.isPrivate ? "private" : "public",
  };
}

/** What the API and deliveries both say of an issue or a merge request. */
export function topicView(topic: Topic) {
  const { id, number: iid, title, body, state, repo } = topic;
  const shared = { id, iid, title, description: body || null, state: state === "open" ? "opened" : state };
  if (!topic.isPull) return { ...shared, project_id: repo.id };
  return {
    ...shared,
    source_branch: topic.head.branch,
    target_branch: topic.base,
    source_project_id: topic.head.repo.id,
    target_project_id: repo.id,
    draft: topic.isDraft,
    merge_when_pipeline_succeeds: topic.autoMergeBy !== null,
  };
}

export function mergeRequestView(pull: Pull, origin: string) {
  return {
    ...topicView(pull),
    ...(pull.isMerged && { state: "merged" }),
    reviewers: (pull.reviewers ?? []).map(userView),
    sha: pull.head.sha,
    labels: pull.labels,
    created_at: iso(pull.createdAtMs),
    author: userView(pull.author),
    web_url: `${origin}/${fullName(pull.repo)}/-/merge_requests/${pull.number}`,
  };
}

export function noteView({ id, body, author, place, isResolved, createdAtMs, updatedAtMs }: Comment, system = false) {
  const times = { created_at: iso(createdAtMs), updated_at: iso(updatedAtMs) };
  const note = { id, body, author: userView(author), system, ...times };
  if (!place) return { ...note, type: null, resolvable: false };
  // A note on a removed line needs only the old path.
  const newPath = place.line === null ? null : place.path;
  const position = { head_sha: place.sha, old_path: place.path, new_path: newPath, new_line: place.line };
  return { ...note, type: "DiffNote", position, resolvable: true, resolved: isResolved };
}

/** Every note, oldest first, with those that GitLab itself writes for a push. */
export function notesOf(topic: Topic): ReturnType<typeof noteView>[] {
  const system = topic.history
    .filter(({ type }) => type === "pushed")
    .map(({ id, actor: author, atMs }) => {
      const plain = { place: null, reviewId: null, isResolved: false, createdAtMs: atMs, updatedAtMs: atMs };
      return noteView({ id, author, body: "added 1 commit", ...plain }, true);
    });
  return [...topic.comments.map((comment) => noteView(comment)), ...system].sort((a, b) => a.id - b.id);
}

/** One for each head that the merge request has had, newest first. */
export function versionsOf(pull: Pull) {
  return pull.history
    .flatMap((happening) => ("sha" in happening && happening.sha ? { ...happening, sha: happening.sha } : []))
    .map(({ id, sha, atMs }) => ({ id, head_commit_sha: sha, created_at: iso(atMs) }))
    .reverse();
}
