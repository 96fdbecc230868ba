// The programs and web pages that ask through the OpenAI-compatible API. To the world they are one more channel, whose
// rooms are in no configuration.
import { sleep } from "../../shared/platform/timing.ts";
import { read } from "./api-caller.js";

const SITE = "https://app.example.com";
const RETRY_MS = 2000;
/** A retry with no key is known for ten minutes, so such a caller gives up before that. */
const PATIENCE_MS = 8 * 60_000;
const TURNED_AWAY = [401, 403, 404];

/**
 * A request's `habits` say how it is sent:
 * - `streams`, and `leavesAfterMs`, when its first attempt is abandoned;
 * - `knownBy`: what marks its retries. That is an idempotency "key", an SDK's retry "count", or "nothing";
 * - `grants`, if it comes from a page with a browser token.
 * Each speaker has an API key, and numbers its own idempotency keys from 1, so different speakers use the same ones.
 */
export function apiCallers(platform, world) {
  const [keys, asked] = [new Map(), new Map()];
  const endings = [];
  const secrets = [];
  const actor = (speaker) => `member-${speaker}`;
  let sending = 0;

  async function insist(attempt) {
    for (;;) {
      const response = await attempt().catch(() => null);
      if (response?.status < 500) return response;
      await sleep(RETRY_MS);
    }
  }

  async function newKey(tenant) {
    const body = JSON.stringify({ name: "app", scope: "ask", tenant });
    const key = await (await insist(() => world.askAdmin("POST", "/tokens", body))).json();
    secrets.push(key.token);
    return key;
  }

  function keyOf({ room, speaker }) {
    const name = `${room.tenant} ${speaker}`;
    if (!keys.has(name)) keys.set(name, newKey(room.tenant));
    return keys.get(name);
  }

  const bearing = ({ token, origin = "" }) => ({ authorization: `Bearer ${token}`, ...(origin && { origin }) });

  async function forBrowser(request, more) {
    const body = JSON.stringify({ speaker: actor(request.speaker), origin: SITE, ...more });
    const init = { method: "POST", headers: bearing(await keyOf(request)), body };
    return (await insist(() => fetch(`${platform.url}/v1/browser_tokens`, init))).json();
  }

  /** What each kind of stranger has in hand. */
  const PRETENCES = {
    forged: async () => ({ token: "tg_a-guess" }),
    async revoked({ room }) {
      const key = await newKey(room.tenant);
      // Once for each isolate, so that all of them remember it.
      for (const _ of [1, 2]) await insist(() => fetch(`${platform.url}/v1/models`, { headers: bearing(key) }));
      await insist(() => world.askAdmin("DELETE", `/tokens/${key.id}`));
      await sleep(1001);
      return key;
    },
    async expired(request) {
      const token = await forBrowser(request, { expires_in_seconds: 1 });
      await sleep(1001);
      return token;
    },
    "other site": async (request) => ({ ...(await forBrowser(request)), origin: "https://other.example.com" }),
    "key in a page": async (request) => ({ ...(await keyOf(request)), origin: SITE }),
  };

  function bearerOf(request) {
    const { kind, habits: { grants = undefined } = {} } = request;
    if (kind in PRETENCES) return PRETENCES[kind](request);
    return grants ? forBrowser(request, { grants }) : keyOf(request);
  }

  function bodyOf({ room, speaker, text, files = [], habits }) {
    const parts = files.map(({ name, bytes }) => {
      const type = name.endsWith("png") ? "image/png" : "text/plain";
      return { type: "file", file: { filename: name, file_data: `data:${type};base64,${bytes.toString("base64")}` } };
    });
    const messages = [{ role: "user", content: [{ type: "text", text }, ...parts] }];
    return JSON.stringify({ model: room.tenant, user: actor(speaker), stream: habits?.streams, messages });
  }

  /** Null if the connection broke or was left, or the gateway asks for the request again. */
  async function attempt(request, headers, leavesAfterMs) {
    const left = new AbortController();
    const leaving = leavesAfterMs && setTimeout(() => left.abort(), leavesAfterMs);
    const init = { method: "POST", headers, body: bodyOf(request) };
    try {
      const response = await platform.serve(new Request(`${platform.url}/v1/chat/completions`, init), left.signal);
      const body = response.body.pipeThrough(new TransformStream(), { signal: left.signal });
      const reply = await read(new Response(body, response));
      const isPassing = ["gateway_unavailable", "rate_limit_exceeded"].includes(reply.error?.code);
      return isPassing || (reply.chunks && !reply.isDone && !reply.error) ? null : reply;
    } catch {
      return null;
    } finally {
      clearTimeout(leaving);
    }
  }

  async function call(request, key) {
    const { knownBy = "key", leavesAfterMs = 0, grants = undefined } = request.habits ?? {};
    let bearer = await bearerOf(request);
    const endMs = knownBy === "key" ? Number.POSITIVE_INFINITY : Date.now() + PATIENCE_MS;
    for (let retries = 0; Date.now() < endMs; retries++) {
      const mark = { key: { "idempotency-key": key }, count: { "x-stainless-retry-count": `${retries}` } }[knownBy];
      const reply = await attempt(request, { ...bearing(bearer), ...mark }, retries === 0 && leavesAfterMs);
      if (request.owed === "nothing" && TURNED_AWAY.includes(reply?.status)) return;
      // A browser token lapses, and so does the key that encrypted it.
      if (grants && reply?.status === 401) bearer = await bearerOf(request);
      else if (reply) return endings.push({ request, text: textOf(reply) });
      await sleep(RETRY_MS);
    }
    request.gaveUp = true;
  }

  function send(request) {
    const name = `${request.room.tenant} ${request.speaker}`;
    asked.set(name, (asked.get(name) ?? 0) + 1);
    sending++;
    call(request, `order-${asked.get(name)}`).finally(() => sending--);
  }

  return {
    actor,
    secrets,
    room: () => ({ channel: "_api", id: "completions" }),
    get busy() {
      return sending > 0;
    },
    send,
    forge: send,
    press: () => false,
    told: () => [],
    shown: () => endings,
    misbehave() {},
  };
}

/** As a chat would show it. */
function textOf(reply) {
  if (reply.error) return reply.error.message;
  const { choices, tollgate } = reply.chunks?.at(-1) ?? reply;
  if (choices[0].finish_reason !== "length") return [reply.content, ...(tollgate?.notes ?? [])].join("\n\n");
  // What a model said before it used a tool stays in a stream, and is no part of the answer.
  return `${/answer.*/s.exec(reply.content)?.[0] ?? ""}\n\nIt was cut short.`;
}
