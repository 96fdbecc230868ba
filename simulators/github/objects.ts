import { fullName } from "../forge/model.ts";
import type { Account, Comment, Owner, Pull, Repo, Review, Topic } from "../forge/types.ts";

export const time = (atMs: number) => new Date(atMs).toISOString().replace(/\.\d+/, "");

export const user = ({ id, login, isBot }: Account) => ({ id, login, type: isBot ? "Bot" : "User" });

export const owner = (held: Owner) =>
  held.isPerson ? user(held.admin) : { id: held.id, login: held.name, type: "Organization" };

export const repository = (repo: Repo) => ({
  id: repo.id,
  name: repo.name,
  full_name: fullName(repo),
  owner: owner(repo.owner),
  private: repo.isPrivate,
  archived: repo.isArchived ?? false,
  fork: repo.forkOf !== null,
  default_branch: repo.defaultBranch,
  pushed_at: time(repo.pushedAtMs),
});

/** `author_association` is as generous as it can be on GitHub, where it is no proof of a right to write. */
const authored = (author: Account) => ({ user: user(author), author_association: "MEMBER" });

const times = ({ createdAtMs, updatedAtMs }: Topic | Comment) => ({
  created_at: time(createdAtMs),
  updated_at: time(updatedAtMs),
});

const discussion = (topic: Topic) => ({
  id: topic.id,
  number: topic.number,
  title: topic.title,
  body: topic.body || null,
  state: topic.state,
  labels: topic.labels.map((name) => ({ name })),
  ...authored(topic.author),
  ...times(topic),
});

const pullUrl = (site: string, { repo, number }: Topic) => `${site}/${fullName(repo)}/pull/${number}`;

export const issue = (site: string, topic: Topic) => ({
  ...discussion(topic),
  ...(topic.isPull && { pull_request: { html_url: pullUrl(site, topic) } }),
});

export const pull = (site: string, held: Pull) => ({
  ...discussion(held),
  html_url: pullUrl(site, held),
  node_id: `PR_${held.id}`,
  merged_at: held.isMerged ? time(held.updatedAtMs) : null,
  draft: held.isDraft,
  auto_merge: held.autoMergeBy && { enabled_by: user(held.autoMergeBy), merge_method: "merge" },
  head: { ref: held.head.branch, sha: held.head.sha, repo: repository(held.head.repo) },
  base: { ref: held.base, sha: held.repo.git.tip(held.base), repo: repository(held.repo) },
});

export const comment = (held: Comment) => ({ id: held.id, body: held.body, ...authored(held.author), ...times(held) });

export const lineComment = (held: Comment) => ({
  ...comment(held),
  in_reply_to_id: held.replyTo?.id,
  pull_request_review_id: held.reviewId,
  path: held.place?.path,
  line: held.place?.line,
  side: "RIGHT",
  subject_type: "line",
  commit_id: held.place?.sha,
  original_commit_id: held.place?.sha,
});

/** The API gives the state in capitals, and a delivery does not. */
export const review = (held: Review) => ({
  id: held.id,
  state: held.state,
  body: held.body || null,
  commit_id: held.sha,
  submitted_at: time(held.atMs),
  ...authored(held.author),
});

export function page<Item>(url: string, items: Item[]): Item[] {
  const query = new URL(url).searchParams;
  const size = Math.min(Number(query.get("per_page") ?? 30), 100);
  const number = Number(query.get("page") ?? 1);
  return items.slice((number - 1) * size, number * size);
}
