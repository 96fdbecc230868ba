import type { ForgeEvent } from "./forge-event.ts";
import { isoTime } from "./iso.ts";
import type { JobRequest } from "./job-request.ts";

const lastPart = (path: string) => path.split(/[\\/]/).findLast(Boolean);

/** A job's cause, in the shape that skills written for pi-dispatch read from `/job/event.json`. */
export function eventFile({ origin }: JobRequest, job: { key: string; repository: string; sha: string }): object {
  const local = { folder: lastPart(job.repository), sha: job.sha };
  switch (origin.kind) {
    case "operator":
      return { source: "manual", ...local };
    case "follow-up":
      return { source: "chain", ...local };
    case "tick":
      return {
        source: "cron",
        ...local,
        folder: lastPart(origin.folder),
        trigger: { id: origin.id, pattern: origin.pattern },
        scheduledFor: isoTime(origin.scheduledForMs),
        previousRunAt: isoTime(origin.previousRunAtMs),
      };
    case "event":
      return { delivery: job.key, matched: origin.matched, ...forgeFacts(origin.event, job.repository) };
  }
}

function forgeFacts({ words, actor, subject, act }: ForgeEvent, repository: string): object {
  const { number, title, body, pull } = subject;
  const head = pull && { ref: pull.headRef, sha: pull.headSha, repo: pull.fromFork ? null : repository };
  return {
    ...words,
    repository: { full_name: repository },
    sender: { id: /^\d+$/.test(actor.id) ? Number(actor.id) : actor.id },
    ...(pull
      ? { pull_request: { number, title, body, head, base: { ref: pull.baseRef } } }
      : { issue: { number, title, body } }),
    ...(act.type === "comment" && { comment: { body: act.body } }),
    ...(act.type === "review" && { review: { id: act.id, body: act.body, state: act.state } }),
  };
}
