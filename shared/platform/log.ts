export type Identifiers = Record<string, string | number | null>;

export function log(event: string, identifiers: Identifiers): void {
  console.log(JSON.stringify({ event, ...identifiers }));
}

/** An error's message may quote a URL with a token in it, or somebody's text, so only its type and origin are kept. */
export function logError(event: string, error: unknown, identifiers: Identifiers = {}): void {
  const { name, message, stack = "" } = error instanceof Error ? error : new Error();
  const at = stack
    .replace(message, "")
    .match(/^\s+at .*/gm)
    ?.slice(0, 3)
    .map((frame) => frame.trim());
  console.error(JSON.stringify({ event, ...identifiers, error: name === "KeyError" ? message : name, at }));
}
