import * as z from "zod";
import { verifiedId } from "../../channels/http/signing.ts";
import type { ForgeAct, PullHead } from "../../domain/forge/event.ts";
import { checkWebhook } from "../../domain/forge/failed-check.ts";
import { isSameSecret } from "../../platform/crypto.ts";
import { jsonOf } from "../../platform/http.ts";
import { id, identified, list, text } from "../api.ts";
import type { ReceivedWebhook } from "../forge.ts";
import { checkHeard, ignored } from "../results.ts";
import { actor, type GitlabSettings, hookTimeMs, isFromFork, projects, proofOf } from "./api.ts";

const labels = list(z.object({ title: z.string() }).transform(({ title }) => title));
const topic = z.object({
  iid: z.int().positive(),
  title: z.string(),
  description: text,
  state: z.string(),
  labels: labels.default([]),
});
const head = projects
  .extend({ source_branch: z.string(), target_branch: z.string(), last_commit: z.object({ id: z.string() }) })
  .transform(
    (request): PullHead => ({
      headSha: request.last_commit.id,
      headRef: request.source_branch,
      baseRef: request.target_branch,
      fromFork: isFromFork(request),
    }),
  );
const issue = topic.transform((about) => ({ ...about, pull: null }));
const mergeRequest = z.intersection(
  topic,
  head.transform((pull) => ({ pull })),
);
type About = z.output<typeof issue | typeof mergeRequest>;

/** A test from the hook's settings page has no action. */
const change = z.object({ action: text, updated_at: hookTimeMs, oldrev: text });
const changed = (about: z.ZodType<About>) =>
  z
    .object({
      object_attributes: z.intersection(about, change),
      labels,
      changes: z.object({ labels: z.object({ previous: labels, current: labels }).optional() }).default({}),
    })
    .transform(({ object_attributes: attributes, labels, changes: { labels: diff } }) => {
      const added = diff?.current.filter((label) => !diff.previous.includes(label)) ?? [];
      const present = diff && attributes.action === "update" ? diff.current : labels;
      return {
        about: { ...attributes, labels: present },
        action: attributes.action,
        act: attributes.pull ? mergeRequestAct(attributes, added) : issueAct(attributes, present, added),
      };
    });

const note = z.object({
  id,
  note: z.string(),
  system: z.boolean(),
  // Versions that name no action send nothing for an edit.
  action: z.string().default("create"),
  created_at: hookTimeMs,
});
const noted = z
  .union([
    z.object({ object_attributes: note, merge_request: mergeRequest }),
    z.object({ object_attributes: note, issue }),
  ])
  .transform(({ object_attributes: { id, note, system, action, created_at }, ...parent }) => ({
    about: "issue" in parent ? parent.issue : parent.merge_request,
    action,
    act: action === "create" && !system ? ({ type: "comment", id, body: note, atMs: created_at } as const) : null,
  }));

const KINDS = {
  issue: changed(issue),
  work_item: changed(issue),
  merge_request: changed(mergeRequest),
  note: noted,
};
const kind = z.object({ object_kind: z.keyof(z.object(KINDS)) });
const isAboutSomethingElse = z.object({
  object_attributes: z.union([
    z.object({ noteable_type: z.string().regex(/^(?!Issue$|MergeRequest$)/) }),
    z.object({ type: z.literal("Epic") }),
  ]),
});
const origin = z.object({ user: actor, project: identified });

const pipeline = z
  .object({
    object_kind: z.literal("pipeline"),
    project: identified,
    object_attributes: z.object({
      status: z.string(),
      ref: z.string().min(1),
      sha: z.string(),
      created_at: hookTimeMs,
    }),
    merge_request: projects.extend({ source_branch: z.string().min(1) }).nullish(),
  })
  .transform(({ project, object_attributes: { status, ref, sha, created_at }, merge_request: request }) => {
    if (status !== "failed" || (request && isFromFork(request))) return null;
    // A merge request's pipeline may run on a commit of its own.
    const at = request ? { branch: request.source_branch } : { branch: ref, sha };
    return checkWebhook({ id: project.id, ownerId: null }, at, "pipeline", created_at);
  });

/** The event header is not signed, so what happened is read from the body alone. */
export function receive(settings: GitlabSettings, headers: Headers, body: Uint8Array): ReceivedWebhook {
  if (!isProved(settings, headers, body)) return { kind: "forged" };

  const json = jsonOf(body);
  const checked = pipeline.safeParse(json);
  if (checked.success) return checkHeard(checked.data);
  const event = kind.safeParse(json).data?.object_kind;
  if (!event || isAboutSomethingElse.safeParse(json).success) return ignored("unknown-event");
  const from = origin.safeParse(json).data;
  const what = KINDS[event].safeParse(json).data;
  if (!from || !what) return ignored("malformed");
  const { about, action, act } = what;
  if (!act || about.state !== (act.type === "closed" ? "closed" : "opened")) return ignored("not-an-act");

  const { iid: number, title, description, labels, pull } = about;
  return {
    kind: "event",
    event: {
      // A webhook names the project's group, but not by its id.
      repository: { id: from.project.id, ownerId: null },
      actor: from.user,
      subject: { number, title, body: description, labels, pull },
      act,
      words: { event, action },
    },
  };
}

function isProved(settings: GitlabSettings, headers: Headers, body: Uint8Array): boolean {
  const secret = settings.webhook_secret;
  if (proofOf(settings) === "signature") return verifiedId(secret, headers, body) !== null;
  return secret !== "" && isSameSecret(headers.get("x-gitlab-token") ?? "", secret);
}

type Change = z.output<typeof change>;

function issueAct({ action, updated_at }: Change, present: string[], added: string[]): ForgeAct | null {
  if (action === "close") return { type: "closed", atMs: updated_at };
  if (action === "open") return labelling(present, updated_at);
  return action === "update" ? labelling(added, updated_at) : null;
}

function mergeRequestAct({ action, oldrev, updated_at }: Change, added: string[]): ForgeAct | null {
  switch (action) {
    case "open":
      return { type: "pull", action: "opened", atMs: updated_at };
    case "reopen":
      return { type: "pull", action: "reopened", atMs: updated_at };
    case "update":
      return oldrev ? { type: "pull", action: "pushed", atMs: updated_at } : labelling(added, updated_at);
    // Each is one person's approval. The second is the last that the project's rules require.
    case "approval":
    case "approved":
      return { type: "review", id: null, state: "approved", body: "", atMs: updated_at };
    default:
      return null;
  }
}

function labelling(added: string[], atMs: number): ForgeAct | null {
  return added.length > 0 ? { type: "labels", atMs, added } : null;
}
