// What the making of a fixture and its test share. Stored fixtures rely on each value here, so none may change.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startWorkerd } from "../../cli/local/workerd.ts";
import { ApiClient } from "../../shared/api/client.ts";
import { GitHubSimulator } from "../../simulators/github/index.ts";
import { IronClawSimulator } from "../../simulators/ironclaw/index.ts";
import { ModelApiSimulator } from "../../simulators/model-apis/index.ts";
import { serve } from "../../simulators/serve.ts";
import { TelegramSimulator } from "../../simulators/telegram/index.ts";
import { until } from "../support/cli.js";

export const FIXTURES = join(import.meta.dirname, "..", "fixtures", "storage");
export const SECRETS = {
  webhook: "webhook-secret-of-the-fixture",
  modelKey: "model-key-of-the-fixture",
  runner: "runner-token-of-the-fixture",
};
export const CHATS = { thread: 1, parked: 2, cut: 3, records: 4, open: 5 };
export const QUESTIONS = {
  thread: "What is the capital of Peru?",
  parked: "Who closed this chat?",
  cut: "What was cut off?",
  open: "What is still running?",
  queued: "What waits behind it?",
  api: "What does the premium plan cost?",
};
export const ACCOUNT = { record_id: "A-1", account: { name: "Larkspur", stage: "Signed in the spring" } };
export const VISITOR = { speaker: "visitor-7", origin: "https://app.test" };
export const ISSUE_TITLE = "The basket forgets its coupons";

const TOLLGATE_KEY = Buffer.alloc(32, 8).toString("base64");
const TOLLGATE_ADMIN_TOKEN = "admin-token-of-the-fixture-gateway";

/** Real workerd among new simulators. Its storage names them as `telegram.test` and so on, and holds no port. */
export class Stage {
  storage = mkdtempSync(join(tmpdir(), "tollgate-stored-"));
  telegram = new TelegramSimulator({ token: "7001:bot-token-of-the-fixture" });
  claw = new IronClawSimulator();
  model = new ModelApiSimulator({ key: SECRETS.modelKey });
  github = new GitHubSimulator();
  member = this.claw.addMember().token;
  #simulators;
  #miniflare;
  #shiftMs;

  async start(atMs) {
    this.#shiftMs = atMs - Date.now();
    const route = (request) => this[request.headers.get("x-simulator").replace(".test", "")].fetch(request);
    this.#simulators = await serve({ fetch: route });
    const variables = { SIMULATORS: this.#simulators.url, CLOCK_SHIFT_MS: String(this.#shiftMs) };
    this.#miniflare = await startWorkerd({
      port: 0,
      storage: this.storage,
      main: join(import.meta.dirname, "worker.js"),
      secrets: { TOLLGATE_KEY, TOLLGATE_ADMIN_TOKEN, ...variables },
      onLog: console.error,
    });
    this.url = (await this.#miniflare.ready).origin;
    this.admin = new ApiClient(this.url, TOLLGATE_ADMIN_TOKEN);
  }

  /** The test numbers its own messages, since a new simulator would start again from the first. */
  async say(id, chat, text) {
    const date = Math.floor((Date.now() + this.#shiftMs) / 1000);
    const from = { id: chat, is_bot: false, first_name: "Member" };
    const response = await fetch(`${this.url}/hooks/telegram`, {
      method: "POST",
      headers: { "x-telegram-bot-api-secret-token": SECRETS.webhook },
      body: JSON.stringify({
        update_id: id,
        message: { message_id: id, date, chat: { id: chat, type: "private" }, from, text },
      }),
    });
    assert.equal(response.status, 200);
  }

  /** A request to the OpenAI-compatible API. */
  async post(path, token, body, headers = {}) {
    const response = await fetch(`${this.url}/v1/${path}`, {
      method: "POST",
      headers: { authorization: `Bearer ${token}`, ...headers },
      body: JSON.stringify(body),
    });
    return { status: response.status, ...(await response.json()) };
  }

  askFromBrowser(token, key) {
    const body = { model: "customer", messages: [{ role: "user", content: QUESTIONS.api }] };
    return this.post("chat/completions", token, body, { origin: VISITOR.origin, "idempotency-key": key });
  }

  /** What the admin API says of the tenant that prepays and keeps a history. The earlier formats have none. */
  async readCustomer() {
    const tenant = "customer";
    return {
      history: await this.admin.all("searchHistory", { tenant, body: {} }),
      credits: await this.admin.all("listCredits", { tenant }),
      balance: await this.admin.call("getBalance", { tenant }),
      usage: await this.admin.all("listUsage", { tenant }),
    };
  }

  shown(chat) {
    return this.telegram.botMessages(chat).map(({ text }) => text);
  }

  settled(tenant) {
    return until(async () => (await this.admin.call("getTenant", { tenant })).open === 0);
  }

  /** What the admin API says of all that is stored. */
  async readBack() {
    const read = { secrets: await this.admin.call("listSecrets") };
    for (const tenant of ["agent", "model", "shop"]) {
      const [entries, usage] = await Promise.all(
        ["listEntries", "listUsage"].map((list) => this.admin.all(list, { tenant })),
      );
      read[tenant] = { entries, usage };
    }
    return read;
  }

  /** Whatever is under way is cut off. */
  async stopWorker() {
    const miniflare = this.#miniflare;
    this.#miniflare = null;
    await miniflare?.dispose();
  }

  async close() {
    await this.stopWorker();
    for (const simulator of [this.telegram, this.claw, this.model, this.github.model]) simulator.stop();
    await this.#simulators?.close();
    rmSync(this.storage, { recursive: true });
  }
}
