// Reads what a job is told besides its event, at the gate, and answers the review threads that it dealt with.
// All of it is optional: what the forge will not give is done without.

import {
  type Context,
  freezeIssue,
  freezeOutput,
  freezeThread,
  isOwn,
  linksIn,
  type Writing,
  withoutUploads,
} from "../domain/forge/context.ts";
import {
  type Actor,
  type FailedCheck,
  type Feedback,
  type ForgeEvent,
  freezeFeedback,
  otherAuthors,
  remarksBehind,
  stoodAt,
  topicOf,
} from "../domain/forge/event.ts";
import { answeredUpToMs, answerTag, type ThreadReply, unansweredRemarks } from "../domain/forge/review-threads.ts";
import type { Forge, ForgeResult, Repository } from "./forge.ts";
import { marked, withoutMarks } from "./marks.ts";
import { must } from "./results.ts";

const MAX_CHECKS_WITH_OUTPUT = 3;

/** Part of a run of calls: see `must`. With `waits`, a forge that does not answer ends the run, to be asked again. */
export class ContextReader {
  readonly #forge: Forge;
  readonly #repo: Repository;
  readonly #ourId: string;
  readonly #event: ForgeEvent;
  readonly #waits: boolean;
  readonly #mayWrite: Map<string, boolean>;

  constructor(forge: Forge, repo: Repository, ourId: string, event: ForgeEvent, waits: boolean) {
    this.#forge = forge;
    this.#repo = repo;
    this.#ourId = ourId;
    this.#event = event;
    this.#waits = waits;
    // The actor of a failed check is our own account, and what an agent wrote is not a writer's word.
    this.#mayWrite = new Map([[event.actor.id, event.actor.id !== ourId]]);
  }

  /** Time may run out, so what matters most is read first. */
  async read(): Promise<ForgeEvent> {
    const [forge, repo, event] = [this.#forge, this.#repo, this.#event];
    const { act, subject } = event;
    const sha = act.type === "pull" ? undefined : subject.pull?.headSha;
    const remarks = sha ? await this.#remarks() : null;
    const failed = sha ? await this.#orNull(forge.failedChecks(repo, subject.number, sha)) : null;
    const context = await this.#context();
    const feedback = sha ? await this.#withOutput(freezeFeedback(remarks, failed), failed ?? [], sha) : undefined;
    return withoutUploads({ ...event, feedback, context }, (link) => forge.uploadAt(repo, link));
  }

  async #remarks() {
    const posted = await this.#orNull(this.#forge.lineComments(this.#repo, this.#event.subject.number));
    if (!posted) return null;
    const remarks = remarksBehind(this.#event, posted).filter((remark) => !isOwn(remark, this.#ourId));
    const writers = await this.#writersAmong(remarks);
    const trusted = remarks.filter(({ author }) => author && writers.has(author.id));
    return unansweredRemarks(trusted, posted, this.#ourId);
  }

  async #context(): Promise<Context> {
    const [forge, repo, event] = [this.#forge, this.#repo, this.#event];
    const said = await this.#orNull(forge.thread(repo, topicOf(event.subject)));
    const comments = said?.map((each) =>
      isOwn(each, this.#ourId) ? { ...each, body: withoutMarks(each.body) } : each,
    );
    const stood = comments?.filter((comment) => stoodAt(event.act, comment)) ?? [];
    const writers = await this.#writersAmong(stood);
    const thread = comments ? freezeThread(event, comments, writers, this.#ourId) : null;
    const ofWriters = stood.filter(({ author }) => author && writers.has(author.id));
    return { thread, linkedIssues: await this.#linkedIssues(ofWriters.reverse()) };
  }

  async #linkedIssues(comments: Writing[]): Promise<Context["linkedIssues"]> {
    const [forge, repo, { act, subject }] = [this.#forge, this.#repo, this.#event];
    const issuesUrl = forge.issuesUrl(repo);
    const opening = { body: `${subject.body}\n${subject.title}`, atMs: act.atMs };
    const isFollowed = linksIn([opening], subject, issuesUrl).length > 0 && (await this.#isSubjectWriters());
    const texts = [...("body" in act ? [act] : []), ...(isFollowed ? [opening] : []), ...comments];
    const linked: Context["linkedIssues"] = [];
    for (const [number, atMs] of linksIn(texts, subject, issuesUrl)) {
      const issue = await this.#orNull(forge.issue(repo, number));
      if (!issue) continue;
      const { author, editor = author } = issue;
      // A stranger could have rewritten theirs since the writer linked to it.
      if (stoodAt({ atMs }, issue) || ((await this.#isWriter(author)) && (await this.#isWriter(editor))))
        linked.push(freezeIssue(number, issue));
    }
    return linked;
  }

  async #isSubjectWriters(): Promise<boolean> {
    const [forge, repo, { number, pull }] = [this.#forge, this.#repo, this.#event.subject];
    const found = await this.#orNull<Pick<Writing, "author"> | null>(
      pull ? forge.readPullRequest(repo, number) : forge.issue(repo, number),
    );
    return this.#isWriter(found?.author ?? null);
  }

  async #isWriter(author: Actor | null): Promise<boolean> {
    return author !== null && (await this.#writersAmong([{ author }])).has(author.id);
  }

  async #withOutput(feedback: Feedback, failed: FailedCheck[], sha: string): Promise<Feedback> {
    const failedChecks = feedback.failedChecks && [...feedback.failedChecks];
    let left = MAX_CHECKS_WITH_OUTPUT;
    for (const [at, check] of failedChecks?.entries() ?? []) {
      const source = failed[at]?.source;
      if (!failedChecks || !source || left-- <= 0) continue;
      const output = await this.#orNull(this.#forge.checkOutput(this.#repo, sha, source));
      if (output) failedChecks[at] = { ...check, ...freezeOutput(output) };
    }
    return { ...feedback, failedChecks };
  }

  async #writersAmong(writings: Pick<Writing, "author">[]): Promise<Set<string>> {
    const unknown = ({ id }: Actor) => id !== this.#ourId && !this.#mayWrite.has(id);
    for (const author of otherAuthors(writings, unknown))
      this.#mayWrite.set(author.id, (await this.#orNull(this.#forge.mayWrite(this.#repo, author))) === true);
    return new Set([...this.#mayWrite].flatMap(([id, may]) => (may ? id : [])));
  }

  async #orNull<Value>(call: Promise<ForgeResult<Value>>): Promise<Value | null> {
    const result = await call;
    return result.kind === "refused" || (result.kind !== "ok" && !this.#waits) ? null : must(call);
  }
}

/** Safe to repeat: a thread that has its answer is passed over, and so is one that the forge refuses. */
export async function answerThreads(
  forge: Forge,
  repo: Repository,
  ourId: string,
  { number, replies }: { number: number; replies: ThreadReply[] },
): Promise<void> {
  const posted = await must(forge.lineComments(repo, number));
  for (const { thread, body, upToMs } of replies) {
    if (answeredUpToMs(thread, posted, ourId) >= upToMs) continue;
    const reply = forge.replyInThread(repo, number, thread, marked(body, answerTag(upToMs)));
    if ((await reply).kind !== "refused") await must(reply);
  }
}
