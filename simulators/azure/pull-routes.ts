import * as z from "zod";
import type { Pull } from "../forge/types.ts";
import { type Call, collection, PULL, REPO, type Route, refuse } from "./call.ts";
import { guid, iterations, pullRequest, systemThreads, thread, threadComment } from "./resources.ts";

const branch = z
  .string()
  .startsWith("refs/heads/")
  .transform((ref) => ref.slice("refs/heads/".length));
const newPull = z.strictObject({
  sourceRefName: branch,
  targetRefName: branch,
  title: z.string().min(1).max(400),
  description: z.string().max(4000).optional(),
  isDraft: z.boolean().optional(),
});
const written = z.object({ content: z.string().min(1).max(150_000) });
const position = z.object({ line: z.int().positive(), offset: z.int().positive() });
const newThread = z.object({
  status: z.enum(["active", "fixed", "wontFix", "closed", "byDesign", "pending"]).default("active"),
  comments: z.tuple([written]),
  threadContext: z
    .object({ filePath: z.string().startsWith("/"), rightFileStart: position, rightFileEnd: position })
    .optional(),
  pullRequestThreadContext: z
    .object({ changeTrackingId: z.int(), iterationContext: z.object({ secondComparingIteration: z.int() }) })
    .optional(),
});

export const PULL_ROUTES: Route[] = [
  { method: "GET", path: `${REPO}/pullRequests`, handle: search },
  { method: "POST", path: `${REPO}/pullRequests`, status: 201, handle: open },
  { method: "GET", path: PULL, handle: (call) => pullRequest(call.state, call.pull()) },
  { method: "PATCH", path: PULL, handle: update },
  { method: "PUT", path: `${PULL}/reviewers/:reviewer`, handle: addReviewer },
  { method: "GET", path: `${PULL}/iterations`, handle: (call) => collection(iterations(call.state, call.pull())) },
  { method: "GET", path: `${PULL}/iterations/:iteration/changes`, handle: changes },
  { method: "GET", path: `${PULL}/statuses`, handle: statuses },
  { method: "GET", path: `${PULL}/threads`, handle: (call) => collection(threads(call, call.pull())) },
  { method: "POST", path: `${PULL}/threads`, handle: startThread },
  { method: "PATCH", path: `${PULL}/threads/:thread/comments/:comment`, handle: editComment },
  { method: "GET", path: ":project/_apis/policy/evaluations", preview: "-preview.1", handle: evaluations },
];

function search(call: Call) {
  const fits = (criterion: string, value: string) => (call.query.get(`searchCriteria.${criterion}`) ?? value) === value;
  const found = call
    .repo()
    .pulls.toReversed()
    .filter(({ head }) => fits("sourceRefName", `refs/heads/${head.branch}`))
    .map((pull) => pullRequest(call.state, pull))
    .filter(
      ({ status, targetRefName }) =>
        (fits("status", status) || fits("status", "all")) && fits("targetRefName", targetRefName),
    );
  return collection(found.slice(0, Number(call.query.get("$top") ?? 101)));
}

function open(call: Call) {
  const { sourceRefName: branch, targetRefName: base, description: body, title, isDraft } = call.body(newPull);
  const pull = call.state.model.openPull(call.caller, call.repo(), { branch, base, title, body, isDraft });
  if (pull === "no-branch") refuse(400, "TF401398: The source or the target branch does not exist.");
  if (pull === "already-open") refuse(409, "TF401179: An active pull request for these branches already exists.");
  return pullRequest(call.state, pull);
}

function update(call: Call) {
  const pull = call.pull();
  const wanted = call.body(newPull.pick({ title: true, description: true, isDraft: true }).partial());
  pull.isDraft = wanted.isDraft ?? pull.isDraft;
  call.state.model.edit(call.caller, pull, { title: wanted.title, body: wanted.description });
  return pullRequest(call.state, pull);
}

function addReviewer(call: Call) {
  const pull = call.pull();
  const { vote } = call.body(z.object({ vote: z.literal(0) }));
  const account = call.state.model.accounts.find((each) => guid(each) === call.names.reviewer);
  if (!account) refuse(400, "The reviewer is not a valid identity.");
  pull.reviewers = [...new Set([...(pull.reviewers ?? []), account])];
  return { id: guid(account), vote };
}

function changes(call: Call) {
  const pull = call.pull();
  const iteration = iterations(call.state, pull).find(({ id }) => String(id) === call.names.iteration);
  if (!iteration) refuse(404, "The pull request has no such iteration.");
  const all = changesAt(pull, iteration.sourceRefCommit.commitId);
  return { changeEntries: all.slice(0, Number(call.query.get("$top") ?? 100)) };
}

function changesAt({ repo, base }: Pull, sha: string) {
  const { files } = repo.git.diff(base, sha);
  return files.map(({ path }, index) => ({ changeTrackingId: index + 1, item: { path: `/${path}` } }));
}

function statuses(call: Call) {
  const all = call.state.pullStatuses.get(call.pull()) ?? [];
  return collection(all.map(({ name, ...status }, index) => ({ id: index + 1, ...status, context: { name } })));
}

function threads({ state }: Call, pull: Pull) {
  return [...systemThreads(state, pull), ...state.threads(pull).map((one) => thread(state, pull, one))];
}

function startThread(call: Call) {
  const { state, caller } = call;
  const pull = call.pull();
  const { status, comments, threadContext, pullRequestThreadContext } = call.body(newThread);
  const wanted = pullRequestThreadContext?.iterationContext.secondComparingIteration;
  const iteration = iterations(state, pull).findLast(({ id }) => id === (wanted ?? id));
  if (!iteration) refuse(400, "The pull request has no such iteration.");
  const place = threadContext && {
    path: threadContext.filePath.slice(1),
    line: threadContext.rightFileStart.line,
    sha: iteration.sourceRefCommit.commitId,
  };
  const change = place && changesAt(pull, place.sha).find(({ item }) => item.path === threadContext.filePath);
  if (pullRequestThreadContext && pullRequestThreadContext.changeTrackingId !== change?.changeTrackingId)
    refuse(400, "The change tracking id is not this file's.");
  const first = state.model.comment(caller, pull, comments[0].content, place);
  state.threadStatuses.set(first, status);
  return thread(state, pull, { id: first.id, status, comments: [first] });
}

function editComment(call: Call) {
  const { state, caller, names } = call;
  const pull = call.pull();
  const found = state.threads(pull).find(({ id }) => String(id) === names.thread);
  const comment = found?.comments[Number(names.comment) - 1];
  if (!found || !comment || state.deletedComments.has(comment)) refuse(404, "The comment was not found.");
  if (comment.author !== caller) refuse(403, "Only its author can edit a comment.");
  state.model.editComment(caller, pull, comment, call.body(written).content);
  return threadComment(state, pull, found, comment);
}

function evaluations(call: Call) {
  const prefix = `vstfs:///CodeReview/CodeReviewId/${guid(call.project())}/`;
  const [, runs = []] =
    [...call.state.builds].find(([{ number }]) => call.query.get("artifactId") === prefix + number) ?? [];
  const builds = runs.map(({ name, sha, errors }) => ({
    status: errors.length > 0 ? "rejected" : "approved",
    context: {
      lastMergeSourceCommitId: sha,
      buildDefinitionName: name,
      buildOutputPreview: errors.length > 0 ? { errors: errors.map((message) => ({ message })) } : null,
    },
  }));
  const reviewers = { status: "queued", context: null };
  return collection([reviewers, ...builds]);
}
