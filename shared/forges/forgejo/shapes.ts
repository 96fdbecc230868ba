import * as z from "zod";

const side = z.object({ ref: z.string(), sha: z.string(), repo_id: z.int() });

export const sides = z.object({ head: side, base: side });

/** An AGit pull request, which any reader can open, claims the base repository but has no branch there. */
export function isFromFork({ head, base }: z.output<typeof sides>): boolean {
  return head.repo_id !== base.repo_id || head.ref.startsWith("refs/");
}
