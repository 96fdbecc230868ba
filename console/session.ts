import { createContext, useContext } from "hono/jsx/dom";
import { ApiClient, ApiError } from "../shared/api/client.ts";
import { inPlainWords } from "../shared/api/plain-words.ts";
import { ROUTES, type Routes } from "../shared/api/routes.ts";
import type { Operator } from "../shared/config/fields.ts";
import { type Caller, mayCall, seesCosts } from "../shared/domain/tenancy/access.ts";
import type { Chats } from "./chats.ts";

const TOKEN_KEY = "tollgate-token";
const OTHER_TABS_MS = 150;

export interface Session {
  api: ApiClient;
  caller: Caller;
  /** Null for the operator's own tokens. */
  customerOf: Partial<Operator> | null;
  /** What each `usd` is. A customer whose tenant has prices is shown those in place of costs. */
  usdName: "Cost" | "Price";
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

/** Null unless this is a sign-in link, or the fragment of one. */
export const tokenInLink = (link: string) => new URLSearchParams(link.split("#")[1]).get("token");

/** A link's token leaves the address at once, so that it is not copied or bookmarked with it. */
export function takeTokenFromLink(): boolean {
  const token = tokenInLink(location.hash);
  if (token === null) return false;
  sessionStorage.setItem(TOKEN_KEY, token);
  history.replaceState(null, "", location.pathname);
  return true;
}

const keptToken = () => sessionStorage.getItem(TOKEN_KEY);

/** Tabs of one origin pass the token between them, so that it is never written to disk. */
const tabs = new BroadcastChannel(TOKEN_KEY);
type TabMessage = { is: "wanted" } | { is: "offered" | "forgotten"; token: string };
const tell = (message: TabMessage) => tabs.postMessage(message);
const listen = (hear: (message: TabMessage) => void) => tabs.addEventListener("message", ({ data }) => hear(data));

export function answerOtherTabs(onSignedOut: () => void): void {
  listen((message) => {
    const token = keptToken();
    if (token && message.is === "wanted") tell({ is: "offered", token });
    if (message.is === "forgotten" && message.token === token) onSignedOut();
  });
}

/** This tab's, or else that of another that is open. */
export async function findToken(): Promise<string | null> {
  return (
    keptToken() ??
    new Promise((resolve) => {
      listen((message) => message.is === "offered" && resolve(message.token));
      tell({ is: "wanted" });
      setTimeout(resolve, OTHER_TABS_MS, null);
    })
  );
}

export function forgetToken(): void {
  const token = keptToken();
  sessionStorage.removeItem(TOKEN_KEY);
  if (token) tell({ is: "forgotten", token });
}

/** `onRefused` is called whenever the gateway does not know the token, now or later. */
export async function openSession(token: string, onRefused: () => void): Promise<Session> {
  if (!/^[ -~]+$/.test(token)) throw new Error("That is not a token. Paste it again, with nothing around it.");
  class Client extends ApiClient {
    protected override explained(error: ApiError): Error {
      if (error.status === 401) onRefused();
      return error.status === 400 ? new ApiError(400, inPlainWords(error.message)) : error;
    }
  }
  const api = new Client(location.origin, token);
  const { operator, ...caller } = await api.call("whoAmI");
  const may = (route: keyof Routes) => mayCall(caller, ROUTES[route].access, undefined);
  if (!may("listFleet")) throw new Error(`A token that is ${caller.scope} cannot view anything. Use another.`);
  sessionStorage.setItem(TOKEN_KEY, token);
  const customerOf = caller.tenant === null ? null : (operator ?? {});
  return {
    api,
    caller,
    customerOf,
    usdName: (await seesPrices(api, caller)) ? "Price" : "Cost",
    may,
    chats: new Map(),
  };
}

async function seesPrices(api: ApiClient, caller: Caller): Promise<boolean> {
  if (seesCosts(caller)) return false;
  if (caller.tenant === null) return true;
  // A tenant that gives no status has no figures to name, and its page says why.
  const status = await api.call("getTenant", { tenant: caller.tenant }).catch(() => null);
  return status?.billing !== null;
}
