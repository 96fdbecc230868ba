// Everything that a Tenant object stores.

import type { Probed } from "../../../shared/channels/channel.ts";
import type { Spend } from "../../../shared/domain/billing/bill.ts";
import type { Person } from "../../../shared/domain/chat/context.ts";
import type { MultipartMessage } from "../../../shared/domain/chat/message.ts";
import type { Reply } from "../../../shared/domain/chat/notices.ts";
import type { Doubts } from "../../../shared/domain/chat/outage.ts";
import type { Pace } from "../../../shared/domain/chat/run.ts";
import { type Thread, upgradeThread } from "../../../shared/domain/chat/thread.ts";
import type { Holding } from "../../../shared/domain/documents/search.ts";
import type { NoticeRun } from "../../../shared/domain/entry/flood.ts";
import type { Restoration } from "../../../shared/domain/entry/resolution.ts";
import type { Moment } from "../../../shared/domain/jobs/job.ts";
import type { JobRequest } from "../../../shared/domain/jobs/request.ts";
import type { Proposal } from "../../../shared/domain/records/notes.ts";
import type { RemovalLog } from "../../../shared/domain/records/removals.ts";
import type { Attestation } from "../../../shared/domain/tenancy/member.ts";
import type { Vault } from "../../../shared/platform/crypto.ts";
import type { Database } from "../../storage.ts";
import { Caches } from "./caches.ts";
import { Credits } from "./credits.ts";
import { Entries, type ReadRows } from "./entries.ts";
import { ExchangeStore } from "./exchanges.ts";
import { ExpiringStore } from "./expiring.ts";
import { FileStore } from "./files.ts";
import { History } from "./history.ts";
import { Ledger } from "./ledger.ts";
import { type ChatPayload, PayloadStore } from "./payloads.ts";
import * as tables from "./schema.ts";
import { Acts, Alerts, ClosedRooms } from "./tables.ts";
import { upgradeEntry } from "./upgrade.ts";

export type Stores = ReturnType<typeof openStores>;

/** `id` is CHANNEL:ID. */
export interface SpeakerName {
  id: string;
  displayName: string | null;
  notedAtMs: number;
}

export function openStores(db: Database, kv: SyncKvStorage, vault: Vault) {
  const caches = new Caches();
  const payloads = new PayloadStore(db, vault, caches);
  const read: ReadRows = (rows) => rows.map(({ id, state }) => upgradeEntry({ ...JSON.parse(state), id }, payloads));
  const entries = new Entries(db, read, payloads, caches);
  const expiring = {
    threads: new ExpiringStore<Thread>(db, tables.threads, vault, upgradeThread),
    /** Replies that wait for their callers. */
    mailbox: new ExpiringStore<Reply>(db, tables.mailbox, vault),
    /** The questions of turns that failed, and the turns that wait for an approval. */
    retries: new ExpiringStore<ChatPayload | null>(db, tables.retries, vault),
    proposals: new ExpiringStore<Proposal>(db, tables.proposals, vault),
    jobRequests: new ExpiringStore<JobRequest>(db, tables.jobRequests, vault),
    cancellations: new ExpiringStore<Moment>(db, tables.cancellations, vault),
    jobLogs: new ExpiringStore<string>(db, tables.jobLogs, vault),
    transcripts: new ExpiringStore<string>(db, tables.transcripts, vault),
    speakerNames: new ExpiringStore<SpeakerName>(db, tables.speakerNames, vault),
  };
  return {
    ...expiring,
    expiring: Object.values(expiring),
    /** One that expires is admitted, and not dropped. */
    multiparts: new ExpiringStore<MultipartMessage>(db, tables.multiparts, vault),
    /** The acts of the API's latest requests, by their content. They share the mailbox's table, and expire with it. */
    apiRequests: new ExpiringStore<string>(db, tables.mailbox, vault),
    /** What is known of each act's API caller, while its Worker is not listening for the reply. `act` is that request's own. */
    apiCallers: caches.hints<{ act: string; arrivedAtMs: number } | "left">(),
    entries,
    payloads,
    files: new FileStore(db, vault, caches),
    history: new History(entries, read),
    exchanges: new ExchangeStore(db, vault, caches),
    acts: new Acts(db),
    ledger: new Ledger(db, caches, () => entries.withOpenBills()),
    credits: new Credits(db, caches),
    /** What the last call that the balance refused would have held, unless one has been let through since. */
    refusedHold: caches.stored<number>(kv, "refused-hold"),
    /** The same for the tenant's own caps: the worst case of the last call that one refused. */
    refusedSpend: caches.stored<Spend>(kv, "refused-spend"),
    alerts: new Alerts(db),
    closedRooms: new ClosedRooms(db, caches),
    attestation: caches.stored<Attestation>(kv, "attestation"),
    doubts: caches.stored<Record<string, Doubts | undefined>>(kv, "doubts"),
    pace: caches.stored<Pace>(kv, "pace"),
    /** Until when each runtime is offered no tools, since it refused them. */
    toolRefusals: caches.stored<Record<string, number>>(kv, "tool-refusals"),
    /** The Book's log, as it was last heard. `sweptTo` is the last thread to have been looked at since, if any is left. */
    /** So that a tenant with no documents never waits for a search of them. */
    documentsHeld: caches.stored<Holding>(kv, "documents"),
    removals: caches.stored<{ log: RemovalLog; sweptTo: string | null }>(kv, "removals"),
    noticeRuns: caches.hints<NoticeRun>(),
    /** Each speaker's last look-up, and the entry that made it. It has no result while it is under way. */
    lookups: caches.hints<{ by: number; atMs: number; result: Probed | null }>(),
    /** Those who were looked up for a question's context, by channel. */
    people: caches.hints<{ found: [id: string, person: Person]; atMs: number }[]>(),
    /** Each lane's latest question that a forward may join, and until when it waits for one. */
    lastHeard: caches.hints<{ entry: number; sentAtMs: number; untilMs: number }>(),
    /** Null unless it has come out of a backup. */
    restoration: kv.get<Restoration>("restored") ?? null,
    caches,
    kv,
    vault,
  };
}
