import { parseJson } from "../outbound.ts";

/** Undefined when the body is not JSON. */
export function jsonOf(body: Uint8Array): unknown {
  return parseJson(new TextDecoder().decode(body));
}
