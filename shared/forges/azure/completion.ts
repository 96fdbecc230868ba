import { type ForgeEvent, type WebhookEvent, whole } from "../../domain/forge/event.ts";
import { MINUTE_MS } from "../../domain/util/limits.ts";
import type { Api } from "../api.ts";
import type { ForgeResult, Repository } from "../forge.ts";
import { mapResult, ok } from "../wire.ts";
import { actorAt } from "./identities.ts";
import { type Iteration, iterations } from "./pulls.ts";
import { actorOf } from "./shapes.ts";

export const PUSH_WORDS = " updated the source branch of pull request ";
/** How long Azure may take to raise the event for a push. */
const PUSH_LAG_MS = 5 * MINUTE_MS;

/** What a webhook without an actor holds to find one by. */
export interface Clues {
  address?: string;
  update?: { summary: string; atMs: number };
}

export async function complete(
  api: Api,
  directory: Api,
  repo: Repository,
  webhook: WebhookEvent,
): Promise<ForgeResult<ForgeEvent | "outdated" | null>> {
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
