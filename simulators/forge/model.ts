import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Faults, HangUp } from "../faults.ts";
import { answerOrRefuse, badGateway } from "../http.ts";
import { GitStore, gitRouteOf, isPush } from "./git.ts";
import { Hooks } from "./hooks.ts";
import {
  type Account,
  type Change,
  type Check,
  type Comment,
  type ForgeFault,
  type ForgeOperation,
  type Happening,
  type Issue,
  type Owner,
  PERMISSIONS,
  type Permission,
  type Place,
  type Pull,
  type Repo,
  type Review,
  type Topic,
  type Verdict,
} from "./types.ts";

export interface ModelOptions {
  /** Issues and pull requests share a repository's numbers, or have a series each in a repository or in the server. */
  numbering: "shared" | "separate" | "server-wide";
  /** With a series each. The default keeps them apart, so that a number sent to the wrong route finds nothing. */
  firstPullNumber?: number;
  /** One that ends in `/merge` holds a merge of the head, and any other the head itself. */
  pullRef(number: number): string;
}

interface NewTopic {
  title: string;
  body?: string;
  labels?: string[];
}

interface NewPull extends NewTopic {
  branch: string;
  /** Where the branch is, if in a fork. */
  source?: Repo;
  base?: string;
  isDraft?: boolean;
}

interface NewReview {
  state: Verdict;
  body?: string;
  sha?: string;
  comments?: { path: string; line: number; body: string }[];
}

export const fullName = (repo: Repo) => `${repo.owner.name}/${repo.name}`;

/**
 * What every forge holds, in no forge's words. It does what it is told: a front end checks who may, answers in its own
 * wire format, and turns happenings into deliveries.
 */
export class ForgeModel {
  readonly accounts: Account[] = [];
  readonly owners: Owner[] = [];
  readonly repos: Repo[] = [];
  readonly tokens = new Map<string, Account>();
  /** By the secret in their address. */
  readonly uploads = new Map<string, { repo: Repo; bytes: Uint8Array<ArrayBuffer> }>();
  readonly faults = new Faults<ForgeOperation, ForgeFault>();
  readonly hooks = new Hooks(this.faults);
  /** Every request that went through `answer`. */
  readonly calls: { method: string; path: string; headers: Headers }[] = [];
  now = () => Date.now();
  /** A simulation that can start no process replaces this. */
  newGit = (id: number, defaultBranch: string, copyOf?: GitStore) => {
    this.#directory ??= mkdtempSync(join(tmpdir(), "tollgate-forge-"));
    return new GitStore(join(this.#directory, `${id}.git`), defaultBranch, copyOf);
  };
  readonly #options: ModelOptions;
  readonly #listeners: ((happening: Happening) => void)[] = [];
  #directory: string | undefined;
  #lastId = 100;

  constructor(options: ModelOptions) {
    this.#options = options;
  }

  /** Listeners are called at once, so they see the topic as the happening left it. */
  subscribe(listener: (happening: Happening) => void): void {
    this.#listeners.push(listener);
  }

  stop(): void {
    this.hooks.stop();
    if (this.#directory) rmSync(this.#directory, { recursive: true, force: true, maxRetries: 5 });
  }

  /** No two things of any kind have the same id, so one taken for another is found out. */
  nextId(): number {
    return ++this.#lastId;
  }

  /** Wraps a front end's handling of one request in the log of calls and the faults. `handle` may throw a `Refusal`. */
  async answer(request: Request, handle: () => Response | Promise<Response>, throttled: () => Response) {
    const { method, headers } = request;
    const path = new URL(request.url).pathname;
    this.calls.push({ method, path, headers });
    const fault = this.faults.take(gitRouteOf(request) ? "git" : method === "GET" ? "read" : "write");
    if (fault === "down") return badGateway();
    if (fault === "throttled") return throttled();
    const response = await answerOrRefuse(handle);
    if (fault === "lost") throw new HangUp();
    return response;
  }

  addAccount(login: string, isBot = false): Account {
    const account = { id: this.nextId(), login, isBot };
    this.accounts.push(account);
    this.owners.push({ id: account.id, name: login, isPerson: true, admin: account });
    return account;
  }

  addOwner(name: string, admin: Account): Owner {
    const owner = { id: this.nextId(), name, isPerson: false, admin };
    this.owners.push(owner);
    return owner;
  }

  addToken(account: Account): string {
    const token = `token-${randomUUID()}`;
    this.tokens.set(token, account);
    return token;
  }

  /** It has no commit yet, unless it is a fork. */
  addRepo(owner: Owner, name: string, { isPrivate = false, forkOf = null as Repo | null } = {}): Repo {
    const id = this.nextId();
    const defaultBranch = "main";
    const git = this.newGit(id, defaultBranch, forkOf?.git);
    const rules = { isPrivate, grants: new Map(), protectedBranches: new Set<string>() };
    const contents = { git, pushedAtMs: this.now(), branchedAtMs: new Map(), issues: [], pulls: [], checks: [] };
    const repo = { id, owner, name, defaultBranch, forkOf, ...rules, ...contents };
    this.repos.push(repo);
    return repo;
  }

  /** The account's fork, which is made if there is none. */
  fork(account: Account, repo: Repo): Repo {
    const owner = this.owner(account.login) as Owner;
    const made = this.repos.find((other) => other.forkOf === repo && other.owner === owner);
    return made ?? this.addRepo(owner, repo.name, { forkOf: repo });
  }

  account(login: string): Account | undefined {
    return this.accounts.find((account) => isSameName(account.login, login));
  }

  owner(name: string): Owner | undefined {
    return this.owners.find((owner) => isSameName(owner.name, name));
  }

  /** `name` has its owner's in front. */
  repo(name: string): Repo | undefined {
    return this.repos.find((repo) => isSameName(fullName(repo), name));
  }

  permission(account: Account | undefined, repo: Repo): Permission {
    if (account === repo.owner.admin) return "admin";
    return (account && repo.grants.get(account)) ?? (repo.isPrivate ? "none" : "read");
  }

  may(account: Account | undefined, repo: Repo, least: Permission): boolean {
    return PERMISSIONS.indexOf(this.permission(account, repo)) >= PERMISSIONS.indexOf(least);
  }

  /** Goes round any protection. Gives the sha. */
  commit(actor: Account, repo: Repo, files: Record<string, string>, branch = repo.defaultBranch, from = branch) {
    const sha = repo.git.commit(actor.login, files, branch, from);
    this.#moved(actor, repo, branch);
    return sha;
  }

  /** `account` is whom the front end found the request to be from. `isAllowed` is for one with its own idea of rights. */
  async serveGit(
    request: Request,
    repo: Repo,
    account: Account | undefined,
    isAllowed = this.may(account, repo, isPush(request) ? "write" : "read"),
  ): Promise<Response> {
    if (!isAllowed)
      return new Response("Denied", {
        status: account ? 403 : 401,
        headers: account ? {} : { "www-authenticate": 'Basic realm="forge"' },
      });
    const { response, moved } = await repo.git.serve(request, repo.protectedBranches);
    if (account) for (const branch of moved) this.#moved(account, repo, branch);
    return response;
  }

  openIssue(actor: Account, repo: Repo, wanted: NewTopic): Issue {
    const issue: Issue = { ...this.#discussion(actor, repo, wanted, false), isPull: false };
    repo.issues.push(issue);
    this.#tell(actor, { type: "opened", topic: issue, labels: issue.labels, sha: null });
    return issue;
  }

  openPull(actor: Account, repo: Repo, wanted: NewPull): Pull | "no-branch" | "already-open" {
    const { branch, source = repo, base = repo.defaultBranch, isDraft = false } = wanted;
    const sha = source.git.tip(branch);
    if (!sha || !repo.git.tip(base)) return "no-branch";
    if (this.#openPullsFrom(source, branch).some((pull) => pull.repo === repo && pull.base === base))
      return "already-open";
    const sides = { head: { repo: source, branch, sha }, base };
    const discussion = this.#discussion(actor, repo, wanted, true);
    const pull: Pull = { ...discussion, ...sides, isPull: true, isDraft, autoMergeBy: null, reviews: [] };
    repo.pulls.push(pull);
    this.#publishHead(pull);
    this.#tell(actor, { type: "opened", topic: pull, labels: pull.labels, sha });
    return pull;
  }

  setLabels(actor: Account, topic: Topic, labels: string[]): void {
    const before = topic.labels;
    topic.labels = [...new Set(labels)];
    const added = topic.labels.filter((label) => !before.includes(label));
    const removed = before.filter((label) => !labels.includes(label));
    if (added.length + removed.length > 0) this.#tell(actor, { type: "labelled", topic, added, removed, before });
  }

  edit(actor: Account, topic: Topic, changes: Partial<Pick<Topic, "title" | "body" | "state">>): void {
    const before = { title: topic.title, body: topic.body };
    const { title = topic.title, body = topic.body, state = topic.state } = changes;
    Object.assign(topic, { title, body });
    if (title !== before.title || body !== before.body) this.#tell(actor, { type: "edited", topic, before });
    if (state === topic.state) return;
    topic.state = state;
    this.#tell(actor, { type: state === "open" ? "reopened" : "closed", topic });
  }

  comment(actor: Account, topic: Topic, body: string, place: Place | null = null, replyTo?: Comment): Comment {
    const comment = this.#write(actor, topic, body, place, null);
    if (replyTo) comment.replyTo = replyTo;
    this.#tell(actor, { type: "commented", topic, comment });
    return comment;
  }

  findComment(repo: Repo, id: number): { topic: Topic; comment: Comment } | undefined {
    return [...repo.issues, ...repo.pulls]
      .flatMap((topic) => topic.comments.map((comment) => ({ topic, comment })))
      .find(({ comment }) => comment.id === id);
  }

  editComment(actor: Account, topic: Topic, comment: Comment, body: string): void {
    const before = comment.body;
    Object.assign(comment, { body, updatedAtMs: this.now() });
    this.#tell(actor, { type: "comment-edited", topic, comment, before });
  }

  review(actor: Account, pull: Pull, { state, body = "", sha = pull.head.sha, comments = [] }: NewReview): Review {
    const id = this.nextId();
    const written = comments.map(({ path, line, body }) => this.#write(actor, pull, body, { path, line, sha }, id));
    const review = { id, author: actor, state, body, sha, comments: written, atMs: this.now() };
    pull.reviews.push(review);
    this.#tell(actor, { type: "reviewed", topic: pull, review });
    return review;
  }

  setCheck(repo: Repo, check: Omit<Check, "id">): void {
    const others = repo.checks.filter(({ sha, name }) => sha !== check.sha || name !== check.name);
    repo.checks = [...others, { id: this.nextId(), ...check }];
  }

  #discussion(author: Account, repo: Repo, { title, body = "", labels = [] }: NewTopic, isPull: boolean) {
    const names = { id: this.nextId(), number: this.#nextNumber(repo, isPull) };
    const times = { createdAtMs: this.now(), updatedAtMs: this.now() };
    return { ...names, ...times, repo, author, title, body, labels, state: "open" as const, comments: [], history: [] };
  }

  #nextNumber(repo: Repo, isPull: boolean): number {
    const { numbering, firstPullNumber = 1001 } = this.#options;
    if (numbering === "shared") return 1 + repo.issues.length + repo.pulls.length;
    const repos = numbering === "separate" ? [repo] : this.repos;
    return repos.reduce(
      (sum, { issues, pulls }) => sum + (isPull ? pulls : issues).length,
      isPull ? firstPullNumber : 1,
    );
  }

  #write(author: Account, topic: Topic, body: string, place: Place | null, reviewId: number | null): Comment {
    const times = { createdAtMs: this.now(), updatedAtMs: this.now() };
    const comment = { id: this.nextId(), author, body, place, reviewId, isResolved: false, ...times };
    topic.comments.push(comment);
    return comment;
  }

  #openPullsFrom(source: Repo, branch: string): Pull[] {
    return this.repos
      .flatMap(({ pulls }) => pulls)
      .filter(({ state, head }) => state === "open" && head.repo === source && head.branch === branch);
  }

  #moved(actor: Account, source: Repo, branch: string): void {
    source.pushedAtMs = this.now();
    if (!source.branchedAtMs.has(branch)) source.branchedAtMs.set(branch, this.now());
    for (const pull of this.#openPullsFrom(source, branch)) {
      const [before, sha] = [pull.head.sha, source.git.tip(branch)];
      if (!sha || sha === before) continue;
      pull.head.sha = sha;
      this.#publishHead(pull);
      this.#tell(actor, { type: "pushed", topic: pull, before, sha });
    }
  }

  #publishHead({ repo, number, head, base }: Pull): void {
    const ref = this.#options.pullRef(number);
    repo.git.take(head.repo.git, head.sha, ref);
    if (ref.endsWith("/merge")) repo.git.mergeAt(ref, base);
  }

  #tell(actor: Account, change: Change): void {
    const happening = { ...change, id: this.nextId(), actor, atMs: this.now() };
    change.topic.updatedAtMs = happening.atMs;
    change.topic.history.push(happening);
    for (const listener of this.#listeners) listener(happening);
  }
}

/** The password of a Basic credential. */
export function passwordOf(headers: Headers): string | undefined {
  const encoded = /^Basic (.+)$/i.exec(headers.get("authorization") ?? "")?.[1];
  return encoded && /:(.*)/.exec(Buffer.from(encoded, "base64").toString())?.[1];
}

function isSameName(a: string, b: string): boolean {
  return a.toLowerCase() === b.toLowerCase();
}
