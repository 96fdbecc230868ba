// What the front matter of a flow's SKILL.md tells the gateway.

export interface FlowMarks {
  /** Another job may ask for it as a follow-up. */
  mayBeChained: boolean;
  isReadOnly?: boolean;
}

/** A mark that allows something must be exact. One that forbids is taken in any spelling that could mean it. */
export function marksOf(skill: string): FlowMarks {
  const [, frontMatter = ""] = /^\uFEFF?---\r?\n([\s\S]*?)\r?\n---/.exec(skill) ?? [];
  return {
    mayBeChained: /^ai-trigger:[ \t]*(["']?)allow\1[ \t]*\r?$/m.test(frontMatter),
    isReadOnly: /^(["']?)read-only\1[ \t]*:[ \t]*(["']?)(true|yes|on)\2[ \t]*(#.*)?\r?$/im.test(frontMatter),
  };
}
