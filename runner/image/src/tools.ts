import type { JobResult } from "../../../shared/jobs/protocol.ts";
import { pi } from "./pi.ts";

export type Requests = Pick<JobResult, "pullRequest" | "comments" | "review">;

const MAX_COMMENTS = 5;
const title = { type: "string", minLength: 1, maxLength: 200 } as const;
const body = { type: "string", minLength: 1, maxLength: 20_000, description: "Markdown" } as const;
const lineComment = {
  type: "object",
  properties: {
    path: { type: "string", description: "From the repository's root" },
    line: { type: "integer", minimum: 1, description: "In the new version of the file" },
    body: { ...body, maxLength: 4000 },
  },
  required: ["path", "line", "body"],
} as const;

const noted = {
  content: [{ type: "text" as const, text: "Noted. It will be posted when the job ends." }],
  details: {},
};

/** These only write to `requests`. The gateway decides what is posted. */
export function requestTools(requests: Requests) {
  return [
    pi.defineTool({
      name: "request_pull_request",
      label: "Request a pull request",
      description: "Ask for a pull request with this job's commits. A second call replaces the first.",
      parameters: { type: "object", properties: { title, body }, required: ["title", "body"] } as const,
      async execute(_id, { title, body }) {
        requests.pullRequest = { title, body };
        return noted;
      },
    }),
    pi.defineTool({
      name: "request_comment",
      label: "Request a comment",
      description: "Ask for a comment on the issue or pull request that started this job.",
      parameters: { type: "object", properties: { body }, required: ["body"] } as const,
      async execute(_id, { body }) {
        if (requests.comments.length >= MAX_COMMENTS)
          throw new Error(`A job may ask for ${MAX_COMMENTS} comments at most.`);
        requests.comments.push(body);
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
        properties: { body, comments: { type: "array", items: lineComment, maxItems: 30 } },
        required: ["body"],
      } as const,
      async execute(_id, { body, comments = [] }) {
        requests.review = { body, comments: comments.map(({ path, line, body }) => ({ path, line, body })) };
        return noted;
      },
    }),
  ];
}
