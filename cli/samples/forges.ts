import { createHmac, randomUUID } from "node:crypto";
import { escapeUTF8 } from "entities";
import { signedHeaders } from "../../shared/channels/http/signing.ts";
import type { AzureSettings } from "../../shared/forges/azure/api.ts";
import type { Repository } from "../../shared/forges/forge.ts";
import { type GitlabSettings, proofOf } from "../../shared/forges/gitlab/api.ts";
import type { Sample } from "./chats.ts";

/** A comment on an issue, or a label added to one. */
export interface Deed {
  id: number;
  at: string;
  repository: Repository;
  /** Null for somebody whom the forge does not know. */
  actor: { id: string; login: string } | null;
  issue: number;
  act: { comment: string } | { label: string };
}

const TITLE = "A sample event from tollgate trigger";
const STRANGER = { id: String(2 ** 31 - 1), login: "tollgate-sample-stranger" };

export function hubSample(
  { kind, webhook_secret }: { kind: "github" | "forgejo"; webhook_secret: string },
  { id, at, repository, actor, issue, act }: Deed,
): Sample {
  const sender = { id: Number((actor ?? STRANGER).id), login: (actor ?? STRANGER).login, type: "User" };
  const labels = "label" in act ? [{ name: act.label }] : [];
  const body = JSON.stringify({
    ...("label" in act
      ? { action: kind === "github" ? "labeled" : "label_updated", label: labels[0] }
      : { action: "created", comment: { id, body: act.comment, user: sender, created_at: at } }),
    issue: { number: issue, title: TITLE, body: "", state: "open", labels, updated_at: at },
    repository: { id: Number(repository.id), full_name: repository.name, owner: { id: Number(repository.ownerId) } },
    sender,
  });
  const headers = {
    [`x-${kind}-event`]: "label" in act ? "issues" : "issue_comment",
    [`x-${kind}-delivery`]: randomUUID(),
    "x-hub-signature-256": `sha256=${createHmac("sha256", webhook_secret).update(body).digest("hex")}`,
  };
  return { headers, body };
}

export function gitlabSample(settings: GitlabSettings, { id, at, repository, actor, issue, act }: Deed): Sample {
  const about = { iid: issue, title: TITLE, description: "", state: "opened" };
  const labels = "label" in act ? [{ title: act.label }] : [];
  const body = JSON.stringify({
    user: { id: Number((actor ?? STRANGER).id), username: (actor ?? STRANGER).login },
    project: { id: Number(repository.id), path_with_namespace: repository.name },
    ...("label" in act
      ? {
          object_kind: "issue",
          object_attributes: { ...about, action: "update", updated_at: at },
          labels,
          changes: { labels: { previous: [], current: labels } },
        }
      : {
          object_kind: "note",
          object_attributes: {
            id,
            note: act.comment,
            noteable_type: "Issue",
            system: false,
            action: "create",
            created_at: at,
          },
          issue: about,
        }),
  });
  const secret = settings.webhook_secret;
  const proof =
    proofOf(settings) === "token" ? { "x-gitlab-token": secret } : signedHeaders(secret, randomUUID(), body);
  return { headers: { "x-gitlab-event": "label" in act ? "Issue Hook" : "Note Hook", ...proof }, body };
}

export function azureSample(
  { webhook_secret, webhook_header }: AzureSettings,
  { id, at, repository, actor, issue, act }: Deed,
): Sample {
  const { login, id: account } = actor ?? { ...STRANGER, id: randomUUID() };
  const fields = {
    "System.Title": TITLE,
    "System.State": "New",
    "System.ChangedBy": { id: account, displayName: login, uniqueName: login },
    "System.ChangedDate": at,
    ...("label" in act ? { "System.Tags": act.label } : { "System.History": escapeUTF8(act.comment) }),
  };
  const body = JSON.stringify({
    id: randomUUID(),
    eventType: "label" in act ? "workitem.created" : "workitem.commented",
    createdDate: at,
    resource: {
      id: issue,
      rev: 1,
      fields,
      ...("comment" in act && { commentVersionRef: { commentId: id, version: 1 } }),
    },
    resourceContainers: { project: { id: repository.ownerId } },
  });
  const basic = `Basic ${Buffer.from(`tollgate:${webhook_secret}`).toString("base64")}`;
  return { headers: webhook_header ? { [webhook_header]: webhook_secret } : { authorization: basic }, body };
}
