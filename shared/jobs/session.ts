import type { CallOutcome } from "../domain/billing/bill.ts";
import type { OwnRefs } from "../domain/broker/git-push.ts";
import type { Prefix } from "../domain/broker/model-policy.ts";
import type { CallEnd } from "../domain/jobs/calls.ts";
import type { CallRefusal } from "../domain/jobs/job.ts";
import type { GitRemote } from "../forges/forge.ts";
import type { RuntimeTarget } from "../runtimes/index.ts";
import type { ModelApi } from "./protocol.ts";
import type { SubmoduleAccess } from "./submodule-access.ts";

export type GitAccess = GitRemote & OwnRefs;

/** An `unfinished-push` is to the job's branch, and the container has marked it as unfinished work. */
export type GitPurpose = "fetch" | "push" | "unfinished-push";

export interface GitRefusal {
  refused: "read-only" | "lands-by-itself" | "ready-for-review" | "unsure";
}

export interface PackageRegistry {
  /** Such as `@acme`, or null for the default. */
  scope: string | null;
  url: string;
  token: string | null;
}

export interface CallRequest {
  api: ModelApi;
  /** A digest of the conversation, by which a repeat is known. */
  request: string;
  /** The most that the request can cost as input. */
  inputTokens: number;
  /** Null if the request names no limit. */
  outputTokens: number | null;
  /** For its last message boundaries, shortest first. The last is the whole request. */
  prefixes: Prefix[];
  /** Of the new comments that it carries. */
  marks?: string[];
}

export type CallGrant =
  /** The reservation is committed. `outputTokens` is the limit that the request must be sent with. */
  | { kind: "granted"; call: number; runtime: RuntimeTarget; outputTokens: number; isRepeat: boolean }
  /** A deploy would cut the call off, other calls' reservations keep it out, or it is in flight already. Ask again. */
  | { kind: "held" }
  | { kind: CallRefusal | "wrong-api" };

/** What the broker may ask of one job's journal. Null means that the token is dead. */
export interface BrokerSession {
  gitAccess(purpose: GitPurpose): Promise<GitAccess | GitRefusal | null>;
  submoduleAccess(path: string): Promise<SubmoduleAccess | null>;
  /** Always holds a default registry. */
  registries(): Promise<PackageRegistry[] | null>;
  reserveCall(request: CallRequest): Promise<CallGrant | null>;
  /** Says that the call's reply is still being read. Without this it soon counts as lost. */
  keepCall(call: number): Promise<unknown>;
  /** Safe to repeat. A call that is never settled keeps its reservation. */
  settleCall(call: number, outcome: CallOutcome, end: CallEnd): Promise<void>;
}
