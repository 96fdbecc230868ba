import type { ChannelConfig } from "../channels/index.ts";
import type { Budget } from "../domain/budget.ts";
import type { Guidance } from "../domain/guidance.ts";
import type { Limits } from "../domain/limits.ts";
import type { Price } from "../domain/price.ts";
import type { ChatProfile, Verification } from "../domain/verified-tenant.ts";
import { type RuntimeTarget, runtimeIdentity } from "../runtimes/index.ts";
import type { Service } from "./files.ts";

/** One tenant's part of a deployment, with its references followed and its defaults filled in. */
export interface TenantPlan {
  name: string;
  rooms: string[];
  service: Service;
  guidance: Guidance;
  runtime: RuntimeTarget;
  price: Price | null;
  threadTurns: number;
  budget: Budget;
  limits: Limits;
}

/** What the Registry gives a Tenant object. */
export interface TenantConfig extends TenantPlan {
  version: number;
  channels: ChannelConfig[];
  verification: Verification | null;
}

export function chatProfile({ name, runtime, service, guidance, threadTurns }: TenantPlan): ChatProfile {
  return {
    tenant: name,
    model: runtime.model,
    identity: runtimeIdentity(runtime),
    composition: service.composition,
    guidance,
    threadTurns,
  };
}
