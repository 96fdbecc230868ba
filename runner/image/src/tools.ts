import { pi } from "./pi.ts";
import {
  MAX,
  NOTED,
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

const noted = { content: [{ type: "text" as const, text: NOTED }], details: {} };

/** Tools open the cached prefix, so every job declares the same ones, even a job that may ask for no follow-up. */
export function requestTools(maxFollowUps: number) {
  return [
    pi.defineTool({
      name: "request_pull_request",
      label: "Request a pull request",
      description: "Ask for a pull request with this job's commits. A second call replaces the first.",
      parameters: { type: "object", properties: { title, body }, required: ["title", "body"] } as const,
      async execute(_id, request) {
        requestPullRequest(request);
        return noted;
      },
    }),
    pi.defineTool({
      name: "request_comment",
      label: "Request a comment",
      description: "Ask for a comment on the issue or pull request that started this job.",
      parameters: { type: "object", properties: { body }, required: ["body"] } as const,
      async execute(_id, { body }) {
        requestComment(body);
        return noted;
      },
    }),
    pi.defineTool({
      name: "request_answer",
      label: "Ask a question",
      description:
        "Ask the people on the issue a question that you cannot go on without, and then end. Their answer starts a new job. Work so far is kept as unfinished. A second call replaces the first.",
      parameters: {
        type: "object",
        properties: { question: { ...body, maxLength: MAX.question } },
        required: ["question"],
      } as const,
      async execute(_id, { question }) {
        requestAnswer(question);
        return noted;
      },
    }),
    pi.defineTool({
      name: "request_review",
      label: "Request a review",
      description:
        "Ask for a review to be posted on this job's pull request. It never approves. A second call replaces the first.",
      parameters: {
        type: "object",
        properties: { body, comments: { type: "array", items: lineComment, maxItems: MAX.lineComments } },
        required: ["body"],
      } as const,
      async execute(_id, { body, comments = [] }) {
        requestReview({ body, comments });
        return noted;
      },
    }),
    pi.defineTool({
      name: "request_reply",
      label: "Request a reply",
      description: "Ask for a reply in a review thread that you have dealt with. Later jobs are not given that thread.",
      parameters: {
        type: "object",
        properties: {
          thread: { type: "string", description: "The `thread` of one of the event's line comments" },
          body: { ...body, maxLength: MAX.lineComment },
        },
        required: ["thread", "body"],
      } as const,
      async execute(_id, request) {
        requestReply(request);
        return noted;
      },
    }),
    pi.defineTool({
      name: "request_follow_up",
      label: "Request a follow-up job",
      description:
        "Ask for another job to carry on this branch after this one. Use it only if the task says that you may ask for follow-ups.",
      parameters: {
        type: "object",
        properties: {
          flow: { type: "string", description: "A skill of the repository whose front matter has `ai-trigger: allow`" },
          task: { type: "string", description: "All that the job will be told" },
        },
        required: ["flow", "task"],
      } as const,
      async execute(_id, request) {
        requestFollowUp(request, maxFollowUps);
        return noted;
      },
    }),
  ];
}
