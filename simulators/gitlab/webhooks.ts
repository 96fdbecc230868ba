import { createHmac, randomUUID } from "node:crypto";
import type { Delivery, Hook } from "../forge/hooks.ts";
import type { ForgeModel } from "../forge/model.ts";
import type { Comment, Happening, Pull, Topic } from "../forge/types.ts";
import { iso, projectView, topicView, userView } from "./views.ts";

const EVENTS = { issue: "Issue Hook", merge_request: "Merge Request Hook", note: "Note Hook" };

type Payload = { object_kind: keyof typeof EVENTS } & Record<string, unknown>;

export function deliver(model: ForgeModel, happening: Happening): void {
  const { repo } = happening.topic;
  // A group's hook also hears of its subgroups.
  const above = model.owners.filter(({ name }) => repo.owner.name.startsWith(`${name}/`));
  const hooks = [...model.hooks.watching(repo), ...above.flatMap((group) => model.hooks.on(group))];
  for (const payload of payloadsOf(happening)) {
    const origin = { event_type: payload.object_kind, user: userView(happening.actor), project: projectView(repo) };
    const body = JSON.stringify({ ...payload, ...origin });
    for (const hook of hooks) model.hooks.send(hook, deliveryOf(hook, EVENTS[payload.object_kind], body));
  }
}

export function deliverFailure(model: ForgeModel, pull: Pull): void {
  const { repo, head } = pull;
  const body = JSON.stringify({
    object_kind: "pipeline",
    object_attributes: {
      id: model.nextId(),
      status: "failed",
      ref: head.branch,
      sha: head.sha,
      created_at: iso(model.now()),
    },
    merge_request: topicView(pull),
    project: projectView(repo),
  });
  for (const hook of model.hooks.watching(repo)) model.hooks.send(hook, deliveryOf(hook, "Pipeline Hook", body));
}

/** A hook's secret is a signing token if it looks like one. `options.token` is a secret token beside it. */
function deliveryOf({ secret, options }: Hook, event: string, body: string): Delivery {
  const id = randomUUID();
  const key = secret.startsWith("whsec_") ? Buffer.from(secret.slice("whsec_".length), "base64") : null;
  const token = key ? options.token : secret;
  const headers = () => {
    const timestamp = String(Math.floor(Date.now() / 1000));
    const signature = key && createHmac("sha256", key).update(`${id}.${timestamp}.${body}`).digest("base64");
    return {
      "Content-Type": "application/json",
      "X-Gitlab-Event": event,
      "X-Gitlab-Webhook-UUID": randomUUID(),
      "Idempotency-Key": id,
      "webhook-id": id,
      "webhook-timestamp": timestamp,
      ...(signature ? { "webhook-signature": `v1,${signature}` } : {}),
      ...(token ? { "X-Gitlab-Token": String(token) } : {}),
    };
  };
  return { id, event, body, headers };
}

function payloadsOf(happening: Happening): Payload[] {
  const { topic } = happening;
  switch (happening.type) {
    case "opened":
      return [changed(topic, { action: "open" })];
    case "closed":
      return [changed(topic, { action: "close" })];
    case "reopened":
      return [changed(topic, { action: "reopen" })];
    case "pushed":
      return [changed(topic, { action: "update", oldrev: happening.before })];
    case "labelled": {
      const labels = { previous: titled(happening.before), current: titled(topic.labels) };
      return [changed(topic, { action: "update" }, { labels })];
    }
    case "edited": {
      const description = { previous: happening.before.body, current: topic.body };
      return [changed(topic, { action: "update" }, { description })];
    }
    case "commented":
      return [noted(topic, happening.comment, "create")];
    case "comment-edited":
      return [noted(topic, happening.comment, "update")];
    case "reviewed": {
      const { comments, state } = happening.review;
      const notes = comments.map((comment) => noted(topic, comment, "create"));
      return state === "approved" ? [...notes, changed(topic, { action: "approved" })] : notes;
    }
  }
}

function changed(topic: Topic, what: object, changes = {}): Payload {
  return {
    object_kind: topic.isPull ? "merge_request" : "issue",
    object_attributes: { ...attributesOf(topic), ...what },
    labels: titled(topic.labels),
    changes,
  };
}

function noted(topic: Topic, { id, body, author, place, createdAtMs }: Comment, action: string): Payload {
  const on = { noteable_type: topic.isPull ? "MergeRequest" : "Issue", noteable_id: topic.id };
  const note = { id, note: body, author_id: author.id, system: false, type: place && "DiffNote" };
  return {
    object_kind: "note",
    object_attributes: { ...note, ...on, created_at: inSeconds(createdAtMs), action },
    [topic.isPull ? "merge_request" : "issue"]: attributesOf(topic),
  };
}

function attributesOf(topic: Topic) {
  return {
    ...topicView(topic),
    ...(topic.isPull && { last_commit: { id: topic.head.sha } }),
    author_id: topic.author.id,
    labels: titled(topic.labels),
    created_at: inSeconds(topic.createdAtMs),
    updated_at: inSeconds(topic.updatedAtMs),
  };
}

function titled(labels: string[]) {
  return labels.map((title) => ({ title, type: "ProjectLabel" }));
}

function inSeconds(ms: number): string {
  return iso(ms).replace(/T(.{8}).*/, " $1 UTC");
}
