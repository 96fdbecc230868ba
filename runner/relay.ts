import {
  createServer,
  request as httpRequest,
  type IncomingHttpHeaders,
  type RequestListener,
  type Server,
} from "node:http";
import { request as httpsRequest } from "node:https";
import { isContainerRoute, NOT_A_CONTAINER_ROUTE } from "../shared/jobs/runner.ts";
import { forward, headersToForward, sendRefusal } from "./forward.ts";

/** What the container calls the broker. Its entry program listens there, on a port that a project's tests are unlikely to want. */
export const BROKER_URL = "http://127.0.0.1:18790";

/** The path to ask the gateway for, with dot segments resolved before it is judged. */
export function relayedPath(target: string): string | null {
  const url = URL.parse(target, BROKER_URL);
  return url?.origin === BROKER_URL && isContainerRoute(url.pathname) ? url.pathname + url.search : null;
}

function presents(token: string, { authorization = "", "x-api-key": key }: IncomingHttpHeaders): boolean {
  const [scheme = "", value = ""] = authorization.split(" ");
  const secret = /^basic$/i.test(scheme)
    ? Buffer.from(value, "base64")
        .toString()
        .replace(/^[^:]*:/, "")
    : value;
  return secret === token || key === token;
}

interface Served {
  token: string;
  verify?: RequestListener;
}

/**
 * A container's way to the gateway. It serves one job, so another job's token is worth nothing here.
 * Every request waits until there is a job, and only one that came before then is told its token.
 */
export function createRelay(gatewayUrl: string, served: Served | Promise<Served>, onWaiting?: () => void): Server {
  let hasJob = false;
  const job = Promise.resolve(served).finally(() => {
    hasJob = true;
  });
  const send = gatewayUrl.startsWith("https:") ? httpsRequest : httpRequest;
  // A large push takes as long as it takes, and the job has its own deadline.
  return createServer({ requestTimeout: 0, keepAliveTimeout: 0 }, async (request, response) => {
    const isWaiting = !hasJob && request.url === "/runner/token";
    const isVerify = request.method === "POST" && request.url === "/runner/verify";
    const path = relayedPath(request.url ?? "");
    if (!path && !isWaiting && !isVerify) return sendRefusal(response, 403, NOT_A_CONTAINER_ROUTE);
    if (isWaiting) onWaiting?.();
    const { token, verify } = await job;
    if (isWaiting) return void response.end(token);
    if (verify && isVerify && presents(token, request.headers)) return verify(request, response);
    if (!path) return sendRefusal(response, 403, NOT_A_CONTAINER_ROUTE);
    if (!presents(token, request.headers)) {
      response.setHeader("www-authenticate", 'Basic realm="tollgate"');
      return sendRefusal(response, 401, "Send this job's token.");
    }
    const { "x-api-key": _, ...passed } = headersToForward(request);
    const headers = { ...passed, authorization: `Bearer ${token}`, "x-broker-origin": BROKER_URL };
    // Cloudflare ends the broker 30 s after its client leaves, and a model's usage comes last.
    const isModelCall = path.startsWith("/broker/job/model/");
    forward(request, response, send(gatewayUrl + path, { method: request.method, headers }), isModelCall);
  });
}
