import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { HangUp } from "./faults.ts";

export interface Simulator {
  fetch(request: Request): Promise<Response>;
}

interface Served {
  url: string;
  close(): Promise<void>;
}

/** Longer than any client's, so that no request meets a closing socket and looks like a fault. */
const KEEP_ALIVE_MS = 3_600_000;

export async function serve(simulator: Simulator, port = 0): Promise<Served> {
  const listener = getRequestListener(
    async (request, { outgoing }) => {
      await relay(simulator, request, outgoing as ServerResponse);
      return RESPONSE_ALREADY_SENT;
    },
    { overrideGlobalObjects: false },
  );
  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, listener);
  await once(server.listen({ port, host: "127.0.0.1", backlog: 4096 }), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}

/** Writes the reply itself: the library would log a hang-up as a bug, and cancel the body when the client leaves. */
async function relay(simulator: Simulator, request: Request, outgoing: ServerResponse): Promise<void> {
  try {
    const response = await simulator.fetch(request);
    outgoing.writeHead(response.status, Object.fromEntries(response.headers));
    if (response.headers.get("content-type") === "text/event-stream") outgoing.flushHeaders();
    for await (const chunk of response.body ?? []) outgoing.write(chunk);
    outgoing.end();
  } catch (error) {
    if (!(error instanceof HangUp || request.signal.aborted)) throw error;
    // What was written before the cut must still reach the client.
    outgoing.socket?.destroySoon();
  }
}
