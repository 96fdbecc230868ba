/** What pi would otherwise take from its own defaults, which a new release of it may change. */
export const SETTINGS = {
  // The pauses add up to seven minutes, which outlasts a restart of the gateway. The broker decides what is sent again.
  retry: { enabled: true, maxRetries: 44, baseDelayMs: 2500, maxAgentDelayMs: 10_000, provider: { maxRetries: 0 } },
  // Both would make paid calls of their own.
  compaction: { enabled: false },
  cacheWarming: "off",
} as const;
