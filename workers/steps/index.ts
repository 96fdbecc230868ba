// A step asks a Tenant object for an entry's next task, carries it out, reports, and is given the next. The queue consumer
// runs steps, and so does the invocation that admitted the entry.

import type { Env } from "../../durable-objects/env.ts";
import type { Probed, Sender } from "../../shared/channels/channel.ts";
import { connectSender, forgeOf } from "../../shared/channels/index.ts";
import { attemptSend } from "../../shared/channels/send.ts";
import { memberOf } from "../../shared/config/tenant-config.ts";
import type { RunResult } from "../../shared/domain/chat/run.ts";
import type { SendResult } from "../../shared/domain/entry/delivery.ts";
import { roomName } from "../../shared/domain/tenancy/routing.ts";
import { SECOND_MS, SEND_NEEDS_MS, STEP_MS } from "../../shared/domain/util/limits.ts";
import { ourIdOf } from "../../shared/forges/kind.ts";
import { askForge } from "../../shared/forges/requests.ts";
import { type Identifiers, logError } from "../../shared/platform/log.ts";
import { orTimeout, withTimeout } from "../../shared/platform/timing.ts";
import { reach } from "../../shared/protocol/release.ts";
import type {
  AppendTask,
  CancelTask,
  ContextTask,
  Handover,
  Heartbeat,
  LeasedTask,
  Place,
  ReadTask,
  Report,
  RunTask,
  Standby,
  Started,
  WakeUp,
} from "../../shared/protocol/tasks.ts";
import { type StandbyNews, standbyTopic } from "../../shared/protocol/topics.ts";
import { accountService } from "../../shared/records/account-service.ts";
import type { RecordsSettings } from "../../shared/records/settings.ts";
import type { RecordStore } from "../../shared/records/store.ts";
import { connectRuntime, type RuntimeTarget } from "../../shared/runtimes/index.ts";
import type { Runtime } from "../../shared/runtimes/runtime.ts";
import { raiseAlert } from "../cron/alerts.ts";
import { beat } from "../cron/index.ts";
import { RouteCache } from "../ingress/route-cache.ts";
import { bookObject, callObject, retryOnce, tenantObject, venueObject } from "../objects.ts";
import { measure } from "../tenancy/members.ts";
import { retryIfTokenRotated } from "../tenancy/secrets.ts";
import { hear } from "../waiting.ts";
import { openFile } from "./files.ts";
import { performWrite, useTool } from "./tools.ts";
import { type Chore, clearTyping, queueStandbys, SpareConnection, STANDBY_AT_AGE_MS, showTyping } from "./waiting.ts";

type Background = Pick<ExecutionContext, "waitUntil">;

/** Kept back from every task, for reporting on it. */
const REPORT_MS = 2 * SECOND_MS;
const BRIEF_WAIT_MS = 4 * SECOND_MS;
const CONTEXT_WAIT_MS = 8 * SECOND_MS;
/** What a task may take to reach its step, and still be carried out as granted. */
const TRANSIT_MS = SECOND_MS / 2;
/** An older step takes on no entry, since its time for starting a send is nearly over. */
const FRESH_MS = STEP_MS - SEND_NEEDS_MS - SECOND_MS;

/** Returns at once. A consumer that awaited its steps would make every tenant wait for the slowest turn. */
export function startSteps({ messages }: MessageBatch<WakeUp | Standby | Heartbeat>, env: Env, ctx: Background): void {
  const spare = new SpareConnection();
  for (const { body } of messages) {
    if ("pulseAtMs" in body) inBackground(ctx, beat(env, body), { ...body });
    else startStep(env, ctx, body, spare);
  }
}

/** For the queue consumer, and for an invocation that was handed the entry which it admitted. */
export function startStep(env: Env, ctx: Background, wakeUp: WakeUp | Standby, spare = new SpareConnection()): void {
  const { tenant, entry } = wakeUp;
  inBackground(ctx, new Step(env, wakeUp, spare).run(), { tenant, entry });
}

/** For an invocation that was leased a task as it admitted the entry. Its time runs from when it asked for that. */
export function continueStep(env: Env, ctx: Background, tenant: string, started: Started, endsAtMs: number): void {
  const wakeUp = { tenant, entry: started.entry };
  inBackground(ctx, new Step(env, wakeUp, new SpareConnection(), endsAtMs).run(started.leased), wakeUp);
}

/** Whether an invocation may take on an entry that it has just woken. */
export function maySkipQueue(env: Env): boolean {
  return String(env.TOLLGATE_QUEUE_EVERY_STEP) !== "true";
}

function inBackground(ctx: Background, work: Promise<void>, about: Identifiers): void {
  const logged = work.catch((error) => logError("step-failed", error, about));
  ctx.waitUntil(orTimeout(STEP_MS, logged, undefined));
}

/** Carries out what the Tenant object asks, one task at a time. If it dies, its lease runs out. */
class Step {
  readonly #env: Env;
  readonly #spare: SpareConnection;
  readonly #isStandby: boolean;
  readonly #endsAtMs: number;
  readonly #sendByMs: number;
  #wakeUp: WakeUp;

  constructor(
    env: Env,
    { standby, ...wakeUp }: WakeUp & Partial<Standby>,
    spare: SpareConnection,
    endsAtMs = Date.now() + STEP_MS,
  ) {
    this.#env = env;
    this.#endsAtMs = endsAtMs;
    this.#sendByMs = endsAtMs - SEND_NEEDS_MS + TRANSIT_MS;
    this.#wakeUp = wakeUp;
    this.#isStandby = Boolean(standby);
    this.#spare = spare;
  }

  async run(first?: LeasedTask): Promise<void> {
    const tidying: Promise<unknown>[] = [];
    let leased = first ?? (await (this.#isStandby ? this.#standBy() : this.#claim(this.#wakeUp.entry)));
    while (leased && this.#leftMs() > REPORT_MS) {
      const { task } = leased;
      const news = await this.#perform(leased);
      if ("clearsTyping" in task && task.clearsTyping && news.kind === "send" && news.result.kind === "opened")
        tidying.push(this.#spare.use(() => clearTyping(task)));
      const next = await this.#report(leased, news);
      if (next === "stale") break;
      if (news.kind === "run" && "turn" in task && ("usage" in news.result || news.result.kind === "rejected")) {
        tidying.push(Promise.allSettled([this.#runtime(task.runtime).collected?.(task.turn)]));
      }
      leased = next && "claim" in next ? await this.#claim(next.claim) : next;
    }
    await Promise.all(tidying);
  }

  /** Its wake-up is spent, so a claim that failed would leave the entry to the alarm. */
  #claim(entry: number): Promise<LeasedTask | null> {
    const { tenant } = this.#wakeUp;
    this.#wakeUp = { tenant, entry };
    return retryOnce(() => tenantObject(this.#env, tenant).claim(entry, this.#leftMs()));
  }

  /** Takes the entry over if its step gets the answer too late to show it. The object sleeps while this waits. */
  async #standBy(): Promise<LeasedTask | null> {
    const { tenant, entry } = this.#wakeUp;
    for (const endMs = Date.now() + FRESH_MS; Date.now() < endMs; ) {
      const heard = await hear<StandbyNews>(tenantObject(this.#env, tenant), standbyTopic(entry), endMs);
      if (heard === "silence" || heard === "closed") break;
      // If an older standby wins the claim, it will soon need this one.
      const leased = heard === "woken" && (await this.#claim(entry));
      if (leased) return leased;
    }
    return null;
  }

  async #perform({ task, epoch }: LeasedTask): Promise<Report> {
    switch (task.kind) {
      case "submit":
      case "fetch":
        return { kind: "run", result: await this.#spare.during(this.#ask(task), this.#choresDuring(task)) };
      case "cancel":
        return this.#cancel(task);
      case "attest": {
        const { member } = task;
        return {
          kind: "attest",
          of: memberOf(member.url, member.credential),
          observation: await measure(member, this.#leftMs() - REPORT_MS),
        };
      }
      case "file": {
        const opening = withTimeout(this.#leftMs() - REPORT_MS, (signal) =>
          openFile(this.#env, { ...this.#wakeUp, epoch }, task, signal),
        );
        return { kind: "file", index: task.index, result: await this.#spare.during(opening, [showTyping(task)]) };
      }
      case "context":
        return this.#fetchContext(task);
      case "read":
        return this.#read(task);
      case "tool": {
        const using = useTool(this.#env, this.#wakeUp, task, this.#leftMs() - REPORT_MS);
        return { kind: "tool", name: task.name, ...(await this.#spare.during(using, [showTyping(task)])) };
      }
      case "write": {
        const writing = performWrite(this.#env, { ...this.#wakeUp, epoch }, task, this.#leftMs() - REPORT_MS);
        return { kind: "write", result: await this.#spare.during(writing, [showTyping(task)]) };
      }
      case "append":
        return this.#append(task);
      case "forge": {
        const ask = (signal: AbortSignal) =>
          askForge(forgeOf(task.channel, signal), ourIdOf(task.channel.identity), task.question);
        const result = await withTimeout(this.#leftMs() - REPORT_MS, ask);
        return { kind: "forge", result: await retryIfTokenRotated(this.#env, task.channel, result) };
      }
      case "offer":
        await retryOnce(() => offerJob(this.#env, task.venue, this.#wakeUp));
        return { kind: "offer" };
      case "probe":
        return {
          kind: "probe",
          result: await this.#reach<Probed>(
            task,
            async (channel, signal) =>
              channel.probe?.(task.address, task.probing, signal) ?? { kind: "reachable", exposures: [] },
          ),
        };
      case "open":
      case "fill": {
        const send = task.kind === "open" ? { ...task, opening: { ...task.opening, postByMs: this.#sendByMs } } : task;
        const result = await this.#reach(task, (sender, signal) => attemptSend(sender, task.address, send, signal));
        return { kind: "send", result, revision: task.revision };
      }
    }
  }

  /** None unless somebody is waiting for the answer. */
  #choresDuring({ showTypingIn, hasMessage }: RunTask): Chore[] {
    if (!showTypingIn || showTypingIn.address.schedule) return [];
    const firstAfterMs = Math.max(0, STANDBY_AT_AGE_MS - this.#ageMs());
    const standbys = queueStandbys(this.#env, { ...this.#wakeUp, standby: true }, firstAfterMs);
    return hasMessage ? [standbys] : [showTyping(showTypingIn), standbys];
  }

  async #ask(task: RunTask): Promise<RunResult> {
    const runtime = this.#runtime(task.runtime);
    // Even past its deadline a turn gets a brief look, since the answer may be waiting.
    const waitMs = Math.min(this.#leftMs() - REPORT_MS, Math.max(BRIEF_WAIT_MS, task.turn.deadlineMs - Date.now()));
    try {
      return await (task.kind === "submit"
        ? runtime.submit(task.turn, { waitMs, pollMs: 0, drafting: task.drafting })
        : runtime.fetch(task.turn, task.responseId, { waitMs, pollMs: task.pollMs, drafting: task.drafting }));
    } catch (error) {
      logError("runtime-failed", error, { ...this.#wakeUp });
      return { kind: "unknown" };
    }
  }

  async #cancel({ runtime, turn, responseId, endsDrafts }: CancelTask): Promise<Report> {
    const options = { waitMs: Math.min(BRIEF_WAIT_MS, this.#leftMs() - REPORT_MS), pollMs: 0 };
    const { body, ...drafted } = turn;
    const [usage, drafts] = await Promise.all([
      this.#runtime(runtime)
        .cancel(turn, responseId, options)
        .catch(() => null),
      endsDrafts &&
        callObject(this.#env, this.#wakeUp.tenant, turn.lane)
          .endDrafts(drafted)
          .catch(() => ({})),
    ]);
    return { kind: "cancel", usage, ...drafts };
  }

  async #fetchContext({ channel, address, request }: ContextTask): Promise<Report> {
    const fetched = await withTimeout(Math.min(CONTEXT_WAIT_MS, this.#leftMs() - REPORT_MS), async (signal) =>
      connectSender(channel).fetchContext?.(address, request, signal),
    );
    return { kind: "context", fetched: fetched ?? { text: request.text, context: {}, learned: [] } };
  }

  async #read({ records, documents, basis }: ReadTask): Promise<Report> {
    const [selection, findings] = await Promise.all([
      records && this.#useStore(records.store, (store, waitMs) => store.select(records.query, waitMs)),
      documents && this.#patiently("documents-failed", () => this.#book.findPassages(documents)),
    ]);
    return {
      kind: "read",
      basis,
      selection: records && (selection ?? { state: "unavailable" }),
      findings: documents ? (findings ?? "unavailable") : undefined,
    };
  }

  async #append({ store, note }: AppendTask): Promise<Report> {
    return {
      kind: "append",
      result: (await this.#useStore(store, (records, waitMs) => records.append(note, waitMs))) ?? { kind: "unknown" },
    };
  }

  #useStore<Result>(
    settings: RecordsSettings,
    use: (store: RecordStore, waitMs: number) => Promise<Result>,
  ): Promise<Result | null> {
    return this.#patiently("records-failed", (waitMs) =>
      use(settings.store === "http" ? accountService(settings) : this.#book, waitMs),
    );
  }

  /** Null if it fails or is too slow. */
  #patiently<Result>(failure: string, attempt: (waitMs: number) => Promise<Result>): Promise<Result | null> {
    const waitMs = this.#leftMs() - 2 * REPORT_MS;
    const result = retryOnce(() => attempt(waitMs)).catch((error) => {
      logError(failure, error, { ...this.#wakeUp });
      return null;
    });
    return orTimeout(waitMs + REPORT_MS, result, null);
  }

  /** Which Book it is follows from the tenant alone. */
  get #book() {
    return bookObject(this.#env, this.#wakeUp.tenant);
  }

  async #reach<Result extends Probed = SendResult>(
    task: Place,
    attempt: (channel: Sender, signal: AbortSignal) => Promise<Result>,
  ): Promise<Result | SendResult> {
    // The journal granted this by the time that was left when we asked, and its reply may have been slow.
    if (Date.now() > this.#sendByMs) return { kind: "deferred", retryAfterMs: 0 };
    const result = await withTimeout(this.#leftMs() - REPORT_MS, (signal) =>
      attempt(connectSender(task.channel), signal),
    );
    if (result.kind === "moved") {
      const named = (room: string) => roomName(task.channel.name, room);
      await RouteCache.of(this.#env).move(named(task.address.room), named(result.room));
    }
    return retryIfTokenRotated(this.#env, task.channel, result);
  }

  /** An unreported send leaves doubt, and a repeated report is only stale. */
  #report({ epoch }: LeasedTask, news: Report): Promise<LeasedTask | Handover | null | "stale"> {
    const { tenant, entry } = this.#wakeUp;
    const volunteers = () => maySkipQueue(this.#env) && this.#ageMs() < FRESH_MS;
    return retryOnce(() => tenantObject(this.#env, tenant).report(entry, epoch, news, this.#leftMs(), volunteers()));
  }

  #runtime(target: RuntimeTarget): Runtime {
    return connectRuntime(target, (lane) => callObject(this.#env, this.#wakeUp.tenant, lane));
  }

  #ageMs(): number {
    return STEP_MS - this.#leftMs();
  }

  #leftMs(): number {
    return this.#endsAtMs - Date.now();
  }
}

/** Safe to repeat, and to lose: the job is claimed in its tenant's journal, which offers it until then. */
async function offerJob(env: Env, name: string, job: WakeUp): Promise<void> {
  const cache = RouteCache.of(env);
  const venue = (await cache.venues("usual")).get(name) ?? (await cache.venues("doubted")).get(name);
  if (venue?.kind !== "cloudflare") await venueObject(env, name).offer(job);
  else if (env.FLEET) await reach(env, env.FLEET, name).offer(job, name, venue);
  else await raiseAlert(env, "containers-not-deployed", `venues.${name}`);
}
