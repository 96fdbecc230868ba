import { type Context, Hono } from "hono";
import * as z from "zod";
import type { Pull, Topic, Verdict } from "../forge/types.ts";
import { enter, type Site } from "./access.ts";
import type { Level } from "./apps.ts";
import { bodyOf, found, invalid, refuse } from "./errors.ts";
import * as objects from "./objects.ts";

const VERDICTS = { APPROVE: "approved", REQUEST_CHANGES: "changes_requested", COMMENT: "commented" } as const;

const prose = z.string().max(65_536);
const newComment = z.object({ body: prose.min(1) });
const newPull = z.object({
  title: z.string().min(1).max(256),
  head: z.string(),
  base: z.string(),
  body: prose.optional(),
  draft: z.boolean().optional(),
});
const newReview = z.object({
  event: z.enum(["APPROVE", "REQUEST_CHANGES", "COMMENT"]),
  commit_id: z.string().optional(),
  body: prose.optional(),
  comments: z.array(z.object({ path: z.string(), line: z.int().positive(), body: prose })).default([]),
});
const threadsQuery = z.object({
  query: z.string().regex(/reviewThreads\(first: 100\b/),
  variables: z.object({ owner: z.string(), name: z.string(), number: z.int(), after: z.string().nullish() }),
});

const permissionFor = ({ isPull }: Topic) => (isPull ? "pull_requests" : "issues");
const shown = (c: Context, pull: Pull) => objects.pull(new URL(c.req.url).origin, pull);

/** Anyone who can read a repository may comment on it and review it. */
function topicOf(site: Site, c: Context, level: Level) {
  const { repo, needs } = enter(site, c);
  const topic = found([...repo.issues, ...repo.pulls].find(({ number }) => String(number) === c.req.param("number")));
  return { topic, account: needs(permissionFor(topic), level, "read") };
}

function pullOf(site: Site, c: Context, level: Level) {
  const { topic, account } = topicOf(site, c, level);
  return { pull: topic.isPull ? topic : refuse(404, "Not Found"), account };
}

export function commentRoutes(site: Site): Hono {
  const { model } = site;
  return new Hono()
    .get("/issues/:number/comments", (c) => {
      const sinceMs = Date.parse(c.req.query("since") ?? objects.time(0));
      const { comments } = topicOf(site, c, "read").topic;
      const recent = comments.filter(({ place, updatedAtMs }) => !place && updatedAtMs >= sinceMs);
      return c.json(objects.page(c.req.url, recent).map(objects.comment));
    })
    .post("/issues/:number/comments", async (c) => {
      const { topic, account } = topicOf(site, c, "write");
      const { body } = await bodyOf(c.req.raw, newComment);
      return c.json(objects.comment(model.comment(account, topic, body)), 201);
    })
    .patch("/issues/comments/:id", async (c) => {
      const { repo, needs } = enter(site, c);
      const { topic, comment } = found(model.findComment(repo, Number(c.req.param("id"))));
      const account = needs(permissionFor(topic), "write");
      model.editComment(account, topic, comment, (await bodyOf(c.req.raw, newComment)).body);
      return c.json(objects.comment(comment));
    });
}

export function pullRoutes(site: Site): Hono {
  const { model } = site;
  return new Hono()
    .get("/pulls", (c) => {
      const { repo, needs } = enter(site, c);
      needs("pull_requests", "read");
      const { state = "open", head = "" } = c.req.query();
      // A head with no owner in front is ignored.
      const isFrom = ({ repo, branch }: Pull["head"]) => !head.includes(":") || head === `${repo.owner.name}:${branch}`;
      const pulls = repo.pulls.filter((pull) => [pull.state, "all"].includes(state) && isFrom(pull.head));
      return c.json(objects.page(c.req.url, pulls.toReversed()).map((pull) => shown(c, pull)));
    })
    .post("/pulls", async (c) => {
      const { repo, needs } = enter(site, c);
      needs("contents", "read");
      const account = needs("pull_requests", "write");
      const { head, draft, ...wanted } = await bodyOf(c.req.raw, newPull);
      if (draft && !site.hasDrafts) invalid("Draft pull requests are not supported in this repository.");
      const pull = model.openPull(account, repo, { ...wanted, branch: head, isDraft: draft });
      if (pull === "no-branch") invalid("The head or the base is invalid.");
      if (pull === "already-open") invalid(`A pull request already exists for ${head}.`);
      return c.json(shown(c, pull), 201);
    })
    .get("/pulls/:number", (c) => c.json(shown(c, pullOf(site, c, "read").pull)))
    .patch("/pulls/:number", async (c) => {
      const { pull, account } = pullOf(site, c, "write");
      model.edit(account, pull, await bodyOf(c.req.raw, newPull.pick({ title: true, body: true }).partial()));
      return c.json(shown(c, pull));
    })
    .post("/pulls/:number/requested_reviewers", async (c) => {
      const { pull } = pullOf(site, c, "write");
      const { reviewers } = await bodyOf(c.req.raw, z.object({ reviewers: z.array(z.string()) }));
      const asked = reviewers.map((login) => found(model.account(login)));
      if (asked.includes(pull.author)) invalid("Review cannot be requested from pull request author.");
      pull.reviewers = [...new Set([...(pull.reviewers ?? []), ...asked])];
      return c.json(shown(c, pull), 201);
    })
    .get("/pulls/:number/comments", (c) => {
      const onLines = pullOf(site, c, "read").pull.comments.filter(({ place }) => place);
      return c.json(objects.page(c.req.url, onLines).map(objects.lineComment));
    })
    .get("/pulls/:number/reviews", (c) => {
      const reviews = objects.page(c.req.url, pullOf(site, c, "read").pull.reviews);
      return c.json(reviews.map((review) => ({ ...objects.review(review), state: review.state.toUpperCase() })));
    })
    .post("/pulls/:number/reviews", async (c) => {
      const { pull, account } = pullOf(site, c, "write");
      const { event, commit_id: sha = pull.head.sha, body, comments } = await bodyOf(c.req.raw, newReview);
      for (const { path, line } of comments)
        if (line > (pull.repo.git.read(sha, path)?.toString().trimEnd().split("\n").length ?? 0))
          invalid("Line could not be resolved");
      const state: Verdict = VERDICTS[event];
      const review = model.review(account, pull, { state, body, sha, comments });
      return c.json({ ...objects.review(review), state: state.toUpperCase() });
    });
}

const draftMutation = z.object({
  query: z.string().regex(/^mutation.*\b(convertPullRequestToDraft|markPullRequestReadyForReview)\(/),
  variables: z.object({ id: z.string() }),
});

function changeDraft(site: Site, c: Context, { query, variables }: z.output<typeof draftMutation>) {
  const pull = found(site.model.repos.flatMap(({ pulls }) => pulls).find(({ id }) => `PR_${id}` === variables.id));
  const { needs } = enter(site, c, `${pull.repo.owner.name}/${pull.repo.name}`);
  needs("pull_requests", "write");
  needs("contents", "write");
  if (!site.hasDrafts) return { data: null, errors: [{ type: "UNPROCESSABLE", message: "Drafts are not supported." }] };
  pull.isDraft = query.includes("ToDraft");
  return { data: {} };
}

/** Answers a change of draft state, and a query for review threads, of which each line comment here is one. */
export function graphRoutes(site: Site): Hono {
  return new Hono().post("/graphql", async (c) => {
    const change = draftMutation.safeParse(await c.req.raw.clone().json()).data;
    if (change) return c.json(changeDraft(site, c, change));
    const { owner, name, number, after } = (await bodyOf(c.req.raw, threadsQuery)).variables;
    const { repo, needs } = enter(site, c, `${owner}/${name}`);
    needs("pull_requests", "read");
    const all = found(repo.pulls.find((pull) => pull.number === number)).comments.filter(({ place }) => place);
    const end = Number(after ?? 0) + 100;
    const nodes = all
      .slice(end - 100, end)
      .map(({ id, isResolved }) => ({ isResolved, comments: { nodes: [{ fullDatabaseId: String(id) }] } }));
    const reviewThreads = { nodes, pageInfo: { hasNextPage: end < all.length, endCursor: String(end) } };
    return c.json({ data: { repository: { pullRequest: { reviewThreads } } } });
  });
}
