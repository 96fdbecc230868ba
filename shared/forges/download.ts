// Reading a forge's files: uploaded images and the logs of checks. Either may be large, and may be kept in other storage.

import { Buffer } from "node:buffer";
import { stripVTControlCharacters } from "node:util";
import { KIB } from "../domain/util/limits.ts";
import { type HttpReply, type Outbound, readAnswer, send } from "../platform/http.ts";

const MAX_IMAGE_BYTES = 5 * KIB * KIB;
const MAX_LOG_BYTES = 32 * KIB * KIB;
const LOG_END_BYTES = 128 * KIB;

type Body = AsyncIterable<Uint8Array> | Uint8Array[];

export interface Download<Value> {
  /** Gives null if it is too large. */
  read(body: Body): Promise<Value | null>;
  /** The origins, besides its own, to which the forge may hand the request on. */
  storage?: RegExp;
  /** For a route that gives the same file in several forms. */
  accept?: string;
}

/** For a forge whose administrator chooses its object storage. It takes any host that has a name, over TLS. */
export const ANY_STORAGE = /^https:\/\/([\w-]+\.)+[a-z][\w-]*(:\d+)?$/;

/** Follows one redirect, and with no credential. What was read comes as the reply's `json`, and too much as a 413. */
export async function download<Value>(
  url: string,
  request: Outbound,
  { read, storage }: Download<Value>,
): Promise<HttpReply | null> {
  try {
    let response = await send(url, request);
    const location = response.status >= 300 && response.status < 400 && response.headers.get("location");
    const target = location ? new URL(location, url) : null;
    if (target && (target.origin === new URL(url).origin || storage?.test(target.origin))) {
      await response.body?.cancel();
      response = await send(target.href, { signal: request.signal });
    }
    if (!response.ok) return await readAnswer(response);
    const json = await read(response.body ?? []);
    return { status: json === null ? 413 : response.status, headers: response.headers, text: "", json };
  } catch {
    return null;
  }
}

export async function readImageBytes(body: Body): Promise<Uint8Array | null> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of body) {
    bytes += chunk.length;
    if (bytes > MAX_IMAGE_BYTES) return null;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Not all storage can be asked for the end alone, so the rest is read and dropped. So are colours. */
export async function readLogEnd(body: Body): Promise<string | null> {
  let end = Buffer.alloc(0);
  let bytes = 0;
  for await (const chunk of body) {
    bytes += chunk.length;
    if (bytes > MAX_LOG_BYTES) return null;
    end = Buffer.concat([end, chunk]).subarray(-LOG_END_BYTES);
  }
  return stripVTControlCharacters(end.toString());
}

/** What follows `prefix` in a link, if that fits `pattern`. A request is made from this alone, and never from the link. */
export function partAfter(link: string, prefix: string, pattern: RegExp): string | null {
  const isUnder = link.slice(0, prefix.length).toLowerCase() === prefix.toLowerCase();
  return (isUnder && pattern.exec(link.slice(prefix.length))?.[1]) || null;
}

export const UUID = /^([\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})(?:$|[?#.,])/i;
