// One tenant's configuration, as it is planned and as its Tenant object holds it.

import type { ChannelConfig } from "../channels/index.ts";
import type { Budget } from "../domain/billing/budget.ts";
import type { Billing } from "../domain/billing/charge.ts";
import type { Price } from "../domain/billing/price.ts";
import type { Guidance } from "../domain/chat/instructions.ts";
import type { Exposure } from "../domain/chat/message.ts";
import type { ChatProfile, Verification } from "../domain/chat/prompt.ts";
import type { Restoration } from "../domain/entry/resolution.ts";
import type { Wording } from "../domain/language/words.ts";
import type { CapabilityProfile } from "../domain/tenancy/capabilities.ts";
import type { Activation } from "../domain/tenancy/lifecycle.ts";
import { digest } from "../domain/util/digest.ts";
import type { Limits } from "../domain/util/limits.ts";
import { type JobsPlan, jobSectionsOf } from "../jobs/plan.ts";
import { maxAgeMs, orgOf, type RecordsSettings, storeIdentity } from "../records/settings.ts";
import { membershipOf, type RuntimeTarget, runtimeIdentity } from "../runtimes/index.ts";
import type { ToolServer } from "../tools/settings.ts";
import type { Service } from "./files.ts";
import type { ScheduledQuestion } from "./schedules.ts";

export interface ModelPlan {
  runtime: RuntimeTarget;
  price: Price | null;
}

export interface ChatPlan extends ModelPlan {
  service: Service;
  guidance: Guidance;
  /** A model API to use when the runtime turns a question away without running it. */
  fallback?: ModelPlan;
  /** The model that turns recordings into text. */
  transcription?: ModelPlan;
  /** Whether an answer is shown while it is written. It is, unless this is false. */
  stream?: boolean;
  /** The most calls to the model for one question. A plan of an earlier release has none. */
  toolRounds?: number;
  /** Null where a thread only fades. */
  threadTurns: number | null;
  memoryTokens?: number;
  timeZone?: string;
  capabilities: CapabilityProfile;
}

/** One tenant's part of a deployment, with its references followed and its defaults filled in. */
export interface TenantPlan {
  name: string;
  rooms: string[];
  /** A tag. The wording that goes with it is kept once, for all tenants. */
  language?: string;
  chat: ChatPlan | null;
  jobs: JobsPlan | null;
  budget: Budget;
  billing?: Billing;
  /** How long its history is kept, if it has one. */
  historyMs?: number;
  limits: Limits;
  records: RecordsSettings | null;
  tools?: ToolServer[];
  schedules: ScheduledQuestion[];
  allow: Record<string, Exposure[]>;
}

/** What the Registry gives a Tenant object. */
export interface TenantConfig extends TenantPlan {
  version: number;
  channels: ChannelConfig[];
  wording?: Wording;
  verification: Verification | null;
  activation: Activation | null;
  /** It has served before, and a service that did not answer is all that keeps it from serving now. */
  isActivationDelayed: boolean;
  /** Neither starts anything new. A paused tenant still takes requests in, and a suspended one turns them away. */
  suspension: Suspension | null;
  isLeaving: boolean;
  /** Tells this tenant from an earlier one of the same name, whose entries had the same numbers. */
  incarnation: number;
  /** The gateway's last restore. The old gateway may have served even a tenant that was not in the backup. */
  restoration?: Restoration;
}

export type Suspension = "paused" | "suspended";

export function takesNothingIn({ suspension, isLeaving }: TenantConfig): boolean {
  return isLeaving || suspension === "suspended";
}

/** Every model that the tenant may call, with the place in its file that asks for it. */
export function modelsOf({ chat, jobs }: Pick<TenantPlan, "chat" | "jobs">): (ModelPlan & { section: string })[] {
  const sections = [
    ["chat", chat] as const,
    ["chat.fallback", chat?.fallback] as const,
    ["chat.transcription", chat?.transcription] as const,
    ...(jobs ? jobSectionsOf(jobs) : []),
  ];
  return sections.flatMap(([section, model]) =>
    model ? [{ section, runtime: model.runtime, price: model.price }] : [],
  );
}

/** The tenant's chat runtime, if that gives it a member of its own. */
export function memberRuntimeOf({ chat }: TenantPlan): RuntimeTarget | null {
  return chat && membershipOf(chat.runtime) ? chat.runtime : null;
}

export function withMember<Plan extends TenantPlan>(plan: Plan, credential: string): Plan {
  return { ...plan, chat: plan.chat && { ...plan.chat, runtime: { ...plan.chat.runtime, credential } } };
}

export function memberOf(url: string, credential: string | null): string {
  return digest(url, credential);
}

/** What activation verifies. */
export function identityOf({ name, chat, records }: TenantPlan): string {
  return digest(chat && runtimeIdentity(chat.runtime), records && storeIdentity(name, records));
}

export function chatProfile(
  plan: TenantPlan,
  { runtime, fallback, service, guidance, threadTurns, timeZone }: ChatPlan,
): ChatProfile {
  const { name, records } = plan;
  return {
    tenant: name,
    model: runtime.model,
    fallbackModel: fallback?.runtime.model,
    identity: identityOf(plan),
    records: records && { org: orgOf(name, records), maxBytes: records.max_bytes, maxAgeMs: maxAgeMs(records) },
    composition: service.composition,
    guidance,
    threadTurns,
    timeZone,
  };
}
