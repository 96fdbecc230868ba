// The schemas of a deployment's configuration files.

import * as z from "zod";
import { signingSecret } from "../channels/http/signing.ts";
import { channelSettings } from "../channels/index.ts";
import { DEFAULT_MEMORY_TOKENS, MAX_MEMORY_TOKENS } from "../domain/chat/memory.ts";
import { EXPOSURES } from "../domain/chat/message.ts";
import { DEFAULT_TOOL_ROUNDS, MAX_TOOL_ROUNDS } from "../domain/chat/tools.ts";
import { DEFAULT_LANGUAGE } from "../domain/language/words.ts";
import { KIB } from "../domain/util/limits.ts";
import { isJson } from "../domain/util/text.ts";
import { pauseWindowsFile } from "../jobs/pause-windows.ts";
import { jobSettings, venueSettings } from "../jobs/settings.ts";
import { triggersFile } from "../jobs/triggers.ts";
import { recordsSettings } from "../records/settings.ts";
import { runtimeSettings } from "../runtimes/index.ts";
import { toolServerSettings } from "../tools/settings.ts";
import {
  amount,
  billingSettings,
  budgetSettings,
  count,
  historySettings,
  model,
  name,
  operatorSettings,
  roomReference,
  type Secret,
  token,
  url,
  valueOrStored,
  whole,
} from "./fields.ts";
import { languageFile, languageTag } from "./languages.ts";
import { scheduleSettings, timeZone } from "./schedules.ts";

/** Such a URL is itself the right to post to it. */
export const ALERT_SECRETS = { webhook_url: url, webhook_secret: signingSecret, heartbeat_url: url };

const rates = { input: amount, output: amount, cache_read: amount.optional(), cache_write: amount.optional() };
const price = z.preprocess(
  // A model that is paid by the hour needs no rates for tokens.
  (table) => (isJson(table) && "audio_hour" in table ? { input: 0, output: 0, ...table } : table),
  z.strictObject({
    ...rates,
    audio_hour: amount.optional(),
    tiers: z.array(z.strictObject({ ...rates, above_input_tokens: count })).optional(),
  }),
);

const otherRuntime = z.union([name, z.literal(false)], "Write the name of a runtime, or false.").optional();

const text = z.string().regex(/\S/, "It must not be empty.");
const access = z.enum(["none", "read-only"]);

const skillFile = z.strictObject({ path: z.string(), base64: z.base64(), isExecutable: z.boolean() });

export type Service = Deployment["services"][string];
export type TenantSettings = Deployment["tenants"][string];

export function alertSettings(secret: Secret) {
  return z
    .strictObject({
      room: roomReference.optional(),
      webhook_url: secret(ALERT_SECRETS.webhook_url).optional(),
      webhook_secret: secret(ALERT_SECRETS.webhook_secret).optional(),
      heartbeat_url: secret(ALERT_SECRETS.heartbeat_url).optional(),
    })
    .refine(({ webhook_url, webhook_secret }) => (webhook_url === undefined) === (webhook_secret === undefined), {
      error: "Give webhook_url and webhook_secret together: every alarm is signed.",
    });
}
export type AlertSettings = z.output<ReturnType<typeof alertSettings>>;

/** tollgate.toml */
export function gatewayFile(secret: Secret) {
  return z.strictObject({
    channels: z.record(name, channelSettings(secret)).default({}),
    runtimes: z.record(name, runtimeSettings(secret)).default({}),
    venues: z.record(name, venueSettings(secret)).default({}),
    prices: z.record(z.string(), price).default({}),
    alarms: alertSettings(secret).optional(),
    operator: operatorSettings.optional(),
  });
}

/** tenants/NAME/tenant.toml */
export function tenantFile(secret: Secret) {
  return z.strictObject({
    rooms: z.array(roomReference).default([]),
    language: languageTag.optional(),
    time_zone: timeZone.optional(),
    allow: z.record(roomReference, z.array(z.enum(EXPOSURES))).default({}),
    records: recordsSettings(secret).optional(),
    schedules: z.array(scheduleSettings).max(100).default([]),
    chat: z
      .strictObject({
        service: name,
        runtime: name,
        credential: secret(token).optional(),
        model: model.optional(),
        stream: z.boolean().default(true),
        fallback: otherRuntime,
        transcription: otherRuntime,
        tool_rounds: count.max(MAX_TOOL_ROUNDS).default(DEFAULT_TOOL_ROUNDS),
        thread_turns: count.max(100).optional(),
        memory_tokens: count.max(MAX_MEMORY_TOKENS).default(DEFAULT_MEMORY_TOKENS),
      })
      .optional(),
    tools: z.record(name, toolServerSettings(secret)).default({}),
    jobs: jobSettings(secret).optional(),
    budget: budgetSettings,
    billing: billingSettings.optional(),
    history: historySettings.optional(),
    limits: z
      .strictObject({
        question_bytes: count.max(128 * KIB).default(32 * KIB),
        open_per_lane: count.default(20),
        open_per_tenant: count.default(10_000),
        // A Durable Object is only kept alive for 15 minutes by a call that it is waiting on.
        turn_seconds: count.max(840).default(600),
      })
      .prefault({}),
  });
}

/** services/NAME.json. `prose` is a path in the file, and that file's text once it is loaded. */
export function serviceFile(prose: (value: typeof text) => z.ZodType<string, string>) {
  return z.strictObject({
    service: name,
    version: whole,
    responsibility: text,
    composition: z.strictObject({
      parts: z.array(prose(text)).min(1),
      guidance_heading: text,
      safety_tail: prose(text),
    }),
    capabilities: z
      .strictObject({
        records: access,
        writes: access,
        egress: access,
        outreach: access,
        runtime_tools: z.enum(["none", "sandbox"]),
        append: z.enum(["none", "confirmed"]).default("confirmed"),
        tools: z.enum(["none", "read", "confirmed"]).optional(),
      })
      .refine(({ runtime_tools, egress }) => runtime_tools !== "sandbox" || egress !== "none", {
        path: ["egress"],
        error: 'A sandbox can reach the network: set egress to "read-only", or runtime_tools to "none".',
      }),
    evaluation: z.string().optional(),
  });
}

/** A whole directory with every reference but `stored:` resolved, as `tollgate apply` sends it. */
export function deploymentSchema() {
  return gatewayFile(valueOrStored).extend({
    services: z.record(
      name,
      serviceFile((value) => value),
    ),
    tenants: z.record(
      name,
      tenantFile(valueOrStored).extend({
        guidance: z.string().optional(),
        triggers: triggersFile.optional(),
        pause_windows: pauseWindowsFile.optional(),
        skill_folders: z.record(z.string(), z.array(skillFile)).default({}),
      }),
    ),
    languages: z.record(languageTag, languageFile()).default({}),
    /** Of what is said in rooms that have no tenant. */
    default_language: languageTag.default(DEFAULT_LANGUAGE),
    list_prices: z.record(z.string(), price).default({}),
  });
}

export type Deployment = z.output<ReturnType<typeof deploymentSchema>>;
