import { ApiClient, type ApiError, type ApiRequest, replyFrom } from "../shared/api/client.ts";
import { url as safeUrl } from "../shared/config/fields.ts";
import { secretList } from "../shared/sealing.ts";
import { DEFAULT_PORT } from "./defaults.ts";
import { type Environment, environmentOf } from "./environment.ts";
import { ConfigError, UserError } from "./errors.ts";
import { transport } from "./transport.ts";

export function gatewayUrl(env: Environment): string {
  const checked = safeUrl.safeParse(env.TOLLGATE_URL || `http://127.0.0.1:${DEFAULT_PORT}`);
  if (!checked.success) throw new UserError(`TOLLGATE_URL is not valid. ${checked.error.issues[0]?.message}`);
  return checked.data.replace(/\/+$/, "");
}

export function callGateway<Reply>(url: string, request: ApiRequest): Promise<Reply> {
  return replyFrom<Reply>(transport, url, request).catch((error) => Promise.reject(forAUser(error)));
}

/** The same request may succeed later. */
export class Unreachable extends UserError {}

export class AdminClient extends ApiClient {
  protected override readonly transport = transport;

  static from(env: Environment): AdminClient {
    const [token] = secretList(env.TOLLGATE_ADMIN_TOKEN);
    if (!token) throw new UserError("Set TOLLGATE_ADMIN_TOKEN to the gateway's admin token.");
    return new AdminClient(gatewayUrl(env), token);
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
  const advised = message.endsWith("as a gateway does.") ? `${message} Check TOLLGATE_URL.` : message;
  return status >= 500 ? new Unreachable(advised) : new UserError(advised);
}
