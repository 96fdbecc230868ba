// Reads Azure's webhooks, and asks for what they leave out.

import { Buffer } from "node:buffer";
import * as z from "zod";
import { type ForgeAct, type ForgeEvent, type WebhookEvent, whole } from "../../domain/forge/event.ts";
import { checkWebhook } from "../../domain/forge/failed-check.ts";
import { MINUTE_MS } from "../../domain/util/limits.ts";
import { isSameSecret } from "../../platform/crypto.ts";
import { jsonOf } from "../../platform/http.ts";
import { type Api, id, text, timeMs } from "../api.ts";
import type { Completed, ReceivedWebhook, Repository } from "../forge.ts";
import { checkHeard, ignored, mapResult, ok } from "../results.ts";
import { type AzureSettings, actorOf, branchOf, identified, identityRef } from "./api.ts";
import { fromHtml } from "./html.ts";
import { actorAt, nobody } from "./identities.ts";
import {
  commentId,
  commit,
  type Iteration,
  isFromFork,
  isWritten,
  iterations,
  pullSides,
  threadComment,
} from "./pulls.ts";

/** The last states of the built-in processes. A webhook does not say what a custom state means. */
const CLOSED_STATES = ["Closed", "Done", "Completed", "Removed"];
const MAX_NAME_LENGTH = 1024;

const PUSH_WORDS = " updated the source branch of pull request ";
/** How long Azure may take to raise the event for a push. */
const PUSH_LAG_MS = 5 * MINUTE_MS;

const tags = text.transform((joined) => joined.split(";").flatMap((tag) => tag.trim() || []));
const named = z.union([identityRef, z.string().max(MAX_NAME_LENGTH)]);
const workItemText = z.object({
  "System.Title": z.string(),
  "System.Description": text,
  "Microsoft.VSTS.TCM.ReproSteps": text,
  "Microsoft.VSTS.Common.AcceptanceCriteria": text,
  "System.History": text,
});
export const richItem = z.object({
  multilineFieldsFormat: z.record(z.string(), text).nullish(),
  fields: workItemText,
});
type RichItem = z.output<typeof richItem>;
const workItem = richItem.extend({
  id: z.int().positive(),
  rev: z.int(),
  commentVersionRef: z.object({ commentId: id, version: z.int() }).nullish(),
  fields: workItemText.extend({
    "System.State": z.string(),
    "System.Tags": tags,
    "System.ChangedBy": named,
    "System.ChangedDate": timeMs,
  }),
});
type WorkItem = z.output<typeof workItem>;
const workItemUpdate = z.object({
  revision: workItem,
  revisedBy: identityRef.nullish(),
  fields: z
    .object({
      "System.Tags": z.object({ oldValue: tags, newValue: tags }).optional(),
      "System.State": z.object({ oldValue: text, newValue: text }).optional(),
    })
    .nullish(),
});

const pullRequest = pullSides.extend({
  repository: identified.extend({ project: identified }),
  status: z.string(),
  title: z.string(),
  description: text,
  createdBy: identityRef,
  lastMergeSourceCommit: commit,
});
type Pull = z.output<typeof pullRequest>;
const threadOfLink = z
  .string()
  .transform((href) => /\/threads\/(\d+)$/.exec(href)?.[1])
  .pipe(z.string());
const pullComment = z.object({
  pullRequest,
  comment: threadComment.extend({ _links: z.object({ threads: z.object({ href: threadOfLink }) }) }),
});

/** A build of a repository elsewhere has no GUID. */
const build = z.object({
  result: text,
  sourceBranch: text,
  sourceVersion: text,
  repository: identified.nullable().catch(null),
});

const envelope = z.object({
  eventType: z.string(),
  createdDate: timeMs,
  message: z.object({ text }).nullish(),
  resourceContainers: z.object({ project: identified }),
  resource: z.unknown(),
});
type Envelope = z.output<typeof envelope>;

const READERS = new Map([
  ["workitem.created", reader(workItem, (item, sent) => tagged(item, sent, item.fields["System.Tags"]))],
  ["workitem.updated", reader(workItemUpdate, workItemUpdated)],
  ["workitem.commented", reader(workItem, workItemCommented)],
  ["build.complete", reader(build, buildCompleted)],
  ["git.pullrequest.created", reader(pullRequest, pullCreated)],
  ["git.pullrequest.updated", reader(pullRequest, pullUpdated)],
  ["ms.vss-code.git-pullrequest-comment-event", reader(pullComment, pullCommented)],
]);
const typed = envelope.pick({ eventType: true });

/** What a webhook without an actor holds to find one by. */
interface Clues {
  address?: string;
  update?: { summary: string; atMs: number };
}

function reader<Resource>(
  shape: z.ZodType<Resource>,
  read: (resource: Resource, sent: Envelope) => ReceivedWebhook,
): (json: unknown) => ReceivedWebhook {
  return (json) => {
    const sent = envelope.safeParse(json).data;
    const resource = shape.safeParse(sent?.resource).data;
    return sent && resource ? read(resource, sent) : ignored("malformed");
  };
}

export function receive(settings: AzureSettings, headers: Headers, body: Uint8Array): ReceivedWebhook {
  if (!isSameSecret(presentedSecret(settings, headers), settings.webhook_secret)) return { kind: "forged" };
  const json = jsonOf(body);
  return READERS.get(typed.safeParse(json).data?.eventType ?? "")?.(json) ?? ignored("unknown-event");
}

/** Only the configured place is looked at, so the sender has no choice of proof. */
function presentedSecret({ webhook_header }: AzureSettings, headers: Headers): string {
  if (webhook_header) return headers.get(webhook_header) ?? "";
  const [, encoded = ""] = /^Basic (\S+)$/i.exec(headers.get("authorization") ?? "") ?? [];
  const [, ...password] = Buffer.from(encoded, "base64").toString().split(":");
  return password.join(":");
}

function workItemUpdated(
  { revision, revisedBy, fields }: z.output<typeof workItemUpdate>,
  sent: Envelope,
): ReceivedWebhook {
  const { oldValue = [], newValue = [] } = fields?.["System.Tags"] ?? {};
  // To Azure, two spellings that differ only in case are one tag.
  const before = new Set(oldValue.map((tag) => tag.toLowerCase()));
  const added = newValue.filter((tag) => !before.has(tag.toLowerCase()));
  const changedBy = revisedBy ?? revision.fields["System.ChangedBy"];
  const after = { ...revision.fields, "System.Tags": newValue, "System.ChangedBy": changedBy };
  const item = { ...revision, fields: after };
  const state = fields?.["System.State"];
  return state && CLOSED_STATES.includes(state.newValue) && !CLOSED_STATES.includes(state.oldValue)
    ? onWorkItem(item, sent, { type: "closed", atMs: after["System.ChangedDate"] })
    : tagged(item, sent, added);
}

function tagged(item: WorkItem, sent: Envelope, added: string[]): ReceivedWebhook {
  if (added.length === 0) return ignored("not-an-act");
  return onWorkItem(item, sent, { type: "labels", added, atMs: item.fields["System.ChangedDate"] });
}

function workItemCommented(item: WorkItem, sent: Envelope): ReceivedWebhook {
  const { rev, fields, commentVersionRef } = item;
  // A server too old to number comments cannot edit them either.
  const { commentId, version } = commentVersionRef ?? { commentId: `revision-${rev}`, version: 1 };
  const body = textOf(item, "System.History");
  if (version !== 1 || body === "") return ignored("not-an-act");
  return onWorkItem(item, sent, { type: "comment", id: commentId, body, atMs: fields["System.ChangedDate"] });
}

function onWorkItem(item: WorkItem, sent: Envelope, act: ForgeAct): ReceivedWebhook {
  const { id: number, fields } = item;
  if (CLOSED_STATES.includes(fields["System.State"]) !== (act.type === "closed")) return ignored("not-an-act");
  const event: WebhookEvent = {
    repository: { id: null, ownerId: sent.resourceContainers.project.id },
    ...whoIs(fields["System.ChangedBy"]),
    subject: {
      number,
      title: fields["System.Title"],
      body: descriptionOf(item),
      labels: fields["System.Tags"],
      pull: null,
    },
    act,
    words: wordsOf(sent),
  };
  return { kind: "event", event };
}

/** People choose the name in `Name <address>`, so the address is what stands at the very end. */
function whoIs(who: z.output<typeof named>): Pick<WebhookEvent, "actor"> & { clues?: Clues } {
  if (typeof who !== "string") return { actor: actorOf(who) };
  const [, address] = / <([^<>]+)>$/.exec(who) ?? [];
  return address ? { actor: null, clues: { address } } : { actor: nobody(who) };
}

type RichField = Extract<
  keyof WorkItem["fields"],
  `${string}.${"History" | "Description" | "ReproSteps" | "AcceptanceCriteria"}`
>;

/** In a field that is kept as Markdown, brackets such as those of `List<string>` are no tags. */
function textOf({ fields, multilineFieldsFormat }: RichItem, field: RichField): string {
  const isMarkdown = multilineFieldsFormat?.[field]?.toLowerCase() === "markdown";
  return fromHtml(isMarkdown ? fields[field].replaceAll("<", "&lt;") : fields[field]);
}

/** A bug has steps where other work items have a description. */
export function descriptionOf(item: RichItem): string {
  const section = (heading: string, field: RichField) =>
    item.fields[field] && `## ${heading}\n\n${textOf(item, field)}`;
  return [
    textOf(item, "System.Description"),
    section("Repro steps", "Microsoft.VSTS.TCM.ReproSteps"),
    section("Acceptance criteria", "Microsoft.VSTS.Common.AcceptanceCriteria"),
  ]
    .filter(Boolean)
    .join("\n\n");
}

/** A pull request's build runs on a merge commit, under a ref with its number. */
function buildCompleted(
  { result, sourceBranch, sourceVersion, repository }: z.output<typeof build>,
  sent: Envelope,
): ReceivedWebhook {
  if (result !== "failed" || !repository || sourceBranch === "") return ignored("not-an-act");
  const number = Number(/^refs\/pull\/(\d+)\/merge$/.exec(sourceBranch)?.[1]);
  const at = number ? { number } : { branch: branchOf(sourceBranch), sha: sourceVersion };
  const place = { id: repository.id, ownerId: sent.resourceContainers.project.id };
  return checkHeard(checkWebhook(place, at, sent.eventType, sent.createdDate));
}

function pullCreated(pull: Pull, sent: Envelope): ReceivedWebhook {
  return onPull(pull, sent, {
    actor: actorOf(pull.createdBy),
    act: { type: "pull", action: "opened", atMs: sent.createdDate },
  });
}

/** A vote, a new title and a push all send this same resource. Only the message tells them apart. */
function pullUpdated(pull: Pull, sent: Envelope): ReceivedWebhook {
  const summary = sent.message?.text.slice(0, MAX_NAME_LENGTH);
  if (!summary) return { kind: "misconfigured", problem: 'Set the subscription\'s "Messages to send" to All.' };
  if (!summary.includes(PUSH_WORDS)) return ignored("not-an-act");
  const clues: Clues = { update: { summary, atMs: sent.createdDate } };
  return onPull(pull, sent, { actor: null, act: { type: "pull", action: "pushed", atMs: sent.createdDate }, clues });
}

function pullCommented({ pullRequest: pull, comment }: z.output<typeof pullComment>, sent: Envelope): ReceivedWebhook {
  const { author, content: body, publishedDate: atMs, lastUpdatedDate, lastContentUpdatedDate, _links } = comment;
  if (!isWritten(comment) || (lastContentUpdatedDate ?? lastUpdatedDate) !== atMs) return ignored("not-an-act");
  const id = commentId(_links.threads.href, comment.id);
  return onPull(pull, sent, { actor: actorOf(author), act: { type: "comment", id, body, atMs } });
}

function onPull(pull: Pull, sent: Envelope, deed: Pick<WebhookEvent, "actor" | "act" | "clues">): ReceivedWebhook {
  if (pull.status !== "active") return ignored("not-an-act");
  const head = {
    headSha: pull.lastMergeSourceCommit,
    headRef: branchOf(pull.forkSource?.name ?? pull.sourceRefName),
    baseRef: branchOf(pull.targetRefName),
    fromFork: isFromFork(pull),
  };
  const event: WebhookEvent = {
    repository: { id: pull.repository.id, ownerId: pull.repository.project.id },
    subject: { number: pull.pullRequestId, title: pull.title, body: pull.description, labels: [], pull: head },
    words: wordsOf(sent),
    ...deed,
  };
  return { kind: "event", event };
}

function wordsOf({ eventType }: Envelope): WebhookEvent["words"] {
  return { event: eventType, action: /\.(created|updated)$/.exec(eventType)?.[1] ?? "commented" };
}

export async function complete(api: Api, directory: Api, repo: Repository, webhook: WebhookEvent): Promise<Completed> {
  const { act, subject } = webhook;
  const { address, update }: Clues = webhook.clues ?? {};
  if (address) return mapResult(await actorAt(directory, address), (actor) => whole({ ...webhook, actor }));
  if (update) return mapResult(await iterations(api, repo, subject.number), (all) => pushed(webhook, update, all));

  const event = whole(webhook);
  const pull = event?.subject.pull;
  if (!pull?.fromFork || act.type !== "comment") return ok(event);
  // A webhook shows the pull request as it was when sent, and a stranger may have pushed since the comment.
  return mapResult(await iterations(api, repo, subject.number), (all) =>
    all.findLast(({ createdDate }) => createdDate <= act.atMs)?.sourceRefCommit === pull.headSha ? event : "outdated",
  );
}

/**
 * The commit and its pusher come from one iteration, since a webhook's own commit can lag behind the push. A reader
 * can get the words for a push into a vote's message, so the iteration must also be fresh and by the person named.
 */
function pushed(
  webhook: WebhookEvent,
  { summary, atMs }: NonNullable<Clues["update"]>,
  all: Iteration[],
): ForgeEvent | null {
  const { number, pull } = webhook.subject;
  if (!pull || pull === "unread") return null;
  // The first iteration is the opening, and a change of target repeats the commit before it.
  const push = all
    .filter(({ sourceRefCommit }, index) => index > 0 && sourceRefCommit !== all[index - 1]?.sourceRefCommit)
    .findLast(({ sourceRefCommit, createdDate }) => createdDate <= atMs || sourceRefCommit === pull.headSha);
  if (!push?.author || Math.abs(atMs - push.createdDate) > PUSH_LAG_MS) return null;
  if (!summary.startsWith(`${push.author.displayName}${PUSH_WORDS}${number} `)) return null;
  const subject = { ...webhook.subject, pull: { ...pull, headSha: push.sourceRefCommit } };
  return whole({ ...webhook, actor: actorOf(push.author), subject });
}
