// Has the channel fetch what a question points at, once its asker has passed the checks.

import { withFiles } from "../../../shared/domain/chat/attachments.ts";
import { filesOf, type Question } from "../../../shared/domain/chat/message.ts";
import { actKey, contentRefusal } from "../../../shared/domain/entry/admission.ts";
import type { ChatEntry, OpenEntry } from "../../../shared/domain/entry/entry.ts";
import { MAX_FILES, MINUTE_MS, SECOND_MS } from "../../../shared/domain/util/limits.ts";
import type { ContextTask, ReportOf } from "../../../shared/protocol/tasks.ts";
import { placeOf, refuse } from "../engine/delivery.ts";
import { retryLater, type Transaction } from "../engine/transaction.ts";
import { threadOf } from "./prepare.ts";

/** Every tenant of a bot shares the service's limit, and needs some of it to check its askers. */
const LOOKUPS_A_MINUTE = 50;
const KNOWN_FOR_MS = MINUTE_MS;
/** Each is paid for, and the asker did not choose it. The rest are only named. */
const MOST_QUOTED_FILES = 5;
const MOST_RETRIES = 2;
const LONGEST_WAIT_MS = 10 * SECOND_MS;

type Queued = ChatEntry<"queued">;

export function contextTask(tx: Transaction, entry: Queued, { text, context }: Question): ContextTask | null {
  const { verified } = tx.tenant;
  if (!context?.toFetch || !verified) return null;
  const known = lookedUpLately(tx, entry);
  const request = {
    text,
    context,
    after: verified.heardUpTo(threadOf(tx, entry)),
    allowed: tx.tenant.allowedIn(entry.room),
    known: known.map(({ found }) => found),
    lookups: LOOKUPS_A_MINUTE - known.length,
  };
  return { kind: "context", ...placeOf(tx, entry), request };
}

/** A fault is waited out briefly. After that the turn goes on, and the model is told what is missing. */
export function recordContext(tx: Transaction, entry: Queued, { fetched }: ReportOf<"context">): OpenEntry {
  const { payloads, people, nowMs } = tx;
  const { text, context, files = [], learned, retryAfterMs } = fetched;
  people.set(nameOf(tx, entry), [...lookedUpLately(tx, entry), ...learned.map((found) => ({ found, atMs: nowMs }))]);
  const mayPass = retryAfterMs !== undefined && retryAfterMs <= LONGEST_WAIT_MS;
  const policy = { firstWaitMs: SECOND_MS / 2, maxWaitMs: LONGEST_WAIT_MS, retryAfterMs: retryAfterMs || undefined };
  const later = mayPass && entry.progress.failures < MOST_RETRIES && retryLater(tx, entry, policy);
  if (later) return later;

  const payload = payloads.get(entry, "ask");
  if (payload.ask.kind !== "question") return entry;
  const own = filesOf(payload.ask);
  const { quotations = [] } = context;
  // The room may have been another tenant's, and what was said with that one stays out.
  const ours = quotations.flatMap(({ entryKey, ...rest }) =>
    entryKey === undefined || tx.acts.get(entryKey) ? rest : [],
  );
  // Those of an earlier question have had their turn, in which a recording was paid for.
  const wasAsked = (key: string) => tx.acts.get(key) || quotations.some(({ entryKey }) => entryKey === key);
  const unasked = files.flatMap(({ file, act }) => (act && wasAsked(actKey(act)) ? [] : file));
  const quoted = unasked.slice(0, Math.max(0, Math.min(MOST_QUOTED_FILES, MAX_FILES - own.length)));
  const ask = { ...payload.ask, text, context: { ...context, quotations: ours }, ...withFiles(own, quoted) };
  payloads.put(entry, { ...payload, ask });
  // A shared message may have been the whole question, and have been left out.
  if (contentRefusal(ask, tx.tenant.config.limits) === "no-text") return refuse(tx, entry, "no-text");
  return { ...entry, progress: { ...entry.progress, failures: 0 } };
}

function lookedUpLately(tx: Transaction, entry: Queued) {
  return tx.people.get(nameOf(tx, entry))?.filter(({ atMs }) => Math.abs(tx.nowMs - atMs) < KNOWN_FOR_MS) ?? [];
}

/** With the version, so that nothing that was learned under another token is used. */
function nameOf({ tenant }: Transaction, { room }: Queued): string {
  return `${tenant.config.version} ${tenant.channel(room).name}`;
}
