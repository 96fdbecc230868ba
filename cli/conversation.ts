import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import type { HttpAnswer, HttpRequest } from "../shared/channels/http/index.ts";
import { signedHeaders } from "../shared/channels/http/signing.ts";
import { tenantPath } from "../shared/config/faults.ts";
import type { Plan } from "../shared/config/plan.ts";
import { backoffMs, SECOND_MS } from "../shared/domain/limits.ts";
import { splitRoomName } from "../shared/domain/routing.ts";
import { callGateway, Unreachable } from "./client.ts";
import { UserError } from "./errors.ts";
import { printable } from "./output.ts";

const ATTEMPTS = 5;

/** One thread with a tenant, through its HTTP channel like any other caller. */
export class Conversation {
  readonly #hook: string;
  readonly #secret: string;
  readonly #room: string;
  readonly #thread = `terminal-${randomUUID()}`;

  constructor(gatewayUrl: string, { tenants, channels }: Plan, tenant: string) {
    const rooms = tenants.find(({ name }) => name === tenant)?.rooms;
    if (!rooms) throw new UserError(`There is no ${tenantPath(tenant)} in the directory.`);
    const [found] = rooms.map(splitRoomName).flatMap(({ channel, room }) => {
      const settings = channels[channel];
      return settings?.kind === "http" ? [{ channel, room, settings }] : [];
    });
    if (!found)
      throw new UserError(`"${tenant}" has no room on an http channel. Add one to ${tenantPath(tenant)}, and apply.`);
    this.#hook = `${gatewayUrl}/hooks/${found.channel}`;
    this.#secret = found.settings.webhook_secret;
    this.#room = found.room;
  }

  /** Prints the answer, and says whether it was one. */
  async ask(text: string): Promise<boolean> {
    const id = randomUUID();
    await this.#signed(id, this.#hook, { text, room: this.#room, thread: this.#thread, callback: false });
    for (;;) {
      const reply = await this.#signed<Partial<HttpAnswer>>(id, `${this.#hook}/answers/${id}`);
      if (reply.type !== "answer") continue;
      console.log(printable([reply.text, ...(reply.notes ?? [])].join("\n\n")));
      return reply.outcome === "answered";
    }
  }

  /** Answers each line of standard input in turn. In a terminal, `/stop` need not wait. */
  async run(): Promise<void> {
    const { stdin, stdout } = process;
    const lines = createInterface({ input: stdin, output: stdin.isTTY ? stdout : undefined, prompt: "\n> " });
    const isUrgent = (line: string) => stdin.isTTY && line.trim() === "/stop";
    const attempt = (line: string) =>
      this.ask(line).catch((error) => {
        if (!(error instanceof UserError) || !stdin.isTTY) throw error;
        console.error(error.message);
      });
    let open = true;
    lines.on("close", () => {
      open = false;
    });
    lines.on("line", (line) => isUrgent(line) && attempt(line));
    lines.on("SIGINT", () => lines.close());
    lines.prompt();
    for await (const line of lines) {
      if (line.trim() !== "" && !isUrgent(line)) await attempt(line);
      if (open) lines.prompt();
    }
  }

  /** A repeat carries the same id, so it is paid for once. */
  async #signed<Reply>(id: string, url: string, request?: HttpRequest): Promise<Reply> {
    const body = request && JSON.stringify(request);
    for (let failures = 0; ; failures++) {
      try {
        return await callGateway(url, {
          method: body ? "POST" : "GET",
          headers: signedHeaders(this.#secret, id, body ?? ""),
          body,
        });
      } catch (error) {
        if (!(error instanceof Unreachable) || failures + 1 === ATTEMPTS) throw error;
        await sleep(backoffMs(failures, 2 * SECOND_MS));
      }
    }
  }
}
