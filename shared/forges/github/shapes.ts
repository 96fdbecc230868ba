import * as z from "zod";
import type { PullHead } from "../../domain/forge/event.ts";
import { id, timeMs } from "../shapes.ts";

/** A fork that has been deleted is null. */
const repo = z.object({ id, pushed_at: timeMs.nullable().catch(null) }).nullable();
const side = z.object({ ref: z.string(), sha: z.string(), repo });

export const sides = z.object({ head: side, base: side });

export function headOf({ head, base }: z.output<typeof sides>): PullHead {
  const fromFork = !head.repo || head.repo.id !== base.repo?.id;
  return { headSha: head.sha, headRef: head.ref, baseRef: base.ref, fromFork };
}
