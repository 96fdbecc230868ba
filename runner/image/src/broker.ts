import type { JobResult, JobSpec, NewComment, WorkStage } from "../../../shared/jobs/protocol.ts";
import { throughOutage } from "./retry.ts";

const ATTEMPT_TIMEOUT_MS = 20_000;
const BRIEF_TIMEOUT_MS = 5000;

class Refusal extends Error {}

export const jobUrl = (origin: string) => `${origin.replace(/\/$/, "")}/broker/job`;

export class Broker {
  /** Of this job's routes. */
  readonly url: string;
  readonly token: string;
  /** Stages are reported in order. */
  #stages: Promise<unknown> = Promise.resolve();

  constructor(origin: string, token: string) {
    this.url = jobUrl(origin);
    this.token = token;
  }

  async spec(): Promise<JobSpec> {
    return JSON.parse(await this.#send("GET", ""));
  }

  async putLog(number: number, text: string): Promise<void> {
    await this.#send("PUT", `/log/${number}`, { type: "text/plain; charset=utf-8", text });
  }

  async image(number: number): Promise<{ type: string; base64: string }> {
    return JSON.parse(await this.#send("GET", `/images/${number}`));
  }

  /** The job does not wait for this, and does not depend on it. */
  reportStage(stage: WorkStage): void {
    this.#stages = this.#stages.then(() => this.#tryOnce("PUT", `/stage/${stage}`));
  }

  /** None if the gateway cannot say just now. */
  async newComments(): Promise<NewComment[]> {
    return JSON.parse((await this.#tryOnce("GET", "/comments")) || "[]");
  }

  /** Empty if there is none. */
  transcript(): Promise<string> {
    return this.#send("GET", "/transcript");
  }

  async putTranscript(text: string): Promise<void> {
    await this.#send("PUT", "/transcript", { type: "application/json", text });
  }

  async postResult(result: JobResult): Promise<void> {
    await this.#send("POST", "/result", { type: "application/json", text: JSON.stringify(result) });
  }

  #tryOnce(method: string, path: string): Promise<string> {
    const headers = { authorization: `Bearer ${this.token}` };
    return fetch(this.url + path, { method, headers, signal: AbortSignal.timeout(BRIEF_TIMEOUT_MS) })
      .then(async (response) => {
        const text = await response.text();
        return response.ok ? text : "";
      })
      .catch(() => "");
  }

  #send(method: string, path: string, body?: { type: string; text: string }): Promise<string> {
    const attempt = async () => {
      const response = await fetch(this.url + path, {
        method,
        headers: { authorization: `Bearer ${this.token}`, ...(body && { "content-type": body.type }) },
        body: body?.text,
        signal: AbortSignal.timeout(ATTEMPT_TIMEOUT_MS),
      });
      const text = await response.text();
      if (response.ok) return text;
      const Failure = response.status >= 500 || response.status === 429 ? Error : Refusal;
      throw new Failure(`${method} /broker/job${path} got ${response.status}: ${text.slice(0, 500)}`);
    };
    return throughOutage(attempt, (error) => !(error instanceof Refusal));
  }
}
