/** How much of a part its readers may already have seen, from least to most. */
export const EVIDENCE = ["pending", "unsent", "uncertain", "delivered"] as const;
export type Evidence = (typeof EVIDENCE)[number];

/** An attempt speaks only for itself, so evidence never falls: a refused retry does not undo a doubtful send. */
export function join(known: Evidence, learned: Evidence): Evidence {
  return EVIDENCE.indexOf(learned) > EVIDENCE.indexOf(known) ? learned : known;
}

export function mayHaveBeenSeen(evidence: Evidence): boolean {
  return join(evidence, "uncertain") === evidence;
}
