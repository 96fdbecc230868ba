// Keeps each turn's question and ending for a tenant with a [history], searches them, and erases them in time.

import type { ExchangeView, HistoryPage, HistorySearch } from "../../../shared/api/history-routes.ts";
import { type Exchange, erasableUpTo, keptText, matcherOf } from "../../../shared/domain/chat/history.ts";
import { filesOf } from "../../../shared/domain/chat/message.ts";
import type { Reply } from "../../../shared/domain/chat/notices.ts";
import type { Thread } from "../../../shared/domain/chat/thread.ts";
import { callsMadeIn } from "../../../shared/domain/chat/tools.ts";
import { sourceOf } from "../../../shared/domain/documents/search.ts";
import type { OpenEntry } from "../../../shared/domain/entry/entry.ts";
import { splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import { KIB, SECOND_MS } from "../../../shared/domain/util/limits.ts";
import { isoTime } from "../../../shared/domain/util/time.ts";
import { keyOfSpeaker } from "../chat/speakers.ts";
import { type Journal, type Transaction, wakeBy } from "./transaction.ts";

/** Half of what an object may store. Past it the history gives way, so that it never stops the journal. */
const MAX_DATABASE_BYTES = 5 * KIB ** 3;
const ERASED_FOR_ROOM = 10;
const ERASED_AN_ALARM = 1000;
/** A search has no index, which would hold its words in clear. These bound how long one call keeps turns waiting. */
const LOOKED_AT_A_CALL = 250;
const BYTES_A_CALL = 512 * KIB;

/** Call it while the payload still has the turn's request and its rounds. */
export function keepExchange(tx: Transaction, entry: OpenEntry, reply: Reply): void {
  const keepMs = tx.tenant.config.historyMs;
  if (!keepMs || entry.kind !== "turn" || entry.liveCheck) return;
  const { ask, address, speakerId, speakerName, request, loop } = tx.payloads.get(entry, "ask");
  if (ask.kind !== "question") return;
  // A request for a transcript is not what the model was asked.
  const asked = request?.recording ? undefined : request;
  const exchange: Exchange = {
    room: entry.room,
    thread: address.thread,
    speaker: speakerId && `${splitRoomName(entry.room).channel}:${speakerId}`,
    speaker_name: speakerName,
    question: keptText(ask.text),
    files: filesOf(ask).map(({ name }) => name),
    answer: keptText(reply.text),
    notes: reply.notes,
    ...reply.ending,
    model: entry.model ?? null,
    instructions: asked?.instructions ?? null,
    ...sourcesIn(asked?.thread),
    tools: callsMadeIn(loop?.rounds ?? []),
  };
  if (tx.databaseBytes() > MAX_DATABASE_BYTES) tx.exchanges.eraseOldest(ERASED_FOR_ROOM);
  tx.exchanges.put({ entry: entry.id, atMs: entry.admittedAtMs, speaker: entry.speaker }, exchange);
  wakeBy(tx, entry.admittedAtMs + keepMs);
}

/** A history that has been turned off expires at once. */
export function historyExpiresAtMs({ exchanges, tenant }: Journal): number {
  return exchanges.oldestAtMs() + (tenant.config.historyMs ?? 0);
}

export function expireHistory(tx: Transaction): void {
  if (historyExpiresAtMs(tx) <= tx.nowMs)
    tx.exchanges.eraseOldest(ERASED_AN_ALARM, erasableUpTo(tx.tenant.config.historyMs ?? 0, tx.nowMs));
}

export function searchHistory(tx: Transaction, search: HistorySearch, after: number): HistoryPage {
  const keepMs = tx.tenant.config.historyMs;
  if (!keepMs) return { items: [], next: null, keep_seconds: null };
  const sinceMs = Math.max(tx.nowMs - keepMs + 1, search.since ? Date.parse(search.since) : 0);
  const beforeMs = search.before ? Date.parse(search.before) : Number.POSITIVE_INFINITY;
  const speaker = search.speaker && keyOfSpeaker(tx, search.speaker);
  const matches = matcherOf(search.text);
  const below = Math.min(after || Number.MAX_SAFE_INTEGER, (search.entry ?? Number.MAX_SAFE_INTEGER) + 1);

  const items: ExchangeView[] = [];
  const page = (next: number | null) => ({ items, next, keep_seconds: keepMs / SECOND_MS });
  let [lookedAt, bytes] = [0, 0];
  for (const row of tx.exchanges.newestBelow(below)) {
    if (row.atMs < sinceMs || row.entry < (search.entry ?? 0)) break;
    const exchange = row.atMs < beforeMs && (!speaker || row.speaker === speaker) && tx.exchanges.decrypt(row);
    if (exchange && exchange.room === (search.room ?? exchange.room) && matches(exchange))
      items.push({ entry: row.entry, at: isoTime(row.atMs), ...exchange });
    bytes += row.ciphertext.length;
    if (items.length === search.limit || ++lookedAt === LOOKED_AT_A_CALL || bytes >= BYTES_A_CALL)
      return page(row.entry);
  }
  return page(null);
}

function sourcesIn(thread: Thread | undefined): Pick<Exchange, "records" | "record_count" | "documents"> {
  const { sent = [], sentCount = 0, earlier = [], earlierNames = [], earlierCount = 0 } = thread?.provenance ?? {};
  const passages = typeof thread?.passagesUsed === "object" ? thread.passagesUsed : { sent: [], earlier: [] };
  return {
    records: [
      ...sent.map(({ id, name, updatedAt }) => ({ id, name, updated_at: updatedAt })),
      ...earlier.map((id, index) => ({ id, name: earlierNames[index] ?? null, updated_at: null })),
    ],
    record_count: sentCount + earlierCount,
    documents: [...new Set([...passages.sent, ...passages.earlier].map(sourceOf))],
  };
}
