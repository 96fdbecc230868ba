import { Buffer } from "node:buffer";

const encoder = new TextEncoder();

export function byteLength(text: string): number {
  return Buffer.byteLength(text);
}

/** The longest start of `text` that fits, never cut inside a character. */
export function truncateToBytes(text: string, maxBytes: number): string {
  if (text.length * 3 <= maxBytes) return text;
  return text.slice(0, encoder.encodeInto(text, new Uint8Array(Math.max(0, maxBytes))).read);
}
