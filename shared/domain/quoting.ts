import { byteLength } from "./text.ts";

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
