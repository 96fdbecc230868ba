// An App's installation tokens, kept in the isolate's memory and nowhere else.
// GitHub may refuse a token for its first seconds, and may end one early, so neither refusal is taken for a verdict.

import * as z from "zod";
import { MINUTE_MS, SECOND_MS } from "../../domain/util/limits.ts";
import { sleep } from "../../platform/timing.ts";
import { forgeResultOf } from "../api.ts";
import type { ForgeResult } from "../forge.ts";
import { ok } from "../results.ts";
import type { Bearer } from "./api.ts";

/** How long a new token may take to reach all of GitHub's servers. */
const SPREAD_MS = 6 * SECOND_MS;
const PAUSE_MS = SECOND_MS;
/** Well within a token's hour, so that a change to the installation is soon noticed even if nothing is refused. */
const KEPT_MS = 10 * MINUTE_MS;

export interface Token {
  secret: string;
  mintedAtMs: number;
  /** Once GitHub has taken it, a 404 means what it says. */
  hasWorked: boolean;
}

/** Where a token is kept, and how another is made. */
export interface TokenSource {
  /** Names the server, the App's key and the repository. */
  scope: string;
  purpose: string;
  /** Whether its calls are about what must exist, so that a 404 casts doubt on the token. */
  expectsToFind: boolean;
  mint(): Promise<ForgeResult<Token>>;
}

const kept = new Map<string, Token & { scope: string }>();

export const isNew = ({ mintedAtMs }: Token) => Date.now() < mintedAtMs + SPREAD_MS;

export async function tokenOf({ scope, purpose, mint }: TokenSource): Promise<ForgeResult<Token>> {
  const isFresh = ({ mintedAtMs }: Token) => Date.now() < mintedAtMs + KEPT_MS;
  const key = `${scope} ${purpose}`;
  const held = kept.get(key);
  if (held && isFresh(held)) return ok(held);
  const made = await mint();
  if (made.kind !== "ok") return made;
  for (const [other, token] of kept) if (!isFresh(token)) kept.delete(other);
  const token = { ...made.value, scope };
  kept.set(key, token);
  return ok(token);
}

/** Uses the kept token. If an old one is refused, all of its repository's are dropped and a new one has the last word. */
export function keptBearer(source: TokenSource, signal: AbortSignal): Bearer {
  return async (use) => {
    const held = await tokenOf(source);
    if (held.kind !== "ok") return held;
    const wasNew = isNew(held.value);
    const first = await patientBearer(held.value, signal)(use);
    const refusal = refusalIn(first);
    if (wasNew || !(refusal === "credential" || (refusal === "not-found" && source.expectsToFind))) return first;

    for (const [key, { scope }] of kept) if (scope === source.scope) kept.delete(key);
    const renewed = await tokenOf(source);
    return renewed.kind === "ok" ? patientBearer(renewed.value, signal)(use) : renewed;
  };
}

/** Repeats a refused request while the token is new. Minting another would only start the wait again. */
export function patientBearer(token: Token, signal: AbortSignal): Bearer {
  return async (use) => {
    for (;;) {
      const wasNew = isNew(token);
      const reply = await use(token.secret);
      if (reply && reply.status < 300) token.hasWorked = true;
      const refusal = refusalIn(ok(reply));
      if (!wasNew || !(refusal === "credential" || (refusal === "not-found" && !token.hasWorked))) return ok(reply);
      await sleep(PAUSE_MS, signal);
      if (signal.aborted) return { kind: "deferred" };
    }
  };
}

function refusalIn(sent: Awaited<ReturnType<Bearer>>) {
  const result = sent.kind === "ok" ? forgeResultOf(sent.value, z.unknown()) : null;
  return result?.kind === "refused" ? result.cause : null;
}
