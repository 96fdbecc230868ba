// The frozen event in the shapes that gh and glab print.
import { spawnSync } from "node:child_process";
import type { Facts } from "../job-files.ts";
import type { Call, Program } from "./spelling.ts";

type Event = NonNullable<Facts["event"]>;

/** An issue or a pull request. One that is only requested so far has no number. */
export interface Topic extends Pick<Event, "comment" | "actor" | "feedback" | "thread"> {
  subject: Omit<Event["subject"], "number"> & { number: number | null };
}

export function recordOf(program: Program, topic: Topic): object {
  const { subject, feedback } = topic;
  const { number, title, body, labels, pull } = subject;
  const comments = commentsOn(topic);
  if (program === "glab") {
    return {
      iid: number,
      title,
      description: body,
      state: "opened",
      labels,
      author: null,
      web_url: null,
      Notes: comments.map(({ author, ...note }) => ({ ...note, author: author && { username: author.login } })),
      ...(pull && { source_branch: pull.headRef, target_branch: pull.baseRef, sha: pull.headSha }),
    };
  }
  return {
    number,
    title,
    body,
    state: "OPEN",
    labels: labels.map((name) => ({ name })),
    author: null,
    url: null,
    comments,
    ...(pull && {
      headRefName: pull.headRef,
      headRefOid: pull.headSha,
      baseRefName: pull.baseRef,
      isCrossRepository: pull.fromFork,
      reviews: feedback?.lineComments ? [{ body: topic.comment ?? "", comments: feedback.lineComments }] : [],
      statusCheckRollup: feedback?.failedChecks?.map((check) => ({ ...check, conclusion: "FAILURE" })) ?? null,
    }),
  };
}

export function topicText(topic: Topic, withComments: boolean): string {
  const { number, title, body, labels, pull } = topic.subject;
  const head = [
    `title:\t${title}`,
    "state:\tOPEN",
    `number:\t${number ?? "none until the job ends"}`,
    `labels:\t${labels.join(", ")}`,
  ];
  if (pull) head.push(`head:\t${pull.headRef}`, `base:\t${pull.baseRef}`);
  const comments = commentsOn(topic).map(({ author, path, line, body }) => {
    const heading = author ? `author:\t${author.login}` : `on:\t${path}${line ? `:${line}` : ""}`;
    return `${heading}\n${body}`;
  });
  return [head.join("\n"), body, ...(withComments ? comments : [])].join("\n--\n");
}

function commentsOn({ comment, actor, feedback, thread }: Topic) {
  return [
    ...(thread?.comments ?? []).map(({ author, body }) => ({
      author: { login: author },
      body,
      path: undefined,
      line: undefined,
    })),
    ...(comment === null ? [] : [{ author: { login: actor }, body: comment, path: undefined, line: undefined }]),
    ...(feedback?.lineComments ?? []).map((each) => ({ author: null, ...each })),
  ];
}

export const wantsJson = ({ flags }: Call) => flags.json !== undefined || flags.output === "json";

export function print(call: Call, data: object | object[], text: string): void {
  const { json: fields, jq } = call.flags;
  if (!wantsJson(call)) {
    if (jq !== undefined) throw new Error("--jq needs JSON output.");
    if (text) console.log(text);
    return;
  }
  const narrow = (record: object) => (fields === undefined ? record : pick(record, fields.split(",")));
  const json = JSON.stringify(Array.isArray(data) ? data.map(narrow) : narrow(data));
  if (jq === undefined) console.log(json);
  else {
    // The space keeps an expression that opens with a dash from being read as a flag.
    const { status, error } = spawnSync("jq", ["-rc", ` ${jq}`], { input: json, stdio: ["pipe", 1, 2] });
    if (status !== 0) throw new Error(`--jq failed. ${error?.message ?? ""}`);
  }
}

function pick(record: object, names: string[]): object {
  const unknown = names.find((name) => !Object.hasOwn(record, name));
  if (unknown === undefined) return Object.fromEntries(Object.entries(record).filter(([key]) => names.includes(key)));
  throw new Error(`The job was not given the field "${unknown}". It has: ${Object.keys(record).join(", ")}.`);
}
