// Starting a container and loading its program is much of the time before a job's first model call. So a runner keeps
// one container started, of the kind that its last job had. It holds no token, has run nobody's code, and serves one job.

import { randomUUID } from "node:crypto";
import type { Assignment } from "../shared/jobs/protocol.ts";
import { sleep } from "../shared/platform/timing.ts";
import type { Site } from "./container.ts";
import { findJobImage } from "./images.ts";
import { type Launched, launch } from "./launch.ts";

/** Jobs that are already queued start first. */
const DELAY_MS = 2000;
/** The engine's time limit counts from the container's start, so a spare is replaced this often. */
const LIFE_SECONDS = 600;
/** Jobs of one rule differ a little in the time that they have left. */
const SLACK_SECONDS = 60;

/** Whether a container that was started for a job like `last` has all the limits of `job`. */
function fits(last: Assignment, job: Assignment): boolean {
  const settings = ["image", "agent", "memoryMb", "diskMb", "cpus"] as const;
  return (
    settings.every((key) => last[key] === job[key]) &&
    last.egress.length > 0 === job.egress.length > 0 &&
    Math.abs(job.timeoutSeconds - last.timeoutSeconds) <= SLACK_SECONDS
  );
}

export class Spare {
  readonly #site: Site;
  readonly #url: string;
  #keeping: { like: Assignment; stop: AbortController } | null = null;
  #ready: Launched | null = null;
  #cleared: Promise<void> = Promise.resolve();

  constructor(site: Site, gatewayUrl: string) {
    this.#site = site;
    this.#url = gatewayUrl;
  }

  /** From now on keeps one for a job like this, until it is taken. */
  keepLike(job: Assignment): void {
    if (this.#keeping && fits(this.#keeping.like, job)) return;
    this.#giveUp();
    const keeping = { like: job, stop: new AbortController() };
    this.#keeping = keeping;
    this.#cleared = this.#cleared
      .then(() => this.#keep(job, keeping.stop.signal))
      .catch((error) => console.error(`No container is kept ready: ${error.message}`))
      .finally(() => this.#keeping === keeping && this.#giveUp());
  }

  /** Null unless one is waiting that fits. The caller must remove it. */
  async take(job: Assignment): Promise<Launched | null> {
    const ready = this.#ready;
    if (!ready || !this.#keeping || !fits(this.#keeping.like, job)) return null;
    // The image may have been built again.
    const { id } = await findJobImage(this.#site, job.image, job.agent);
    if (this.#ready !== ready) return null;
    const isCurrent = id === ready.image?.id;
    if (isCurrent) this.#ready = null;
    this.#giveUp();
    if (!isCurrent) return null;
    ready.container.renameFor(job);
    return ready;
  }

  async close(): Promise<void> {
    this.#giveUp();
    await this.#cleared;
  }

  #giveUp(): void {
    this.#keeping?.stop.abort();
    this.#keeping = null;
  }

  async #keep(like: Assignment, signal: AbortSignal): Promise<void> {
    await sleep(DELAY_MS, signal);
    // A program that ends by itself, as that of an older image does, is not tried again before the next job.
    for (let isFirst = true; !signal.aborted; isFirst = false)
      if (!(await this.#keepOne(like, signal, isFirst))) return;
  }

  /** True if it grew old, or was given up. */
  async #keepOne(like: Assignment, signal: AbortSignal, isFirst: boolean): Promise<boolean> {
    const timeoutSeconds = like.timeoutSeconds + SLACK_SECONDS + LIFE_SECONDS;
    const blank = { ...like, id: `spare-${randomUUID()}`, token: "", timeoutSeconds };
    const launched = await launch(this.#site, this.#url, blank, await findJobImage(this.#site, like.image, like.agent));
    const ended = new AbortController();
    void launched.container.ended.then(() => ended.abort());
    const over = sleep(LIFE_SECONDS * 1000, AbortSignal.any([signal, ended.signal]));
    if (await Promise.race([launched.isWaiting.then(() => true), over])) {
      this.#ready = launched;
      if (isFirst) console.log("a spare container is waiting for the next job");
      await over;
      if (this.#ready !== launched) return false;
      this.#ready = null;
    }
    const hasFailed = ended.signal.aborted;
    await launched.container.remove();
    await launched.sockets.close();
    return !hasFailed;
  }
}
