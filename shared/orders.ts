import type { Filling, Opening } from "./channels/channel.ts";
import type { ChannelConfig } from "./channels/index.ts";
import type { SendResult } from "./domain/delivery.ts";
import type { Address } from "./domain/message.ts";
import type { Usage } from "./domain/price.ts";
import type { RunResult } from "./domain/run.ts";
import type { RuntimeTarget } from "./runtimes/index.ts";
import type { Submission, Turn } from "./runtimes/runtime.ts";

/** A queue message. It only says where to look, so it can be lost, doubled or reordered without harm. */
export interface WakeUp {
  tenant: string;
  entry: number;
}

export interface Place {
  channel: ChannelConfig;
  address: Address;
}

export type RunTask = { runtime: RuntimeTarget; showActivityIn: Place | null } & (
  | { kind: "submit"; turn: Submission }
  | { kind: "fetch"; turn: Turn; responseId: string; pollMs: number }
);

export interface CancelTask {
  kind: "cancel";
  runtime: RuntimeTarget;
  turn: Submission;
  responseId: string | null;
}

export type SendTask = Place &
  ({ kind: "probe" } | { kind: "open"; opening: Opening } | { kind: "fill"; filling: Filling<unknown> });

/** One piece of outside work. The Tenant object decides it, and a step carries it out. */
export type Task = RunTask | CancelTask | SendTask;

export interface Order {
  epoch: number;
  task: Task;
}

export type Report =
  { kind: "run"; result: RunResult } | { kind: "cancel"; usage: Usage | null } | { kind: "send"; result: SendResult };
