import { setTimeout as sleep } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";
import type { Broker } from "./broker.ts";

/** At three bytes each, these still fit the broker's 64 KiB. */
const PART_CHARACTERS = 20_000;
const BACKLOG_CHARACTERS = 10 * PART_CHARACTERS;
const GATHER_MS = 250;
const DRAIN_MS = 45_000;

/** The job's log, sent in numbered parts while the job goes on. Losing some of it never fails a job. */
export class Log {
  readonly #broker: Broker;
  #backlog = "";
  #parts = 0;
  #recent = "";
  #sending: Promise<void> | undefined;

  constructor(broker: Broker) {
    this.#broker = broker;
  }

  line(text: string): void {
    this.write(`${text}\n`);
  }

  write(raw: string): void {
    const text = stripVTControlCharacters(raw).replaceAll(this.#broker.token, "[job token]");
    // If the container dies, the runner reports the end of this.
    process.stdout.write(text);
    this.#recent = (this.#recent + text).slice(-PART_CHARACTERS);
    this.#backlog += text;
    if (this.#backlog.length > BACKLOG_CHARACTERS) {
      this.#backlog = `\n[some output left out]\n${this.#backlog.slice(-BACKLOG_CHARACTERS / 2)}`;
    }
    this.#sending ??= this.#send();
  }

  /** Gives the end of what was logged during `work`, so with the same things masked. */
  async recording<T>(work: () => Promise<T>, characters: number): Promise<[T, string]> {
    this.#recent = "";
    return [await work(), this.#recent.slice(-characters).toWellFormed().trim()];
  }

  async drain(): Promise<void> {
    await Promise.race([this.#sending, sleep(DRAIN_MS)]);
  }

  async #send(): Promise<void> {
    do {
      if (this.#backlog.length < PART_CHARACTERS) await sleep(GATHER_MS);
      const cutsAPair = (this.#backlog.codePointAt(PART_CHARACTERS - 1) ?? 0) > 0xffff;
      const part = this.#backlog.slice(0, cutsAPair ? PART_CHARACTERS - 1 : PART_CHARACTERS);
      this.#backlog = this.#backlog.slice(part.length);
      await this.#broker.putLog(this.#parts++, part).catch((error) => console.error(error.message));
    } while (this.#backlog);
    this.#sending = undefined;
  }
}

export function clip(text: string, characters: number): string {
  return text.length > characters ? `${text.slice(0, characters).toWellFormed()}…` : text;
}
