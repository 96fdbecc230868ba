import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { homedir } from "node:os";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { type ApiRequest, answerFrom } from "../../shared/api/client.ts";
import type { HttpAnswer, HttpRequest } from "../../shared/channels/http/index.ts";
import { signedHeaders, signingSecret } from "../../shared/channels/http/signing.ts";
import { tenantPath } from "../../shared/config/faults.ts";
import { storedName } from "../../shared/config/fields.ts";
import type { Plan } from "../../shared/config/plan.ts";
import { askFromText, type CommandName } from "../../shared/domain/chat/message.ts";
import { splitRoomName } from "../../shared/domain/tenancy/routing.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import { backoffMs } from "../../shared/domain/util/retry.ts";
import { callGateway, Unreachable } from "../gateway/client.ts";
import { AnswerPrinter } from "./answer-printer.ts";
import { explain, UserError } from "./errors.ts";
import { type LocalFile, withFileAt } from "./files.ts";
import { printJson } from "./output.ts";

const ATTEMPTS = 5;
const STOP = "/stop";
const ATTACH = /^\/attach(?:\s+(.*))?$/;
const PATIENCE_MS = 25 * SECOND_MS;
const STILL_WAITING = "Still waiting. The model is slow, or the gateway cannot reach it and is trying again.";
/** By then a `/job` that starts nothing has usually been told so. */
const JOB_NOTICE_MS = 2 * SECOND_MS;
const JOB_NOTICE = "Waiting for the job to end, which can take many minutes. It goes on if you leave.";

function isCommand(text: string, name: CommandName): boolean {
  const ask = askFromText(text);
  return ask.kind === "command" && ask.name === name;
}

type Signable = Pick<ApiRequest, "method" | "body"> & { signed: string };

/** One thread with a tenant, through its HTTP channel like any other caller. */
export class Conversation {
  readonly #hook: string;
  readonly #secret: string;
  readonly #room: string;
  readonly #printsJson: boolean;
  readonly #thread = `terminal-${randomUUID()}`;
  readonly #printer = new AnswerPrinter((text) => process.stdout.write(text));
  #attached: LocalFile[] = [];

  /** `givenSecret` stands in for a secret that only the gateway has. */
  constructor(gatewayUrl: string, { tenants, channels }: Plan, tenant: string, givenSecret = "", printsJson = false) {
    this.#printsJson = printsJson;
    const rooms = tenants.find(({ name }) => name === tenant)?.rooms;
    if (!rooms) throw new UserError(`There is no ${tenantPath(tenant)} in the directory.`);
    const [found] = rooms.map(splitRoomName).flatMap(({ channel, room }) => {
      const settings = channels[channel];
      return settings?.kind === "http" ? [{ channel, room, settings }] : [];
    });
    if (!found)
      throw new UserError(`"${tenant}" has no room on an http channel. Add one to ${tenantPath(tenant)}, and apply.`);
    this.#hook = `${gatewayUrl}/hooks/${found.channel}`;
    const written = found.settings.webhook_secret;
    this.#secret = storedName(written) ? givenSecret.trim() : written;
    if (!signingSecret.safeParse(this.#secret).success) {
      throw new UserError(
        `The secret of channels.${found.channel} is ${written}, which the gateway never gives back. Put its value in TOLLGATE_CHAT_SECRET.`,
      );
    }
    this.#room = found.room;
  }

  /** The file goes with the next question. */
  attach(path: string): void {
    this.#attached = withFileAt(this.#attached, path);
  }

  /** A question that stands alone. It has no thread, so its reply offers nothing that only a next line could do. */
  askOnce(text: string): Promise<boolean> {
    return this.#ask({ text });
  }

  /** Answers each line of standard input in turn, and says whether all went well. */
  async run(): Promise<boolean> {
    if (process.stdin.isTTY) return this.#runInTerminal().then(() => true);
    let answered = true;
    for await (const line of createInterface({ input: process.stdin })) {
      if (line.trim() !== "" && !(await this.#ask({ text: line, thread: this.#thread }))) answered = false;
    }
    return answered;
  }

  /** `/stop`, with or without a job's number, does not wait its turn. Ctrl-C is the same while an answer is awaited, and otherwise leaves. */
  async #runInTerminal(): Promise<void> {
    console.log(
      "Ask anything. /attach FILE adds a file, /new starts afresh, /stop or Ctrl-C cancels a question, and Ctrl-D leaves.",
    );
    const lines = createInterface({ input: process.stdin, output: process.stdout });
    // Readline draws its own line again at these, over whatever else is on it.
    const endLine = () => this.#printer.endLine();
    process.stdin.prependListener("keypress", endLine);
    process.stdout.prependListener("resize", endLine);
    const left = once(lines, "close");
    let open = true;
    let awaited = 0;
    let stopping = false;
    let queue = Promise.resolve();
    const prompt = () => {
      if (!open || awaited > 0) return;
      stopping = false;
      console.log();
      lines.prompt(true);
    };
    const attempt = async (line: string, after?: Promise<void>) => {
      awaited++;
      await after;
      const asked = { text: line, thread: this.#thread };
      // Only here, since piped lines may be somebody else's words.
      const attaching = ATTACH.exec(line.trim());
      const doing = async () =>
        attaching ? this.#attachTyped(attaching[1]) : this.#ask(asked, () => lines.line !== "");
      if (open) await doing().catch((error) => this.#remark(explain(error)));
      awaited--;
      prompt();
    };
    const stop = (line = STOP) => {
      stopping = true;
      void attempt(line);
    };
    lines.on("line", (line) => {
      if (line.trim() === "") prompt();
      else if (isCommand(line.trim(), "stop")) stop(line.trim());
      else queue = attempt(line, queue);
    });
    lines.on("SIGINT", () => (awaited > 0 && !stopping ? stop() : lines.close()));
    prompt();
    await left;
    open = false;
    console.log();
  }

  /** A terminal quotes or escapes the path of a file that is dropped on it. */
  #attachTyped(typed: string | undefined): void {
    if (!typed) throw new UserError("Write /attach and the path of a file.");
    const path = /^(['"])(.*)\1$/.exec(typed)?.[2] ?? typed.replaceAll("\\ ", " ");
    this.attach(path.replace(/^~(?=\/)/, () => homedir()));
    this.#remark("It will go with your next question.");
  }

  /** Prints the answer, and says whether it was one. Drafts are held back while `isTyping`. */
  async #ask(asked: Pick<HttpRequest, "text" | "thread">, isTyping = () => false): Promise<boolean> {
    const id = randomUUID();
    const attached = askFromText(asked.text).kind === "question" ? this.#attached.splice(0) : [];
    for (const { sha256, bytes } of attached)
      await this.#signed(id, `${this.#hook}/files/${sha256}`, { method: "PUT", body: bytes, signed: sha256 });
    const request: HttpRequest = {
      ...asked,
      ...(attached.length > 0 && { files: attached.map(({ name, sha256 }) => ({ name, sha256 })) }),
      room: this.#room,
      callback: false,
      created_at: new Date().toISOString(),
    };
    const body = JSON.stringify(request);
    await this.#signed(id, this.#hook, { method: "POST", body, signed: body });
    const printing = this.#printer.begin();
    const [notice, afterMs] = isCommand(asked.text, "job") ? [JOB_NOTICE, JOB_NOTICE_MS] : [STILL_WAITING, PATIENCE_MS];
    const impatience = setTimeout(() => this.#remark(notice), afterMs).unref();
    const onDraft = (text: string) => {
      clearTimeout(impatience);
      if (!isTyping()) printing.draft(text);
    };
    // A file or a program could not tell a withdrawn draft from the answer.
    const showsDrafts = process.stdout.isTTY && !this.#printsJson;
    const reply = await this.#answerTo(id, showsDrafts ? onDraft : null).finally(() => clearTimeout(impatience));
    if (isTyping()) console.log();
    if (this.#printsJson) printJson(reply, 0);
    else printing.end([reply.text, ...reply.notes].join("\n\n"));
    return reply.outcome === "answered";
  }

  /** Whatever goes wrong with a stream, the plain request that follows it tries again or says why. */
  async #answerTo(id: string, onDraft: ((text: string) => void) | null): Promise<HttpAnswer> {
    const url = `${this.#hook}/answers/${id}`;
    for (;;) {
      const request = { method: "GET", headers: signedHeaders(this.#secret, id, "") };
      const streamed = onDraft && (await answerFrom<HttpAnswer>(`${url}/stream`, request, onDraft).catch(() => null));
      const reply = streamed ?? (await this.#signed<HttpAnswer>(id, onDraft ? `${url}?wait=1` : url));
      if (reply.type === "answer") return reply;
    }
  }

  #remark(words: string): void {
    this.#printer.endLine();
    console.error(words);
  }

  /** A repeat carries the same id, so it is paid for once. */
  async #signed<Reply>(
    id: string,
    url: string,
    { signed, ...request }: Signable = { method: "GET", signed: "" },
  ): Promise<Reply> {
    for (let failures = 0; ; failures++) {
      try {
        return await callGateway(url, { ...request, headers: signedHeaders(this.#secret, id, signed) });
      } catch (error) {
        if (!(error instanceof Unreachable) || failures + 1 === ATTEMPTS) throw error;
        await sleep(backoffMs(failures, 2 * SECOND_MS));
      }
    }
  }
}
