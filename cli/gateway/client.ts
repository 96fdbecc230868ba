import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { ApiClient, type ApiError, type ApiRequest, replyFrom, type Transport } from "../../shared/api/client.ts";
import { inPlainWords } from "../../shared/api/plain-words.ts";
import type { Page } from "../../shared/api/route.ts";
import { ROUTES } from "../../shared/api/routes.ts";
import { baseUrl, type Operator, url as safeUrl, name as validName } from "../../shared/config/fields.ts";
import type { GatewayReader } from "../../shared/doctor/examine.ts";
import { Unreachable } from "../../shared/domain/util/errors.ts";
import { MINUTE_MS } from "../../shared/domain/util/limits.ts";
import { secretList } from "../../shared/platform/crypto.ts";
import { type Environment, environmentOf } from "../directory/environment.ts";
import { DEFAULT_PORT } from "../menu/defaults.ts";
import { ConfigError, UserError } from "../terminal/errors.ts";

/** As long as `fetch` waits. */
const SILENCE_MS = 5 * MINUTE_MS;

/** Loading `fetch` is a third of a short command, and a gateway on this machine needs none of what it adds. */
export const transport: Transport = async (url, init) => {
  if (!url.startsWith("http:")) return fetch(url, init);
  const { method, headers, body, signal } = init;
  const sent = request(url, { method, headers, signal, agent: false, timeout: SILENCE_MS });
  sent.on("timeout", () => sent.destroy()).on("error", () => {});
  const [response] = (await once(sent.end(body), "response")) as [IncomingMessage];
  return {
    status: response.statusCode ?? 0,
    text: async () => (await response.setEncoding("utf8").toArray()).join(""),
  };
};

export function gatewayUrl(env: Environment): string {
  const checked = safeUrl.safeParse(env.TOLLGATE_URL || `http://127.0.0.1:${DEFAULT_PORT}`);
  if (!checked.success) throw new UserError(`TOLLGATE_URL is not valid. ${checked.error.issues[0]?.message}`);
  return checked.data.replace(/\/+$/, "");
}

export function callGateway<Reply>(url: string, request: ApiRequest): Promise<Reply> {
  return replyFrom<Reply>(transport, url, request).catch((error) => Promise.reject(forAUser(error)));
}

export { Unreachable };

export class AdminClient extends ApiClient {
  protected override readonly transport = transport;

  static from(env: Environment): AdminClient {
    const [token] = secretList(env.TOLLGATE_ADMIN_TOKEN);
    if (!token)
      throw new UserError(
        "Set TOLLGATE_ADMIN_TOKEN to the gateway's admin token, or run this in the folder whose .env has it.",
      );
    return new AdminClient(gatewayUrl(env), token);
  }

  /** The operator whose customer this token's holder is. Null for the operator's own token. */
  async customerOf(): Promise<Partial<Operator> | null> {
    const { tenant, operator } = await this.call("whoAmI");
    return tenant === null ? null : (operator ?? {});
  }

  protected override explained(error: ApiError): Error {
    return forAUser(error);
  }
}

export function adminOf({ dir }: { dir: string }): AdminClient {
  return AdminClient.from(environmentOf(dir));
}

function forAUser({ status, message, faults }: ApiError): UserError {
  if (faults) return new ConfigError(faults);
  if (status === null) return new Unreachable(`${message} Start one with \`tollgate dev\`, or set TOLLGATE_URL.`);
  if (status === 400) return new UserError(inPlainWords(message));
  const advised = message.endsWith("as a gateway does.") ? `${message} Check TOLLGATE_URL.` : message;
  return status >= 500 ? new Unreachable(advised) : new UserError(advised);
}

/** The token stays in the closure, so whoever holds this can send nothing but a GET. */
export function readOnlyClient(env: Environment): GatewayReader {
  return Object.freeze<GatewayReader>({
    async read(route, query) {
      if (ROUTES[route].method !== "GET") throw new Error(`${route} is not a route that only reads.`);
      return AdminClient.from(env).call(route, query as never);
    },
  });
}

const LARGEST_PAGE = 1000;

/** The first `count` items of a list, asking for no more pages than they take. */
export async function firstItems<Item>(
  count: number,
  pagesOf: (limit: number) => AsyncIterable<Page<Item, unknown>>,
): Promise<Item[]> {
  const found: Item[] = [];
  for await (const { items } of pagesOf(Math.min(count, LARGEST_PAGE))) if (found.push(...items) >= count) break;
  return found.slice(0, count);
}

/** Where an outside service is to deliver a channel's events. */
export function publicHookUrl(channel: string, publicUrl = process.env.TOLLGATE_URL): string {
  const base = baseUrl.safeParse(publicUrl).data;
  if (!base?.startsWith("https:")) throw new UserError("Give the gateway's public https address with --public-url.");
  const [issue] = validName.safeParse(channel).error?.issues ?? [];
  if (issue) throw new UserError(`That is not a channel's name. ${issue.message}`);
  return `${base}/hooks/${channel}`;
}
