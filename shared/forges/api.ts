import { Buffer } from "node:buffer";
import type * as z from "zod";
import { exchange, type HttpReply, type Outbound } from "../platform/http.ts";
import type { ForgeResult } from "./forge.ts";
import { beforeWriting, ok, resultOf } from "./wire.ts";

const MAX_PAGES = 40;

/** Asked before each request, for the headers of a credential that has to be fetched. */
type Authorize = () => Promise<ForgeResult<Record<string, string>>>;

/** A forge's REST API. Each call is one request. */
export class Api {
  readonly #baseUrl: string;
  readonly #headers: Record<string, string>;
  readonly #signal: AbortSignal;
  readonly #authorize: Authorize;

  constructor(
    baseUrl: string,
    headers: Record<string, string>,
    signal: AbortSignal,
    authorize: Authorize = async () => ok({}),
  ) {
    this.#baseUrl = baseUrl;
    this.#headers = { accept: "application/json", ...headers };
    this.#signal = signal;
    this.#authorize = authorize;
  }

  get<Value>(path: string, expected: z.ZodType<Value>): Promise<ForgeResult<Value>> {
    return this.call("GET", path, undefined, (answer) => resultOf(answer, expected));
  }

  send<Value>(
    method: Outbound["method"],
    path: string,
    body: object,
    expected: z.ZodType<Value>,
  ): Promise<ForgeResult<Value>> {
    return this.call(method, path, body, (answer) => resultOf(answer, expected));
  }

  /** For an answer whose headers or raw text matter. */
  async call<Value>(
    method: Outbound["method"],
    path: string,
    body: object | undefined,
    read: (answer: HttpReply | null) => ForgeResult<Value>,
  ): Promise<ForgeResult<Value>> {
    // A URL resolves dot segments however they are escaped, and would end up at another route.
    if (/\/\.\.?(\/|\?|$)/.test(path)) return { kind: "refused", cause: "rejected" };
    const credential = await beforeWriting(this.#authorize());
    if (credential.kind !== "ok") return credential;
    const headers = { ...this.#headers, ...credential.value };
    const request = { method, headers, body: JSON.stringify(body), signal: this.#signal };
    return read(await exchange(this.#baseUrl + path, request));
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
