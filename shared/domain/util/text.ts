import { Buffer } from "node:buffer";

const encoder = new TextEncoder();

/** A JSON object of which nothing more is known. */
export type Json = Record<string, unknown>;

export function byteLength(text: string): number {
  return Buffer.byteLength(text);
}

/** The longest start of `text` that fits, never cut inside a character. */
export function truncateToBytes(text: string, maxBytes: number): string {
  if (text.length * 3 <= maxBytes) return text;
  return text.slice(0, encoder.encodeInto(text, new Uint8Array(Math.max(0, maxBytes))).read);
}

/** JSON leaves these characters raw, and IronClaw refuses or rewrites them. */
export function quote(value: unknown): string {
  return JSON.stringify(value).replace(
    /[\u007f-\u009f\u2028\u2029]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** What a value takes up in a request, whose own JSON escapes it a second time. */
export function quotedBytes(value: unknown): number {
  return byteLength(JSON.stringify(quote(value)));
}

export function isJson(value: unknown): value is Json {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function plural(count: number, noun: string, many = `${noun}s`): string {
  return `${count} ${count === 1 ? noun : many}`;
}

/** The same text whichever system saved it. Throws unless it is UTF-8. */
export function savedText(bytes: Uint8Array): string {
  return new TextDecoder("utf-8", { fatal: true, ignoreBOM: false }).decode(bytes).replace(/\r\n?/g, "\n");
}

/** Made on first use, since it would slow every command's start. */
let dollars: Intl.NumberFormat | undefined;

export function money(usd: number): string {
  dollars ??= new Intl.NumberFormat("en-US", { style: "currency", currency: "USD", maximumFractionDigits: 6 });
  return dollars.format(usd);
}
