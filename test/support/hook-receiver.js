import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

export const WEBHOOK_SECRET = "secret-of-the-test-hook";

/** A loopback address for hooks. `deliveries` fills with `{ headers, body, json }`, and each is answered with `status`. */
export async function startReceiver() {
  /** @type {any} */
  const receiver = { deliveries: [], status: 200, close: () => server.close().closeAllConnections() };
  const server = createServer(async (/** @type {any} */ request, response) => {
    const body = await buffer(request);
    const json = request.headers["content-type"]?.startsWith("application/json") ? JSON.parse(String(body)) : null;
    receiver.deliveries.push({ headers: new Headers(request.headers), body, json });
    response.writeHead(receiver.status).end();
  });
  return Object.assign(receiver, { url: `http://127.0.0.1:${await listen(server)}` });
}

/** Resolves to the port. */
export async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}
