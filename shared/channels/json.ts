import { parseJson } from "../platform/http.ts";

/** Undefined when the body is not JSON. */
export function jsonOf(body: Uint8Array): unknown {
  return parseJson(new TextDecoder().decode(body));
}
