import type { Transcript, Turn } from "../../../shared/jobs/protocol.ts";
import type { AgentJob } from "./agents/agent.ts";
import { clip } from "./log.ts";

const MAX_BYTES = 8 * 2 ** 20;
/** Nothing is compacted, so this run needs room of its own. */
const SHARE_OF_CONTEXT = 0.5;
const CHARACTERS_A_TOKEN = 4;
const TOKENS_AN_IMAGE = 1200;

/** Fetches the turns of earlier jobs on the branch, and keeps them with this job's. Losing them never fails a job. */
export class Transcripts {
  earlier: Turn[] = [];
  readonly #job: AgentJob;
  readonly #writer: Omit<Transcript, "turns">;
  #savedTurns = 0;

  constructor(job: AgentJob, version: string) {
    this.#job = job;
    this.#writer = { agent: job.spec.agent ?? "pi", version };
  }

  async load(contextTokens: number, read: (text: string) => Transcript = JSON.parse): Promise<void> {
    try {
      const text = await this.#job.broker.transcript();
      const { agent, version, turns } = text ? read(text) : { ...this.#writer, turns: [] };
      // Another agent, or another version, has other tools.
      const [theirs, ours] = [`${agent} ${version}`, `${this.#writer.agent} ${this.#writer.version}`];
      if (theirs !== ours) throw new Error(`It is from ${theirs}, and this is ${ours}.`);
      if (turns.length === 0) return this.#forget("There is no earlier transcript.");
      const tokens = tokensIn(turns);
      if (tokens > contextTokens * SHARE_OF_CONTEXT)
        return this.#forget(`The earlier transcript, of about ${tokens} tokens, is too large for the model.`);
      this.earlier = turns;
      this.#job.log.line(`== Carrying on from ${turns.length} earlier messages`);
    } catch (error) {
      this.#forget(`The earlier transcript did not open. ${(error as Error).message}`);
    }
  }

  /**
   * For when the first model call is refused. A job that gets no reply leaves the transcript as it was, so one that the
   * model does not take would fail every later job. Says whether there were turns to give up.
   */
  giveUpAfter(refusal: string): boolean {
    if (this.earlier.length === 0) return false;
    this.#forget(`The model did not take the earlier transcript. ${refusal}`);
    return true;
  }

  async save(own: Turn[]): Promise<void> {
    const { broker, log } = this.#job;
    if (own.length === this.#savedTurns) return;
    const count = own.length;
    let text = JSON.stringify({ ...this.#writer, turns: [...this.earlier, ...own] });
    if (Buffer.byteLength(text) > MAX_BYTES) {
      log.line("== The transcript has passed 8 MiB, so the next job will start afresh.");
      // Sending none would leave the old one, which knows nothing of this job.
      text = JSON.stringify({ ...this.#writer, turns: [] });
    }
    try {
      await broker.putTranscript(text);
      this.#savedTurns = count;
    } catch (error) {
      log.line(`== The transcript was not kept. ${(error as Error).message}`);
    }
  }

  #forget(reason: string): void {
    this.earlier = [];
    this.#job.log.line(`== Starting afresh. ${clip(reason, 500)}`);
  }
}

function tokensIn(turns: Turn[]): number {
  let tokens = 0;
  for (const { content } of turns) {
    for (const part of content)
      tokens += part.type === "image" ? TOKENS_AN_IMAGE : JSON.stringify(part).length / CHARACTERS_A_TOKEN;
  }
  return Math.ceil(tokens);
}
