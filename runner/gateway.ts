import { z } from "zod";
import { UserError } from "../cli/terminal/errors.ts";
import type { Assignment, ContainerExit } from "../shared/jobs/protocol.ts";

const CLAIM_TIMEOUT_MS = 40_000;
const REQUEST_TIMEOUT_MS = 10_000;

const variables = z.record(z.string(), z.string());

/** Its values end up on the engine's command line. */
const assignmentSchema = z.object({
  id: z.string().regex(/^[\w.-]+$/),
  token: z.string().regex(/^[\w-]+$/),
  // Judged later, so that a bad name ends its job with a reason.
  image: z.string().nullable().default(null),
  memoryMb: z.int().positive(),
  diskMb: z.int().positive(),
  cpus: z.number().positive().optional(),
  timeoutSeconds: z.number().positive(),
  egress: z.array(z.string()),
  verify: z.object({ command: z.string(), env: variables, secrets: variables }).optional(),
}) satisfies z.ZodType<Assignment>;

/** The runner's own requests. Each makes one attempt. */
export class Gateway {
  readonly url: string;

  constructor(url: string) {
    if (!/^https?:$/.test(URL.parse(url)?.protocol ?? "")) {
      throw new UserError(`"${url}" is not a gateway's address. Give one that starts with https:// or http://.`);
    }
    this.url = url.replace(/\/+$/, "");
  }

  /** Null means ask again. A UserError means that trying again will not help. */
  async claim(venue: string, token: string, stop: AbortSignal): Promise<Assignment | null> {
    const signal = AbortSignal.any([stop, AbortSignal.timeout(CLAIM_TIMEOUT_MS)]);
    const { status, location, text } = await this.#post(`/venues/${encodeURIComponent(venue)}/claims`, token, signal);
    if (status === 204 || (status === 307 && location === "claims")) return null;
    if (status === 200) return assignmentSchema.parse(JSON.parse(text));
    if (status !== 401 && status !== 403) throw new Error(`status ${status}`);
    throw new UserError(
      `The gateway refused this runner. Check that its configuration has the runner pool "${venue}", and that this is that pool's token.`,
    );
  }

  /** Only a refusal means that the job is over. Silence may be a restart. */
  async isOver(job: Assignment): Promise<boolean> {
    const reply = await this.#post("/job/heartbeat", job.token, AbortSignal.timeout(REQUEST_TIMEOUT_MS)).catch(
      () => null,
    );
    return reply?.status === 401;
  }

  /** Whether the gateway answered. It refuses if the job has ended already, which is the usual case. */
  async reportExit(job: Assignment, exit: ContainerExit): Promise<boolean> {
    const reply = await this.#post("/job/exit", job.token, AbortSignal.timeout(REQUEST_TIMEOUT_MS), exit).catch(
      () => null,
    );
    return reply !== null && reply.status < 500;
  }

  async #post(path: string, token: string, signal: AbortSignal, body?: object) {
    const response = await fetch(`${this.url}/broker${path}`, {
      method: "POST",
      headers: { authorization: `Bearer ${token}`, ...(body && { "content-type": "application/json" }) },
      body: body && JSON.stringify(body),
      redirect: "manual",
      signal,
    });
    return { status: response.status, location: response.headers.get("location"), text: await response.text() };
  }
}
