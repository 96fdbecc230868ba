import type { Account, Comment, Issue, Owner, Pull, Repo } from "../forge/types.ts";
import type { AzureState, Thread } from "./state.ts";

export const ORGANISATION = "fabrikam";
const VOTES = { approved: 10, changes_requested: -5, commented: 0 };
const TENANT = "7a000000-0000-4000-8000-000000000000";

export const guid = ({ id }: { id: number }) => `0a000000-0000-4000-8000-${String(id).padStart(12, "0")}`;
export const address = ({ login }: Account) => `${login}@example.test`;
export const date = (ms: number) => new Date(ms).toISOString();

export function descriptor(account: Account): string {
  const type = account.isBot
    ? "Microsoft.TeamFoundation.ServiceIdentity"
    : "Microsoft.IdentityModel.Claims.ClaimsIdentity";
  return `${type};${TENANT}\\${address(account)}`;
}

function subjectDescriptor(account: Account): string {
  return `${account.isBot ? "svc" : "aad"}.${Buffer.from(guid(account)).toString("base64url")}`;
}

export function identityRef(state: AzureState, account: Account) {
  const names = { displayName: state.displayName(account), uniqueName: address(account) };
  return { id: guid(account), ...names, descriptor: subjectDescriptor(account) };
}

/** How a work item's fields name a person in a delivery. */
function distinctName(state: AzureState, account: Account): string {
  return `${state.displayName(account)} <${address(account)}>`;
}

export function identity(state: AzureState, account: Account) {
  const text = ($value: string) => ({ $type: "System.String", $value });
  return {
    id: guid(account),
    descriptor: descriptor(account),
    subjectDescriptor: subjectDescriptor(account),
    providerDisplayName: state.displayName(account),
    // Azure leaves out what is false or zero.
    ...(!state.disabledAccounts.has(account) && { isActive: true }),
    properties: { Account: text(address(account)), Domain: text(TENANT), SchemaClassName: text("User") },
  };
}

export function project(owner: Owner) {
  return { id: guid(owner), name: owner.name, state: "wellFormed" };
}

export function repository(repo: Repo) {
  return {
    id: guid(repo),
    name: repo.name,
    project: { ...project(repo.owner), visibility: repo.isPrivate ? "private" : "public" },
    isDisabled: repo.isArchived ?? false,
  };
}

export function pullRequest(state: AzureState, pull: Pull) {
  const { repo, head, number } = pull;
  const isFork = head.repo !== repo;
  return {
    repository: repository(repo),
    pullRequestId: number,
    status: pull.state === "open" ? "active" : pull.isMerged ? "completed" : "abandoned",
    createdBy: identityRef(state, pull.author),
    creationDate: date(pull.createdAtMs),
    title: pull.title,
    ...(pull.body && { description: pull.body }),
    sourceRefName: isFork ? `refs/pull/${number}/source` : `refs/heads/${head.branch}`,
    targetRefName: `refs/heads/${pull.base}`,
    ...(isFork && { forkSource: { name: `refs/heads/${head.branch}`, repository: repository(head.repo) } }),
    isDraft: pull.isDraft,
    lastMergeSourceCommit: { commitId: head.sha },
    reviewers: pull.reviews.map((review) => ({ ...identityRef(state, review.author), vote: VOTES[review.state] })),
    ...(pull.autoMergeBy && { autoCompleteSetBy: identityRef(state, pull.autoMergeBy) }),
  };
}

export function iterations(state: AzureState, { history }: Pull) {
  return history
    .flatMap((happening) => ("sha" in happening && happening.sha ? [{ ...happening, sha: happening.sha }] : []))
    .map(({ actor, atMs, sha }, index) => ({
      id: index + 1,
      author: identityRef(state, actor),
      createdDate: date(atMs),
      sourceRefCommit: { commitId: sha },
      reason: "push",
    }));
}

/** An edit always leaves a later time, however soon it comes. */
export function threadComment(state: AzureState, pull: Pull, thread: Thread, comment: Comment) {
  const id = thread.comments.indexOf(comment) + 1;
  const changedAtMs = version(pull, comment) > 1 ? comment.updatedAtMs + 1 : comment.createdAtMs;
  const pullUrl = `https://azure.invalid/_apis/git/repositories/${guid(pull.repo)}/pullRequests/${pull.number}`;
  return {
    id,
    parentCommentId: id > 1 ? 1 : 0,
    author: identityRef(state, comment.author),
    ...(state.deletedComments.has(comment) ? { isDeleted: true } : { content: comment.body }),
    publishedDate: date(comment.createdAtMs),
    lastUpdatedDate: date(changedAtMs),
    lastContentUpdatedDate: date(changedAtMs),
    commentType: "text",
    _links: { threads: { href: `${pullUrl}/threads/${thread.id}` } },
  };
}

export function thread(state: AzureState, pull: Pull, found: Thread) {
  const place = found.comments[0]?.place;
  const position = { line: place?.line, offset: 1 };
  const iteration = iterations(state, pull).findLast(
    ({ sourceRefCommit }) => sourceRefCommit.commitId === place?.sha,
  )?.id;
  return {
    id: found.id,
    status: found.status,
    comments: found.comments.map((comment) => threadComment(state, pull, found, comment)),
    threadContext: place ? { filePath: `/${place.path}`, rightFileStart: position, rightFileEnd: position } : null,
    pullRequestThreadContext: place
      ? { iterationContext: { firstComparingIteration: iteration, secondComparingIteration: iteration } }
      : null,
    isDeleted: false,
  };
}

/** What Azure itself writes for each push. */
export function systemThreads(state: AzureState, pull: Pull) {
  return iterations(state, pull)
    .slice(1)
    .map(({ id, author, createdDate }) => {
      const dates = { publishedDate: createdDate, lastContentUpdatedDate: createdDate };
      const content = `The reference refs/heads/${pull.head.branch} was updated.`;
      return { id, comments: [{ id: 1, author, content, commentType: "system", ...dates }], threadContext: null };
    });
}

export function version({ history }: Issue | Pull, comment: Comment): number {
  return history.filter((happening) => "comment" in happening && happening.comment === comment).length || 1;
}

export function workItem(state: AzureState, issue: Issue, changedBy: Account, more: object = {}) {
  return {
    id: issue.number,
    rev: issue.history.length,
    fields: {
      "System.TeamProject": issue.repo.owner.name,
      "System.WorkItemType": "Task",
      "System.State": issue.state === "open" ? "To Do" : "Done",
      "System.CreatedBy": distinctName(state, issue.author),
      "System.ChangedBy": distinctName(state, changedBy),
      "System.ChangedDate": date(issue.updatedAtMs),
      "System.Title": issue.title,
      ...(issue.body && { "System.Description": state.htmlOf(issue.body) }),
      ...(issue.labels.length > 0 && { "System.Tags": issue.labels.join("; ") }),
      ...more,
    },
  };
}

export function workItemComment(state: AzureState, issue: Issue, comment: Comment) {
  return {
    workItemId: issue.number,
    id: comment.id,
    version: version(issue, comment),
    text: state.htmlOf(comment.body),
    format: "html",
    createdBy: identityRef(state, comment.author),
    createdDate: date(comment.createdAtMs),
    modifiedDate: date(comment.updatedAtMs),
  };
}
