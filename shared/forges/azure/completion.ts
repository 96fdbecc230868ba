import { type ForgeEvent, type WebhookEvent, whole } from "../../domain/forge/event.ts";
import { MINUTE_MS } from "../../domain/util/limits.ts";
import type { Api } from "../api.ts";
import type { ForgeResult, Repository } from "../forge.ts";
import { mapAsked, ok } from "../wire.ts";
import { actorAt } from "./identities.ts";
import { type Iteration, iterations } from "./pulls.ts";
import { actorOf } from "./shapes.ts";

export const PUSH_WORDS = " updated the source branch of pull request ";
/** How long Azure may take to raise the event for a push. */
const PUSH_LAG_MS = 5 * MINUTE_MS;

/** What a delivery without an actor holds to find one by. */
export interface Clues {
  address?: string;
  update?: { summary: string; atMs: number };
}

export async function complete(
  api: Api,
  directory: Api,
  repo: Repository,
  heard: WebhookEvent,
): Promise<ForgeResult<ForgeEvent | "outdated" | null>> {
  const { act, subject } = heard;
  const { address, update }: Clues = heard.clues ?? {};
  if (address) return mapAsked(await actorAt(directory, address), (actor) => whole({ ...heard, actor }));
  if (update) return mapAsked(await iterations(api, repo, subject.number), (all) => pushed(heard, update, all));

  const event = whole(heard);
  const pull = event?.subject.pull;
  if (!pull?.fromFork || act.type !== "comment") return ok(event);
  // A delivery shows the pull request as it was when sent, and a stranger may have pushed since the comment.
  return mapAsked(await iterations(api, repo, subject.number), (all) =>
    all.findLast(({ createdDate }) => createdDate <= act.atMs)?.sourceRefCommit === pull.headSha ? event : "outdated",
  );
}

/**
 * The commit and its pusher come from one iteration, since a delivery's own commit can lag behind the push. A reader
 * can get the words for a push into a vote's message, so the iteration must also be fresh and by the person named.
 */
function pushed(
  heard: WebhookEvent,
  { summary, atMs }: NonNullable<Clues["update"]>,
  all: Iteration[],
): ForgeEvent | null {
  const { number, pull } = heard.subject;
  if (!pull || pull === "unread") return null;
  // The first iteration is the opening, and a change of target repeats the commit before it.
  const push = all
    .filter(({ sourceRefCommit }, index) => index > 0 && sourceRefCommit !== all[index - 1]?.sourceRefCommit)
    .findLast(({ sourceRefCommit, createdDate }) => createdDate <= atMs || sourceRefCommit === pull.headSha);
  if (!push?.author || Math.abs(atMs - push.createdDate) > PUSH_LAG_MS) return null;
  if (!summary.startsWith(`${push.author.displayName}${PUSH_WORDS}${number} `)) return null;
  const subject = { ...heard.subject, pull: { ...pull, headSha: push.sourceRefCommit } };
  return whole({ ...heard, actor: actorOf(push.author), subject });
}
