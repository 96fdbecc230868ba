import type { Message } from "@earendil-works/pi-ai";
import type { AgentSession } from "@earendil-works/pi-coding-agent";
import type { Broker } from "./broker.ts";
import { clip, type Log } from "./log.ts";
import { WORKSPACE } from "./paths.ts";
import { pi } from "./pi.ts";

const MAX_TRANSCRIPT_BYTES = 8 * 2 ** 20;
/** Nothing is compacted, so this run needs room of its own. */
const SHARE_OF_CONTEXT = 0.5;
/** The version that wrote every transcript which names none. */
const UNNAMED_PI_VERSION = "1.11.0";

/**
 * The turns of earlier jobs. They join each request, and stay out of pi's session: resuming that would put the system
 * prompt after them, where it shares no cache with other jobs.
 */
export class EarlierTurns {
  readonly #session: AgentSession;
  readonly #broker: Broker;
  readonly #log: Log;
  #turns: Message[] = [];
  #savedTurns = 0;

  constructor(session: AgentSession, broker: Broker, log: Log) {
    this.#session = session;
    this.#broker = broker;
    this.#log = log;
    const { convertToLlm } = session.agent;
    session.agent.convertToLlm = async (messages) => {
      const own = await convertToLlm(messages);
      return own.toSpliced(own[0]?.role === "system" ? 1 : 0, 0, ...this.#turns);
    };
  }

  get areInUse(): boolean {
    return this.#turns.length > 0;
  }

  async load(): Promise<void> {
    try {
      const turns = turnsIn(await this.#broker.transcript());
      const tokens = turns.reduce((sum, turn) => sum + pi.estimateTokens(turn), 0);
      if (turns.length === 0) return this.forget("There is no earlier transcript.");
      if (tokens > (this.#session.model?.contextWindow ?? 0) * SHARE_OF_CONTEXT) {
        return this.forget(`The earlier transcript, of about ${tokens} tokens, is too large for the model.`);
      }
      this.#turns = turns;
      this.#log.line(`== Carrying on from ${turns.length} earlier messages`);
    } catch (error) {
      this.forget(`The earlier transcript did not open. ${(error as Error).message}`);
    }
  }

  forget(reason: string): void {
    this.#turns = [];
    this.#log.line(`== Starting afresh. ${clip(reason, 500)}`);
  }

  /** Losing the transcript never fails a job. */
  async saveWithThisRun(): Promise<void> {
    const own = pi.convertToLlm(this.#session.sessionManager.buildSessionContext().messages).filter(isTurn);
    if (own.length === this.#savedTurns) return;
    let transcript = transcriptOf([...this.#turns, ...own]);
    if (Buffer.byteLength(transcript) > MAX_TRANSCRIPT_BYTES) {
      this.#log.line("== The transcript has passed 8 MiB, so the next job will start afresh.");
      // Sending none would leave the old one, which knows nothing of this job.
      transcript = transcriptOf([]);
    }
    await this.#broker
      .putTranscript(transcript)
      .then(() => {
        this.#savedTurns = own.length;
      })
      .catch((error) => this.#log.line(`== The transcript was not kept. ${error.message}`));
  }
}

const isTurn = ({ role }: Message) => role !== "system";

function turnsIn(transcript: string): Message[] {
  if (!transcript) return [];
  const entries = pi.parseSessionEntries(transcript);
  if (entries[0]?.type !== "session") throw new Error("It is not a pi session.");
  const version = "piVersion" in entries[0] ? entries[0].piVersion : UNNAMED_PI_VERSION;
  if (version !== pi.VERSION) throw new Error(`It is from pi ${version}, and this is pi ${pi.VERSION}.`);
  const { messages } = pi.SessionManager.inMemory(WORKSPACE, undefined, entries).buildSessionContext();
  return pi.convertToLlm(messages).filter(isTurn);
}

function transcriptOf(turns: Message[]): string {
  const session = pi.SessionManager.inMemory(WORKSPACE);
  for (const turn of turns) session.appendMessage(turn);
  const header = { ...session.getHeader(), piVersion: pi.VERSION };
  return [header, ...session.getEntries()].map((entry) => `${JSON.stringify(entry)}\n`).join("");
}
