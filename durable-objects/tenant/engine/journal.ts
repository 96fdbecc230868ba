import { type Bill, meterBill, releaseBill } from "../../../shared/domain/billing/budget.ts";
import type { MultipartMessage } from "../../../shared/domain/chat/message.ts";
import type { Reply } from "../../../shared/domain/chat/notices.ts";
import type { Pace } from "../../../shared/domain/chat/run.ts";
import type { Thread } from "../../../shared/domain/chat/thread.ts";
import {
  dueAt,
  type Entry,
  isOpen,
  NEWLY_QUEUED,
  type OpenEntry,
  outcomeOf,
  type Progress,
  type SettledEntry,
  woken,
} from "../../../shared/domain/entry/entry.ts";
import type { Restoration } from "../../../shared/domain/entry/resolution.ts";
import type { Moment } from "../../../shared/domain/jobs/job.ts";
import type { JobRequest } from "../../../shared/domain/jobs/request.ts";
import type { AlertCause } from "../../../shared/domain/operations/alerts.ts";
import type { Proposal } from "../../../shared/domain/records/notes.ts";
import type { Attestation } from "../../../shared/domain/tenancy/member.ts";
import { DAY_MS } from "../../../shared/domain/util/limits.ts";
import type { Vault } from "../../../shared/platform/crypto.ts";
import type { Identifiers } from "../../../shared/platform/log.ts";
import type { Database } from "../../storage.ts";
import { Kept } from "../store/caches.ts";
import { Entries } from "../store/entries.ts";
import { ExpiringStore } from "../store/expiring.ts";
import { History } from "../store/history.ts";
import { Ledger } from "../store/ledger.ts";
import { PayloadStore } from "../store/payloads.ts";
import {
  cancellations,
  gatherings,
  jobLogs,
  jobRequests,
  mailbox,
  proposals,
  threads,
  transcripts,
} from "../store/schema.ts";
import { Acts, Alerts, ClosedRooms } from "../store/tables.ts";
import type { ResolvedConfig } from "./config.ts";

/** What must happen outside once a transaction has committed. */
export interface Effects {
  woken: OpenEntry[];
  dueAtMs: number;
  /** Acts whose reply has reached the mailbox. */
  collectable: string[];
  logged: [event: string, identifiers: Identifiers][];
}

export function noEffects(): Effects {
  return { woken: [], dueAtMs: Number.POSITIVE_INFINITY, collectable: [], logged: [] };
}

/** A tenant's stores, and the rules that hold for every write to an entry. */
export class Journal {
  readonly entries: Entries;
  readonly history: History;
  readonly acts: Acts;
  readonly spool: PayloadStore;
  readonly ledger: Ledger;
  readonly alarms: Alerts;
  readonly closedRooms: ClosedRooms;
  readonly threads: ExpiringStore<Thread>;
  readonly mailbox: ExpiringStore<Reply>;
  readonly gatherings: ExpiringStore<MultipartMessage>;
  readonly proposals: ExpiringStore<Proposal>;
  readonly jobRequests: ExpiringStore<JobRequest>;
  readonly cancellations: ExpiringStore<Moment>;
  readonly jobLogs: ExpiringStore<string>;
  readonly transcripts: ExpiringStore<string>;
  readonly attestation: Kept<Attestation>;
  readonly pace: Kept<Pace>;
  readonly kv: SyncKvStorage;
  readonly vault: Vault;
  /** Null unless it has come out of a backup. */
  readonly restoration: Restoration | null;
  setup: ResolvedConfig;
  /** One reading of the clock serves a whole transaction. */
  nowMs = 0;
  effects = noEffects();
  /** Until then a deploy is expected, so no turn and no job's model call starts. */
  drainingUntilMs = 0;
  /** The last time that a turn went to measure the member. `by` is that turn, until it is back. */
  measuring: { by: number | null; of: string | null; atMs: number } = { by: null, of: null, atMs: 0 };

  constructor(db: Database, kv: SyncKvStorage, vault: Vault, setup: ResolvedConfig) {
    this.entries = new Entries(db);
    this.history = new History(db);
    this.acts = new Acts(db);
    this.spool = new PayloadStore(db, vault);
    this.ledger = new Ledger(db, () => this.entries.withReservations().flatMap(({ bill }) => bill ?? []));
    this.alarms = new Alerts(db);
    this.closedRooms = new ClosedRooms(db);
    this.threads = new ExpiringStore(db, threads, vault);
    this.mailbox = new ExpiringStore(db, mailbox, vault);
    this.gatherings = new ExpiringStore(db, gatherings, vault);
    this.proposals = new ExpiringStore(db, proposals, vault);
    this.jobRequests = new ExpiringStore(db, jobRequests, vault);
    this.cancellations = new ExpiringStore(db, cancellations, vault);
    this.jobLogs = new ExpiringStore(db, jobLogs, vault);
    this.transcripts = new ExpiringStore(db, transcripts, vault);
    this.attestation = new Kept(kv, "attestation");
    this.pace = new Kept(kv, "pace");
    this.kv = kv;
    this.vault = vault;
    this.setup = setup;
    this.restoration = kv.get<Restoration>("restored") ?? null;
  }

  /** Memory does not roll back with a transaction. */
  forget(): void {
    for (const store of [this.entries, this.spool, this.ledger, this.closedRooms, this.attestation, this.pace])
      store.forget();
  }

  /** Puts an entry at the end of its lane. */
  append(
    facts: Pick<OpenEntry, "key" | "kind" | "room" | "lane" | "speaker" | "standsFor">,
    progress: Progress = NEWLY_QUEUED,
  ): OpenEntry {
    const behind = { state: "behind" } as const;
    const entry = this.entries.add({
      ...facts,
      admittedAtMs: this.nowMs,
      bill: null,
      progress,
      schedule: this.entries.countInLane(facts.lane) > 0 ? behind : woken(behind, this.nowMs),
      epoch: 0,
      saidFull: false,
      failedSteps: 0,
    });
    this.log("entry-admitted", { entry: entry.id, kind: entry.kind, room: entry.room });
    this.#schedule(entry);
    return entry;
  }

  save(changed: Entry): void {
    // Work that ends with its reservation may have run, and will never report. The reservation stands.
    const { bill } = changed;
    const entry =
      !isOpen(changed) && bill?.state === "reserved" ? this.billed(changed, meterBill(bill, null, null)) : changed;
    this.entries.put(entry);
    if (isOpen(entry)) this.#schedule(entry);
    else this.#close(entry);
  }

  wake(entry: OpenEntry): void {
    this.save({ ...entry, schedule: woken(entry.schedule, this.nowMs) });
  }

  /** For an entry that was changed from outside its step, which so loses its lease. */
  interrupt(entry: OpenEntry): void {
    if (entry.schedule.state === "behind") this.save(entry);
    else this.wake(entry);
  }

  /** Never for over a day, whatever an outside service asks: by then every retry has given up. */
  waiting(entry: OpenEntry, waitMs: number): OpenEntry {
    return waitMs > 0
      ? { ...entry, schedule: { state: "waiting", dueAtMs: Math.ceil(this.nowMs + Math.min(waitMs, DAY_MS)) } }
      : entry;
  }

  billed<Billed extends Entry>(before: Billed, bill: Bill): Billed {
    const isNew = before.bill === null || before.bill.state === "released";
    const entry = isNew ? { ...before, billedAtMs: this.nowMs } : before;
    this.ledger.replace(entry, bill);
    return { ...entry, bill };
  }

  released(entry: OpenEntry): OpenEntry {
    return entry.bill ? this.billed(entry, releaseBill(entry.bill)) : entry;
  }

  alarm(cause: AlertCause, subject: string): void {
    this.alarms.raise(cause, subject, this.nowMs);
    this.log("alarm", { cause, subject });
  }

  /** Written once the transaction is through, so that the log tells of nothing that was undone. */
  log(event: string, identifiers: Identifiers): void {
    this.effects.logged.push([event, { tenant: this.setup.config.name, ...identifiers }]);
  }

  dueAt(timeMs: number): void {
    this.effects.dueAtMs = Math.min(this.effects.dueAtMs, timeMs);
  }

  #schedule(entry: OpenEntry): void {
    const { id, schedule, progress } = entry;
    if (schedule.state === "waiting")
      this.log("entry-waiting", { entry: id, phase: progress.phase, waitMs: schedule.dueAtMs - this.nowMs });
    if (schedule.state === "woken") this.effects.woken.push(entry);
    this.dueAt(dueAt(schedule) ?? Number.POSITIVE_INFINITY);
  }

  /** An entry that needs an operator keeps its text, and still gives up its lane. */
  #close(entry: SettledEntry): void {
    this.log("entry-settled", {
      entry: entry.id,
      outcome: outcomeOf(entry),
      reason: entry.progress.undelivered ?? entry.progress.ending.reason,
      bill: entry.bill?.state ?? null,
      tokens: entry.bill?.spend.tokens ?? 0,
      tookMs: this.nowMs - entry.admittedAtMs,
    });
    if (outcomeOf(entry) !== "needs-operator") this.spool.erase(entry.id);
    if (entry.progress.undelivered) this.alarm(entry.progress.undelivered, entry.room);
    const next = this.entries.firstInLane(entry.lane);
    if (next?.schedule.state === "behind") this.wake(next);
  }
}
