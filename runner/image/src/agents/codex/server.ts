// A client of `codex app-server`, which speaks JSON-RPC in lines on its stdin and stdout.

import { type Command, type Running, startProgram } from "../program.ts";
import type { Notice } from "./events.ts";

const NO_METHOD = -32601;

interface Line {
  id?: number | string;
  method?: string;
  result?: unknown;
  error?: { message: string };
}

export class Server {
  readonly #process: Running;
  readonly #onNotice: (notice: Notice) => void;
  readonly #waiting = new Map<unknown, (reply: Line) => void>();
  #lastId = 0;
  /** Rejects when the program has ended, with the reason. */
  readonly #gone: Promise<never>;

  constructor({ path, env }: Omit<Command, "args">, onNotice: (notice: Notice) => void) {
    this.#onNotice = onNotice;
    // A setting that it does not know may be one that keeps the work tree out, so that is an error.
    this.#process = startProgram({ path, args: ["app-server", "--strict-config"], env });
    this.#process.lines.on("line", (line) => this.#read(line));
    this.#gone = this.#process.ended.then((problem) => Promise.reject(new Error(problem)));
    this.#gone.catch(() => {});
  }

  async call<Result>(method: string, params: object): Promise<Result> {
    const id = ++this.#lastId;
    const reply = new Promise<Line>((resolve) => this.#waiting.set(id, resolve));
    this.#write({ id, method, params });
    const { result, error } = await this.whileRunning(reply);
    if (error) throw new Error(`Codex refused ${method}: ${error.message}`);
    return result as Result;
  }

  whileRunning<Result>(wait: Promise<Result>): Promise<Result> {
    return Promise.race([wait, this.#gone]);
  }

  /** Its commands end with it. */
  async end(): Promise<void> {
    // It lingers while its input is open.
    this.#process.stdin.end();
    this.#process.end();
    await this.#gone.catch(() => {});
  }

  #read(text: string): void {
    const line = parsed(text);
    if (line.method === undefined) {
      this.#waiting.get(line.id)?.(line);
      this.#waiting.delete(line.id);
    } else if (line.id === undefined) this.#onNotice(line as Notice);
    // A question for a person would wait for ever.
    else this.#write({ id: line.id, error: { code: NO_METHOD, message: "Nobody is there to answer." } });
  }

  #write(message: object): void {
    this.#process.stdin.write(`${JSON.stringify(message)}\n`);
  }
}

function parsed(text: string): Line {
  try {
    return JSON.parse(text) ?? {};
  } catch {
    return {};
  }
}
