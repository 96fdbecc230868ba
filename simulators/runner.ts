// Stands in for a runner, its container and the agent, on a machine that cannot run a container. It speaks to the real
// broker, with no credential but the job's token. It isolates nothing, so it is only for a scripted model.

import { exec, execFile } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { promisify } from "node:util";

const HEARTBEAT_MS = 5000;

interface Spec {
  repository: string;
  checkout: { ref: string; sha: string };
  branch: string;
  event: { subject: { title: string; body: string } };
  model: { id: string; maxOutputTokens: number };
  verify: string;
}

type Arguments = Record<"path" | "content" | "title" | "body", string>;
type Block = { type: "text"; text: string } | { type: "tool_use"; id: string; name: string; input: Arguments };

/** Takes one job of the venue, and works on it in `folder`. The job must come from an issue, and its model be Anthropic's. */
export async function runOneJob(
  gateway: string,
  venue: string,
  venueToken: string,
  folder: string,
  signal: AbortSignal,
) {
  async function send(token: string, method: string, path: string, body?: string | object) {
    const response = await fetch(`${gateway}/broker${path}`, {
      method,
      headers: { authorization: `Bearer ${token}`, "anthropic-version": "2023-06-01" },
      body: typeof body === "object" ? JSON.stringify(body) : body,
      signal,
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path} got ${response.status}: ${text}`);
    return text ? JSON.parse(text) : null;
  }

  let claim: { token: string } | null = null;
  while (!claim) claim = await send(venueToken, "POST", `/venues/${venue}/claims`);
  const { token } = claim;
  const broker = (method: string, path: string, body?: string | object) => send(token, method, `/job${path}`, body);
  let lines = 0;
  const log = (line: string) => broker("PUT", `/log/${lines++}`, `${line}\n`);
  const PATH = [dirname(process.execPath), process.env.PATH].join(delimiter);
  const inClone = { cwd: folder, signal, env: { PATH, HOME: folder, GIT_CONFIG_NOSYSTEM: "1" } };
  const git = (...args: string[]) =>
    promisify(execFile)("git", ["-c", "user.name=agent", "-c", "user.email=agent@example.test", ...args], inClone);
  const remote = `${gateway.replace("//", `//job:${token}@`)}/broker/job/git`;

  const heartbeat = setInterval(() => broker("POST", "/heartbeat").catch(() => {}), HEARTBEAT_MS);
  try {
    const spec: Spec = await broker("GET", "");
    await log(`== Checking out ${spec.repository} at ${spec.checkout.sha}`);
    mkdirSync(folder);
    await git("init");
    await git("fetch", remote, spec.checkout.ref);
    await git("checkout", spec.checkout.sha);

    const callModel = (request: object) => broker("POST", "/model/v1/messages", request);
    const { summary, pullRequest } = await converse(spec, folder, callModel, log);

    await log(`== Verifying: ${spec.verify}`);
    const verified = await promisify(exec)(spec.verify, inClone).then(
      () => true,
      () => false,
    );
    await log(`== ${verified ? "It passed" : "It failed"}. Pushing ${spec.branch}`);
    await git("add", "--all");
    await git("commit", "--message", pullRequest?.title ?? summary);
    await git("push", remote, `HEAD:refs/heads/${spec.branch}`);
    const nothingElse = { comments: [], review: null, followUps: [] };
    await broker("POST", "/result", { status: "done", summary, pushed: true, verified, pullRequest, ...nothingElse });
  } finally {
    clearInterval(heartbeat);
  }
}

/** The agent's loop, with three of its tools. */
async function converse(
  { event, model }: Spec,
  folder: string,
  callModel: (request: object) => Promise<{ content: [Block] }>,
  log: (line: string) => Promise<unknown>,
) {
  const messages: object[] = [{ role: "user", content: `${event.subject.title}\n\n${event.subject.body}` }];
  let pullRequest: { title: string; body: string } | null = null;
  for (;;) {
    const { content } = await callModel({ model: model.id, max_tokens: model.maxOutputTokens, messages });
    const [block] = content;
    if (block.type === "text") return { summary: block.text, pullRequest };
    const { id, name, input } = block;
    await log(`> ${name} ${input.path ?? input.title}`);
    if (name === "write") writeFileSync(join(folder, input.path), input.content);
    if (name === "request_pull_request") pullRequest = input;
    const result = name === "read" ? readFileSync(join(folder, input.path), "utf8") : "Done.";
    messages.push(
      { role: "assistant", content },
      { role: "user", content: [{ type: "tool_result", tool_use_id: id, content: result }] },
    );
  }
}
