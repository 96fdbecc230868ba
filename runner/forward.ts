import type { ClientRequest, IncomingHttpHeaders, IncomingMessage, ServerResponse } from "node:http";

const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|expect|host)$/;

function endToEnd(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_BY_HOP.test(name)));
}

export function headersToForward({ headers }: IncomingMessage): IncomingHttpHeaders {
  // Node frames the body of a GET only when told to, and an unframed body would be read as a second request.
  return { ...endToEnd(headers), ...(headers["transfer-encoding"] && { "transfer-encoding": "chunked" }) };
}

export function sendRefusal(response: ServerResponse, status: number, reason: string): void {
  response.writeHead(status, { "content-type": "text/plain" }).end(`${reason}\n`);
}

/**
 * Streams both ways, at the pace of the slower side. A reply that is cut short reaches the client cut short. With
 * `outlivesClient`, the reply to a request that was sent whole is read to its end even if the client leaves.
 */
export function forward(
  request: IncomingMessage,
  response: ServerResponse,
  upstream: ClientRequest,
  outlivesClient = false,
): void {
  upstream.on("response", (reply) => {
    const status = reply.statusCode ?? 0;
    // Node would throw on such a status, and that would end every job on this runner.
    if (status < 200) return void upstream.destroy(new Error("invalid status"));
    response.writeHead(status, endToEnd(reply.headers)).flushHeaders();
    reply.on("error", () => response.destroy());
    if (response.destroyed) return void reply.resume();
    reply.pipe(response);
    response.on("close", () => reply.unpipe(response).resume());
  });
  upstream.on("error", (error) => {
    if (!response.headersSent) sendRefusal(response, 502, `Connection error: ${error.message}`);
  });
  // A client that is refused early may read the refusal only once it has sent everything.
  upstream.on("close", () => request.unpipe(upstream).resume());
  response.on("close", () => {
    if (!response.writableFinished && !(outlivesClient && upstream.writableEnded)) upstream.destroy();
  });
  request.pipe(upstream);
}
