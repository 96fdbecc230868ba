import * as z from "zod";
import type { ForgeAct, PullAction, ReviewState, Subject } from "../../domain/forge/event.ts";
import { checkWebhook } from "../../domain/forge/failed-check.ts";
import { jsonOf } from "../../platform/http.ts";
import { id, text, timeMs } from "../api.ts";
import type { ReceivedWebhook } from "../forge.ts";
import { closingOf, envelope, hasHubSignature, isAboutATopic, issue, subjectOf } from "../hub.ts";
import { checkHeard, ignored } from "../results.ts";
import { isFromFork, sides } from "./api.ts";

const REVIEWS = new Map<string, ReviewState>([
  ["pull_request_review_approved", "approved"],
  ["pull_request_review_rejected", "changes_requested"],
  ["pull_request_review_comment", "commented"],
]);
const PULL_ACTIONS = new Map<string, PullAction>([
  ["opened", "opened"],
  ["reopened", "reopened"],
  ["synchronized", "pushed"],
]);

const payload = envelope.extend({
  issue: issue.nullish(),
  is_pull: z.boolean().optional(),
  pull_request: issue.extend(sides.shape).nullish(),
  comment: z.object({ id, body: text }).nullish(),
  review: z.object({ type: z.string(), content: text }).nullish(),
});
type Payload = z.output<typeof payload>;

const { repository } = envelope.shape;
/** Gitea tells of every commit status, and Forgejo of the runs of its Actions. */
const check = z.union([
  z
    .object({ repository, sha: z.string().min(1), state: z.string(), created_at: timeMs })
    .transform(({ repository, sha, state, created_at }) => {
      return ["failure", "error"].includes(state) && checkWebhook(repository, { sha }, "status", created_at);
    }),
  z
    .object({
      action: z.string(),
      run: z.object({
        repository,
        commit_sha: z.string().min(1),
        updated: timeMs,
        is_fork_pull_request: z.boolean().optional(),
      }),
    })
    .transform(({ action, run }) => {
      const hasFailed = action === "failure" && !run.is_fork_pull_request;
      return hasFailed && checkWebhook(run.repository, { sha: run.commit_sha }, "action_run_failure", run.updated);
    }),
]);

/** The event headers are not signed, so what happened is read from the body alone. */
export function receive(secret: string, headers: Headers, body: Uint8Array): ReceivedWebhook {
  // A form hook signs something other than the bytes it sends, so it could never pass the check below.
  if (/^application\/x-www-form-urlencoded/i.test(headers.get("content-type") ?? ""))
    return { kind: "misconfigured", problem: "Set the webhook's POST content type to application/json." };
  if (!hasHubSignature(secret, headers, body)) return { kind: "forged" };

  const json = jsonOf(body);
  if (!isAboutATopic.safeParse(json).success) {
    const checked = check.safeParse(json);
    return checked.success ? checkHeard(checked.data) : ignored("unknown-event");
  }
  const webhook = payload.safeParse(json).data;
  const about = webhook?.pull_request ?? webhook?.issue;
  if (!webhook || !about) return ignored("malformed");
  const closing = webhook.pull_request || webhook.is_pull ? null : closingOf(webhook.action, about);
  const act = closing ?? (about.state === "open" && readAct(webhook, about.updated_at));
  if (!act) return ignored("not-an-act");
  if (webhook.is_pull && !webhook.pull_request)
    return { kind: "misconfigured", problem: "Upgrade the forge: its comments do not name a pull request's head." };

  const subject = subjectOf(about, readPull(webhook));
  const event = webhook.comment ? "issue_comment" : webhook.pull_request ? "pull_request" : "issues";
  const words = { event, action: webhook.action };
  return { kind: "event", event: { repository: webhook.repository, actor: webhook.sender, subject, act, words } };
}

function readAct({ action, comment, review, pull_request }: Payload, atMs: number): ForgeAct | null {
  if (comment) return action === "created" ? { type: "comment", ...comment, atMs } : null;
  const state = review && pull_request && action === "reviewed" && REVIEWS.get(review.type);
  if (state) return { type: "review", id: null, state, body: review.content, atMs };
  if (action === "label_updated") return { type: "labels", atMs, added: null };
  const pullAction = pull_request && PULL_ACTIONS.get(action);
  return pullAction ? { type: "pull", action: pullAction, atMs } : null;
}

function readPull({ pull_request: pull }: Payload): Subject["pull"] {
  if (!pull) return null;
  return { headSha: pull.head.sha, headRef: pull.head.ref, baseRef: pull.base.ref, fromFork: isFromFork(pull) };
}
