// The public port of a local gateway. It passes requests on to workerd, and does what Cloudflare's edge would do first:
// it drops slow senders, slows guessing, and keeps callers away from the runtime's own controls.

import { once } from "node:events";
import {
  Agent,
  type ClientRequest,
  createServer,
  type IncomingMessage,
  request,
  type Server,
  type ServerResponse,
} from "node:http";
import { type AddressInfo, type BlockList, isIPv6, Socket, type TcpNetConnectOpts } from "node:net";
import { unescape as percentDecoded } from "node:querystring";
import { pipeline } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { ADMIN_PATH } from "../../shared/api/route.ts";
import { adminTokenFault } from "../../shared/domain/tenancy/access.ts";
import { KIB, SECOND_MS } from "../../shared/domain/util/limits.ts";
import { isSameSecret } from "../../shared/platform/crypto.ts";
import { bearerIn, problem } from "../../shared/platform/http.ts";
import { UserError } from "../terminal/errors.ts";
import { GuessAllowance, GuessLimiter } from "./guesses.ts";
import { looksLocal, senderOf } from "./senders.ts";

/** For a request's headers, and again for a webhook's body. */
const ARRIVAL_MS = 10 * SECOND_MS;
/** A signature covers the whole body, so until that has come its sender is a stranger. */
const MAX_UNPROVEN_BYTES = 32 * KIB * KIB;
/** A connection that is cut in mid-upload loses its reply, so a refused sender gets a moment to read it. */
const LINGER_MS = 2 * SECOND_MS;
/** Longer than a reverse proxy keeps an idle connection to us, and shorter than workerd keeps one of ours. */
const IDLE_MS = { public: 125 * SECOND_MS, workerd: 2 * SECOND_MS };
/** The first kind ends at this hop. Miniflare would take the second as orders. */
const DROPPED_HEADER = /^(connection|keep-alive|upgrade|expect|mf-.*)$/;

/** Having answered, workerd reads this much more of a body. Past that it hangs up. */
const UNREAD_GRACE_BYTES = 64 * KIB;

/** A refusal can come in mid-upload. The write then fails, and an ordinary socket would close with the refusal unread. */
class UpstreamSocket extends Socket {
  override _write(chunk: Buffer, encoding: BufferEncoding, done: () => void): void {
    super._write(chunk, encoding, () => done());
  }

  override _writev(chunks: { chunk: Buffer; encoding: BufferEncoding }[], done: () => void): void {
    super._writev?.(chunks, () => done());
  }
}

class UpstreamAgent extends Agent {
  override createConnection(options: TcpNetConnectOpts): Socket {
    return new UpstreamSocket().setNoDelay().connect(options);
  }
}

export interface ProxyOptions {
  host: string;
  port: number;
  /** Where workerd listens. */
  target: string;
  adminTokens: string[];
  /** Whose `X-Forwarded-For` is believed. */
  trustedProxies: BlockList;
}

export class PublicPort {
  /** While this is set, webhooks are turned away with it, for their senders to try again. */
  whyUnavailable: string | null = null;
  readonly #options: ProxyOptions;
  readonly #server: Server;
  readonly #agent = new UpstreamAgent({ keepAlive: true, timeout: IDLE_MS.workerd });
  readonly #guesses = new GuessLimiter();
  readonly #guessesAtShortToken = new GuessAllowance();
  /** The webhooks that are still arriving, oldest first, with their sizes so far. */
  readonly #unproven = new Map<IncomingMessage, number>();
  #unprovenBytes = 0;

  constructor(options: ProxyOptions) {
    this.#options = options;
    const limits = {
      headersTimeout: ARRIVAL_MS,
      requestTimeout: 0,
      keepAliveTimeout: IDLE_MS.public,
      connectionsCheckingInterval: SECOND_MS,
    };
    this.#server = createServer(limits, (incoming, outgoing) => {
      this.#handle(incoming, outgoing).catch(() => outgoing.destroy());
    });
  }

  /** Gives the port's URL. */
  async listen(): Promise<string> {
    const { host, port } = this.#options;
    await once(this.#server.listen({ host, port, backlog: 4096 }), "listening").catch(({ code }) => {
      throw new UserError(
        code === "EADDRINUSE"
          ? `Port ${port} is in use. Stop what is using it, or pass another with --port.`
          : `Cannot listen on ${host}, port ${port} (${code}). Check --host and --port.`,
      );
    });
    return `http://${isIPv6(host) ? `[${host}]` : host}:${(this.#server.address() as AddressInfo).port}`;
  }

  /** Replies that are under way get a moment to finish. */
  async close(): Promise<void> {
    await Promise.race([once(this.#server.close(), "close"), sleep(SECOND_MS / 2)]);
    this.#server.closeAllConnections();
  }

  async #handle(incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
    outgoing.once("finish", () => {
      if (!incoming.complete) dropUnlessComplete(incoming.unpipe().resume(), LINGER_MS);
    });
    const path = incoming.url?.startsWith("/") && percentDecoded(new URL(`http://host${incoming.url}`).pathname);
    if (!path || path.startsWith("/cdn-cgi/")) return refuse(outgoing, 404, "There is no such route.");
    if (path.startsWith(ADMIN_PATH)) return this.#forwardToAdmin(incoming, outgoing);
    if (path.startsWith("/hooks/") && incoming.method === "POST") {
      if (this.whyUnavailable) return refuse(outgoing, 503, this.whyUnavailable);
      this.#watchArrival(incoming);
    }
    this.#forward(incoming, outgoing);
  }

  async #forwardToAdmin(incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
    const { adminTokens, trustedProxies } = this.#options;
    const token = bearerIn(incoming.headers.authorization);
    const isAdmin = adminTokens.some((each) => isSameSecret(token, each));
    // Its length protects it, so nothing that others send from the same address may keep it out.
    if (isAdmin && !adminTokenFault([token])) return this.#forward(incoming, outgoing);

    const fault = adminTokenFault(adminTokens);
    if (fault && !looksLocal(incoming, trustedProxies))
      return refuse(outgoing, 403, `${fault} Until then the admin API cannot be used through a tunnel or proxy.`);
    if (fault && this.#guessesAtShortToken.isSpent)
      return refuse(outgoing, 403, `${fault} Too many wrong tokens were tried, so the admin API is closed.`);
    if (isAdmin) return this.#forward(incoming, outgoing);

    const settleTotal = fault ? this.#guessesAtShortToken.spend(token) : null;
    const attempt = this.#guesses.attempt(senderOf(incoming, trustedProxies), token, performance.now());
    if (!attempt) return refuse(outgoing, 429, "Too many wrong tokens have come from this address. Try again shortly.");
    if (attempt.waitMs > 0) await sleep(attempt.waitMs);
    if (outgoing.destroyed) return;
    this.#forward(incoming, outgoing, (status) => {
      attempt.settle(status);
      settleTotal?.(status);
    });
  }

  /** A real webhook arrives in an instant, so when too much is held it is the oldest that goes. */
  #watchArrival(incoming: IncomingMessage): void {
    const forget = (request: IncomingMessage) => {
      this.#unprovenBytes -= this.#unproven.get(request) ?? 0;
      this.#unproven.delete(request);
    };
    dropUnlessComplete(incoming, ARRIVAL_MS, () => forget(incoming));
    this.#unproven.set(incoming, 0);
    incoming.on("data", ({ length }: Buffer) => {
      const held = this.#unproven.get(incoming);
      if (held === undefined) return;
      this.#unproven.set(incoming, held + length);
      this.#unprovenBytes += length;
      for (const oldest of this.#unproven.keys()) {
        if (this.#unprovenBytes <= MAX_UNPROVEN_BYTES) break;
        forget(oldest.destroy());
      }
    });
  }

  #forward(incoming: IncomingMessage, outgoing: ServerResponse, onStatus?: (status: number) => void): void {
    const { method, url: path } = incoming;
    const { "content-length": length = 0, "transfer-encoding": chunked } = incoming.headers;
    const mayBeHungUpOn = chunked || Number(length) > UNREAD_GRACE_BYTES;
    const headers = { ...passedOn(incoming), ...(mayBeHungUpOn && { connection: "close" }) };
    const upstream = request(this.#options.target, { method, path, headers, agent: this.#agent });
    upstream.on("response", (reply) => {
      const status = reply.statusCode ?? 502;
      onStatus?.(status);
      outgoing.writeHead(status, passedOn(reply));
      // A stream's first event may be long in coming.
      if (!reply.headers["content-length"]) outgoing.flushHeaders();
      pipeline(reply, outgoing, () => {});
    });
    upstream.on("error", () => {
      if (!outgoing.headersSent) void refuse(outgoing, 502, "The gateway's runtime did not answer.");
    });
    outgoing.once("close", () => (outgoing.writableFinished && incoming.complete) || hangUp(upstream));
    incoming.pipe(upstream);
  }
}

/** Until it has begun to reply, workerd notices only a reset, and the Worker must know that an API caller has left. */
function hangUp(upstream: ClientRequest): void {
  const { socket, destroyed, writableFinished } = upstream;
  if (!destroyed && writableFinished && socket?.readyState === "open") socket.resetAndDestroy();
  upstream.destroy();
}

function passedOn({ headers }: IncomingMessage) {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !DROPPED_HEADER.test(name)));
}

function dropUnlessComplete(incoming: IncomingMessage, withinMs: number, onOver = () => {}): void {
  const timer = setTimeout(() => {
    if (!incoming.complete) incoming.destroy();
    onOver();
  }, withinMs);
  incoming.once("close", () => {
    clearTimeout(timer);
    onOver();
  });
}

async function refuse(outgoing: ServerResponse, status: number, detail: string): Promise<void> {
  const response = problem(status, detail, {}, status === 429 || status === 503 ? { "retry-after": "2" } : {});
  outgoing.writeHead(status, Object.fromEntries(response.headers)).end(await response.text());
}
