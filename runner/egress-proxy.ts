import { lookup } from "node:dns/promises";
import { createServer, request as httpRequest, type Server } from "node:http";
import { connect, isIP, type Socket } from "node:net";
import { pipeline } from "node:stream";
import type { Resolve, Verdict } from "./egress-policy.ts";
import { forward, headersToForward, sendRefusal } from "./forward.ts";

export const systemResolver: Resolve = async (host) =>
  (await lookup(host, { all: true })).map(({ address }) => address);

/** Node tries each address in turn, and asks no resolver but this one. */
function dial({ addresses, port }: Extract<Verdict, { kind: "allowed" }>): Socket {
  const found = addresses.map((address) => ({ address, family: isIP(address) }));
  return connect({
    host: "judged.invalid",
    port,
    autoSelectFamily: true,
    lookup: (_host, _options, answer) => process.nextTick(answer, null, found),
  });
}

/** A proxy for plain HTTP and for CONNECT, which goes only where `decide` says. */
export function createEgressProxy(decide: (host: string, port: number) => Promise<Verdict>): Server {
  const server = createServer({ requestTimeout: 0 }, async (request, response) => {
    const url = URL.parse(request.url ?? "");
    if (url?.protocol !== "http:") return sendRefusal(response, 400, "Ask for an http:// address, or use CONNECT.");
    const verdict = await decide(url.hostname, Number(url.port || 80));
    if (verdict.kind === "refused") return sendRefusal(response, 403, verdict.reason);
    if (response.destroyed) return;
    const headers = { ...headersToForward(request), host: url.host };
    const path = url.pathname + url.search;
    forward(
      request,
      response,
      httpRequest({ method: request.method, path, headers, createConnection: () => dial(verdict) }),
    );
  });

  return server.on("connect", async (request, client, head) => {
    client.on("error", () => {});
    const answer = (status: string, text: string) =>
      client.end(`HTTP/1.1 ${status}\r\nconnection: close\r\n\r\n${text}\n`);
    const [, host = "", port] = /^(.+):(\d+)$/.exec(request.url ?? "") ?? [];
    const verdict = await decide(host, Number(port));
    if (verdict.kind === "refused") return void answer("403 Forbidden", verdict.reason);
    if (client.destroyed) return;

    const upstream = dial(verdict);
    const unreachable = () => answer("502 Bad Gateway", `${host} did not answer.`);
    client.on("close", () => upstream.destroy());
    upstream.once("error", unreachable).once("connect", () => {
      // Its "close" may be still to come, and pipeline would throw, which ends every job on this runner.
      if (client.destroyed) return;
      upstream.off("error", unreachable).write(head);
      client.write("HTTP/1.1 200 Connection Established\r\n\r\n");
      pipeline(client, upstream, client, () => {});
    });
  });
}
