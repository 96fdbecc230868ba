// The JSON that the admin API returns. Its names are public, so here an alert is an "alarm", and a retired token a
// "residual".

import * as z from "zod";
import { METERS, PERIODS } from "../domain/billing/budget.ts";
import { EVIDENCE } from "../domain/entry/delivery.ts";
import type { Progress, Reason } from "../domain/entry/entry.ts";
import { ACTIONS } from "../domain/entry/resolution.ts";
import type { AlertCause } from "../domain/operations/alerts.ts";
import type { Wait } from "../domain/operations/explanation.ts";
import { SCOPES } from "../domain/tenancy/access.ts";
import { DEPARTURE, STAGES } from "../domain/tenancy/stages.ts";
import { time, word } from "./route.ts";
import { KINDS, OUTCOMES } from "./words.ts";

export { KINDS, OUTCOMES };

const names = z.array(z.string());
const provenance = z.enum(["created", "adopted"]);
const access = z.enum(["none", "read-only"]);
const certificate = z.object({ policy: z.string(), catalogue: z.string() });
export const suspension = z.enum(["paused", "suspended"]).nullable();

export const applied = z.object({
  changed: names,
  changed_settings: names.describe("What changed in tollgate.toml: `alarms`, `venues` and each `channels.NAME`"),
  missing: names.describe("Tenants that the gateway holds and the directory does not"),
  removed: names.describe("In the directory, and deprovisioned, so they were passed over"),
  refused_channels: names.optional().describe("Unchanged channels that their services now refuse, if there are any"),
  warnings: names,
});
export type Applied = z.output<typeof applied>;

export const obstacle = z.object({
  kind: z
    .enum(["refused", "unreachable", "held"])
    .describe("`held` is for a tenant that is active, and whose new turns wait"),
  key: z.string(),
  problem: z.string(),
  fix: z.string(),
  retry_after_seconds: z.int().optional().describe("Only a rate limit is in the way, and it ends by then"),
});
export type Obstacle = z.output<typeof obstacle>;

export const activation = z.object({
  tenant: z.string(),
  active: z.boolean(),
  stages: z.array(z.enum(STAGES)),
  finding: obstacle.nullable(),
  warnings: z
    .array(obstacle.pick({ key: true, problem: true, fix: true }))
    .optional()
    .describe("What was found of its models that does not keep it from serving"),
  old_members_in_use: z
    .int()
    .describe("Members that were replaced, and cannot be deleted until their turns have ended"),
});
export type Activation = z.output<typeof activation>;

export const departure = z.object({
  reached: z.array(z.enum(DEPARTURE)),
  waiting_for: z.enum(["entries", "export"]).nullable(),
  obstacle: obstacle.nullable(),
});
export type Departure = z.output<typeof departure>;

const measured = { of: z.string().describe("A digest of the member"), atMs: z.int() };
export const attestation = z.union([
  certificate.extend({ ...measured, verdict: z.literal("verified") }),
  z.object({
    ...measured,
    verdict: z.enum(["drifted", "unverifiable", "rejected", "unsealed"]),
    problem: z.string(),
    fix: z.string(),
  }),
]);

export const lifecycleView = z.object({
  tenant: z.string(),
  state: z.enum(["provisioning", "active", "paused", "suspended", "leaving", "removed"]),
  stages: z.array(z.enum(STAGES)),
  departure: z.array(z.enum(DEPARTURE)),
  runtime_url: z.string().nullable().describe("Null unless its runtime has members"),
  org: z.object({ id: z.string(), provenance }).nullable(),
  member: z
    .object({
      url: z.string(),
      runtime_tenant: z.string(),
      user_id: z.string(),
      provenance,
      expires_at: time,
      expiry_known: z.boolean().describe("If not, `expires_at` is the latest that it can be"),
    })
    .nullable(),
  certificate: certificate.nullable(),
  history: z.array(z.object({ event: z.string(), at: time })),
});
export type LifecycleView = z.output<typeof lifecycleView>;

export const residualView = z.object({
  id: z.int(),
  tenant: z.string(),
  classification: z.enum(["ACTIVE_RISK", "TEST_RESIDUAL", "EXPIRED", "REVOKED"]),
  why: z.enum(["deprovisioned", "replaced", "compensated", "orphaned"]),
  url: z.string(),
  user_id: z.string(),
  provenance,
  recorded_at: time,
  deleted_at: time.nullable(),
  expires_at: time,
  waiver: z.string().nullable(),
});
export type ResidualView = z.output<typeof residualView>;

const unpriced = z.int().describe("The part of `tokens` whose model has no known price, which adds no dollars");
const spent = { turns: z.int(), jobs: z.int(), tokens: z.int(), usd: z.number(), unpriced_tokens: unpriced };
const unmetered = { unmetered_turns: z.int(), unmetered_tokens: z.int(), unmetered_usd: z.number() };
const estimated = {
  estimated_turns: z.int().describe("The part of `turns` that was answered with no usage reported"),
  estimated_tokens: z.int().describe("The part of `tokens` that is an estimate for those"),
  estimated_usd: z.number().describe("The same part of `usd`"),
};

const price = z.number().nullable().describe("What the customer pays. Null where nothing was sold under `[billing]`");
const sold = {
  price_usd: price,
  margin_usd: z.number().nullable().describe("`price_usd` less `usd`. Calls in doubt may take `unmetered_usd` more"),
};

export const usageView = z
  .object({ date: z.iso.date(), ...spent, price_usd: z.number(), ...unmetered, ...estimated })
  .describe("One UTC day, as the budget counts it: with reservations, and with the unmetered part included");
export type UsageView = z.output<typeof usageView>;

const stated = { ...spent, ...unmetered, ...estimated, unmetered_jobs: z.int(), ...sold };

export const dailyStatement = z.object({ date: z.iso.date(), ...stated }).describe("One UTC day of a statement");

export const statement = z
  .object({ tenant: z.string(), ...stated, deprovisioned_at: time.nullable() })
  .describe("What was metered or estimated, and apart from it the most that the entries in doubt can have cost");
export type Statement = z.output<typeof statement>;

export const statementLine = z.object({
  name: z.string().nullable().describe("A model, a repository, or a speaker as CHANNEL:ID. Null for what has none"),
  display_name: z.string().nullable().describe("What a speaker is called in the chat"),
  turns: z.int(),
  jobs: z.int(),
  tokens: z.int(),
  usd: z.number(),
  unmetered_usd: z.number().describe("The most that calls in doubt can have cost. It is not part of `usd`"),
  ...sold,
});

export const balanceView = z.object({
  prepaid: z.boolean().describe("If not, nothing is drawn from the balance"),
  state: z.enum(["ok", "low", "out"]).describe("`out` if it is empty, or too little for the last call that was tried"),
  balance_usd: z.number(),
  reserved_usd: z.number().describe("The most that work in flight may take of it"),
});
export type BalanceView = z.output<typeof balanceView>;

const tokenCounts = z.object({ input: z.int(), cacheRead: z.int(), cacheWrite: z.int(), output: z.int() });

export const entryView = z.object({
  id: z.int(),
  kind: z.enum(KINDS),
  room: z.string(),
  speaker: z
    .object({ id: z.string().describe("CHANNEL:ID"), name: z.string().nullable() })
    .nullable()
    .describe("Who wrote it in a chat, if that is known"),
  repository: z.string().nullable().describe("A job's, as the forge named it then"),
  issue: z.int().nullable(),
  pull_request: z.int().nullable().describe("The one that the job opened or added to, or else the one it was asked on"),
  asker: z.string().nullable().describe("The forge login of whoever asked for a job"),
  flow: z.string().nullable().describe("A job's flow, or its command with a slash"),
  passed_to: z.int().nullable().describe("The running job that took this comment in, and paid for it"),
  open: z.boolean(),
  phase: word<Progress["phase"] | "repeating" | "settled">(),
  outcome: z.enum(OUTCOMES).nullable(),
  reason: word<Reason | Wait>().nullable().describe("For an entry that is held, what it waits for"),
  explanation: z.string().nullable().describe("For people: what happened, and what to do. Its wording may change"),
  model: z.string().nullable().describe("Of a turn's last call: as the provider named it, or else as it is configured"),
  fallback: z.boolean().describe("That call went to the tenant's fallback"),
  error: z
    .object({ status: z.int().nullable(), code: z.string().nullable() })
    .nullable()
    .describe("The HTTP status and error code of a turn's last attempt, if that failed"),
  retry_until: time.nullable().describe("When the offer of Retry ends, or ended"),
  admitted_at: time,
  settled_at: time.nullable(),
  response_id: z.string().nullable(),
  delivery: z.array(z.enum(EVIDENCE)),
  billing: z.enum(["reserved", "metered", "estimated", "unmetered", "released"]).nullable(),
  usage: tokenCounts.nullable(),
  estimated_usage: tokenCounts.nullable().describe("What was booked for an answer that came with no usage"),
  usd: z.number().nullable().describe("Null where the model's price is unknown"),
  price_usd: price,
  attestation: certificate
    .extend({ observed_at: time })
    .nullable()
    .describe("What its member was confined to when it started"),
  actions: z.array(z.enum(ACTIONS)).describe("What an operator can do with it"),
  may_be_seen_twice: z.boolean().describe("A resend could show a part that people have already read"),
  resolution: z.object({ action: z.enum(ACTIONS), at: time, entry: z.int().nullable() }).nullable(),
});
export type EntryView = z.output<typeof entryView>;

export const entryDetail = entryView.extend({
  timeline: z.array(z.object({ at: time, task: z.string(), result: z.string(), times: z.int() })),
  text: z
    .object({
      question: z.string().nullable(),
      reply: z.array(z.unknown()).describe("Its parts, as the channel takes them"),
    })
    .nullable()
    .describe("Only while it needs an operator"),
});
export type EntryDetail = z.output<typeof entryDetail>;

export const jobTotal = z.object({
  name: z.string().nullable().describe("Null for the jobs that have none. An issue is written as acme/widgets#7"),
  jobs: z.int(),
  tokens: z.int(),
  usd: z.number().describe("As the budget counts it: with reservations, and with the unmetered part included"),
  unmetered_usd: z.number().describe("The part of `usd` that stands for calls whose usage never came"),
  price_usd: price,
});

export const jobView = z.object({ entry: entryView, log: z.string() });
export type JobView = z.output<typeof jobView>;

const alarmView = z.object({ cause: word<AlertCause>(), subject: z.string(), count: z.int(), last_at: time });
export type AlarmView = z.output<typeof alarmView>;

export const gatewayAlarm = alarmView
  .omit({ count: true })
  .extend({ about: z.string().describe("`channels.NAME` or `venues.NAME`"), fix: z.string() });
export type GatewayAlarm = z.output<typeof gatewayAlarm>;

export const scheduleView = z.object({
  id: z.string(),
  paused: z.boolean(),
  failures: z.int().describe("In a row"),
  next_at: time.nullable(),
});
export type ScheduleView = z.output<typeof scheduleView>;

const capView = z.object({
  meter: z.enum(METERS),
  period: z.enum(PERIODS),
  spent: z.number(),
  limit: z.number(),
});
export type CapView = z.output<typeof capView>;

export const tenantStatus = z.object({
  tenant: z.string(),
  active: z.boolean(),
  rooms: names,
  capabilities: z
    .object({
      records: access,
      writes: access,
      egress: access,
      outreach: access,
      runtime_tools: z.enum(["none", "sandbox"]),
      append: z.enum(["none", "confirmed"]),
      tools: z.enum(["none", "read", "confirmed"]).optional(),
    })
    .nullable()
    .describe("Null, as are the instructions, for a tenant with no chat"),
  suspension,
  attestation: attestation.nullable().describe("The latest measurement of its member"),
  health: z.enum(["idle", "working", "stalled"]),
  open: z.int(),
  cursor: z.int().nullable().describe("The lowest open entry. Every entry before it is settled"),
  oldest_open_at: time.nullable(),
  last_admitted_at: time.nullable(),
  needs_operator: z.int(),
  instructions: z.object({ sha256: z.string(), label: z.string() }).nullable(),
  today: z.object({
    turns: z.int(),
    jobs: z.int(),
    tokens: z.int(),
    microUsd: z.int(),
    unpricedTokens: unpriced,
    priceMicroUsd: z.int(),
  }),
  billing: z
    .object({
      markup_percent: z.number().nullable(),
      usd_per_turn: z.number().nullable(),
      usd_per_job: z.number().nullable(),
    })
    .nullable()
    .describe("Null for a tenant with no prices"),
  balance: balanceView.nullable().describe("Null unless the tenant is prepaid"),
  budget: z.array(capView).describe("Each cap on the whole tenant, with reservations counted as spent"),
  out_of_budget: capView
    .pick({ meter: true, period: true })
    .nullable()
    .describe("A cap that is spent, or still has too little left for the last call that was tried"),
  runs_jobs: z.boolean(),
  alarms: z.array(alarmView),
  unmended: z.array(word<AlertCause>()).describe("The causes of alarms that nothing since has shown to be over"),
  schedules: z.array(scheduleView).describe("The cron rules"),
  ignored_deliveries: z
    .record(z.string(), z.int())
    .describe("Authentic deliveries that could not be read, by channel and reason"),
});
export type TenantStatus = z.output<typeof tenantStatus>;

export const callerView = z.object({ name: z.string(), scope: z.enum(SCOPES), tenant: z.string().nullable() });
export const tokenView = callerView.extend({ id: z.int(), created_at: time, expires_at: time.nullable() });

export const auditView = z.object({
  id: z.int(),
  at: time,
  actor: z.string(),
  action: z.string().describe("The route's operationId"),
  tenant: z.string().nullable(),
  detail: z.record(z.string(), z.unknown()),
  status: z.int().nullable().describe("The HTTP status. Null if the gateway stopped before it knew"),
});
export type AuditView = z.output<typeof auditView>;
