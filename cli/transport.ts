import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import type { Transport } from "../shared/api/client.ts";
import { MINUTE_MS } from "../shared/domain/limits.ts";

/** As long as `fetch` waits. */
const SILENCE_MS = 5 * MINUTE_MS;

/** Loading `fetch` is a third of a short command, and a gateway on this machine needs none of what it adds. */
export const transport: Transport = async (url, init) => {
  if (!url.startsWith("http:")) return fetch(url, init);
  const { method, headers, body, signal } = init;
  const sent = request(url, { method, headers, signal, agent: false, timeout: SILENCE_MS });
  sent.on("timeout", () => sent.destroy()).on("error", () => {});
  const [response] = (await once(sent.end(body), "response")) as [IncomingMessage];
  return {
    status: response.statusCode ?? 0,
    text: async () => (await response.setEncoding("utf8").toArray()).join(""),
  };
};
