// Runs a job's `verify` with its secrets, in a container that the agent has no part in.
// It gets a copy of the job's files and no way to the broker, and all that it writes goes with it.

import { spawn } from "node:child_process";
import type { IncomingMessage, ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import type { Assignment, SecretVerify } from "../shared/jobs/protocol.ts";
import { containerFlags, removeUntilClosed, type Site } from "./container.ts";
import { sendRefusal } from "./forward.ts";
import { masked } from "./mask.ts";
import { egressMount } from "./sockets.ts";

const PROGRAM = "/opt/tollgate/src/verify-main.ts";
/** More than the job's program can need. The agent holds the job's token too. */
const MAX_RUNS = 12;

export class Verifier {
  readonly #site: Site;
  readonly #job: Assignment;
  readonly #verify: SecretVerify;
  readonly #image: string;
  #runs = 0;
  #latest: Promise<void> = Promise.resolve();

  constructor(site: Site, job: Assignment, verify: SecretVerify, image: string) {
    this.#site = site;
    this.#job = job;
    this.#verify = verify;
    this.#image = image;
  }

  /** The request's body is the files, and nothing else of it is used. One container runs at a time. */
  serve(request: IncomingMessage, response: ServerResponse, folder: string): void {
    if (++this.#runs > MAX_RUNS) {
      sendRefusal(response, 429, `A job may run verify ${MAX_RUNS} times at most.`);
      return;
    }
    this.#latest = this.#latest.then(() => this.#run(request, response, folder)).catch(() => void response.destroy());
  }

  /** Once the job's connections are cut, this says when its last container has gone. */
  get cleared(): Promise<void> {
    return this.#latest;
  }

  async #run(request: IncomingMessage, response: ServerResponse, folder: string): Promise<void> {
    if (request.socket.destroyed) return;
    const { engine } = this.#site;
    const name = `tollgate-verify-${this.#job.id}`;
    const args = [
      ...containerFlags(this.#site, this.#job, name, folder),
      ...(this.#job.egress.length > 0 ? [egressMount(folder)] : []),
      ...["--interactive", "--entrypoint=node", this.#image, PROGRAM],
    ];
    const client = spawn(engine.name, args, { cwd: folder, detached: true });
    const closed = new Promise<number | null>((resolve) => client.on("exit", resolve).on("error", () => resolve(null)));
    // On stdin, since an engine keeps a container's environment on disk and shows it to whoever asks.
    const terms = Buffer.from(JSON.stringify(this.#verify));
    client.stdin.on("error", () => request.resume()).write(`${String(terms.length).padStart(8, "0")}${terms}`);
    request.pipe(client.stdin);

    // The command can write to either stream, so both are masked, and neither is held.
    const secrets = Object.values(this.#verify.secrets);
    const hungUp = new Promise((_, reject) => response.on("close", reject));
    response.writeHead(200, { "content-type": "text/plain; charset=utf-8", trailer: "verify-status" }).flushHeaders();
    const shown = [client.stdout, client.stderr].map((stream) =>
      pipeline(masked(stream.setEncoding("utf8"), secrets), response, { end: false }),
    );
    try {
      await Promise.race([Promise.all([...shown, closed]), hungUp]);
      const status = await closed;
      response.addTrailers({ "verify-status": String(status) });
      response.end(status === 0 ? "" : `The command ended with status ${status}.\n`);
    } finally {
      for (const stream of [client.stdin, client.stdout, client.stderr]) stream.destroy();
      await removeUntilClosed(engine, name, closed);
    }
  }
}
