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

const rates = {
  input: amount.describe("Dollars for a million input tokens."),
  output: amount.describe("Dollars for a million output tokens."),
  cache_read: amount
    .optional()
    .describe("Dollars for a million tokens read from the provider's cache. Default: as `input`."),
  cache_write: amount.optional().describe("Dollars for a million tokens written to that cache. Default: as `input`."),
};
const price = z.preprocess(
  // A model that is paid by the hour needs no rates for tokens.
  (table) => (isJson(table) && "audio_hour" in table ? { input: 0, output: 0, ...table } : table),
  z.strictObject({
    ...rates,
    audio_hour: amount
      .optional()
      .describe("Dollars for an hour of audio. With it, `input` and `output` may be left out."),
    tiers: z
      .array(
        z.strictObject({
          ...rates,
          above_input_tokens: count.describe("These rates apply to a call with more input tokens than this."),
        }),
      )
      .optional()
      .describe("Other rates, for long prompts."),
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
      room: roomReference.optional().describe("A Telegram or Slack room that is no tenant's, as `CHANNEL:ID`."),
      webhook_url: secret(ALERT_SECRETS.webhook_url).optional().describe("The URL to which alert digests are posted."),
      webhook_secret: secret(ALERT_SECRETS.webhook_secret)
        .optional()
        .describe(
          "Signs those posts, and is needed with `webhook_url`: `whsec_` and at least 16 random bytes in base64, used for nothing else.",
        ),
      heartbeat_url: secret(ALERT_SECRETS.heartbeat_url)
        .optional()
        .describe("A URL that is called every 5 minutes while the gateway can work."),
    })
    .refine(({ webhook_url, webhook_secret }) => (webhook_url === undefined) === (webhook_secret === undefined), {
      error: "Give webhook_url and webhook_secret together: every alert is signed.",
    });
}
export type AlertSettings = z.output<ReturnType<typeof alertSettings>>;

/** tollgate.toml */
export function gatewayFile(secret: Secret) {
  return z.strictObject({
    channels: z
      .record(name, channelSettings(secret))
      .default({})
      .describe("The ways in and out. Each receives its webhooks at `/hooks/NAME`."),
    runtimes: z.record(name, runtimeSettings(secret)).default({}).describe("The models, and how to reach each."),
    venues: z
      .record(name, venueSettings(secret))
      .default({})
      .describe("The runner pools, where jobs run. See docs/guides/runners.md."),
    prices: z
      .record(z.string(), price)
      .default({})
      .describe(
        "The price of a model, by its name, in place of the list price. IronClaw, proxies and self-hosted models have no other.",
      ),
    alarms: alertSettings(secret)
      .optional()
      .describe(
        "Where alerts and the heartbeat go. Without it they are only in `tollgate status`, the console, the metrics and the log. See docs/guides/operations.md.",
      ),
    operator: operatorSettings.optional().describe("Who runs the gateway. The console tells customers to ask them."),
  });
}

/** tenants/NAME/tenant.toml */
export function tenantFile(secret: Secret) {
  return z.strictObject({
    rooms: z
      .array(roomReference)
      .default([])
      .describe(
        "The tenant's chats and repositories, each as `CHANNEL:ID`. `CHANNEL:*` is a whole Slack workspace, and `CHANNEL:OWNER/*` all of an owner's repositories. `tollgate invite` adds a chat without an edit here.",
      ),
    language: languageTag
      .optional()
      .describe('The language of Tollgate\'s own sentences in a chat. See docs/guides/languages.md. Default: `"en"`.'),
    time_zone: timeZone
      .optional()
      .describe('What "today" means to the model, such as `"Europe/Berlin"`. Default: `"UTC"`.'),
    allow: z
      .record(roomReference, z.array(z.enum(EXPOSURES)))
      .default({})
      .describe(
        'Wider audiences for Slack rooms, as in `"slack:C0123456789" = ["guests"]`. Without them the bot refuses guests, people from another organisation and externally shared channels.',
      ),
    records: recordsSettings(secret)
      .optional()
      .describe("The record store that the tenant is answered from. See docs/guides/records.md."),
    schedules: z.array(scheduleSettings).max(100).default([]).describe("Questions that are asked at set times."),
    chat: z
      .strictObject({
        service: name.describe("The service that answers: the name of a file in `services/`."),
        runtime: name.describe("The runtime that answers."),
        credential: secret(token)
          .optional()
          .describe("The tenant's own API key, or the token of its IronClaw account. Default: the runtime's `key`."),
        model: model.optional().describe("The model. Default: the runtime's."),
        stream: z
          .boolean()
          .default(true)
          .describe("Whether an answer is shown while it is written. See docs/guides/streaming.md."),
        fallback: otherRuntime.describe(
          "A model API that answers when the tenant's own runtime turns a question away without running it. It uses its own `key`, `model` and price, and is sent the tenant's instructions, records and questions.",
        ),
        transcription: otherRuntime.describe(
          "The runtime that turns voice notes and recordings into text. It uses its own `key`, `model` and price. See docs/guides/voice.md.",
        ),
        tool_rounds: count
          .max(MAX_TOOL_ROUNDS)
          .default(DEFAULT_TOOL_ROUNDS)
          .describe("The most model calls for one question that uses tools. With 1, no tool is offered."),
        thread_turns: count
          .max(100)
          .optional()
          .describe(
            "After so many turns a fresh thread starts, with the last question and answer. Default: 8 on IronClaw, otherwise no limit.",
          ),
        memory_tokens: count
          .max(MAX_MEMORY_TOKENS)
          .default(DEFAULT_MEMORY_TOKENS)
          .describe("How much of a conversation a model API is sent. See docs/guides/conversations.md."),
      })
      .optional()
      .describe(
        "Who answers the tenant's questions. A tenant that has only `jobs` leaves it out, and needs no guidance.",
      ),
    tools: z
      .record(name, toolServerSettings(secret))
      .default({})
      .describe("MCP servers whose tools the model may use. See docs/guides/mcp.md."),
    jobs: jobSettings(secret).optional().describe("Coding jobs. See docs/guides/jobs.md."),
    budget: budgetSettings.describe("The tenant's caps. Setting a week or a month keeps the default for the day."),
    billing: billingSettings.optional().describe("What the customer pays. See docs/guides/billing.md."),
    history: historySettings
      .optional()
      .describe("Whether questions and answers are kept for searching. See docs/guides/history.md."),
    limits: z
      .strictObject({
        question_bytes: count
          .max(128 * KIB)
          .default(32 * KIB)
          .describe("The longest question."),
        open_per_lane: count
          .default(20)
          .describe(
            "The most open entries in one thread or from one speaker of the OpenAI-compatible API, and the most open jobs from one room.",
          ),
        open_per_tenant: count.default(10_000).describe("The most open entries in the tenant."),
        // A Durable Object is only kept alive for 15 minutes by a call that it is waiting on.
        turn_seconds: count
          .max(840)
          .default(600)
          .describe("The longest that a turn may take, from its first call to its answer."),
      })
      .prefault({})
      .describe("Limits on size, waiting and time. See docs/reference/limits.md."),
  });
}

/** services/NAME.json. `prose` is a path in the file, and that file's text once it is loaded. */
export function serviceFile(prose: (value: typeof text) => z.ZodType<string, string>) {
  return z.strictObject({
    service: name.describe("The file's own name, without `.json`."),
    version: whole.describe("A number of your own, to tell one version of the service from another."),
    responsibility: text.describe("What the service is for, in a sentence."),
    composition: z
      .strictObject({
        parts: z.array(prose(text)).min(1).describe("The persona's files, in order. Their front matter is left out."),
        guidance_heading: text.describe("The heading over the tenant's `guidance.md`, which follows the parts."),
        safety_tail: prose(text).describe("The file that comes last, after the guidance."),
      })
      .describe(
        "What the model's instructions are made of. A path is looked for beside this file, and then from the top of the directory.",
      ),
    capabilities: z
      .strictObject({
        records: access.describe("Whether the model may be given a tenant's records."),
        writes: access.describe(
          "A statement for whoever reads the file, which switches nothing on. `tools` and `append` govern changes.",
        ),
        egress: access.describe("Whether an IronClaw sandbox may reach the network."),
        outreach: access.describe("A statement for whoever reads the file, which switches nothing on."),
        runtime_tools: z
          .enum(["none", "sandbox"])
          .describe("`sandbox` leaves an IronClaw account its shell, and needs `egress`."),
        append: z
          .enum(["none", "confirmed"])
          .default("confirmed")
          .describe("`confirmed` lets named contributors add notes to the records."),
        tools: z
          .enum(["none", "read", "confirmed"])
          .optional()
          .describe(
            'Which tools of MCP servers it may use. `confirmed` adds those that write and proposing a job, each after an approval. Default: `"none"`.',
          ),
      })
      .refine(({ runtime_tools, egress }) => runtime_tools !== "sandbox" || egress !== "none", {
        path: ["egress"],
        error: 'A sandbox can reach the network: set egress to "read-only", or runtime_tools to "none".',
      })
      .describe("The most that a tenant of this service may do. A tenant that is set up for more is an error."),
    evaluation: z.string().optional().describe("The path of the service's cases, which only `tollgate eval` reads."),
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
