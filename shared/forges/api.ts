// Calling a forge's REST API: the client, what a reply proves, and the shapes that all forges write alike.

import { Buffer } from "node:buffer";
import * as z from "zod";
import { MINUTE_MS, SECOND_MS } from "../domain/util/limits.ts";
import { exchange, type HttpReply, type Outbound, retryAfterMs } from "../platform/http.ts";
import { type Download, download } from "./download.ts";
import type { ForgeResult } from "./forge.ts";
import { beforeWriting, ok, refused } from "./results.ts";

const MAX_PAGES = 40;
/** A URL resolves these however they are escaped, and would end up at another route. */
const DOT_SEGMENT = /\/\.\.?(\/|\?|$)/;

export const id = z.int().transform(String);

export const identified = z.object({ id });

/** As GitLab and Gitea both write it. */
export const branch = z
  .object({ commit: z.object({ id: z.string() }), protected: z.boolean() })
  .transform((found) => ({ sha: found.commit.id, isProtected: found.protected }));

export const timeMs = z.iso.datetime({ offset: true }).transform(Date.parse);

export const text = z
  .string()
  .nullish()
  .transform((value) => value ?? "");

export const base64Text = text.transform((encoded) => Buffer.from(encoded, "base64").toString());

/** Makes a request with the headers of a credential that has to be fetched. It may repeat one that was refused. */
type Authorize = (
  send: (headers: Record<string, string>) => Promise<HttpReply | null>,
) => Promise<ForgeResult<HttpReply | null>>;

/** An empty list may be sent as null. */
export function list<Item>(item: z.ZodType<Item>): z.ZodType<Item[]> {
  return z
    .array(item)
    .nullable()
    .transform((items) => items ?? []);
}

/** A forge's REST API. Each call is carried out once at most. */
export class Api {
  readonly #baseUrl: string;
  readonly #headers: Record<string, string>;
  readonly #signal: AbortSignal;
  readonly #authorize: Authorize;

  constructor(
    baseUrl: string,
    headers: Record<string, string>,
    signal: AbortSignal,
    authorize: Authorize = async (send) => ok(await send({})),
  ) {
    this.#baseUrl = baseUrl;
    this.#headers = { accept: "application/json", ...headers };
    this.#signal = signal;
    this.#authorize = authorize;
  }

  /** The same API, asked for another media type. */
  accepting(accept: string): Api {
    return new Api(this.#baseUrl, { ...this.#headers, accept }, this.#signal, this.#authorize);
  }

  get<Value>(path: string, expected: z.ZodType<Value>): Promise<ForgeResult<Value>> {
    return this.call("GET", path, undefined, (answer) => forgeResultOf(answer, expected));
  }

  send<Value>(
    method: Outbound["method"],
    path: string,
    body: object,
    expected: z.ZodType<Value>,
  ): Promise<ForgeResult<Value>> {
    return this.call(method, path, body, (answer) => forgeResultOf(answer, expected));
  }

  /** For an answer whose headers or raw text matter. */
  async call<Value>(
    method: Outbound["method"],
    path: string,
    body: object | undefined,
    read: (answer: HttpReply | null) => ForgeResult<Value>,
  ): Promise<ForgeResult<Value>> {
    if (DOT_SEGMENT.test(path)) return refused("rejected");
    const request = { method, body: JSON.stringify(body), signal: this.#signal };
    const sent = await beforeWriting(
      this.#authorize((credential) =>
        exchange(this.#baseUrl + path, { ...request, headers: { ...this.#headers, ...credential } }),
      ),
    );
    return sent.kind === "ok" ? read(sent.value) : sent;
  }

  /** For a file, which need not be text or small. */
  async download<Value>(path: string, how: Download<Value>): Promise<ForgeResult<Value>> {
    if (DOT_SEGMENT.test(path)) return refused("rejected");
    const sent = await this.#authorize((credential) => {
      const headers = { ...this.#headers, ...credential, accept: how.accept ?? "*/*" };
      return download(this.#baseUrl + path, { headers, signal: this.#signal }, how);
    });
    return sent.kind === "ok" ? forgeResultOf(sent.value, z.custom<Value>()) : sent;
  }

  /** Reads numbered pages. `path` asks for a size, and a page shorter than `fullPage` is the last. */
  async getAll<Item>(path: string, page: z.ZodType<Item[]>, fullPage: number): Promise<ForgeResult<Item[]>> {
    const items: Item[] = [];
    for (let number = 1; number <= MAX_PAGES; number++) {
      const result = await this.get(`${path}&page=${number}`, page);
      if (result.kind !== "ok") return result;
      items.push(...result.value);
      if (result.value.length < fullPage) return ok(items);
    }
    return { kind: "unknown" };
  }
}

/** Escapes a name but for its slashes. */
export function escaped(name: string): string {
  return name.toWellFormed().split("/").map(encodeURIComponent).join("/");
}

export function basicAuthorization(user: string, password: string): string {
  return `Basic ${Buffer.from(`${user}:${password}`).toString("base64")}`;
}

/** What an answer proves. A success that cannot be read proves nothing, and nor does a server's or a proxy's error. */
export function forgeResultOf<Value>(answer: HttpReply | null, expected: z.ZodType<Value>): ForgeResult<Value> {
  if (!answer) return { kind: "unknown" };
  const { status, headers, json } = answer;
  if (status < 300) {
    const parsed = expected.safeParse(json);
    return parsed.success ? ok(parsed.data) : { kind: "unknown" };
  }
  if (isThrottled(answer)) return { kind: "deferred", retryAfterMs: retryAfterMs(headers) ?? untilResetMs(headers) };
  if (isToldToSlowDown(answer)) return { kind: "deferred", retryAfterMs: MINUTE_MS };
  if (status === 401 || status === 403) return refused("credential");
  // GitHub answers so for a version of its API that it has retired, whatever was asked for.
  if (status === 410 && /api[ -]version/i.test(answer.text)) return refused("rejected");
  if (status === 404 || status === 410) return refused("not-found");
  if (status === 408 || status >= 500) return { kind: "unknown" };
  // This takes in redirects, which are never followed. They must not read as "there is no such thing".
  return refused("rejected");
}

function isThrottled({ status, headers }: HttpReply): boolean {
  return status === 429 || (status === 403 && (headers.has("retry-after") || isSpent(headers)));
}

/** GitHub's limits on bursts may show only in the words, under a status that otherwise means no. */
function isToldToSlowDown({ status, text }: HttpReply): boolean {
  return (
    (status === 403 && /secondary rate limit/i.test(text)) || (status === 422 && /was submitted too quickly/.test(text))
  );
}

function isSpent(headers: Headers): boolean {
  return headers.get("x-ratelimit-remaining") === "0";
}

function untilResetMs(headers: Headers): number | undefined {
  const waitMs = Number(headers.get("x-ratelimit-reset")) * SECOND_MS - Date.now();
  return isSpent(headers) && waitMs > 0 ? waitMs : undefined;
}
