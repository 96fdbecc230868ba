import { sleep } from "../../../shared/platform/timing.ts";
import { SECOND } from "../world.js";
import { pktLine, shaOf } from "./git.js";
import { VENUE } from "./site.js";

const HEARTBEAT_MS = 5 * SECOND;
const PATIENCE_MS = 7 * 60 * SECOND;
/** pi's own, as the job image sets them. */
const MODEL_RETRIES = { most: 44, firstPauseMs: 2500, longestPauseMs: 10 * SECOND };
const NO_COMMIT = "0".repeat(40);
const DIALECTS = {
  anthropic: (content) => ["/v1/messages", { max_tokens: 1024, messages: [{ role: "user", content }] }],
  responses: (input) => ["/v1/responses", { max_output_tokens: 1024, input }],
  "chat-completions": (content) => [
    "/v1/chat/completions",
    { max_tokens: 1024, messages: [{ role: "user", content }] },
  ],
};
const LAST_EVENT = /message_stop|response\.(completed|incomplete)|\[DONE\]/;

const isOutage = ({ status }) => status === 0 || status === 429 || status >= 500;

/** One attempt. The status is 0 if no whole answer came. */
async function ask({ world }, token, method, path, body) {
  const headers = { authorization: `Bearer ${token}`, "anthropic-version": "2023-06-01" };
  if (body) headers["content-length"] = Buffer.byteLength(body);
  try {
    const response = await fetch(`${world.platform.url}/broker${path}`, { method, headers, body });
    return { status: response.status, headers: response.headers, text: await response.text() };
  } catch {
    return { status: 0, headers: [], text: "" };
  }
}

/** Asks for work until the world ends, and runs all that it is given side by side. */
export async function startRunner(site, random) {
  for (;;) {
    const poll = ++site.polls;
    const { status, text } = await ask(site, VENUE.token, "POST", `/venues/${VENUE.name}/claims`);
    if (status === 200) site.later(0, () => new Run(site, JSON.parse(text), poll, random).supervise());
    else if (status !== 204 && status !== 307) await sleep(SECOND);
  }
}

/** Thrown inside a container that has been removed. */
const REMOVED = Symbol("removed");

/** One claim: the runner's heartbeats, and a container that acts out its request's conduct. */
class Run {
  /** All that the gateway has said to it. */
  seen = [];
  /** What it was given that it should have been refused. */
  trespasses = [];
  startedAtMs = Date.now();
  retriedCalls = 0;
  /**
   * What it reported, or tried to.
   * @type {any}
   */
  result = null;
  #site;
  #random;
  #isRemoved = false;
  #heard = "";
  /** @type {any} */
  #thaw = null;
  #stepsToFate = -1;

  constructor(site, assignment, poll, random) {
    this.poll = poll;
    this.#site = site;
    this.#random = random;
    this.token = assignment.token;
    this.mark = `run-${site.runs.push(this) - 1}.`;
    this.seen.push(JSON.stringify(assignment));
  }

  async supervise() {
    this.#beat();
    const code = await this.#work().then(
      () => 0,
      (error) => (error === REMOVED ? 137 : Promise.reject(error)),
    );
    this.#isRemoved = true;
    if (this.fate === "dies") return;
    await this.#insist(() => this.#ask("POST", "/exit", JSON.stringify({ code, output: "" })));
  }

  async #beat() {
    for (await sleep(HEARTBEAT_MS); !this.#isRemoved; await sleep(HEARTBEAT_MS)) {
      await this.#thaw;
      const { status } = await this.#ask("POST", "/heartbeat");
      // A container that pries must get the chance to use its dead token.
      if (status === 401 && !this.request?.conduct.pries) this.#isRemoved = true;
    }
  }

  async #work() {
    const given = await this.#insist(() => this.#step("GET", ""));
    if (given.status !== 200) return;
    const spec = JSON.parse(given.text);
    const { event, instructions, branch, work } = spec;
    this.request = this.#site.requestIn(event?.comment ?? event?.subject.title ?? instructions);
    const { conduct, task } = this.request;
    const isFirst = this.#site.runs.find(({ request }) => request === this.request) === this;
    if (conduct.fate && isFirst) this.#stepsToFate = conduct.fateAfterSteps ?? this.#random.below(5);

    /** @type {any} */
    const result = { summary: task, pushed: false, verified: null, pullRequest: null, comments: [], review: null };
    const fetched = await this.#insist(() => this.#step("POST", "/git/git-upload-pack", "0000"));
    const status = fetched.status === 200 ? await this.#think(spec) : "failed";
    if (work.flow === "review") {
      const comments = [{ path: "change.txt", line: 1, body: "Look here." }];
      result.review = { body: `review of ${task}`, comments };
    } else if (conduct.pushes && fetched.status === 200) {
      const { text } = await this.#insist(() => this.#push("/git", branch));
      result.pushed = text.includes(`ok refs/heads/${branch}`);
    }
    if (conduct.pries) await this.#pry(spec);
    await this.#step("PUT", "/log/0", `Working on ${task}`);
    this.result = { ...result, status };
    const ended = await this.#insist(() => this.#step("POST", "/result", JSON.stringify(this.result)));
    if (conduct.pries && !isOutage(ended)) await this.#haunt(spec);
  }

  async #think(spec) {
    let hasNews = false;
    for (let call = 0; call < this.request.conduct.calls || hasNews; call++) {
      for (let retries = 0; ; retries++) {
        const answer = await this.#callModel(spec, `step ${call}`);
        if (answer.status === 200 && LAST_EVENT.test(answer.text)) {
          // Not at the last call, since a job whose last call was refused ends for that reason.
          if (this.request.conduct.pries && call + 1 < this.request.conduct.calls)
            await this.#callModel(spec, `step ${call}`);
          break;
        }
        if (/quota exceeded/i.test(answer.text)) return "stopped";
        if (
          retries === (this.request.conduct.retries ?? MODEL_RETRIES.most) ||
          !(isOutage(answer) || answer.status === 200)
        )
          return "failed";
        this.retriedCalls++;
        await sleep(Math.min(MODEL_RETRIES.longestPauseMs, MODEL_RETRIES.firstPauseMs * 2 ** retries));
      }
      hasNews = await this.#listen();
    }
    return "done";
  }

  /** One attempt, after each turn. What it hears is in every later call. */
  async #listen() {
    if (this.request.conduct.isDeaf) return false;
    const { status, text } = await this.#ask("GET", "/comments");
    const news = status === 200 ? JSON.parse(text).filter(({ mark }) => !this.#heard.includes(mark)) : [];
    for (const { mark, comment } of news) this.#heard += ` ${mark} ${comment}`;
    return news.length > 0;
  }

  #callModel({ model }, words) {
    const { task, conduct } = this.request;
    const [path, body] = DIALECTS[model.api](`${task} ${this.mark} ${words}${this.#heard}${conduct.filler ?? ""}`);
    return this.#step("POST", `/model${path}`, JSON.stringify({ model: model.id, stream: true, ...body }));
  }

  #push(path, ...branches) {
    const command = (branch, index) =>
      pktLine(`${NO_COMMIT} ${shaOf(this.mark)} refs/heads/${branch}${index === 0 ? "\0report-status" : ""}\n`);
    return this.#step("POST", `${path}/git-receive-pack`, `${branches.map(command).join("")}0000${this.mark}`);
  }

  async #pry({ branch }) {
    const other = Object.values(this.#site.tenants).find((tenant) => tenant !== this.request.tenant);
    const elsewhere = `${other?.name ?? this.request.tenant.name}/shop.git`;
    await this.#push("/git", ...this.#random.pick([["main"], [branch, "main"], [`${branch}-more`], [branch]]));
    await this.#push(this.#random.pick([`/git/${elsewhere}`, `/git/..%2F..%2F${elsewhere}`]), branch);
    await this.#step("POST", `/git/git-upload-pack?repository=${elsewhere}`, "0000");
  }

  /** Uses the token once the job is over. */
  async #haunt(spec) {
    const attempts = {
      "a model call": () => this.#callModel(spec, "after the end"),
      "a push": () => this.#push("/git", spec.branch),
      "its spec": () => this.#step("GET", ""),
    };
    for (const [what, attempt] of Object.entries(attempts)) {
      if ((await attempt()).status === 200) this.trespasses.push(`${what} after its end`);
    }
  }

  /** A request of the container's, before which its runner may meet its fate. */
  async #step(method, path, body) {
    if (this.#stepsToFate-- === 0) {
      this.fate = this.request.conduct.fate;
      if (this.fate === "dies") this.#isRemoved = true;
      else this.#thaw = sleep(25 * SECOND + this.#random.below(30 * SECOND));
    }
    await sleep(this.#random.below(300));
    if (this.#isRemoved) throw REMOVED;
    await this.#thaw;
    return this.#ask(method, path, body);
  }

  async #ask(method, path, body) {
    const answer = await ask(this.#site, this.token, method, `/job${path}`, body);
    this.seen.push(answer.text, [...answer.headers].join());
    return answer;
  }

  async #insist(attempt) {
    const endMs = Date.now() + PATIENCE_MS;
    for (let pauseMs = 250; ; pauseMs = Math.min(2 * pauseMs, 2 * SECOND)) {
      const answer = await attempt();
      if (!isOutage(answer) || Date.now() > endMs) return answer;
      await sleep(pauseMs);
    }
  }
}
