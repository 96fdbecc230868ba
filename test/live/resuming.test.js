import { expect, it, onTestFinished } from "vitest";
import { until } from "../support/cli.js";
import { Rooms } from "../support/rooms.js";
import { served } from "../support/services.js";
import { startModelServer } from "./llama-server.js";

/** Cancelling an id that does not exist gives 204 on a build that has the replay, and 404 on any other. */
async function hasReplay({ url }) {
  const routes = ["/stream?conv_id=unused", "/stream/unused"];
  const replies = await Promise.all(routes.map((route) => fetch(url + route, { method: "DELETE" })));
  return replies.some(({ status }) => status === 204);
}

it("generates once for a call that the gateway dies in, and answers it if the server can replay", async ({
  annotate,
}) => {
  const server = await startModelServer();
  const asked = { POST: 0, GET: 0, DELETE: 0 };
  // The first reply is held back, since so small a model would end before the gateway could be killed.
  const killed = Promise.withResolvers();
  const relay = await served({
    async fetch(request) {
      const { method } = request;
      const path = request.url.replace(/^.*?\/v1/, "");
      const id = request.headers.get("x-conversation-id");
      const headers = { "content-type": "application/json", ...(id && { "x-conversation-id": id }) };
      const reply = await fetch(server.url + path, { method, headers, body: (await request.text()) || undefined });
      if (path !== "/models") asked[method]++;
      if (method === "POST") await killed.promise;
      return new Response(reply.body, {
        status: reply.status,
        headers: { "content-type": reply.headers.get("content-type") },
      });
    },
  });
  const llama = { kind: "openai-compatible", url: `${relay.url}/v1`, model: server.model, max_output_tokens: 24 };
  const rooms = await Rooms.start({
    runtimes: { llama: { ...llama, resume: true } },
    tenants: { acme: { chat: { runtime: "llama" } } },
  });
  onTestFinished(() => Promise.all([rooms.close(), relay.close(), server.stop()]));

  const room = rooms.open("acme");
  const turn = room.start();
  await until(() => asked.POST === 1);
  await rooms.gateway.kill();
  killed.resolve();
  await rooms.gateway.start();
  const { entry } = await turn.ended();

  const canReplay = await hasReplay(server);
  await annotate(
    canReplay ? "This server replays streams." : "This server has no replay, so the call is left in doubt.",
  );
  expect(entry).toMatchObject(canReplay ? { outcome: "answered" } : { reason: "call-lost" });
  expect(asked.POST).toBe(1);
  expect(asked.GET).toBeGreaterThan(0);
  expect((await room.ask()).entry.outcome).toBe("answered");
});
