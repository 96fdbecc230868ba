import { once } from "node:events";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { parentPort, workerData } from "node:worker_threads";
import type { Bridge } from "./bridge.ts";

for (const { port, socket } of (workerData ?? []) as Bridge[]) {
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    // A failure closes both ends, which is how the client learns of it.
    pipeline(client, connect({ path: socket, allowHalfOpen: true }), client, () => {});
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
}
parentPort?.postMessage("listening");
