import { hash } from "node:crypto";

export function sha256(data: string | Uint8Array): string {
  return hash("sha256", data);
}

/** 128 bits in hex. The values are JSON-encoded first, so that no two lists run together. */
export function digest(...values: unknown[]): string {
  return sha256(JSON.stringify(values)).slice(0, 32);
}
