import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { until } from "./cli.js";
import { findOrInstall, launch, PASSWORD } from "./gitea-process.js";
import { startReceiver, WEBHOOK_SECRET } from "./hook-receiver.js";

const run = promisify(execFile);
const REVIEW_EVENTS = { approved: "APPROVED", changes_requested: "REQUEST_CHANGES", commented: "COMMENT" };

/** The least that the docs ask for. Tests use no more, so that the docs stay true. */
export const SCOPES = {
  token: ["write:repository", "write:issue", "read:user"],
  gate_token: ["read:repository", "read:organization"],
};
const HOOK_EVENTS = [
  "issues_only",
  "issue_label",
  "issue_comment",
  "pull_request_only",
  "pull_request_label",
  "pull_request_comment",
  "pull_request_review",
  "pull_request_sync",
  "status",
];

/** Resolves to a running `Gitea`, or to `{ skip: reason }` where there is none to be had. */
export async function startGitea() {
  const program = await findOrInstall();
  if (!program) return { skip: "Gitea is not on PATH, and micromamba could not install it from conda-forge." };
  const gitea = new Gitea(await launch(program));
  try {
    await gitea.populate();
    return gitea;
  } catch (error) {
    await gitea.stop();
    throw error;
  }
}

/** Accounts are named for their roles, and `as` is always such a name. `owner` owns the organisation `acme`. */
class Gitea {
  accounts = {};
  #repos = 0;
  #receivers = [];
  #stop;

  constructor({ url, stop }) {
    this.url = url;
    this.#stop = stop;
  }

  async populate() {
    for (const login of ["owner", "writer", "stranger", "bot"]) await this.createAccount(login);
    await this.api("owner", "POST", "/orgs", { username: "acme" });
    /** A channel's settings, with the secrets as values. */
    this.settings = {
      kind: "forgejo",
      api_url: this.url,
      token: await this.createToken("bot", SCOPES.token),
      gate_token: await this.createToken("owner", SCOPES.gate_token),
      webhook_secret: WEBHOOK_SECRET,
    };
  }

  async stop() {
    await this.#stop();
    for (const receiver of this.#receivers) receiver.close();
  }

  /** Throws unless it succeeds, with the `status` on the error. */
  async api(as, method, path, body) {
    const response = await fetch(`${this.url}/api/v1${path}`, {
      method,
      headers: { authorization: `Basic ${btoa(`${as}:${PASSWORD}`)}`, "content-type": "application/json" },
      body: body && JSON.stringify(body),
    });
    const { ok, status } = response;
    const text = await response.text();
    if (!ok) throw Object.assign(new Error(`${method} ${path} as ${as}: ${status} ${text}`), { status });
    return text === "" ? null : JSON.parse(text);
  }

  /** Posts a form as a browser would, for what the API cannot do or does differently. */
  async submit(as, path, fields = {}) {
    const cookies = new Map();
    const visit = async (to, form) => {
      const response = await fetch(`${this.url}${to}`, {
        method: form ? "POST" : "GET",
        headers: { cookie: [...cookies].map((pair) => pair.join("=")).join("; ") },
        body: form && new URLSearchParams({ _csrf: cookies.get("_csrf") ?? "", ...form }),
        redirect: "manual",
      });
      for (const cookie of response.headers.getSetCookie()) {
        const [name, value] = cookie.split(/[=;]/, 2);
        cookies.set(name, value);
      }
      const text = await response.text();
      if (response.status >= 400) throw new Error(`${to} as ${as}: ${response.status}`);
      return response.headers.get("location") ?? text;
    };
    await visit("/user/login", { user_name: as, password: PASSWORD });
    await visit("/user/settings/appearance");
    return visit(path, fields);
  }

  /** Resolves to the account as an `Actor`. */
  async createAccount(login) {
    const account = { username: login, email: `${login}@example.test`, password: PASSWORD };
    const { id } = await this.api("operator", "POST", "/admin/users", { ...account, must_change_password: false });
    this.accounts[login] = { id: String(id), login, isBot: false };
    return this.accounts[login];
  }

  async createToken(as, scopes) {
    return (await this.api(as, "POST", `/users/${as}/tokens`, { name: randomUUID(), scopes })).sha1;
  }

  /**
   * `writer` and `bot` can write to it. `under` is `acme` or `owner`.
   * @param {any} options
   */
  async createRepo({ name = `repo-${++this.#repos}`, under = "acme", files, protect = true, isPrivate = false } = {}) {
    const route = under === "owner" ? "/user/repos" : `/orgs/${under}/repos`;
    const created = await this.api("owner", "POST", route, {
      name,
      private: isPrivate,
      default_branch: "main",
      auto_init: true,
    });
    const repo = new Repo(this, created);
    if (files) await repo.commit("owner", files);
    for (const login of ["writer", "bot"]) await repo.grant(login, "write");
    if (protect) await repo.protect();
    return repo;
  }

  async startReceiver() {
    const receiver = await startReceiver();
    this.#receivers.push(receiver);
    return receiver;
  }
}

/** It can be given to an adapter as a `Repository`. */
class Repo {
  #gitea;
  #labels = new Map();
  #forks = new Map();

  constructor(gitea, { id, full_name, owner }) {
    this.#gitea = gitea;
    this.id = String(id);
    this.name = full_name;
    this.ownerId = String(owner?.id);
    this.defaultBranch = "main";
  }

  api(as, method, path, body) {
    return this.#gitea.api(as, method, `/repos/${this.name}${path}`, body);
  }

  grant(login, permission) {
    return this.api("owner", "PUT", `/collaborators/${login}`, { permission });
  }

  protect(branch = "main") {
    return this.api("owner", "POST", "/branch_protections", { rule_name: branch });
  }

  unprotect(branch = "main") {
    return this.api("owner", "DELETE", `/branch_protections/${branch}`);
  }

  /** `name` is without the owner's. */
  async rename(name) {
    this.name = (await this.api("owner", "PATCH", "", { name })).full_name;
  }

  /** Resolves to the hook's id. */
  async addHook(url, { secret = WEBHOOK_SECRET, contentType = "json", events = HOOK_EVENTS } = {}) {
    const config = { url, secret, content_type: contentType };
    return (await this.api("owner", "POST", "/hooks", { type: "gitea", active: true, events, config })).id;
  }

  /** Presses Replay on a delivery of that hook: by default, its latest. */
  async replay(hook, deliveryId) {
    const page = `/${this.name}/settings/hooks/${hook}`;
    const id = deliveryId ?? (await this.#gitea.submit("owner", page, null)).match(/\/replay\/([\w-]+)/)[1];
    await this.#gitea.submit("owner", `${page}/replay/${id}`);
  }

  /** Resolves to the issue's number. */
  async openIssue(as, { title = "An issue", body = "", labels = [] } = {}) {
    return (await this.api(as, "POST", "/issues", { title, body, labels: await this.#labelIds(labels) })).number;
  }

  /** Sends what the form of an issue template with these labels sends, which is open to a stranger. */
  async openIssueFromTemplate(as, { title = "An issue", body = "", labels }) {
    const label_ids = (await this.#labelIds(labels)).join();
    const answer = await this.#gitea.submit(as, `/${this.name}/issues/new`, { title, content: body, label_ids });
    return Number(answer.match(/\/issues\/(\d+)/)[1]);
  }

  async label(as, number, ...labels) {
    await this.api(as, "POST", `/issues/${number}/labels`, { labels: await this.#labelIds(labels) });
  }

  async labelInBrowser(as, number, label) {
    const [id] = await this.#labelIds([label]);
    const { id: issue_ids } = await this.api(as, "GET", `/issues/${number}`);
    await this.#gitea.submit(as, `/${this.name}/issues/labels`, { action: "attach", id, issue_ids });
  }

  async replaceLabels(as, number, ...labels) {
    await this.api(as, "PUT", `/issues/${number}/labels`, { labels: await this.#labelIds(labels) });
  }

  async unlabel(as, number, label) {
    await this.api(as, "DELETE", `/issues/${number}/labels/${await this.#labelIds([label])}`);
  }

  /** Resolves to the comment's id. */
  async comment(as, number, body) {
    return String((await this.api(as, "POST", `/issues/${number}/comments`, { body })).id);
  }

  editComment(as, id, body) {
    return this.api(as, "PATCH", `/issues/comments/${id}`, { body });
  }

  /** `changes` may have `title`, `body` and `state`. */
  edit(as, number, changes) {
    return this.api(as, "PATCH", `/issues/${number}`, changes);
  }

  /** Writes `{ path: text }` to a branch, which is made from `from` if that is given, and is in the author's fork if `fork` is set. Resolves to the sha. */
  async commit(as, files, /** @type {any} */ { branch = "main", from, fork = false } = {}) {
    if (fork) return (await this.#fork(as)).commit(as, files, { branch, from });
    const changes = Object.entries(files).map(([path, text]) => ({
      operation: "upload",
      path,
      content: Buffer.from(text).toString("base64"),
    }));
    const request = { files: changes, branch: from ?? branch, new_branch: branch, message: "Change files" };
    return (await this.api(as, "POST", "/contents", request)).commit.sha;
  }

  /** From a new branch, which is in a fork if `fork` is set. Resolves to `{ number, branch, sha }`. */
  async openPull(
    as,
    /** @type {any} */ { fork = false, branch = `topic-${randomUUID()}`, files, labels = [], ...text } = {},
  ) {
    const sha = await this.commit(as, files ?? { "change.txt": `${branch}\n` }, { branch, from: "main", fork });
    const pull = { title: "A change", ...text, base: "main", head: fork ? `${as}:${branch}` : branch };
    const { number } = await this.api(as, "POST", "/pulls", { ...pull, labels: await this.#labelIds(labels) });
    return { number, branch, sha };
  }

  /** `state` is `approved`, `changes_requested` or `commented`. Resolves to the review's id. */
  async review(as, number, { state, body = "", comments = [] }) {
    const remarks = comments.map(({ path, line, body }) => ({ path, body, new_position: line }));
    const review = { event: REVIEW_EVENTS[state], body, comments: remarks };
    return String((await this.api(as, "POST", `/pulls/${number}/reviews`, review)).id);
  }

  failCheck(sha, name, summary) {
    return this.api("owner", "POST", `/statuses/${sha}`, { state: "failure", context: name, description: summary });
  }

  passCheck(sha, name) {
    return this.api("owner", "POST", `/statuses/${sha}`, { state: "success", context: name });
  }

  /** Sets a pull request into the protected `main` to merge once a check has passed, which none will. */
  async scheduleMerge(number) {
    await this.api("owner", "PATCH", "/branch_protections/main", {
      enable_status_check: true,
      status_check_contexts: ["never-run"],
    });
    const plan = { Do: "merge", merge_when_checks_succeed: true };
    // Gitea refuses until it has checked for conflicts.
    await until(() => this.api("owner", "POST", `/pulls/${number}/merge`, plan).then(() => true, unless(405)));
  }

  squash(number) {
    const merge = () => this.api("owner", "POST", `/pulls/${number}/merge`, { Do: "squash" });
    return until(() => merge().then(() => true, unless(405)));
  }

  async reviewers(number) {
    return (await this.api("owner", "GET", `/pulls/${number}`)).requested_reviewers.map(({ login }) => login);
  }

  cancelMerge(number) {
    return this.api("owner", "DELETE", `/pulls/${number}/merge`);
  }

  /** Runs a shell script in a clone, as that account, and gives its output. */
  async inClone(as, script) {
    const cwd = mkdtempSync(join(tmpdir(), "tollgate-clone-"));
    const url = `${this.#gitea.url.replace("//", `//${as}:${PASSWORD}@`)}/${this.name}.git`;
    const start = `git clone -q ${url} . && git config user.name ${as} && git config user.email ${as}@example.test`;
    try {
      const env = { PATH: process.env.PATH, HOME: cwd, GIT_CONFIG_NOSYSTEM: "1" };
      return (await run("sh", ["-ec", `${start}\n${script}`], { cwd, env })).stdout;
    } finally {
      rmSync(cwd, { recursive: true, force: true });
    }
  }

  /** A file's bytes as text, from the LFS store if it is there. */
  async readMedia(path, ref) {
    const headers = { authorization: `Basic ${btoa(`owner:${PASSWORD}`)}` };
    return (await fetch(`${this.#gitea.url}/api/v1/repos/${this.name}/media/${path}?ref=${ref}`, { headers })).text();
  }

  /** Opens a pull request with no branch, by pushing to refs/for/main. */
  async openAgitPull(as, topic) {
    await this.inClone(
      as,
      `git commit --allow-empty -m "A change"\ngit push origin HEAD:refs/for/main -o topic=${topic}`,
    );
  }

  /** This and the next two give Gitea's own objects. */
  comments(number) {
    return this.api("owner", "GET", `/issues/${number}/comments`);
  }

  pulls(state = "all") {
    return this.api("owner", "GET", `/pulls?state=${state}&limit=50`);
  }

  /** Each has its inline remarks as `comments`. */
  async reviews(number) {
    const reviews = await this.api("owner", "GET", `/pulls/${number}/reviews`);
    for (const review of reviews)
      review.comments = await this.api("owner", "GET", `/pulls/${number}/reviews/${review.id}/comments`);
    return reviews;
  }

  async branches() {
    return (await this.api("owner", "GET", "/branches?limit=50")).map(({ name }) => name);
  }

  /** Null if there is no such file. */
  async readFile(path, ref = "main") {
    const file = await this.api("owner", "GET", `/contents/${path}?ref=${ref}`).catch(unless(404));
    return file && Buffer.from(file.content, "base64").toString();
  }

  async #fork(as) {
    if (!this.#forks.has(as)) this.#forks.set(as, this.api(as, "POST", "/forks", {}));
    return new Repo(this.#gitea, await this.#forks.get(as));
  }

  /** A label is made when it is first used. */
  #labelIds(names) {
    for (const name of names)
      if (!this.#labels.has(name))
        this.#labels.set(name, this.api("owner", "POST", "/labels", { name, color: "00aabb" }));
    return Promise.all(names.map(async (name) => (await this.#labels.get(name)).id));
  }
}

const unless = (status) => (error) => (error.status === status ? null : Promise.reject(error));
