import { useLayoutEffect, useState } from "hono/jsx/dom";

export interface Address {
  path: string[];
  query: Record<string, string | undefined>;
}

export function linkTo(path: (string | number)[], query: Address["query"] = {}): string {
  const search = new URLSearchParams(Object.entries(query).filter((pair): pair is [string, string] => !!pair[1]));
  return `#/${path.map(encodeURIComponent).join("/")}${search.size > 0 ? `?${search}` : ""}`;
}

export const tenantLink = (tenant: string, ...rest: (string | number)[]) => linkTo(["tenants", tenant, ...rest]);

/** Unlike `location.replace` it tells the page at once, so that a change of state beside it causes no second load. */
export function replaceAddress(link: string): void {
  history.replaceState(null, "", link);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** The parts of a path are names and numbers, which need no decoding. */
function current(): Address {
  const [path = "", search] = location.hash.slice(1).split("?");
  return { path: path.split("/").filter(Boolean), query: Object.fromEntries(new URLSearchParams(search)) };
}

export function useAddress(): Address {
  const [address, setAddress] = useState(current);
  useLayoutEffect(() => {
    const follow = () => setAddress(current());
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return address;
}
