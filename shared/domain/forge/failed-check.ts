// A failed check as the cause of a job. Nobody asks for such a job, so it is only for a pull request that a job
// opened, and it counts as asked for when that was opened: a cancellation since then ends the rounds.

import { isOwnBranch } from "../jobs/request.ts";
import type { Actor, ForgeEvent, Subject, WebhookEvent } from "./event.ts";

/** What a webhook says of where a check failed. Empty, or 0, where it does not say. */
export interface CheckedAt {
  sha: string;
  branch: string;
  number: number;
}

export interface OpenPull {
  subject: Subject;
  author: Actor | null;
  isDraft: boolean;
  openedAtMs: number;
}

/** Null if it cannot be a job's, which spares the journal and the forge nearly all of a repository's failures. */
export function checkWebhook(
  repository: WebhookEvent["repository"],
  { sha = "", branch = "", number = 0 }: Partial<CheckedAt>,
  event: string,
  atMs: number,
): WebhookEvent | null {
  if (branch !== "" && !isOwnBranch(branch)) return null;
  const pull = { headSha: sha, headRef: branch, baseRef: "", fromFork: false };
  const subject = { number, title: "", body: "", labels: [], pull };
  return { repository, actor: null, subject, act: { type: "check", atMs }, words: { event, action: "failed" } };
}

export function checkedAt({ subject: { number, pull } }: WebhookEvent): CheckedAt {
  const head = pull === "unread" ? null : pull;
  return { sha: head?.headSha ?? "", branch: head?.headRef ?? "", number };
}

/** Null unless the check is on the head of a ready pull request of ours. A draft is known to be unfinished. */
export function checkEvent(webhook: WebhookEvent, open: OpenPull[], ourId: string): ForgeEvent | null {
  const { sha, branch } = checkedAt(webhook);
  const found = open.find(({ subject: { pull }, author, isDraft }) => {
    if (author?.id !== ourId || isDraft || !pull || pull.fromFork || !isOwnBranch(pull.headRef)) return false;
    return pull.headSha === (sha || pull.headSha) && pull.headRef === (branch || pull.headRef);
  });
  if (!found?.author) return null;
  const { subject, author, openedAtMs } = found;
  return { actor: author, subject, act: { type: "check", atMs: openedAtMs }, words: webhook.words };
}

/**
 * Anybody can open a second pull request on the same commit, and what its checks print may quote their text. A forge
 * may not tell the two apart, so the job is then told only the names of the checks.
 */
export function withoutSharedOutput(event: ForgeEvent, open: OpenPull[]): ForgeEvent {
  const { subject, feedback } = event;
  const isShared = open.some(
    ({ subject: other }) => other.number !== subject.number && other.pull?.headSha === subject.pull?.headSha,
  );
  if (!isShared || !feedback?.failedChecks) return event;
  const summary = "Its output is left out, since another pull request has the same commit.";
  return {
    ...event,
    feedback: { ...feedback, failedChecks: feedback.failedChecks.map(({ name }) => ({ name, summary })) },
  };
}

/** Each round is an act, which one job takes for good. So no push or new run of a check brings a round back. */
export function roundActsOf({ subject }: ForgeEvent, rounds: number): string[] {
  return Array.from({ length: rounds }, (_, at) => `!${subject.number} round ${at + 1}`);
}

/** Whether the commit whose check failed was pushed over while its job waited. */
export function isSuperseded(event: ForgeEvent | null, branchSha: string | null): boolean {
  return event?.act.type === "check" && event.subject.pull?.headSha !== branchSha;
}
