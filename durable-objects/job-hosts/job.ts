// Runs a job in a Cloudflare container.

import { DurableObject } from "cloudflare:workers";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import type { ContainerExit } from "../../shared/jobs/protocol.ts";
import type { Instance } from "../../shared/jobs/settings.ts";
import type { JobPass } from "../../shared/jobs/token.ts";
import { logError } from "../../shared/platform/log.ts";
import type { ContainersEnv } from "../env.ts";
import { Machine, type Stop } from "./machine.ts";

const HEARTBEAT_MS = 5 * SECOND_MS;
/** One for each heartbeat, so about a minute of them. */
const MOST_STARTS = 12;
const UNSEEN_STOP = { code: -1, output: "It stopped while the gateway was restarting, so its real status is unknown." };

interface Seat {
  pass: JobPass;
  venue: string;
  instance: Instance;
}

interface Claimed {
  image: string | null;
  deadlineMs: number;
  starts: number;
}

type Progress =
  | { phase: "claiming" }
  | ({ phase: "starting" } & Claimed)
  | ({ phase: "running" } & Claimed)
  /** With no exit, the journal has nothing to learn. */
  | { phase: "ending"; exit: ContainerExit | null };

interface Stored {
  seat: Seat;
  progress: Progress;
  hasCalledModel: true;
}

/**
 * One claim of one job on Cloudflare Containers: what `tollgate runner` does for a job, done by an alarm. Each step is
 * stored, so a restart, which leaves the container running, costs only a heartbeat.
 */
export class Job extends DurableObject<ContainersEnv> {
  readonly #machine = new Machine(this.ctx.container);

  constructor(ctx: DurableObjectState, env: ContainersEnv) {
    super(ctx, env);
    void ctx.blockConcurrencyWhile(async () => {
      if (this.#machine.isRunning) this.#watch();
    });
  }

  async begin(seat: Seat): Promise<void> {
    if (this.#get("seat")) return;
    this.#put("seat", seat);
    this.#put("progress", { phase: "claiming" });
    await this.#wakeIn(1);
  }

  /** Also mends an alarm that the platform has dropped. */
  async isBusy(): Promise<boolean> {
    if (!this.#get("seat")) return false;
    await this.#wakeIn(1);
    return true;
  }

  noteModelCall(): void {
    if (this.#get("seat") && !this.hasCalledModel()) this.#put("hasCalledModel", true);
  }

  hasCalledModel(): boolean {
    return this.#get("hasCalledModel") ?? false;
  }

  override async alarm(): Promise<void> {
    const seat = this.#get("seat");
    if (!seat) return;
    // First, so that whatever fails below is tried again.
    await this.#wakeIn(HEARTBEAT_MS);
    try {
      if (this.#get("progress")?.phase === "claiming") await this.#claim(seat);
      else await this.#heartbeat(seat);
      await this.#start(seat);
      await this.#end(seat);
    } catch (error) {
      logError("container-step-failed", error, { tenant: seat.pass.tenant, entry: seat.pass.entry });
    }
  }

  /** If the answer is lost, the next try is refused. The journal then misses our heartbeats, and offers the job again. */
  async #claim({ pass, venue }: Seat): Promise<void> {
    const terms = await this.env.TENANT.getByName(pass.tenant).claimJob(pass, venue);
    if (!terms) return this.#put("progress", { phase: "ending", exit: null });
    const deadlineMs = Date.now() + terms.timeoutSeconds * SECOND_MS;
    this.#put("progress", { phase: "starting", image: terms.image, deadlineMs, starts: 0 });
  }

  /** The deadline is kept here too, for when the journal cannot be reached. */
  async #heartbeat({ pass }: Seat): Promise<void> {
    const progress = this.#get("progress");
    if (!progress || !("deadlineMs" in progress)) return;
    const isOver =
      Date.now() >= progress.deadlineMs ||
      !(await this.env.TENANT.getByName(pass.tenant).inSession(pass, "heartbeat", []));
    if (isOver) this.#put("progress", { phase: "ending", exit: null });
    else if (!this.#machine.isRunning) await this.#stopped(UNSEEN_STOP);
  }

  async #start({ pass, instance }: Seat): Promise<void> {
    const progress = this.#get("progress");
    if (progress?.phase !== "starting") return;
    // Before the start, so that a restart in between can lose a container but never make a second.
    this.#put("progress", { ...progress, phase: "running", starts: progress.starts + 1 });
    const { JobGate } = this.ctx.exports as { JobGate(options: { props: JobPass }): Fetcher };
    const failure = await this.#machine.start(progress.image, instance, JobGate({ props: pass }));
    if (failure) await this.#stopped(failure);
    else this.#watch();
  }

  #watch(): void {
    this.ctx.waitUntil(this.#machine.watch().then((stop) => this.#stopped(stop)));
  }

  async #stopped({ isTransient, ...exit }: Stop): Promise<void> {
    const progress = this.#get("progress");
    if (progress?.phase !== "running") return;
    if (isTransient && progress.starts < MOST_STARTS) return this.#put("progress", { ...progress, phase: "starting" });
    this.#put("progress", { phase: "ending", exit });
    await this.#wakeIn(1);
  }

  /** Only the container's end is worth retrying: the journal notices silence, and the fleet an idle seat. */
  async #end({ pass, venue }: Seat): Promise<void> {
    const progress = this.#get("progress");
    if (progress?.phase !== "ending") return;
    await this.#machine.destroy();
    try {
      if (progress.exit) await this.env.TENANT.getByName(pass.tenant).inSession(pass, "exit", [progress.exit]);
    } finally {
      await this.ctx.storage.deleteAll();
      await this.env.FLEET.getByName(venue).release(pass.claim);
    }
  }

  #wakeIn(ms: number): Promise<void> {
    return this.ctx.storage.setAlarm(Date.now() + ms);
  }

  #get<Key extends keyof Stored>(key: Key): Stored[Key] | undefined {
    return this.ctx.storage.kv.get(key);
  }

  #put<Key extends keyof Stored>(key: Key, value: Stored[Key]): void {
    this.ctx.storage.kv.put(key, value);
  }
}
