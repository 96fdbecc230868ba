import { once } from "node:events";
import { createServer, request as send } from "node:http";

/** Stands between a gateway and a forge. `calls` fills with lines such as "GET /api/v1/user". */
export async function startForgeProxy(forgeUrl) {
  const calls = [];
  const sentHeaders = [];
  const faults = new Set();

  const server = createServer(async (/** @type {any} */ request, response) => {
    const call = `${request.method} ${request.url.split("?")[0]}`;
    calls.push(call);
    sentHeaders.push(request.headers);
    const fault = [...faults].find(({ pattern }) => pattern.test(call));
    const strike = () => {
      fault.hits++;
      if (fault.hits >= fault.times) faults.delete(fault);
    };
    if (fault?.kind === "down" || fault?.kind === "stalled") {
      strike();
      if (fault.kind === "stalled") await fault.ended;
      return response.writeHead(503).end();
    }
    if (fault?.kind === "late") {
      strike();
      await fault.ended;
    }
    const { method, headers } = request;
    const onward = send(forgeUrl + request.url, { method, headers }, async (/** @type {any} */ answer) => {
      if (!fault || fault.kind === "late") return answer.pipe(response.writeHead(answer.statusCode, answer.headers));
      answer.resume();
      strike();
      if (fault.kind === "unanswered") await fault.ended;
      response.destroy();
    });
    request.pipe(onward.on("error", () => response.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    url: `http://127.0.0.1:${/** @type {any} */ (server.address()).port}`,
    calls,
    /** Those of each call. */
    headers: sentHeaders,
    close: () => server.close().closeAllConnections(),
    /**
     * Spoils the calls that match, until `end()`. The forge never sees one that is `down` or `stalled`, and carries
     * out one that is `lost` or `unanswered`. The second of each pair keeps the caller waiting. A `late` one is only held.
     */
    fail(kind, pattern, times = Number.POSITIVE_INFINITY) {
      const { promise: ended, resolve } = Promise.withResolvers();
      const fault = { kind, pattern, times, ended, hits: 0, end: () => resolve(faults.delete(fault)) };
      faults.add(fault);
      return fault;
    },
  };
}
