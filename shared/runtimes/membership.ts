// The trait of a runtime that gives each tenant an account of its own: its member.

import type { Change, Observation } from "../domain/tenancy/member.ts";

/** A runtime's address, and a token for it. */
export interface Bearer {
  url: string;
  credential: string | null;
}

export interface Listed {
  userId: string;
  createdAtMs: number;
}

/** What the runtime's operator can do. Each call gives null when it got no verdict. */
export interface Operator {
  /** False if the token is refused, or is not an operator's. */
  isAccepted(): Promise<{ runtimeTenant: string } | false | null>;
  /** Not safe to repeat: a member may exist even when this gives null. */
  mint(name: string): Promise<(Listed & { token: string }) | null>;
  named(name: string): Promise<Listed[] | null>;
  find(userId: string): Promise<Listed | "absent" | null>;
  /** True once the member is seen to be gone. Its token still works. */
  remove(userId: string): Promise<boolean>;
}

/** For a runtime that gives each tenant a member of its own. */
export interface Membership {
  /** Only reads. */
  observe(member: Bearer, signal: AbortSignal): Promise<Observation>;
  /** "ignored" when the runtime said yes and showed the old value. */
  change(member: Bearer, change: Change, signal: AbortSignal): Promise<"made" | "ignored" | "throttled" | "failed">;
  /** A call that the rate limit turned away did not run, and throws what `throttled` makes. */
  operator(operator: Bearer, signal: AbortSignal, throttled: (waitMs?: number) => Error): Operator;
}
