// Compiled, never run. Each @ts-expect-error fails the build if its line ever becomes legal.
import { CHAT } from "../../durable-objects/tenant/chat/workflow.ts";
import type { Phase, Workflows } from "../../durable-objects/tenant/engine/phase.ts";
import type { ChatEntry } from "../../shared/domain/entry/entry.ts";
import type { Tasks } from "../../shared/protocol/tasks.ts";

type Running = Phase<ChatEntry<"running">, "run">;
declare const whole: Running;
declare const append: Tasks["append"];
const { onLeaseLost, onStop, afterRestore, ...moves } = whole;
const { metering, ...others } = CHAT;

// The legal forms, which show that the refusals below are not typing mistakes.
export const phase: Running = { ...moves, onLeaseLost, onStop, afterRestore };
export const table: Workflows["chat"] = { ...others, metering };

// @ts-expect-error A phase must say what a lost lease leaves in doubt.
export const silentOnLeases: Running = { ...moves, onStop, afterRestore };

// @ts-expect-error And what a stop does.
export const silentOnStops: Running = { ...moves, onLeaseLost, afterRestore };

// @ts-expect-error And what a restore does.
export const silentOnRestores: Running = { ...moves, onLeaseLost, onStop };

// @ts-expect-error It cannot hand out a task whose report it does not take.
export const unanswered: Running = { ...whole, next: () => append };

// @ts-expect-error Nor leave the report of its own task out.
export const deaf: Running = { ...whole, onReport: {} };

// @ts-expect-error A workflow has every one of its phases.
export const partial: Workflows["chat"] = others;

// @ts-expect-error One phase's rules cannot stand in for another's.
export const borrowed: Workflows["chat"] = { ...CHAT, queued: whole };
