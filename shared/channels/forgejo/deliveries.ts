import * as z from "zod";
import type { ForgeAct, PullAction, Subject } from "../../domain/forge-event.ts";
import { parseJson } from "../../outbound.ts";
import type { Delivered } from "../forge/forge.ts";
import { hasHubSignature } from "../forge/wire.ts";
import { actor, id, isFromFork, list, sides, text, timeMs } from "./shapes.ts";

const PULL_ACTIONS = new Map<string, PullAction>([
  ["opened", "opened"],
  ["reopened", "reopened"],
  ["synchronized", "pushed"],
]);

const issue = z.object({
  number: z.int().positive(),
  title: z.string(),
  body: text,
  state: z.string(),
  labels: list(z.object({ name: z.string() })),
  updated_at: timeMs,
});
const payload = z.object({
  action: z.string(),
  repository: z.object({ id, full_name: z.string() }),
  sender: actor,
  issue: issue.nullish(),
  is_pull: z.boolean().optional(),
  pull_request: issue.extend(sides.shape).nullish(),
  comment: z.object({ id, body: text }).nullish(),
});
type Payload = z.output<typeof payload>;

/** The event headers are not signed, so what happened is read from the body alone. */
export function receive(secret: string, headers: Headers, body: Uint8Array): Delivered {
  // A form hook signs something other than the bytes it sends, so it could never pass the check below.
  if (/^application\/x-www-form-urlencoded/i.test(headers.get("content-type") ?? ""))
    return { kind: "misconfigured", problem: "Set the webhook's POST content type to application/json." };
  if (!hasHubSignature(secret, headers, body)) return { kind: "forged" };

  const delivery = payload.safeParse(parseJson(new TextDecoder().decode(body))).data;
  const about = delivery?.pull_request ?? delivery?.issue;
  const act = delivery && about?.state === "open" && readAct(delivery, about.updated_at);
  if (!act) return { kind: "ignored" };
  if (delivery.is_pull && !delivery.pull_request)
    return { kind: "misconfigured", problem: "Upgrade the forge: its comments do not name a pull request's head." };

  const { number, title, labels } = about;
  const subject = { number, title, body: about.body, labels: labels.map(({ name }) => name), pull: readPull(delivery) };
  const repository = { id: delivery.repository.id, name: delivery.repository.full_name };
  return { kind: "event", event: { repository, actor: delivery.sender, subject, act } };
}

function readAct({ action, comment, pull_request }: Payload, updatedAtMs: number): ForgeAct | null {
  if (comment) return action === "created" ? { type: "comment", ...comment } : null;
  if (action === "label_updated") return { type: "labels", atMs: updatedAtMs };
  const pullAction = pull_request && PULL_ACTIONS.get(action);
  return pullAction ? { type: "pull", action: pullAction } : null;
}

function readPull({ pull_request: pull }: Payload): Subject["pull"] {
  if (!pull) return null;
  return { headSha: pull.head.sha, headRef: pull.head.ref, baseRef: pull.base.ref, fromFork: isFromFork(pull) };
}
