import { once } from "node:events";
import { createServer } from "node:http";
import { PassThrough } from "node:stream";
import { json } from "node:stream/consumers";
import { expect, it, onTestFinished, vi } from "vitest";
import { Conversation } from "../../cli/terminal/conversation.ts";

const PLAN = {
  tenants: [{ name: "acme", rooms: ["api:default"] }],
  channels: { api: { kind: "http", webhook_secret: `whsec_${Buffer.alloc(32, 1).toString("base64")}` } },
};

it("says that it waits for a job, and sends that job's /stop without waiting for it", async () => {
  const received = [];
  const stopped = Promise.withResolvers();
  const gateway = createServer(async (request, response) => {
    if (request.method === "POST") received.push((await json(request)).text);
    else await stopped.promise;
    if (received.includes("/stop 7")) stopped.resolve();
    response.end(JSON.stringify({ type: "answer", outcome: "cancelled", text: "Stopped.", notes: [] }));
  }).listen(0, "127.0.0.1");
  onTestFinished(() => gateway.close().closeAllConnections());
  await once(gateway, "listening");
  const keyboard = Object.assign(new PassThrough(), { isTTY: true });
  vi.spyOn(process, "stdin", "get").mockReturnValue(keyboard);
  const screen = new PassThrough({ encoding: "utf8" });
  let shown = "";
  screen.on("data", (text) => {
    shown += text;
  });
  vi.spyOn(process, "stdout", "get").mockReturnValue(screen);
  vi.spyOn(console, "log").mockImplementation(() => {});
  const remarks = vi.spyOn(console, "error").mockImplementation(() => {});
  const soon = (check) => vi.waitFor(check, { timeout: 20_000 });

  const running = new Conversation(`http://127.0.0.1:${gateway.address().port}`, PLAN, "acme").run();
  keyboard.write("/job shop Mend it\nA question\n");
  await soon(() => expect(remarks).toHaveBeenCalledWith(expect.stringMatching(/^Waiting for the job/)));
  keyboard.write("/stop 7\n");
  await soon(() => expect(shown.match(/Stopped\./g)).toHaveLength(3));
  expect(received).toEqual(["/job shop Mend it", "/stop 7", "A question"]);
  keyboard.end();
  await running;
});
