export type WaitUntil = (work: Promise<unknown>) => void;

/** The only way that a container's header reaches another service. */
export function pickHeaders({ headers }: Request, names: string[]): Record<string, string> {
  return Object.fromEntries([...headers].filter(([name]) => names.includes(name)));
}

/** Frees the connection of a reply that will not be read. */
export async function discard(response: Response | null): Promise<void> {
  await response?.body?.cancel().catch(() => {});
}
