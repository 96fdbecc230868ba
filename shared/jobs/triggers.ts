import * as z from "zod";
import type { Rule } from "../domain/matcher.ts";

export const flowName = z
  .string()
  .regex(/^[a-z0-9](?:[a-z0-9_-]{0,62}[a-z0-9])?$/, "Use a skill's name: lower-case letters, digits, _ and -.");

const word = z.string().regex(/\S/, "It must not be blank.");
const labels = z.array(word).default([]);
const selector = { any: labels, all: labels, none: labels };
const ACTIONS = { opened: "opened", reopened: "reopened", synchronized: "pushed", label_updated: "labelled" } as const;
const NEEDS_A_LABEL = { path: ["any"], error: "Name at least one label under any or all." };

const trigger = z.strictObject({
  on: z.discriminatedUnion("type", [
    z
      .strictObject({ type: z.literal("label"), ...selector })
      .refine(({ any, all }) => any.length + all.length > 0, NEEDS_A_LABEL),
    z.strictObject({ type: z.literal("comment"), phrase: word.trim() }),
    z
      .strictObject({
        type: z.literal("pull_request"),
        action: z.array(z.enum(Object.keys(ACTIONS) as [keyof typeof ACTIONS])).min(1),
        ...selector,
      })
      .refine(
        ({ action, any, all }) => !action.includes("label_updated") || any.length + all.length > 0,
        NEEDS_A_LABEL,
      ),
  ]),
  run: z.strictObject({ kind: z.string(), flow: flowName, instructions: word.max(2000).optional() }),
});

/** The rules are read one by one, so that one which Tollgate cannot follow does not refuse the file. */
export const triggersFile = z.looseObject({
  version: z.int().min(1).max(2).optional(),
  triggers: z.array(
    z.looseObject({ on: z.looseObject({ type: z.string() }), run: z.looseObject({ kind: z.string() }) }),
  ),
});

export type ReadTrigger = { rule: Rule } | { disabled: string } | { issues: z.core.$ZodIssue[] };

/** A key that we do not know may narrow its rule, so ignoring it could spend more than the file allows. */
export function readTrigger(written: z.output<typeof triggersFile>["triggers"][number], forges: string[]): ReadTrigger {
  if (!["label", "comment", "pull_request"].includes(written.on.type))
    return { disabled: `Tollgate has no trigger of the type "${written.on.type}"` };
  if (!forges.includes(written.run.kind))
    return { disabled: `the tenant has no room on a "${written.run.kind}" channel` };
  const { data, error } = trigger.safeParse(written);
  const unknown = error?.issues.flatMap((issue) =>
    issue.code === "unrecognized_keys" ? issue.keys.map((key) => [...issue.path, key].join(".")) : [],
  );
  if (unknown?.length) return { disabled: `Tollgate does not know ${unknown.join(", ")}` };
  if (!data) return { issues: error.issues };

  const { on, run } = data;
  const selected = "any" in on ? { any: on.any, all: on.all, none: on.none } : { any: [], all: [], none: [] };
  const when: Rule["on"] =
    on.type === "comment"
      ? on
      : on.type === "label"
        ? { type: "label", labels: selected }
        : { type: "pull", labels: selected, actions: on.action.map((action) => ACTIONS[action]) };
  return { rule: { forge: run.kind, on: when, flow: run.flow, instructions: run.instructions ?? null } };
}
