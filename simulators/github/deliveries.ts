import { createHmac, randomUUID } from "node:crypto";
import type { Hook } from "../forge/hooks.ts";
import type { Comment, Happening, Pull, Topic } from "../forge/types.ts";
import type { Site } from "./access.ts";
import * as objects from "./objects.ts";

const SITE = "https://github.example.test";

type Payload = [event: string, body: object];

export function deliver({ model, apps }: Site, happening: Happening): void {
  const { repo } = happening.topic;
  const hooks = model.hooks.watching(repo);
  if (hooks.length === 0) return;
  const common = { repository: objects.repository(repo), sender: objects.user(happening.actor) };
  const payloads = payloadsOf(happening);
  for (const hook of hooks) {
    const app = apps.all.find((each) => each.hook === hook);
    const installation = app && apps.installationOn(app, repo);
    if (app && (!installation || installation.isSuspended)) continue;
    for (const [event, body] of payloads) {
      const json = JSON.stringify({ ...body, ...common, installation: installation && { id: installation.id } });
      model.hooks.send(hook, signed(hook, event, json));
    }
  }
}

export function deliverFailure({ model }: Site, { repo, head, number }: Pull): void {
  const check_suite = {
    id: model.nextId(),
    conclusion: "failure",
    head_sha: head.sha,
    head_branch: head.branch,
    updated_at: objects.time(model.now()),
    pull_requests: head.repo === repo ? [{ number }] : [],
  };
  const json = JSON.stringify({ action: "completed", check_suite, repository: objects.repository(repo) });
  for (const hook of model.hooks.watching(repo)) model.hooks.send(hook, signed(hook, "check_suite", json));
}

function signed({ secret, options }: Hook, event: string, json: string) {
  const id = randomUUID();
  const isForm = options.contentType === "form";
  const body = isForm ? String(new URLSearchParams({ payload: json })) : json;
  const signature = (hash: string) => `${hash}=${createHmac(hash, secret).update(body).digest("hex")}`;
  const headers = {
    "content-type": isForm ? "application/x-www-form-urlencoded" : "application/json",
    "x-github-event": event,
    "x-github-delivery": id,
    ...(secret && { "x-hub-signature": signature("sha1"), "x-hub-signature-256": signature("sha256") }),
  };
  return { id, event, body, headers: () => headers };
}

function payloadsOf(happening: Happening): Payload[] {
  const { topic } = happening;
  const about = topic.isPull
    ? { number: topic.number, pull_request: objects.pull(SITE, topic) }
    : { issue: objects.issue(SITE, topic) };
  const change = (action: string, more = {}): Payload => [
    topic.isPull ? "pull_request" : "issues",
    { action, ...about, ...more },
  ];
  const each = (action: string, labels: string[]) => labels.map((name) => change(action, { label: { name } }));
  const from = (body: string) => ({ changes: { body: { from: body } } });
  switch (happening.type) {
    case "opened":
      return [change("opened"), ...each("labeled", happening.labels)];
    case "labelled":
      return [...each("unlabeled", happening.removed), ...each("labeled", happening.added)];
    case "edited":
      return [change("edited", from(happening.before.body))];
    case "closed":
    case "reopened":
      return [change(happening.type)];
    case "pushed":
      return [change("synchronize", { before: happening.before, after: happening.sha })];
    case "commented":
      return [remark(topic, happening.comment, { action: "created" })];
    case "comment-edited":
      return [remark(topic, happening.comment, { action: "edited", ...from(happening.before) })];
    case "reviewed": {
      const review = {
        action: "submitted",
        review: objects.review(happening.review),
        pull_request: about.pull_request,
      };
      const remarks = happening.review.comments.map((comment) => remark(topic, comment, { action: "created" }));
      return [["pull_request_review", review], ...remarks];
    }
  }
}

function remark(topic: Topic, comment: Comment, how: object): Payload {
  if (!topic.isPull || !comment.place)
    return ["issue_comment", { ...how, issue: objects.issue(SITE, topic), comment: objects.comment(comment) }];
  const body = { ...how, comment: objects.lineComment(comment), pull_request: objects.pull(SITE, topic) };
  return ["pull_request_review_comment", body];
}
