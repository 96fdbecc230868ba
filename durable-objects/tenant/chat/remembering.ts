// Adds an answered turn to its thread. Its records and its tools' results count as given only now.

import type { ToolCall } from "../../../shared/domain/chat/content.ts";
import { afterRemovals, signed } from "../../../shared/domain/chat/forgetting.ts";
import type { RunResult } from "../../../shared/domain/chat/run.ts";
import { filesIn, withOnly } from "../../../shared/domain/chat/sent-files.ts";
import { extend, retire } from "../../../shared/domain/chat/thread.ts";
import { quotedUses, roundMessages } from "../../../shared/domain/chat/tool-wording.ts";
import { forHistory, lookupsIn } from "../../../shared/domain/chat/tools.ts";
import { withTranscripts } from "../../../shared/domain/chat/voice.ts";
import type { ChatEntry } from "../../../shared/domain/entry/entry.ts";
import { merged } from "../../../shared/domain/records/removals.ts";
import { THREAD_KEPT_MS } from "../../../shared/domain/util/limits.ts";
import { byteLength } from "../../../shared/domain/util/text.ts";
import { traitsOf } from "../../../shared/runtimes/index.ts";
import type { Transaction } from "../engine/transaction.ts";
import type { CommittedRequest } from "../store/payloads.ts";
import { forRuntime } from "./endings.ts";
import { removalsOf, storedThread } from "./removals.ts";
import { drawnOnBy, roundsOf } from "./tools.ts";

type Answered = Pick<Extract<RunResult, { kind: "answered" }>, "parts" | "usage"> & { id: string | null };

/** So that the next question can speak of the write. Gives the request as it is to be kept. */
export function rememberWaiting(
  tx: Transaction,
  entry: ChatEntry,
  request: CommittedRequest,
  call: ToolCall,
): CommittedRequest {
  // Quoted, since the call itself joins the history with the answer, and a server refuses one id twice.
  const waiting = quotedUses(
    roundMessages([{ said: [call], outcomes: [{ kind: "error", cause: "awaits-approval" }] }]),
  );
  const quoted = {
    ...request,
    input: [...waiting.map((part) => ({ ...part, isRecords: undefined })), ...request.input],
    offer: undefined,
  };
  rememberTurn(tx, entry, quoted, {
    parts: [{ kind: "text", text: "That waits for an approval." }],
    usage: null,
    id: null,
  });
  return { ...request, isRemembered: true };
}

export function rememberTurn(tx: Transaction, entry: ChatEntry, committed: CommittedRequest, result: Answered): void {
  const request = committed.isRemembered ? afterTheWait(tx, entry, committed) : committed;
  const { conversational, ask, transcripts } = tx.payloads.get(entry, "ask");
  if (!conversational || committed.isOutdated || ask.kind !== "question") return;
  const { keepsThread } = traitsOf(request.runtime);
  const stored = request.thread.turns > 0 && !keepsThread ? storedThread(tx, entry.lane, 0) : null;
  const held = stored?.history ?? [];
  // A file that only the fallback could not take is still of use to the tenant's own runtime.
  const history = entry.isOnFallback ? held : withOnly(held, sentBefore(request));

  const rounds = roundsOf(tx, entry);
  const messages = roundMessages(rounds.slice(request.offer?.quotedRounds ?? rounds.length));
  // The next turn goes to the tenant's own runtime, which may refuse another's calls.
  const exchanged = entry.isOnFallback
    ? { input: [...quotedUses(messages), ...request.input] }
    : { input: request.input, rounds: forHistory(messages) };
  const turn = {
    ...exchanged,
    input: signed(exchanged.input, entry.speaker),
    ...(request.offer?.opening ?? { bodyBytes: byteLength(request.body), usage: result.usage }),
    question: ask.text,
    answer: result.parts,
    responseId: keepsThread ? result.id : null,
    memoryTokens: tx.tenant.config.chat?.memoryTokens,
  };
  const drawnOn = drawnOnBy(request, rounds);
  const thread = {
    ...request.thread,
    history,
    lookups: lookupsIn(rounds),
    transcripts: withTranscripts(request.thread.transcripts, transcripts),
    drawnOn: stored?.drawnOn ? merged(drawnOn, stored.drawnOn) : drawnOn,
  };
  // Something that it drew on may have been removed while the turn ran.
  const longer = afterRemovals(extend(thread, turn), removalsOf(tx));
  tx.threads.put(entry.lane, forRuntime(tx, entry, longer), tx.nowMs + THREAD_KEPT_MS);
}

/** The files that the request's history held. One that its question sent again is kept only there. */
function sentBefore({ files, input }: CommittedRequest) {
  return files?.sent.slice(0, files.sent.length - filesIn([{ parts: input }]).length) ?? [];
}

/** The request as if it had been made from the thread as it is now, which has its records and its files already. */
function afterTheWait(tx: Transaction, entry: ChatEntry, request: CommittedRequest): CommittedRequest {
  const now = storedThread(tx, entry.lane) ?? retire(request.thread);
  const { provenance, drawnOn } = request.thread;
  const opening = { bodyBytes: 0, usage: null };
  return {
    ...request,
    input: request.input.filter((part) => part.kind === "text" && !part.isRecords),
    thread: { ...now, provenance, drawnOn },
    files: { sent: filesIn(now.history), textBytes: 0, notes: [] },
    offer: request.offer && { ...request.offer, opening },
  };
}
