import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { git, gitBytes } from "../git.ts";
import type { Facts } from "../job-files.ts";
import { BASE_REF } from "../paths.ts";
import { NOTED, requestComment, requestedPullRequest, requestPullRequest, requestReview } from "../requests.ts";
import type { Call, Command } from "./spelling.ts";
import { print, recordOf, type Topic, topicText, wantsJson } from "./views.ts";

const LEFT_TO_PEOPLE =
  /^(draft|wip|label|assignee|reviewer|milestone|project|related-issue|no-maintainer-edit|remove-source-branch|squash-before-merge)$/;
const ADDRESS = /^https?:\/\/[^/]+\/(.+?)(?:\/-)?\/(?:issues|pulls?|merge_requests)\/(\d+)\/?(?:[#?].*)?$/;

const COMMANDS: Record<Command, (call: Call, job: Facts) => void | Promise<void>> = {
  "issue view": (call, job) => view(call, issueOf(call, job)),

  "pr view": async (call, job) => view(call, await pullOf(call, job)),

  async "pr list"(call, job) {
    const { head = job.branch, state = "open" } = call.flags;
    const topic = ["open", "all"].includes(state) ? await findPull(head, job) : null;
    const row = topic && [topic.subject.number, topic.subject.title, head, "OPEN"].join("\t");
    print(call, topic ? [recordOf(call.program, topic)] : [], row ?? "");
  },

  async "pr diff"(call, job) {
    await findPull(call.target, job);
    const form = call.flags["name-only"] ? ["--name-only"] : [];
    process.stdout.write(await gitBytes(["diff", ...form, `${BASE_REF}...HEAD`]));
  },

  async "pr checks"(call, job) {
    const failed = (await pullOf({ ...call, target: call.flags.branch ?? call.target }, job)).feedback?.failedChecks;
    if (!failed) throw new Error("This job was not told how the checks stand. Run them here.");
    const records = failed.map(({ name, summary }) => ({
      name,
      state: "FAILURE",
      bucket: "fail",
      description: summary,
    }));
    const rows = failed.map(({ name, summary }) => `${name}\tfail\t${summary}`);
    print(call, records, rows.join("\n") || "No check had failed when this job was asked for.");
    if (failed.length > 0 && !wantsJson(call)) process.exitCode = 1;
  },

  async "pr create"(call, job) {
    const { flags } = call;
    const base = baseOf(job);
    if (job.event?.subject.pull?.headRef === job.branch && !job.event.subject.pull.fromFork) {
      throw new Error(`A pull request for branch "${job.branch}" already exists. Your commits will be pushed to it.`);
    }
    if ((flags.head ?? job.branch) !== job.branch || (flags.base ?? base) !== base) {
      throw new Error(`This job's pull request can only go from ${job.branch} into ${base}.`);
    }
    const isFilled = Object.keys(flags).some((flag) => flag.startsWith("fill"));
    const [first] = flags["fill-first"] ? (await git("rev-list", "--reverse", `${BASE_REF}..HEAD`)).split("\n") : [];
    const fromCommit = (format: string) => (isFilled ? git("log", "-1", `--format=${format}`, first || "HEAD") : "");
    requestPullRequest({
      title: flags.title ?? (await fromCommit("%s")),
      body: (await bodyOf(call)) ?? (await fromCommit("%b")),
    });
    for (const flag of Object.keys(flags))
      if (LEFT_TO_PEOPLE.test(flag)) console.error(`--${flag} has no effect in a job.`);
    console.log(`${NOTED} Until then it has no number or address.`);
  },

  async "pr edit"(call, job) {
    const requested = requestedPullRequest();
    const topic = await findPull(call.target ?? job.branch, job);
    if (!requested || topic?.subject.number !== null) {
      throw new Error("Only a pull request that this job has asked for can be edited. Leave a comment instead.");
    }
    requestPullRequest({ title: call.flags.title ?? requested.title, body: (await bodyOf(call)) ?? requested.body });
    console.log(NOTED);
  },

  async "issue comment"(call, job) {
    issueOf(call, job);
    await comment(call);
  },

  async "pr comment"(call, job) {
    await findPull(call.target, job);
    await comment(call);
    if (job.event && !job.event.subject.pull) console.error("It will go on the issue that started this job.");
  },

  async "pr review"(call, job) {
    if (call.flags.approve) throw new Error("An approval is refused. A person decides that. Use --comment.");
    if ((await pullOf(call, job)).subject.number === null)
      throw new Error("A job cannot review what it only asks for.");
    requestReview({ body: (await bodyOf(call)) ?? "", comments: [] });
    console.log(`${NOTED} A job's review carries no verdict.`);
  },

  "repo view"(call, job) {
    const { repository, defaultBranch } = job;
    requireRepository(call.target, job);
    const [, owner, name] = /^(.*?)\/?([^/]+)$/.exec(repository) ?? [];
    const records = {
      gh: { name, owner: { login: owner }, nameWithOwner: repository, defaultBranchRef: { name: defaultBranch.name } },
      glab: { name, path_with_namespace: repository, default_branch: defaultBranch.name },
    };
    print(call, records[call.program], `name:\t${repository}`);
  },

  "auth status": (_call, job) => console.log(`Logged in as a Tollgate job, for ${job.repository} only.`),
};

export async function run(call: Call, job: Facts): Promise<void> {
  requireRepository(call.flags.repo, job);
  const [, repository, number] = ADDRESS.exec(call.target ?? "") ?? [];
  requireRepository(repository, job);
  await COMMANDS[call.command]({ ...call, target: number ?? call.target?.replace(/^[#!]/, "") }, job);
}

function requireRepository(given: string | undefined, { repository }: Facts): void {
  if (given === undefined) return;
  const withoutHost = given.replace(/^(https?:\/\/[^/]+|[^/]+\.[^/]+)\//, "").replace(/\.git$/, "");
  if ([given, withoutHost].some((name) => name.toLowerCase() === repository.toLowerCase())) return;
  throw new Error(`"${given}" is refused. This job can reach only ${repository}.`);
}

function issueOf({ program, target }: Call, job: Facts): Topic {
  const { event } = job;
  // To GitHub a pull request is an issue too. GitLab numbers them apart.
  const isIssue = event && (program === "gh" || !event.subject.pull);
  if (isIssue && (target === undefined || target === String(event.subject.number))) return event;
  throw outOfReach(`Issue ${target ?? "access"}`, job);
}

async function pullOf({ target }: Call, job: Facts): Promise<Topic> {
  const topic = await findPull(target, job);
  if (topic) return topic;
  throw new Error(`no pull requests found for branch "${job.branch}"`);
}

/** The one that started the job, or else the one that it has asked for. Throws if `target` names any other. */
async function findPull(target: string | undefined, job: Facts): Promise<Topic | null> {
  const { event, branch } = job;
  const pull = event?.subject.pull;
  if (pull && [undefined, String(event.subject.number), pull.headRef].includes(target)) return event;
  if (target !== undefined && target !== branch) throw outOfReach(`Pull request "${target}"`, job);
  const requested = requestedPullRequest();
  if (!requested) return null;
  const head = { headRef: branch, headSha: await git("rev-parse", "HEAD"), baseRef: baseOf(job), fromFork: false };
  return { subject: { ...requested, number: null, labels: [], pull: head }, comment: null, actor: "", feedback: null };
}

function outOfReach(what: string, { event, branch }: Facts): Error {
  const subject = event && `${event.subject.pull ? "pull request" : "issue"} ${event.subject.number} and `;
  return new Error(`${what} is refused. This job can reach only ${subject ?? ""}the branch ${branch}.`);
}

function baseOf({ event, defaultBranch }: Facts): string {
  const pull = event?.subject.pull;
  if (!pull) return defaultBranch.name;
  return pull.fromFork ? pull.baseRef : pull.headRef;
}

function view(call: Call, topic: Topic): void {
  print(call, recordOf(call.program, topic), topicText(topic, Boolean(call.flags.comments)));
}

async function comment(call: Call): Promise<void> {
  requestComment((await bodyOf(call)) ?? "");
  console.log(NOTED);
}

async function bodyOf({ flags: { body, "body-file": file } }: Call): Promise<string | undefined> {
  if (file === undefined) return body;
  if (body !== undefined) throw new Error("Give --body or --body-file, and not both.");
  return file === "-" ? text(process.stdin) : readFileSync(file, "utf8");
}
