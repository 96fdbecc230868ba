// A job that is started from a chat: how it is asked for, by `/job` or by the assistant, and what its room is told.

import type { ToolDefinition } from "../chat/content.ts";
import type { Reply } from "../chat/notices.ts";
import type { Words } from "../language/words.ts";
import { literal, withCodeClosed } from "../util/markdown.ts";
import { isJson } from "../util/text.ts";
import { utcMinute } from "../util/time.ts";
import type { Standing, WorkStage } from "./progress.ts";

export const CHAT_FLOW = "fix";
/** About two messages. An agent may ask for several long comments, and the job's log has them whole. */
const MOST_REMARKS = 6000;
const MOST_NAMED = 50;

export interface JobOrder {
  repository: string;
  task: string;
}

/** As a program is told of the job that its `/job` started. */
export interface JobLink {
  id: number;
  repository: string;
  pull_request: string | null;
}

/** Where a job stands, for its room. A forge's status comment has fewer stages, since it is the job that edits it. */
export type Stage = WorkStage | "no-runner" | "starting" | "paused" | "busy" | "suspended" | "publishing";

/** What follows `/job`. Null unless it has both parts. */
export function readOrder(argument: string): JobOrder | null {
  const [written = ""] = argument.trim().split(/\s/, 1);
  const task = argument.trim().slice(written.length).trim();
  const repository = /^`?(.*?)`?[:,]?$/.exec(written)?.[1];
  return repository && task ? { repository, task } : null;
}

export const START_JOB = "start_job";

/** `repositories` may have an `owner/*`. */
export function startJobTool(repositories: string[]): ToolDefinition {
  const named = repositories.slice(0, MOST_NAMED).join(", ") + (repositories.length > MOST_NAMED ? ", and more" : "");
  return {
    name: START_JOB,
    description: [
      "Starts a job, in which a coding agent changes one repository and opens a pull request.",
      "It costs money and takes minutes, so call it only when somebody wants code changed.",
      "The agent sees the repository and the task, and nothing of this conversation.",
    ].join(" "),
    parameters: {
      type: "object",
      properties: {
        repository: { type: "string", description: `One of: ${named}. A * stands for any name` },
        task: { type: "string", description: "What to change, with every fact from here that the agent needs" },
      },
      required: ["repository", "task"],
      additionalProperties: false,
    },
  };
}

/** Null if it has anything else, since an approver would take that to count. */
export function readProposal(json: string): JobOrder | null {
  const given: unknown = JSON.parse(json);
  const { repository, task, ...rest } = isJson(given) ? given : {};
  const isOrder = typeof repository === "string" && typeof task === "string" && task.trim() !== "";
  return isOrder && Object.keys(rest).length === 0 ? { repository, task } : null;
}

/** What the model is told of a job that was approved. */
export const PROPOSAL_TAKEN = {
  status: "Approved, and not yet done. A message of its own shows its progress here, and its pull request. Be brief.",
};

export function statusText(
  words: Words,
  { id, repository }: Omit<JobLink, "pull_request">,
  { stage, calls }: Standing<Stage>,
  { cost, pauseEndMs }: { cost: string; pauseEndMs: number },
): string {
  const doing =
    stage === "paused"
      ? words("job_paused", { until: utcMinute(pauseEndMs) })
      : words(stage === "no-runner" ? "job_no_runner" : `job_${stage}`);
  return [
    words("job_status", { id, repository: literal(repository), doing }),
    calls > 0 && words("job_so_far", { cost }),
    stage !== "publishing" && words("job_how", { stop: literal(`/stop ${id}`) }),
  ]
    .filter(Boolean)
    .join("\n\n");
}

/** A job's last comment, for a room. The comments that its agent asked for have no issue to go to, so they come too. */
export function reportForChat(words: Words, { ending, text, notes }: Reply, job: JobLink): Reply {
  const remarks = notes.join("\n\n");
  const shown = withCodeClosed(remarks.slice(0, MOST_REMARKS).toWellFormed());
  return {
    ending,
    text: remarks ? `${text}\n\n${shown}` : text,
    notes: remarks.length > MOST_REMARKS ? [words("job_report_cut")] : [],
    job,
  };
}
