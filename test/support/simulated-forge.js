import { randomUUID } from "node:crypto";
import { fullName } from "../../simulators/forge/model.ts";
import { serve } from "../../simulators/serve.ts";
import { startReceiver, WEBHOOK_SECRET } from "./hook-receiver.js";

const REVIEW_STATES = { approved: "APPROVED", changes_requested: "REQUEST_CHANGES", commented: "COMMENT" };

/** How a forge names the model's things. A driver replaces what differs. */
const NAMING = {
  actor: ({ id, login, isBot }) => ({ id: String(id), login, isBot }),
  repository: (repo) => ({ id: String(repo.id), name: fullName(repo), ownerId: String(repo.owner.id) }),
  commentId: (comment, _topic) => String(comment.id),
  pullUrl: (url, pull) => `${url}/${fullName(pull.repo)}/pull/${pull.number}`,
};

/**
 * Serves a simulator that has a `model`, with the accounts and acts of test/support/gitea.js.
 * `settings(server)` gives the channel's settings. The bot's account is made unless the simulator has one as `bot`.
 */
export async function startSimulatedForge(simulator, { settings, ...naming }) {
  const server = new SimulatedForge(simulator, await serve(simulator), { ...NAMING, ...naming });
  for (const login of ["owner", "writer", "stranger"]) await server.createAccount(login);
  await server.createAccount("bot", simulator.bot);
  server.model.addOwner("acme", server.account("owner"));
  server.settings = { webhook_secret: WEBHOOK_SECRET, ...(await settings(server)) };
  return server;
}

class SimulatedForge {
  settings;
  accounts = {};
  #held = new Map();
  #repos = 0;
  #open;

  constructor(simulator, served, naming) {
    this.simulator = simulator;
    this.model = simulator.model;
    this.url = served.url;
    this.naming = naming;
    this.#open = [served];
  }

  async stop() {
    await Promise.all(this.#open.map((each) => each.close()));
    this.simulator.stop?.();
    this.model.stop();
  }

  /** The model's own account. */
  account(role) {
    return this.#held.get(role);
  }

  roleOf(account) {
    return [...this.#held].find(([, held]) => held === account)?.[0] ?? account.login;
  }

  async createAccount(role, account = this.model.addAccount(role)) {
    this.#held.set(role, account);
    this.accounts[role] = this.naming.actor(account);
    return this.accounts[role];
  }

  async createToken(as) {
    return this.model.addToken(this.account(as));
  }

  /** @param {any} options */
  async createRepo({ name = `repo-${++this.#repos}`, under = "acme", files, protect = true, isPrivate = false } = {}) {
    const owner = this.model.owner(under) ?? this.model.addOwner(under, this.account("owner"));
    const repo = new Repo(this, this.model.addRepo(owner, name, { isPrivate }));
    await repo.commit("owner", { "README.md": `# ${name}\n`, ...files });
    for (const role of ["writer", "bot"]) await repo.grant(role, "write");
    if (protect) await repo.protect();
    return repo;
  }

  async startReceiver() {
    const receiver = await startReceiver();
    this.#open.push(receiver);
    return receiver;
  }
}

/** `held` is the model's own repository. Where two series of numbers overlap, give `{ number, isPull }` for a number. */
class Repo {
  name;
  #server;
  #model;

  constructor(server, held) {
    this.#server = server;
    this.#model = server.model;
    this.held = held;
    Object.assign(this, server.naming.repository(held), { defaultBranch: held.defaultBranch });
  }

  /** The model's own issue or pull request. */
  topic(wanted) {
    const { number = wanted, isPull } = wanted;
    const all = [...this.held.issues, ...this.held.pulls];
    const found = all.filter((topic) => topic.number === number && topic.isPull === (isPull ?? topic.isPull));
    if (found.length !== 1) throw new Error(`${found.length} topics of ${this.name} have the number ${number}`);
    return found[0];
  }

  async grant(role, permission) {
    this.held.grants.set(this.#as(role), permission);
  }

  async protect(branch = "main") {
    this.held.protectedBranches.add(branch);
  }

  async unprotect(branch = "main") {
    this.held.protectedBranches.delete(branch);
  }

  async rename(name) {
    this.held.name = name;
    Object.assign(this, this.#server.naming.repository(this.held));
  }

  /** `on` is `repository`, `owner` or `server`. */
  async addHook(url, { secret = this.#server.settings.webhook_secret, on = "repository", ...options } = {}) {
    const scope = { repository: this.held, owner: this.held.owner, server: "server" }[on];
    return this.#model.hooks.add(scope, url, secret, options).id;
  }

  async replay(hookId, deliveryId) {
    const { hooks } = this.#model;
    await hooks.settled();
    const hook = hooks.all.find(({ id }) => id === hookId);
    await hooks.resend(
      hook,
      hook.attempts.findLast(({ delivery }) => delivery.id === (deliveryId ?? delivery.id)),
    );
  }

  async openIssue(as, issue) {
    return this.#model.openIssue(this.#as(as), this.held, { title: "An issue", ...issue }).number;
  }

  openIssueFromTemplate(as, issue) {
    return this.openIssue(as, issue);
  }

  label(as, number, ...labels) {
    return this.replaceLabels(as, number, ...this.topic(number).labels, ...labels);
  }

  labelInBrowser(as, number, label) {
    return this.label(as, number, label);
  }

  async replaceLabels(as, number, ...labels) {
    this.#model.setLabels(this.#as(as), this.topic(number), labels);
  }

  unlabel(as, number, label) {
    return this.replaceLabels(as, number, ...this.topic(number).labels.filter((other) => other !== label));
  }

  async comment(as, number, body) {
    const topic = this.topic(number);
    return this.#server.naming.commentId(this.#model.comment(this.#as(as), topic, body), topic);
  }

  async editComment(as, id, body) {
    for (const topic of [...this.held.issues, ...this.held.pulls])
      for (const comment of topic.comments)
        if (this.#server.naming.commentId(comment, topic) === String(id))
          return this.#model.editComment(this.#as(as), topic, comment, body);
    throw new Error(`${this.name} has no comment ${id}`);
  }

  async edit(as, number, changes) {
    this.#model.edit(this.#as(as), this.topic(number), changes);
  }

  async commit(as, files, /** @type {any} */ { branch, from, fork = false } = {}) {
    return this.#model.commit(this.#as(as), this.#source(as, fork), files, branch, from);
  }

  async openPull(as, /** @type {any} */ { fork = false, branch = `topic-${randomUUID()}`, files, ...more } = {}) {
    const sha = await this.commit(as, files ?? { "change.txt": `${branch}\n` }, { branch, from: "main", fork });
    const wanted = { title: "A change", ...more, branch, source: this.#source(as, fork) };
    return { number: this.#model.openPull(this.#as(as), this.held, wanted).number, branch, sha };
  }

  async review(as, number, review) {
    return String(this.#model.review(this.#as(as), this.#pull(number), review).id);
  }

  async squash(number) {
    Object.assign(this.#pull(number), { state: "closed", isMerged: true });
  }

  async reviewers(number) {
    return this.#pull(number).reviewers.map(({ login }) => login);
  }

  async failCheck(sha, name, summary) {
    this.#model.setCheck(this.held, { sha, name, summary, state: "failed" });
  }

  async passCheck(sha, name) {
    this.#model.setCheck(this.held, { sha, name, summary: "", state: "passed" });
  }

  async scheduleMerge(number) {
    this.#pull(number).autoMergeBy = this.#as("owner");
  }

  async cancelMerge(number) {
    this.#pull(number).autoMergeBy = null;
  }

  /** This and the next two give the fields of Gitea's objects that tests read, with an author's role as their login. */
  async comments(number) {
    const topic = this.topic(number);
    return topic.comments
      .filter(({ place }) => !place)
      .map((comment) => ({ ...this.#written(comment), id: this.#server.naming.commentId(comment, topic) }));
  }

  async pulls(state = "all") {
    const wanted = this.held.pulls.filter((pull) => state === "all" || pull.state === state);
    return wanted.toReversed().map((pull) => ({
      ...this.#written(pull),
      number: pull.number,
      title: pull.title,
      state: pull.state,
      draft: pull.isDraft,
      merged: false,
      head: { ref: pull.head.branch, sha: pull.head.sha },
      base: { ref: pull.base },
      html_url: this.#server.naming.pullUrl(this.#server.url, pull),
    }));
  }

  async reviews(number) {
    return this.#pull(number).reviews.map((review) => ({
      ...this.#written(review),
      state: REVIEW_STATES[review.state],
      commit_id: review.sha,
      comments: review.comments.map(({ place, body }) => ({ path: place.path, position: place.line, body })),
    }));
  }

  async branches() {
    return [...this.held.git.branches().keys()];
  }

  async readFile(path, ref = "main") {
    const found = this.held.git.read(ref, path);
    return Buffer.isBuffer(found) ? found.toString() : null;
  }

  #as(role) {
    return this.#server.account(role);
  }

  #pull(number) {
    return this.topic({ number, isPull: true });
  }

  #source(as, fork) {
    return fork ? this.#model.fork(this.#as(as), this.held) : this.held;
  }

  #written({ author, body }) {
    return { body, user: { login: this.#server.roleOf(author) } };
  }
}
