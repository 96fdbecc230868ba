// What every phase of a workflow must say. A workflow is a table of these: see chat/workflow.ts and jobs/workflow.ts.

import {
  type ChatEntry,
  type ChatPhase,
  type Entry,
  isOpen,
  type JobEntry,
  type JobPhase,
  type OpenEntry,
  type SettledEntry,
} from "../../../shared/domain/entry/entry.ts";
import type { ReportOf, Tasks } from "../../../shared/protocol/tasks.ts";
import { interrupt, save, type Transaction } from "./transaction.ts";

export interface Phase<Of extends OpenEntry, Kind extends keyof Tasks = never> {
  /** The entry after a move that needs nothing from outside, or else the task that a step must carry out. */
  next(tx: Transaction, entry: Of): Entry | Tasks[Kind];
  /** What the result of each such task does. */
  onReport: { [Each in Kind]: (tx: Transaction, entry: Of, report: ReportOf<Each>) => Entry };
  /** Its step went silent, so the task may or may not have been carried out. Records what that leaves in doubt. */
  onLeaseLost(entry: Of, nowMs: number): Of | SettledEntry;
  /** Somebody cancels it. Null if it is past stopping. */
  onStop: ((tx: Transaction, entry: Of) => Entry) | null;
  /** It came out of a backup, and the old gateway may have gone on. "park" if going on could pay or act again. */
  afterRestore(tx: Transaction, entry: Of): OpenEntry | "park";
  /** The least time that a step must have left to start its task, if less than a send needs. */
  needsMs?: number;
  /** A stop leaves the step its lease, because only its report can say what the task made. */
  finishesTask?: true;
  /** Until when something outside the journal, encrypted under `TOLLGATE_KEY` itself, may still be needed. */
  needsKeyUntilMs?(entry: Of): number;
}

/** A phase, whichever tasks it has. */
type AnyPhase<Of extends OpenEntry> = Omit<Phase<Of, keyof Tasks>, "onReport"> & { onReport: object };

export interface Workflows {
  chat: { [Name in ChatPhase]: AnyPhase<ChatEntry<Name>> };
  job: { [Name in JobPhase]: AnyPhase<JobEntry<Name>> };
}

/** For a phase whose tasks are free and safe to repeat. */
export const nothingInDoubt = <Of>(entry: Of) => entry;
export const carryOn = <Of>(_tx: Transaction, entry: Of) => entry;
export const park = () => "park" as const;

/** The compiler checks each table against its entries, and cannot follow a look-up by two of their fields. */
export function phaseOf({ workflows }: Transaction, { workflow, progress }: OpenEntry) {
  const phases: Record<string, unknown> = workflows[workflow];
  return phases[progress.phase] as Phase<OpenEntry, keyof Tasks>;
}

/** Cancels an entry from outside its step. False if it is past stopping. */
export function stop(tx: Transaction, entry: OpenEntry): boolean {
  const phase = phaseOf(tx, entry);
  if (!phase.onStop) return false;
  const isLeased = entry.schedule.state === "leased";
  if (isLeased && phase.finishesTask) {
    save(tx, phase.onStop(tx, entry));
  } else {
    const freed = isLeased ? phase.onLeaseLost(entry, tx.nowMs) : entry;
    interrupt(tx, isOpen(freed) ? phase.onStop(tx, freed) : freed);
  }
  return true;
}
