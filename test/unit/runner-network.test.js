import { once } from "node:events";
import { createServer, request } from "node:http";
import { text } from "node:stream/consumers";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { judge } from "../../runner/egress-policy.ts";
import { createEgressProxy } from "../../runner/egress-proxy.ts";
import { createRelay, relayedPath } from "../../runner/relay.ts";
import { serve } from "../../simulators/serve.ts";

const LIST = ["files.example", "*.cdn.example"];
const PUBLIC = ["93.184.215.14", "2606:2800:21f::1"];

describe("the egress rule", () => {
  it.each(["files.example", "FILES.example.", "a.b.cdn.example"])(
    "allows %s, at the addresses of one lookup",
    async (host) => {
      const resolve = vi.fn(async () => PUBLIC);
      expect(await judge(host, 443, LIST, resolve)).toEqual({ kind: "allowed", addresses: PUBLIC, port: 443 });
      expect(resolve).toHaveBeenCalledOnce();
    },
  );

  it.each([
    ["other.example", 443],
    ["a.files.example", 443],
    ["cdn.example", 443],
    ["notcdn.example", 80],
    ["other.example\0.cdn.example", 80],
    ["files.example", 22],
  ])("refuses %j on port %i without a lookup", async (host, port) => {
    const resolve = vi.fn(async () => PUBLIC);
    expect((await judge(host, port, LIST, resolve)).kind).toBe("refused");
    expect(resolve).not.toHaveBeenCalled();
  });

  it.each(
    "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.2 169.254.1.1 172.31.0.1 192.168.0.1 224.0.0.1 :: ::1 fe80::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::1 nonsense".split(
      " ",
    ),
  )("refuses a listed name that has %s among its addresses", async (address) => {
    expect((await judge("files.example", 80, LIST, async () => [...PUBLIC, address])).kind).toBe("refused");
  });
});

describe("the egress proxy", () => {
  async function startProxy() {
    const site = await serve({ fetch: async ({ url }) => new Response(`You asked for ${url}`) });
    const allowed = { kind: "allowed", addresses: ["127.0.0.1"], port: Number(new URL(site.url).port) };
    const proxy = createEgressProxy(async (host) =>
      host === "files.example" ? allowed : { kind: "refused", reason: "No." },
    );
    await once(proxy.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => Promise.all([site.close(), proxy.close()]));
    return (method, path) =>
      request({ host: "127.0.0.1", port: proxy.address().port, method, path, agent: false }).end();
  }

  it.each([
    ["files.example", "You asked for http://files.example/a?b"],
    ["other.example", "No.\n"],
  ])("answers a plain request for %s", async (host, expected) => {
    const [reply] = await once((await startProxy())("GET", `http://${host}/a?b`), "response");
    expect(await text(reply)).toBe(expected);
  });

  it.each([
    ["files.example", 200],
    ["other.example", 403],
  ])("answers CONNECT to %s with %i", async (host, status) => {
    const [reply, tunnel] = await once((await startProxy())("CONNECT", `${host}:443`), "connect");
    if (status === 200) tunnel.write(`GET / HTTP/1.1\r\nhost: ${host}\r\nconnection: close\r\n\r\n`);
    expect([reply.statusCode, (await text(tunnel)).includes("You asked")]).toEqual([status, status === 200]);
  });
});

describe("the relay", () => {
  it.each([
    "/broker/job",
    "/broker/job/images/1",
    "/broker/job/git/info/refs?service=git-upload-pack",
    "/broker/job/npm/@acme%2fgreeting",
  ])("passes %s", (path) => expect(relayedPath(path)).toBe(path));

  it.each([
    "/admin/v1/tenants",
    "/broker/jobs",
    "/broker/job/exit",
    "/broker/job/%65xit",
    "/broker/job/npm/../../venues/a/claims",
    "/broker/job/npm/%2e%2e/heartbeat",
    "//other.example/broker/job",
  ])("refuses %s", (path) => expect(relayedPath(path)).toBeNull());
});

it.each([
  ["model/v1/messages", true],
  ["npm/left-pad", false],
])("reads the reply to %s to its end after the container has left: %s", async (route, isRead) => {
  const listen = async (server) => {
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => server.close().closeAllConnections());
    return `http://127.0.0.1:${server.address().port}`;
  };
  const gateway = createServer((_, reply) => reply.write("first"));
  const relay = createRelay(await listen(gateway), { token: "token" });
  const url = `${await listen(relay)}/broker/job/${route}`;
  const [atGateway, atRelay] = [once(gateway, "request"), once(relay, "request")];
  const sent = request(url, { method: "POST", headers: { authorization: "Bearer token" } }).end("{}");
  const [[, reply], [, relayed], [received]] = await Promise.all([atGateway, atRelay, once(sent, "response")]);
  const closed = once(reply, "close");
  received.on("error", () => {}).destroy();
  await once(relayed, "close");

  // More than the sockets can buffer, so it is all written only if it is read.
  const chunk = Buffer.alloc(1 << 20);
  let written = 0;
  while (written < 64 && !reply.destroyed) {
    await Promise.race([new Promise((resolve) => reply.write(chunk, resolve)), closed]);
    written++;
  }
  reply.end();
  expect(written === 64).toBe(isRead);
});
