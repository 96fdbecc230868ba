// The tools with which an agent asks things of the gateway.

import type { FollowUp, ReviewRequest } from "../../../shared/jobs/protocol.ts";
import {
  MAX,
  requestAnswer,
  requestComment,
  requestFollowUp,
  requestPullRequest,
  requestReply,
  requestReview,
} from "./requests.ts";

const title = { type: "string", minLength: 1, maxLength: MAX.title } as const;
const body = { type: "string", minLength: 1, maxLength: MAX.body, description: "Markdown" } as const;
const lineComment = {
  type: "object",
  properties: {
    path: { type: "string", description: "From the repository's root" },
    line: { type: "integer", minimum: 1, description: "In the new version of the file" },
    body: { ...body, maxLength: MAX.lineComment },
  },
  required: ["path", "line", "body"],
} as const;

interface RequestTool {
  name: string;
  title: string;
  description: string;
  inputSchema: { type: "object"; properties: object; required: readonly string[] };
  /** Checks its input itself, and throws what the model should be told. */
  carryOut(input: never): void;
}

/** Tools open the cached prefix, so every job declares the same ones, even a job that may ask for no follow-up. */
export function requestTools(maxFollowUps: number): RequestTool[] {
  return [
    {
      name: "request_pull_request",
      title: "Request a pull request",
      description: "Ask for a pull request with this job's commits. A second call replaces the first.",
      inputSchema: { type: "object", properties: { title, body }, required: ["title", "body"] },
      carryOut: requestPullRequest,
    },
    {
      name: "request_comment",
      title: "Request a comment",
      description: "Ask for a comment on the issue or pull request that started this job.",
      inputSchema: { type: "object", properties: { body }, required: ["body"] },
      carryOut: ({ body }: { body: string }) => requestComment(body),
    },
    {
      name: "request_answer",
      title: "Ask a question",
      description:
        "Ask the people on the issue a question that you cannot go on without, and then end. Their answer starts a new job. Work so far is kept as unfinished. A second call replaces the first.",
      inputSchema: {
        type: "object",
        properties: { question: { ...body, maxLength: MAX.question } },
        required: ["question"],
      },
      carryOut: ({ question }: { question: string }) => requestAnswer(question),
    },
    {
      name: "request_review",
      title: "Request a review",
      description:
        "Ask for a review to be posted on this job's pull request. It never approves. A second call replaces the first.",
      inputSchema: {
        type: "object",
        properties: { body, comments: { type: "array", items: lineComment, maxItems: MAX.lineComments } },
        required: ["body"],
      },
      carryOut: ({ body, comments = [] }: ReviewRequest) => requestReview({ body, comments }),
    },
    {
      name: "request_reply",
      title: "Request a reply",
      description: "Ask for a reply in a review thread that you have dealt with. Later jobs are not given that thread.",
      inputSchema: {
        type: "object",
        properties: {
          thread: { type: "string", description: "The `thread` of one of the event's line comments" },
          body: { ...body, maxLength: MAX.lineComment },
        },
        required: ["thread", "body"],
      },
      carryOut: requestReply,
    },
    {
      name: "request_follow_up",
      title: "Request a follow-up job",
      description:
        "Ask for another job to carry on this branch after this one. Use it only if the task says that you may ask for follow-ups.",
      inputSchema: {
        type: "object",
        properties: {
          flow: { type: "string", description: "A skill of the repository whose front matter has `ai-trigger: allow`" },
          task: { type: "string", description: "All that the job will be told" },
        },
        required: ["flow", "task"],
      },
      carryOut: (request: FollowUp) => requestFollowUp(request, maxFollowUps),
    },
  ];
}
