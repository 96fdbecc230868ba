import { IronClawSimulator } from "../../simulators/ironclaw/index.ts";
import { ModelApiSimulator } from "../../simulators/model-apis/index.ts";
import { serve } from "../../simulators/serve.ts";
import { TelegramSimulator } from "../../simulators/telegram/index.ts";

const WEBHOOK_SECRET = "webhook-secret-of-the-test-bot";

/** The simulator itself, on a loopback port, with `url` and `close` added. */
export async function served(simulator) {
  const { url, close } = await serve(simulator);
  return Object.assign(simulator, {
    url,
    close() {
      simulator.stop?.();
      return close();
    },
  });
}

/** `settings` is its entry under [channels]. */
export async function startTelegram({ token = "7001:token-of-the-test-bot", ...options } = {}) {
  const telegram = await served(new TelegramSimulator({ token, retryScale: 0.05, ...options }));
  return Object.assign(telegram, {
    settings: { kind: "telegram", token, webhook_secret: WEBHOOK_SECRET, api_url: telegram.url },
    connect: (gateway, channel = "telegram") =>
      telegram.pointWebhookAt(`${gateway.url}/hooks/${channel}`, WEBHOOK_SECRET),
  });
}

/** `settings` is its entry under [runtimes]. */
export async function startIronClaw(options) {
  const claw = await served(new IronClawSimulator({ createsPerMinute: 1e6, readsPerMinute: 1e6, ...options }));
  return Object.assign(claw, {
    settings: { kind: "ironclaw", url: claw.url, model: "test/model", requests_per_minute: 1e6 },
  });
}

/**
 * `settings[kind]` is its entry under [runtimes].
 * @param {any} options
 */
export async function startModelApis({ key = "key-of-the-test-model-api", ...options } = {}) {
  const apis = await served(new ModelApiSimulator({ key, ...options }));
  const common = { key, model: "test-model" };
  return Object.assign(apis, {
    settings: {
      openai: { kind: "openai", url: `${apis.url}/v1`, ...common },
      "openai-compatible": { kind: "openai-compatible", url: `${apis.url}/v1`, ...common },
      anthropic: { kind: "anthropic", url: apis.url, ...common },
      "workers-ai": { kind: "workers-ai", url: apis.url, account_id: "account1", ...common },
    },
  });
}
