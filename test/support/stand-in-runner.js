import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { nothingDone } from "../../runner/image/src/result.ts";

const run = promisify(execFile);
const HEARTBEAT_MS = 5000;
export const NOTHING_TO_DO = nothingDone();

export function askForWork(gatewayUrl, venue, token, signal) {
  const headers = { authorization: `Bearer ${token}` };
  return fetch(`${gatewayUrl}/broker/venues/${venue}/claims`, { method: "POST", headers, signal });
}

/** A runner and its container in one, which does only what a test tells it to. */
export class ClaimedJob {
  token;
  spec;
  #url;
  #heartbeat;
  #calls = 0;

  static async claim(gatewayUrl, venue, token, signal) {
    for (;;) {
      const response = await askForWork(gatewayUrl, venue, token, signal);
      if (response.status === 204) continue;
      if (!response.ok) throw new Error(`The claim got ${response.status}`);
      const job = new ClaimedJob(gatewayUrl, await response.json());
      job.spec = await (await job.request("GET", "")).json();
      return job;
    }
  }

  constructor(gatewayUrl, assignment) {
    Object.assign(this, assignment);
    this.#url = `${gatewayUrl}/broker/job`;
    this.#heartbeat = setInterval(() => this.request("POST", "/heartbeat").catch(() => {}), HEARTBEAT_MS).unref();
  }

  request(method, path, body) {
    const headers = { authorization: `Bearer ${this.token}`, "anthropic-version": "2023-06-01" };
    return fetch(this.#url + path, { method, headers, body: typeof body === "object" ? JSON.stringify(body) : body });
  }

  /** Reads the answer to its end, and resolves to the status. */
  async callModel(text = "A step", maxTokens = 1024) {
    // The broker forwards no conversation twice, and it replaces the model's name.
    const body = {
      model: "any",
      system: `Call ${this.#calls++}`,
      max_tokens: maxTokens,
      stream: true,
      messages: [{ role: "user", content: text }],
    };
    const response = await this.request("POST", "/model/v1/messages", body);
    await response.text();
    return response.status;
  }

  /** Commits one new file to the job's branch. */
  async push(text = "A change") {
    const cwd = mkdtempSync(join(tmpdir(), "tollgate-job-"));
    const env = { PATH: process.env.PATH, HOME: cwd, GIT_CONFIG_NOSYSTEM: "1", GIT_TERMINAL_PROMPT: "0" };
    const git = (...args) => run("git", ["-c", "user.name=pi", "-c", "user.email=", ...args], { cwd, env });
    const remote = `${this.#url.replace("//", `//job:${this.token}@`)}/git`;
    const { checkout, branch } = this.spec;
    try {
      await git("init");
      await git("fetch", remote, checkout.ref);
      await git("checkout", checkout.sha);
      writeFileSync(join(cwd, `${randomUUID()}.txt`), text);
      await git("add", ".");
      await git("commit", "-m", "Add a file");
      await git("push", remote, `HEAD:refs/heads/${branch}`);
    } finally {
      rmSync(cwd, { recursive: true, force: true });
    }
  }

  async finish(result) {
    this.vanish();
    const { status } = await this.request("POST", "/result", { ...NOTHING_TO_DO, ...result });
    if (status !== 204) throw new Error(`The result got ${status}`);
  }

  exit(code, output = "") {
    this.vanish();
    return this.request("POST", "/exit", { code, output });
  }

  vanish() {
    clearInterval(this.#heartbeat);
  }

  /** Whether every route refuses its token. */
  async isDead() {
    const responses = await Promise.all([
      this.request("GET", ""),
      this.request("POST", "/heartbeat"),
      this.request("PUT", "/log/0", "Late"),
      this.request("POST", "/result", NOTHING_TO_DO),
      this.request("POST", "/exit", { code: 1, output: "" }),
      this.request("GET", "/git/info/refs?service=git-upload-pack"),
      this.request("GET", "/npm/left-pad"),
    ]);
    return [...responses.map(({ status }) => status), await this.callModel()].every((status) => status === 401);
  }
}
