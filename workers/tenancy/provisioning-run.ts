// The state that one provisioning or deprovisioning run works on, and the errors that end it.

import type { Env } from "../../durable-objects/env.ts";
import type { Obstacle } from "../../shared/api/views.ts";
import type { TenantConfig } from "../../shared/config/tenant-config.ts";
import {
  type Lifecycle,
  type Member,
  type RetiredToken,
  retiredTokenOf,
} from "../../shared/domain/tenancy/lifecycle.ts";
import { MINUTE_MS, SECOND_MS } from "../../shared/domain/util/limits.ts";
import type {
  HeldMembers,
  OperatorPass,
  ProvisioningProgress,
  ProvisioningState,
} from "../../shared/protocol/provisioning.ts";
import { storedMembership } from "../../shared/runtimes/index.ts";
import type { Operator } from "../../shared/runtimes/membership.ts";
import { registry } from "../objects.ts";

/** Ends a run at the stage that it is in. */
export class Stopped extends Error {
  readonly obstacle: Obstacle;

  constructor(kind: Obstacle["kind"], key: string, problem: string, fix: string) {
    super(problem);
    this.obstacle = { kind, key, problem, fix };
  }
}

/** IronClaw counts requests in windows of a minute. */
export class Throttled extends Stopped {
  constructor(waitMs = MINUTE_MS) {
    super("unreachable", "chat.runtime", "IronClaw's rate limit was reached.", "Run the command again in a minute.");
    this.obstacle.retry_after_seconds = Math.ceil(Math.min(waitMs, MINUTE_MS) / SECOND_MS);
  }
}

/** Another run has saved since this one began. */
export class Overtaken extends Error {}

export function unanswered(what: string): Stopped {
  return new Stopped(
    "unreachable",
    "chat.runtime",
    `IronClaw did not ${what}.`,
    "Check that it is up, and run the command again.",
  );
}

/** One run's copy of a tenant's journal. Nothing in it counts until it is saved. */
export class ProvisioningRun {
  readonly env: Env;
  readonly config: TenantConfig;
  readonly configured: string | null;
  readonly signal: AbortSignal;
  lifecycle: Lifecycle;
  members: HeldMembers;
  #revision: number;
  #retiredTokens: ProvisioningProgress["retiredTokens"] = [];
  readonly #pass: OperatorPass | null;

  constructor(env: Env, state: ProvisioningState, pass: OperatorPass | null, signal: AbortSignal) {
    this.env = env;
    this.config = state.config;
    this.configured = state.configured;
    this.lifecycle = state.lifecycle;
    this.members = state.members;
    this.signal = signal;
    this.#revision = state.revision;
    this.#pass = pass;
  }

  get progress(): ProvisioningProgress {
    const { lifecycle, members } = this;
    return { name: this.config.name, revision: this.#revision, lifecycle, members, retiredTokens: this.#retiredTokens };
  }

  async save(): Promise<void> {
    const revision = await registry(this.env).saveProgress(this.progress);
    if (revision === null) throw new Overtaken();
    this.#revision = revision;
    this.#retiredTokens = [];
  }

  /** Null unless this call was given the token of that very server. */
  operatorAt(url: string): Operator | null {
    if (this.#pass?.url !== url) return null;
    return storedMembership.operator(
      { url, credential: this.#pass.token },
      this.signal,
      (waitMs) => new Throttled(waitMs),
    );
  }

  needOperatorAt(url: string, purpose: string): Operator {
    const operator = this.operatorAt(url);
    if (operator) return operator;
    const fix = `Set IRONCLAW_OPERATOR_TOKEN to the operator's token of ${url}, and run \`tollgate ${this.lifecycle.departed > 0 ? "de" : ""}provision ${this.config.name}\`.`;
    throw new Stopped("refused", "chat.credential", `The operator's token is needed to ${purpose}.`, fix);
  }

  /** Takes effect with the next save. Only a retired member is ever deleted, so no crash can hide a token. */
  retire(member: Member, token: string | null, why: RetiredToken["why"]): void {
    this.#retiredTokens.push({ retired: retiredTokenOf(this.config.name, member, why, Date.now()), token });
  }
}
