import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { bearerOf } from "../../simulators/http.ts";
import { ScriptedAgent } from "../../simulators/scripted-agent.ts";
import { serve } from "../../simulators/serve.ts";

const empty = (status) => new Response(null, { status });

/** The least that a runner and a container need of a gateway. It enforces nothing but tokens. */
export class StandInBroker {
  venue = `test-${randomUUID()}`;
  token = "token-of-the-test-venue";
  /** Every path asked for. */
  paths = [];
  #folder = mkdtempSync(join(tmpdir(), "tollgate-broker-"));
  #jobs = [];
  #registry;
  #server;

  constructor(registry) {
    this.#registry = registry;
  }

  /** After `stop`, it comes back on the same port. */
  async start() {
    this.#server = await serve(this, this.url && Number(new URL(this.url).port));
    this.url = this.#server.url;
    return this;
  }

  stop() {
    return this.#server.close();
  }

  async close() {
    await this.stop();
    rmSync(this.#folder, { recursive: true });
  }

  /**
   * Each of `commits` is `{ path: text or { link } }`. The first is the default branch, and the job starts from the second if there is one. A model request that matches `refuses` gets 400.
   * `prepare` is given the job before a runner can claim it.
   * @param {any} options
   */
  queue({
    commits = [{ "README.md": "A project\n" }],
    script = [],
    assignment,
    objectFormat = "sha1",
    maxCalls = 99,
    flow = "fix",
    transcript,
    refuses,
    prepare,
    ...spec
  } = {}) {
    const id = randomUUID();
    const root = join(this.#folder, id);
    const git = (...args) => execFileSync("git", ["-C", root, ...args], { encoding: "utf8", stdio: "pipe" }).trim();
    mkdirSync(root);
    git("init", "--initial-branch=main", `--object-format=${objectFormat}`);
    git("config", "http.receivepack", "true");
    git("config", "receive.denyCurrentBranch", "updateInstead");
    /** As a person would. */
    const commit = (files, branch) => {
      if (branch) git("checkout", ...(git("branch", "--list", branch) ? [] : ["-b"]), branch);
      for (const [name, content] of Object.entries(files)) {
        mkdirSync(dirname(join(root, name)), { recursive: true });
        if (typeof content === "object") symlinkSync(content.link, join(root, name));
        else writeFileSync(join(root, name), content);
      }
      git("add", "--all");
      git("-c", "user.name=Member 1", "-c", "user.email=member@example.com", "commit", "--message=Change");
      return git("rev-parse", "HEAD");
    };
    const [main, head] = commits.map((files, index) => commit(files, index === 1 && "proposal"));
    const job = {
      root,
      git,
      maxCalls,
      transcript,
      refuses,
      commit,
      model: new ScriptedAgent({ script }),
      log: [],
      ended: Promise.withResolvers(),
      assignment: {
        id,
        image: null,
        token: randomUUID(),
        memoryMb: 1024,
        diskMb: 512,
        timeoutSeconds: 120,
        egress: [],
        ...assignment,
      },
      spec: {
        repository: "acme/project",
        defaultBranch: { name: "main", sha: main },
        checkout: { ref: head ? "refs/heads/proposal" : "refs/heads/main", sha: head ?? main },
        branch: "tollgate/job",
        checkpoint: { ref: "refs/tollgate/checkpoints/work/job-2", everySeconds: 60 },
        work: { flow },
        isReadOnly: flow === "review",
        standingInstructions: null,
        instructions: null,
        event: null,
        eventFile: {},
        skills: [],
        packages: [],
        resume: false,
        maxFollowUps: 0,
        model: { api: "anthropic", id: "test-model", maxOutputTokens: 4096 },
        setup: null,
        verify: null,
        repoContext: "text",
        registries: [
          { scope: null, url: "https://registry.example" },
          { scope: "@acme", url: "https://packages.example/npm/" },
        ],
        secondsLeft: 120,
        ...spec,
      },
    };
    prepare?.(job);
    this.#jobs.push(job);
    return job;
  }

  async fetch(request) {
    const { pathname } = new URL(request.url);
    this.paths.push(pathname);
    if (pathname === `/broker/venues/${this.venue}/claims`) return this.#claim(request);
    const job = this.#jobs.find(({ assignment }) => assignment.token === bearerOf(request.headers));
    const [route = "", ...rest] = pathname.split("/").slice(3);
    if (job && route === "exit") {
      job.exit = await request.json();
      job.ended.resolve(job);
    }
    if (!job || job.result || job.exit) return empty(401);
    if (route === "") return Response.json(job.spec);
    if (route === "git") return gitBackend(job.root, rest.join("/"), request);
    if (route === "npm") return this.#npm(decodeURIComponent(rest.join("/")), request);
    if (route === "model") {
      if (job.refuses?.test(await request.clone().text())) {
        return Response.json({ error: { message: "The request is not valid" } }, { status: 400 });
      }
      if (job.model.calls.length < job.maxCalls) return job.model.fetch(request);
      return Response.json({ error: { message: "quota exceeded" } }, { status: 429 });
    }
    if (route === "transcript") {
      if (!job.spec.resume) return empty(403);
      if (request.method === "PUT") job.uploaded = await request.text();
      else if (job.transcript) return new Response(job.transcript);
    }
    if (route === "comments") return Response.json(job.comments ?? []);
    if (route === "stage") job.stages = [...(job.stages ?? []), rest[0]];
    if (route === "log") job.log[rest[0]] = await request.text();
    if (route === "result") job.result = await request.json();
    return empty(204);
  }

  async #claim(request) {
    if (bearerOf(request.headers) !== this.token) return empty(401);
    const job = this.#jobs.find(({ claimedAtMs }) => !claimedAtMs);
    if (!job) return sleep(50, empty(204));
    job.claimedAtMs = Date.now();
    return Response.json(job.assignment);
  }

  async #npm(path, request) {
    const { url, token } = this.#registry;
    const reply = await fetch(`${url}/${path.slice(path.indexOf("@"))}`, {
      headers: { authorization: `Bearer ${token}` },
    });
    const proxy = `${request.headers.get("x-broker-origin")}/broker/job/npm`;
    const body = path.endsWith(".tgz") ? reply.body : (await reply.text()).replaceAll(url, proxy);
    return new Response(body, { status: reply.status });
  }
}

async function gitBackend(root, path, request) {
  const env = {
    PATH: process.env.PATH,
    GIT_PROJECT_ROOT: root,
    GIT_HTTP_EXPORT_ALL: "1",
    GIT_PROTOCOL: request.headers.get("git-protocol") ?? "",
    PATH_INFO: `/.git/${path}`,
    QUERY_STRING: new URL(request.url).search.slice(1),
    REQUEST_METHOD: request.method,
    CONTENT_TYPE: request.headers.get("content-type") ?? "",
    HTTP_CONTENT_ENCODING: request.headers.get("content-encoding") ?? "",
  };
  const backend = spawn("git", ["http-backend"], { env, stdio: ["pipe", "pipe", "ignore"] });
  Readable.from(request.body ?? []).pipe(backend.stdin.on("error", () => {}));
  const output = await buffer(backend.stdout);
  const type = /** @type {any} */ (/^content-type: (.*)$/im.exec(output.toString("latin1", 0, 500)))[1];
  return new Response(output.subarray(output.indexOf("\r\n\r\n") + 4), { headers: { "content-type": type } });
}
