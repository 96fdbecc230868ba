// Git's framing: four hex digits of length, which count themselves, and then the data. `0000` is a flush.
import { KIB } from "./limits.ts";
import { byteLength } from "./text.ts";

export const FLUSH = "0000";
/** Room for some thousands of `shallow` lines. */
export const MAX_SECTION_BYTES = 256 * KIB;
const MAX_LINE_BYTES = 65_520;
const LENGTH_BYTES = 4;

/** Keeps a byte order mark, so that we judge the same line that the forge will read. */
const decoder = new TextDecoder("utf-8", { fatal: false, ignoreBOM: true });

export type Section = { kind: "flushed"; lines: string[] } | { kind: "malformed" } | { kind: "too-long" };

export function pktLine(data: string): string {
  return (byteLength(data) + LENGTH_BYTES).toString(16).padStart(LENGTH_BYTES, "0") + data;
}

/** Reads the lines before the first flush. Feed it chunks, cut anywhere, until it gives something other than null. */
export function sectionReader(): (chunk: Uint8Array) => Section | null {
  const bytes = new Uint8Array(MAX_SECTION_BYTES);
  const lines: string[] = [];
  let filled = 0;
  let at = 0;
  return (chunk) => {
    const taken = chunk.subarray(0, bytes.length - filled);
    bytes.set(taken, filled);
    filled += taken.length;
    while (at + LENGTH_BYTES <= filled) {
      const digits = decoder.decode(bytes.subarray(at, at + LENGTH_BYTES));
      if (digits === FLUSH) return { kind: "flushed", lines };
      const length = /^[0-9a-f]{4}$/.test(digits) ? Number.parseInt(digits, 16) : 0;
      if (length <= LENGTH_BYTES || length > MAX_LINE_BYTES) return { kind: "malformed" };
      if (at + length > filled) break;
      lines.push(decoder.decode(bytes.subarray(at + LENGTH_BYTES, at + length)));
      at += length;
    }
    return filled === bytes.length ? { kind: "too-long" } : null;
  };
}
