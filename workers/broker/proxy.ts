// What the broker's proxies share.

/** Parsed, 8 MiB of tiny values would need more memory than the isolate has, and tenants share that. */
const MAX_VALUES = 500_000;

export type WaitUntil = (work: Promise<unknown>) => void;

/** The only way that a container's header reaches another service. */
export function pickHeaders({ headers }: Request, names: string[]): Record<string, string> {
  return Object.fromEntries([...headers].filter(([name]) => names.includes(name)));
}

/** Frees the connection of a reply that will not be read. */
export async function discard(response: Response | null): Promise<void> {
  await response?.body?.cancel().catch(() => {});
}

/** An upper bound, since it counts inside strings too. */
export function hasTooManyValues(json: string): boolean {
  if (json.length <= MAX_VALUES) return false;
  const opensValue = /[[{,]/g;
  let values = 0;
  while (values <= MAX_VALUES && opensValue.test(json)) values++;
  return values > MAX_VALUES;
}

/** Where the container finds the broker. It is written into replies, and never fetched. */
export function brokerOrigin({ headers, url }: Request): string {
  return (URL.parse(headers.get("x-broker-origin") ?? "") ?? new URL(url)).origin;
}
