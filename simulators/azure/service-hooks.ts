import { randomUUID } from "node:crypto";
import type { Delivery, Hook } from "../forge/hooks.ts";
import type { Happening, Pull } from "../forge/types.ts";
import { Timers } from "../timers.ts";
import { eventsOf } from "./events.ts";
import { date, guid } from "./resources.ts";
import type { AzureState } from "./state.ts";

const TRANSIENT = [408, 502, 503, 504];
const RETRY_AFTER_SECONDS = [1, 2, 4, 8, 16, 32, 60, 60];
const GONE = 410;

/** A hook stands for one subscription to each event. Its `header` option names a header to use in place of Basic. */
export class ServiceHooks {
  /** A 410 turns a subscription off at once. */
  readonly disabled = new Set<Hook>();
  readonly #state: AzureState;
  readonly #timers = new Timers();

  constructor(state: AzureState) {
    this.#state = state;
    state.model.subscribe((happening) => this.#publish(happening));
  }

  stop(): void {
    this.#timers.clear();
  }

  publishFailure({ repo, number }: Pull): void {
    const { model } = this.#state;
    const [id, eventType] = [randomUUID(), "build.complete"];
    const resource = { result: "failed", sourceBranch: `refs/pull/${number}/merge`, repository: { id: guid(repo) } };
    const resourceContainers = { project: { id: guid(repo.owner) } };
    const body = JSON.stringify({ id, eventType, resource, resourceContainers, createdDate: date(model.now()) });
    for (const hook of model.hooks.watching(repo))
      this.#deliver(hook, { id, event: eventType, body, headers: () => headersOf(hook) });
  }

  #publish(happening: Happening): void {
    const { repo } = happening.topic;
    const hooks = this.#state.model.hooks.watching(repo).filter((hook) => !this.disabled.has(hook));
    for (const { eventType, text, resource } of eventsOf(this.#state, happening)) {
      const id = randomUUID();
      const body = JSON.stringify({
        id,
        eventType,
        publisherId: "tfs",
        message: { text },
        resource,
        resourceContainers: { project: { id: guid(repo.owner) } },
        createdDate: date(happening.atMs),
      });
      for (const hook of hooks) this.#deliver(hook, { id, event: eventType, body, headers: () => headersOf(hook) });
    }
  }

  async #deliver(hook: Hook, delivery: Delivery): Promise<void> {
    for (const seconds of [...RETRY_AFTER_SECONDS, 0]) {
      const { status } = await this.#state.model.hooks.send(hook, delivery);
      if (status === GONE) this.disabled.add(hook);
      if (status === null || !TRANSIENT.includes(status)) return;
      await this.#timers.sleep(seconds * 1000);
    }
  }
}

function headersOf({ secret, options: { header } }: Hook): Record<string, string> {
  const basic = `Basic ${Buffer.from(`hook:${secret}`).toString("base64")}`;
  const [name, proof] = typeof header === "string" ? [header, secret] : ["authorization", basic];
  return { "content-type": "application/json; charset=utf-8", [name]: proof };
}
