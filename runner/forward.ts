import type { ClientRequest, IncomingHttpHeaders, IncomingMessage, ServerResponse } from "node:http";
import { pipeline } from "node:stream";

const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|expect|host)$/;

function endToEnd(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_BY_HOP.test(name)));
}

export function headersToForward({ headers }: IncomingMessage): IncomingHttpHeaders {
  // Node frames the body of a GET only when told to, and an unframed body would be read as a second request.
  return { ...endToEnd(headers), ...(headers["transfer-encoding"] && { "transfer-encoding": "chunked" }) };
}

export function refuse(response: ServerResponse, status: number, reason: string): void {
  response.writeHead(status, { "content-type": "text/plain" }).end(`${reason}\n`);
}

/** Streams both ways, at the pace of the slower side. A reply that is cut short reaches the client cut short. */
export function forward(request: IncomingMessage, response: ServerResponse, upstream: ClientRequest): void {
  upstream.on("response", (reply) => {
    const status = reply.statusCode ?? 0;
    // Node would throw on such a status, and that would end every job on this runner.
    if (status < 200) return void upstream.destroy(new Error("invalid status"));
    response.writeHead(status, endToEnd(reply.headers)).flushHeaders();
    pipeline(reply, response, () => {});
  });
  upstream.on("error", (error) => {
    if (!response.headersSent) refuse(response, 502, `Connection error: ${error.message}`);
  });
  // A client that is refused early may read the refusal only once it has sent everything.
  upstream.on("close", () => request.unpipe(upstream).resume());
  response.on("close", () => {
    if (!response.writableFinished) upstream.destroy();
  });
  request.pipe(upstream);
}
