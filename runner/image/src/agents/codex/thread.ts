// One conversation, in one Codex process that lasts for the job.
//
// Text never goes in as a turn's input. Codex reads `$name` there as a request for the work tree's skill of that name,
// whatever its settings say. So each message is added to the history as it is, and a turn starts with no input. Another
// such turn makes a failed call again, unchanged.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Turn } from "../../../../../shared/jobs/protocol.ts";
import type { Outcome } from "../activity.ts";
import type { AgentJob } from "../agent.ts";
import type { Message, Watch } from "../conversation.ts";
import { activityOf, type EndedTurn, type Notice, turnOutcomeOf } from "./events.ts";
import { type Item, itemsOf, turnsOf, userItem } from "./items.ts";
import { Server } from "./server.ts";
import { effortFor, environmentFor } from "./settings.ts";

/** The pauses add up to seven minutes, which outlasts a restart of the gateway. */
const MOST_RETRIES = 46;
const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 10_000;
const COMMENTS_EVERY_MS = 2000;

export class Thread {
  readonly #server: Server;
  /** Once Codex has started: the reasoning effort that suits its model. */
  readonly #effort: Promise<string | undefined>;
  #id: Promise<string> | null = null;
  /** This job's own, from its first message on. */
  readonly #items: Item[] = [];
  /** Our messages that no finished call has held, by id. One is `queued` until the call in flight and its tools end. */
  readonly #unread = new Map<string, "queued" | "added">();
  #failuresInARow = 0;
  #watch: Watch | null = null;
  #onTurnEnd: (turn: EndedTurn) => void = () => {};
  /** Looks for comments, one after another. */
  #looking: Promise<unknown> = Promise.resolve();

  constructor(path: string, job: AgentJob) {
    this.#server = new Server({ path, env: environmentFor(job) }, (notice) => this.#hear(notice));
    this.#effort = this.#initialise(job);
    // The first message reports it.
    this.#effort.catch(() => {});
  }

  /** Call it before `send`. Only the first call counts. */
  open(system: string, earlier: Turn[]): void {
    this.#id ??= this.#open(system, earlier);
  }

  get isOpen(): boolean {
    return this.#id !== null;
  }

  get turns(): Turn[] {
    return turnsOf(this.#items);
  }

  async send(message: Message, watch: Watch): Promise<Outcome> {
    const end = () => this.end();
    watch.stop.addEventListener("abort", end);
    try {
      await this.#add(message);
      const outcome = await this.#workUntilRead(watch);
      // What it left running must not change the work tree while that is checked and committed.
      await this.#call("thread/backgroundTerminals/clean");
      return outcome;
    } catch (error) {
      await this.end();
      return { kind: "failed", problem: (error as Error).message };
    } finally {
      watch.stop.removeEventListener("abort", end);
    }
  }

  end(): Promise<void> {
    return this.#server.end();
  }

  async #initialise({ spec }: AgentJob): Promise<string | undefined> {
    const server = this.#server;
    const clientInfo = { name: "tollgate", version: "1" };
    await server.call("initialize", { clientInfo, capabilities: { experimentalApi: true } });
    const models = await server.call<{ data: { model: string }[] }>("model/list", { includeHidden: true });
    const isListed = models.data.some(({ model }) => spec.model.id.startsWith(model));
    return effortFor(spec.model, isListed);
  }

  async #open(system: string, earlier: Turn[]): Promise<string> {
    const server = this.#server;
    const { thread } = await server.call<{ thread: { id: string } }>("thread/start", {
      developerInstructions: system,
      config: { model_reasoning_effort: await this.#effort },
      ephemeral: true,
      experimentalRawEvents: true,
    });
    const items = itemsOf(earlier);
    if (items.length > 0) await server.call("thread/inject_items", { threadId: thread.id, items });
    return thread.id;
  }

  async #workUntilRead(watch: Watch): Promise<Outcome> {
    for (;;) {
      const { mayPass, ...outcome } = turnOutcomeOf(await this.#runTurn(watch));
      if (outcome.kind === "finished") {
        // A comment can arrive just too late for the turn.
        if (this.#unread.size === 0) return outcome;
        continue;
      }
      if (!mayPass || this.#failuresInARow === MOST_RETRIES) return outcome;
      watch.note({ kind: "retry", problem: outcome.problem });
      const pauseMs = Math.min(FIRST_PAUSE_MS * 2 ** this.#failuresInARow++, LONGEST_PAUSE_MS);
      await sleep(pauseMs, null, { signal: watch.stop });
    }
  }

  async #runTurn(watch: Watch): Promise<EndedTurn> {
    const ended = new Promise<EndedTurn>((resolve) => {
      this.#onTurnEnd = resolve;
    });
    this.#watch = watch;
    // Codex does not wait for a look, so one at the end of a long command would be too late for the next call.
    const timer = setInterval(() => this.#lookForComments(), COMMENTS_EVERY_MS);
    try {
      await this.#call("turn/start", { input: [] });
      return await this.#server.whileRunning(ended);
    } finally {
      clearInterval(timer);
      await this.#looking;
    }
  }

  #hear(notice: Notice): void {
    const activity = activityOf(notice);
    if (activity) this.#watch?.note(activity);
    if (notice.method === "turn/completed") this.#onTurnEnd(notice.params.turn);
    if (notice.method === "rawResponseItem/completed") this.#keep(notice.params.item);
    if (notice.method === "rawResponse/completed") {
      this.#failuresInARow = 0;
      for (const [id, state] of this.#unread) if (state === "added") this.#unread.delete(id);
      this.#lookForComments();
    }
  }

  /** Codex also speaks as the user, of its environment, and the earlier turns are heard again as they are added. */
  #keep(item: Item): void {
    if (item.type === "message" && item.role === "user") {
      if (!item.id || !this.#unread.has(item.id)) return;
      this.#unread.set(item.id, "added");
    } else if (this.#items.length === 0) return;
    this.#items.push(item);
  }

  #lookForComments(): void {
    // A call that failed is made again as it was, so that the broker knows it.
    if (this.#failuresInARow > 0) return;
    const look = async () => {
      for (const text of (await this.#watch?.steering.newMessages()) ?? []) await this.#add({ text, images: [] });
    };
    // Only Codex's end fails one, and the turn reports that.
    this.#looking = this.#looking.then(look).catch(() => {});
  }

  async #add({ text, images }: Message): Promise<void> {
    const id = `msg_${randomUUID()}`;
    const shown = images.map(({ type, base64 }) => ({ type: "image" as const, mimeType: type, data: base64 }));
    this.#unread.set(id, "queued");
    await this.#call("thread/inject_items", { items: [userItem([...shown, { type: "text", text }], id)] });
  }

  async #call(method: string, params = {}): Promise<void> {
    await this.#server.call(method, { threadId: await this.#id, ...params });
  }
}
