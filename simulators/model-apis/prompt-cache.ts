import { hash } from "node:crypto";
import type { Accepted } from "./dialect.ts";

/** How many blocks before a breakpoint are searched for an earlier entry. */
const LOOK_BACK_BLOCKS = 20;

export interface PromptBlock {
  /** Everything about the block that must match, which leaves out `cache_control`. */
  identity: string;
  tokens: number;
  /** Present on a breakpoint. */
  lifetimeMs: number | undefined;
}

/** Anthropic's prompt cache: an entry is an exact prefix of blocks that ended at a breakpoint. */
export class PromptCache {
  readonly #entries = new Map<string, { lifetimeMs: number; usedAtMs: number }>();

  use(scope: string, blocks: PromptBlock[], minimumTokens: number): Accepted["promptUsage"] {
    const usedAtMs = Date.now();
    let [digest, total] = [scope, 0];
    const prefixes = blocks.map(({ identity, tokens, lifetimeMs }) => {
      digest = hash("sha256", digest + identity);
      total += tokens;
      return { digest, tokens: total, lifetimeMs, entry: this.#entries.get(digest) };
    });

    let [read, cached] = [0, 0];
    for (const [index, { digest, tokens, lifetimeMs }] of prefixes.entries()) {
      if (lifetimeMs === undefined || tokens < minimumTokens) continue;
      const hit = prefixes
        .slice(Math.max(0, index - LOOK_BACK_BLOCKS), index + 1)
        .findLast(({ entry }) => entry && usedAtMs < entry.usedAtMs + entry.lifetimeMs);
      if (hit?.entry) hit.entry.usedAtMs = usedAtMs;
      read = Math.max(read, hit?.tokens ?? 0);
      cached = tokens;
      this.#entries.set(digest, { lifetimeMs, usedAtMs });
    }
    return { inputTokens: total - cached, cacheReadTokens: read, cacheWriteTokens: cached - read };
  }
}
