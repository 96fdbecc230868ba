// Opens a job's pull request or brings it up to date, and reads what has become of a branch's earlier ones.

import type { Actor } from "../domain/forge/event.ts";
import { firstText, nextText, type PullWording } from "../domain/jobs/pull-request.ts";
import type { Forge, PullRequest, Repository } from "./forge.ts";
import { must } from "./results.ts";

export interface WantedPull {
  head: string;
  base: string;
  wording: PullWording;
  maxBody: number;
  /** Who asked for the job. */
  reviewer: Actor | null;
  /** An earlier try may have opened it, and not have got as far as the reviewer. */
  isRepeat: boolean;
  /** For a job that sent no result: where the branch stood before it. If it still does, nothing is published. */
  unlessAt?: string | null;
  /** The job added nothing, so a pull request that has been closed meanwhile is not opened again. */
  isUpdateOnly?: boolean;
}

export interface PublishedPull extends PullRequest {
  draft?: boolean;
  /** A person opened it, so it is left as it is. */
  isTheirs?: true;
}

export async function publishPull(
  forge: Forge,
  ourId: string,
  repo: Repository,
  { head, base, wording, maxBody, reviewer, isRepeat, unlessAt, isUpdateOnly }: WantedPull,
): Promise<PublishedPull | null> {
  if (unlessAt !== undefined) {
    const tip = await must(forge.branch(repo, head));
    if (!tip || tip.sha === unlessAt) return null;
  }
  // A forge may turn a reviewer down, and the pull request is no worse for it.
  const invite = async ({ number }: PullRequest) => reviewer && (await forge.askForReview(repo, number, reviewer));

  // A forge refuses a second open pull request from one branch, so a repeat can only find the first.
  const open = await must(forge.findPullRequest(repo, head, base));
  if (!open) {
    if (isUpdateOnly) return null;
    const text = firstText(wording);
    const opened = await must(forge.openPullRequest(repo, { head, base, ...text }));
    await invite(opened);
    return { ...opened, draft: text.draft };
  }
  const { author, fromFork: _, ...now } = await must(forge.readPullRequest(repo, open.number));
  if (author?.id !== ourId) return { ...open, draft: now.draft, isTheirs: true };
  const next = nextText(now, wording, maxBody);
  const isCurrent = next.title === now.title && next.body === now.body && next.draft === now.draft;
  if (!isCurrent) await must(forge.updatePullRequest(repo, open.number, next));
  else if (isRepeat) await invite(open);
  return { ...open, draft: next.draft };
}

export interface BranchStanding {
  /** Whether a merged pull request ended at the branch's tip, so that it holds nothing to carry on from. */
  isBranchMerged?: boolean;
  /** Whether an open pull request from the branch is no draft. */
  hasReadyPull?: boolean;
  /** Whether there are open pull requests from the branch, and all are drafts. */
  hasDraftPull?: boolean;
  /** Whether the branch exists, and no pull request has come of it. */
  hasUnproposedWork?: boolean;
}

export async function anyIsReady(forge: Forge, repo: Repository, open: PullRequest[]): Promise<boolean> {
  for (const { number } of open) if (!(await must(forge.readPullRequest(repo, number))).draft) return true;
  return false;
}

export async function branchStandingOf(
  forge: Forge,
  repo: Repository,
  branch: string,
  tip: string,
  open: PullRequest[],
): Promise<BranchStanding> {
  if (await anyIsReady(forge, repo, open)) return { hasReadyPull: true };
  if (open.length > 0) return { hasDraftPull: true };
  // A squash leaves no trace in the history, so the forge is asked.
  const closed = await must(forge.closedPullRequestsFrom(repo, branch));
  return { isBranchMerged: closed.some(({ mergedSha }) => mergedSha === tip), hasUnproposedWork: closed.length === 0 };
}
