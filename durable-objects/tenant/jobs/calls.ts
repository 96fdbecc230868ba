// The journal's record of how a job's model calls ended, by which a lost one may be made again and a finished one may not.

import { type CallOutcome, callsInFlight, settleCall } from "../../../shared/domain/billing/bill.ts";
import type { Entry, JobEntry } from "../../../shared/domain/entry/entry.ts";
import { CALL_SILENCE_MS, type CallEnd, silenceAt } from "../../../shared/domain/jobs/calls.ts";
import type { JobWork } from "../../../shared/domain/jobs/job.ts";
import type { JobPass } from "../../../shared/jobs/token.ts";
import { rebilled } from "../engine/billing.ts";
import type { Transaction } from "../engine/transaction.ts";

/** Needs no live token: the call was paid for, even if its job has ended since. */
export function settleJobCall(
  tx: Transaction,
  { entry: id, claim }: JobPass,
  call: number,
  outcome: CallOutcome,
  end: CallEnd,
): void {
  const entry = tx.entries.get(id);
  if (entry?.workflow !== "job" || entry.work?.claim !== claim) return;
  tx.entries.update(withCallEnded(tx, { ...entry, work: entry.work }, call, outcome, end));
}

export function hearOfCall({ memory }: Transaction, entry: number, call: number): void {
  memory.callSilences.delete(`${entry} ${call}`);
}

/** A broker that dies says nothing. Its calls can outlive this object's memory, so silence counts from when we notice. */
export function withoutSilentCalls<Of extends JobEntry & { work: JobWork }>(tx: Transaction, entry: Of): Of {
  let current = entry;
  for (const { number } of callsInFlight(entry.bill)) {
    const name = `${entry.id} ${number}`;
    const silence = silenceAt(tx.nowMs, tx.memory.callSilences.get(name));
    tx.memory.callSilences.set(name, silence);
    if (silence.ms >= CALL_SILENCE_MS) current = withCallEnded(tx, current, number, "unmetered", { kind: "lost" });
  }
  if (current !== entry) tx.entries.put(current);
  return current;
}

function withCallEnded<Of extends Entry & { work: JobWork }>(
  tx: Transaction,
  entry: Of,
  call: number,
  outcome: CallOutcome,
  end: CallEnd,
): Of {
  hearOfCall(tx, entry.id, call);
  const work = { ...entry.work, lostCalls: entry.work.lostCalls?.filter((each) => each !== call) };
  if (end.kind === "lost") work.lostCalls = [...(work.lostCalls ?? []), call];
  else if (end.kind !== "finished") work.stop = end;
  return { ...rebilled(tx, entry, (bill) => settleCall(bill, call, outcome)), work };
}
