import * as z from "zod";
import { type ForgeAct, type PullAction, REVIEW_STATES, type WebhookEvent, whole } from "../../domain/forge/event.ts";
import { checkWebhook } from "../../domain/forge/failed-check.ts";
import { parseJson } from "../../platform/http.ts";
import { type Api, id, identified, list, text, timeMs } from "../api.ts";
import type { Completed, ReceivedWebhook, Repository } from "../forge.ts";
import { closingOf, envelope, hasHubSignature, isAboutATopic, issue, subjectOf } from "../hub.ts";
import { checkHeard, ignored, mapResult, ok } from "../results.ts";
import { headOf, sides } from "./api.ts";
import { readPull } from "./pulls.ts";

const PULL_ACTIONS = new Map<string, PullAction>([
  ["opened", "opened"],
  ["reopened", "reopened"],
  ["synchronize", "pushed"],
]);
const isActedOn = z.object({ action: z.enum([...PULL_ACTIONS.keys(), "labeled", "closed", "created", "submitted"]) });

const written = z.object({ id, body: text, user: identified });
const payload = envelope.extend({
  issue: issue.extend({ pull_request: z.object({}).nullish() }).optional(),
  pull_request: issue.extend(sides.shape).optional(),
  label: z.object({ name: z.string() }).optional(),
  comment: written.extend({ created_at: timeMs, original_commit_id: z.string().optional() }).optional(),
  review: written.extend({ state: z.enum(REVIEW_STATES), submitted_at: timeMs, commit_id: z.string() }).optional(),
});
type Payload = z.output<typeof payload>;

const from = envelope.pick({ repository: true });
const suite = from.extend({
  check_suite: z.object({
    conclusion: text,
    head_sha: z.string(),
    head_branch: text,
    updated_at: timeMs,
    pull_requests: list(z.unknown()),
  }),
});
const status = from.extend({
  sha: z.string(),
  state: z.string(),
  updated_at: timeMs,
  branches: list(z.object({ name: z.string(), commit: z.object({ sha: z.string() }) })),
});

/** Null if it is about no check. A suite that ran for a fork names no pull request, whatever its branch is called. */
function receiveCheck(json: unknown): ReceivedWebhook | null {
  const ofSuite = suite.safeParse(json).data;
  if (ofSuite) {
    const { conclusion, head_sha: sha, head_branch: branch, updated_at, pull_requests } = ofSuite.check_suite;
    const hasFailed = ["failure", "timed_out"].includes(conclusion) && branch !== "" && pull_requests.length > 0;
    return checkHeard(hasFailed && checkWebhook(ofSuite.repository, { sha, branch }, "check_suite", updated_at));
  }
  const ofStatus = status.safeParse(json).data;
  if (!ofStatus) return null;
  const { repository, sha, state, updated_at, branches } = ofStatus;
  const tips = ["failure", "error"].includes(state) ? branches.filter(({ commit }) => commit.sha === sha) : [];
  return checkHeard(
    tips.map(({ name }) => checkWebhook(repository, { sha, branch: name }, "status", updated_at)).find(Boolean),
  );
}

/** The event header and the content type are not signed, so what happened is read from the body alone. */
export function receive(secret: string, headers: Headers, body: Uint8Array): ReceivedWebhook {
  if (!hasHubSignature(secret, headers, body)) return { kind: "forged" };

  const sent = new TextDecoder().decode(body);
  const json = parseJson(sent.startsWith("payload=") ? (new URLSearchParams(sent).get("payload") ?? "") : sent);
  if (!isAboutATopic.safeParse(json).success) return receiveCheck(json) ?? ignored("unknown-event");
  if (!isActedOn.safeParse(json).success) return ignored("not-an-act");
  const webhook = payload.safeParse(json).data;
  const about = webhook?.pull_request ?? webhook?.issue;
  if (!webhook || !about) return ignored("malformed");
  const closing = pullOf(webhook) ? null : closingOf(webhook.action, about);
  const act = closing ?? (about.state === "open" ? readAct(webhook, about.updated_at) : "not-an-act");
  if (typeof act === "string") return ignored(act);

  const { repository, sender, action } = webhook;
  const subject = subjectOf(about, pullOf(webhook));
  const words = { event: eventOf(webhook), action };
  return { kind: "event", event: { repository, actor: sender, subject, act, words } };
}

/** Reads the head that a comment on a pull request leaves out. */
export async function complete(api: Api, repo: Repository, webhook: WebhookEvent): Promise<Completed> {
  const { subject, act, words } = webhook;
  if (subject.pull !== "unread") return ok(whole(webhook));
  if (words.event !== "issue_comment" || act.type !== "comment") return ok("outdated");
  return mapResult(await readPull(api, repo, subject.number), (found) => {
    if (found.state !== "open") return null;
    const pull = headOf(found);
    // A commit's own dates are its author's to set. This one is GitHub's, in whole seconds, for the whole fork.
    const pushedAtMs = found.head.repo?.pushed_at ?? Number.POSITIVE_INFINITY;
    return pull.fromFork && pushedAtMs >= act.atMs ? "outdated" : whole({ ...webhook, subject: { ...subject, pull } });
  });
}

function readAct(webhook: Payload, atMs: number): ForgeAct | "malformed" | "not-an-act" {
  const { action, sender, label, comment, review, pull_request } = webhook;
  // The gate asks about the sender, so nobody else's words may pass under their name.
  const author = (comment ?? review)?.user ?? sender;
  if (author.id !== sender.id) return "not-an-act";
  switch (action) {
    case "labeled":
      return label ? { type: "labels", atMs, added: [label.name] } : "malformed";
    case "created": {
      if (!comment) return "malformed";
      // Comments on lines are numbered apart from the others.
      const id = pull_request ? `line-${comment.id}` : comment.id;
      return { type: "comment", id, body: comment.body, atMs: comment.created_at };
    }
    case "submitted":
      if (!review || !pull_request) return "malformed";
      return { type: "review", id: review.id, state: review.state, body: review.body, atMs: review.submitted_at };
    default: {
      const pullAction = pull_request && PULL_ACTIONS.get(action);
      return pullAction ? { type: "pull", action: pullAction, atMs } : "not-an-act";
    }
  }
}

/** A fork's head is withheld from a review or a line comment that was made on another commit. */
function pullOf({ issue, pull_request, comment, review }: Payload): WebhookEvent["subject"]["pull"] {
  if (!pull_request) return issue?.pull_request ? "unread" : null;
  const pull = headOf(pull_request);
  const seen = review?.commit_id ?? (comment ? comment.original_commit_id : pull.headSha);
  return pull.fromFork && seen !== pull.headSha ? "unread" : pull;
}

function eventOf({ pull_request, comment, review }: Payload): string {
  if (!pull_request) return comment ? "issue_comment" : "issues";
  if (review) return "pull_request_review";
  return comment ? "pull_request_review_comment" : "pull_request";
}
