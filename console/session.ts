import { createContext, useContext } from "hono/jsx/dom";
import { ApiClient, type ApiError } from "../shared/api/client.ts";
import { ROUTES, type Routes } from "../shared/api/routes.ts";
import { type Caller, mayCall } from "../shared/domain/tenancy/access.ts";
import type { Chats } from "./chats.ts";

const TOKEN_KEY = "tollgate-token";

export interface Session {
  api: ApiClient;
  caller: Caller;
  chats: Chats;
  /** Only decides what to show. The gateway decides what is allowed. */
  may(route: keyof Routes): boolean;
}

export const SessionContext = createContext<Session | null>(null);

export function useSession(): Session {
  const session = useContext(SessionContext);
  if (!session) throw new Error("This page needs a session.");
  return session;
}

/** A link's token leaves the address at once, so that it is not copied or bookmarked with it. */
export function takeTokenFromLink(): boolean {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return false;
  sessionStorage.setItem(TOKEN_KEY, token);
  history.replaceState(null, "", location.pathname);
  return true;
}

export const keptToken = () => sessionStorage.getItem(TOKEN_KEY);
export const forgetToken = () => sessionStorage.removeItem(TOKEN_KEY);

/** `onRefused` is called whenever the gateway does not know the token, now or later. */
export async function openSession(token: string, onRefused: () => void): Promise<Session> {
  if (!/^[ -~]+$/.test(token)) throw new Error("That is not a token. Paste it again, with nothing around it.");
  class Client extends ApiClient {
    protected override explained(error: ApiError): Error {
      if (error.status === 401) onRefused();
      return error;
    }
  }
  const api = new Client(location.origin, token);
  const caller = await api.call("whoAmI");
  const may = (route: keyof Routes) => mayCall(caller, ROUTES[route].access, undefined);
  if (!may("listFleet")) throw new Error(`A token that is ${caller.scope} cannot view anything. Use another.`);
  sessionStorage.setItem(TOKEN_KEY, token);
  return { api, caller, may, chats: new Map() };
}
