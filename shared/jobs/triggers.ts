import * as z from "zod";
import { count, effort, flowName, model } from "../config/fields.ts";
import { cronPattern, timeZone } from "../config/schedules.ts";
import { type Dialect, REVIEW_STATES, type RuleAction } from "../domain/forge/event.ts";
import type { Recipe } from "../domain/jobs/request.ts";
import { type Rule, wantedBy } from "../domain/jobs/triggers.ts";
import { imageNameFault } from "./runner.ts";
import { agentName } from "./settings.ts";

const word = z.string().regex(/\S/, "It must not be blank.");
const trimmed = z.string().regex(/^\S(.*\S)?$/, "It must not be blank, or start or end with a space.");
const labels = z.array(word).optional();
const selector = {
  any: labels.describe("Labels of which at least one must be there."),
  all: labels.describe("Labels that must all be there."),
  none: labels.describe("Labels that must not be there."),
};
const repos = z
  .array(z.string().regex(/^[^:]+\/[^:]+$/, 'Write "owner/name" or "owner/*", with no channel.'))
  .min(1)
  .optional()
  .describe("Only these of the tenant's repositories, each as `owner/name` or `owner/*`.");
const DEFAULT_ROUNDS = 2;
const NEEDS_A_LABEL = "Name at least one label under any or all.";
/** Words of later releases of the format, for acts that Tollgate does not hear. */
const UNHEARD_ACTIONS = ["close", "closed"];

/** What a rule may say of its agent and model, in place of what `[jobs]` says. */
const modelChoice = z.object({
  agent: agentName.optional().describe("The coding agent, in place of the one under `[jobs]`."),
  provider: word
    .optional()
    .describe("A runtime's name, or a kind that only one runtime has, in place of `jobs.runtime`."),
  model: model.optional().describe("The model, in place of `jobs.model`."),
  maxTurns: count.max(1000).optional().describe("The most model calls, in place of `jobs.max_turns`."),
  effort: effort.optional().describe("How much the model reasons, in place of `jobs.effort`."),
});
export type ModelChoice = z.output<typeof modelChoice>;

const sharedRun = {
  kind: z.string().describe("The forge: `github`, `gitlab`, `forgejo` or `azure`."),
  flow: flowName.optional().describe("The skill to follow. Give this or `command`. See docs/guides/flows.md."),
  command: trimmed
    .regex(/^[^/\p{Cc}]\P{Cc}*$/u, "Write it on one line, without the leading /.")
    .optional()
    .describe("An extension's command, as `name args` with no slash. It takes no `task`, `instructions` or `resume`."),
  task: word.optional().describe("For a cron rule: what the flow should do."),
  instructions: word.max(2000).optional().describe("For a forge's rule: more for the agent to know."),
  image: z
    .string()
    .refine((name) => imageNameFault(name) === null, { error: ({ input }) => imageNameFault(String(input)) })
    .optional()
    .describe("The container's image. See docs/guides/runners.md."),
  skillsDir: trimmed.optional().describe("A folder of `NAME/SKILL.md`, on the machine that runs `tollgate apply`."),
  packages: z.boolean().optional().describe("Whether the tenant's pi packages are loaded. Default: `true`."),
  resume: z
    .boolean()
    .optional()
    .describe("For a forge's rule: whether to carry on the conversation of the branch's last job. Default: `false`."),
  replicas: z
    .int()
    .min(2)
    .max(3)
    .optional()
    .describe(
      "For a forge's rule: how many jobs run side by side, each on its own branch and at its own cost. Not with `resume`.",
    ),
  repository: z
    .string()
    .regex(/^[^/]*[^/\s][^/]*$/, "Give the repository's name alone, without its project.")
    .optional()
    .describe("For Azure's `label` and `comment` rules: the repository to use for a work item."),
  ...modelChoice.shape,
};

const forgeTrigger = z.strictObject({
  on: z
    .discriminatedUnion("type", [
      z.strictObject({
        type: z.literal("label").describe("Somebody adds one of the labels under `any` or `all` to an issue."),
        repos,
        ...selector,
      }),
      z.strictObject({
        type: z.literal("comment").describe("A new comment or review has the phrase."),
        repos,
        phrase: word.trim().describe('Such as `"@pi"`. It must be a whole word, outside quotes and code.'),
      }),
      z.strictObject({
        type: z.literal("check_failed").describe("A check fails on a pull request that a job opened."),
        repos,
        rounds: count
          .max(5)
          .optional()
          .describe(`The most such jobs for one pull request. Default: ${DEFAULT_ROUNDS}.`),
      }),
      z.strictObject({
        type: z.literal("pull_request").describe("Something happens to a pull request."),
        repos,
        action: z.array(z.string()).min(1).describe("What happens, in the forge's own words, which its guide lists."),
        reviewState: z
          .array(z.enum(REVIEW_STATES))
          .min(1)
          .optional()
          .describe("Only reviews with one of these verdicts."),
        ...selector,
      }),
    ])
    .describe("When the rule starts a job."),
  run: z.strictObject(sharedRun).describe("What the job does."),
});

const cronTrigger = z.strictObject({
  on: z
    .strictObject({
      type: z.literal("cron").describe("A time comes."),
      id: z
        .string()
        .regex(/^[\w.-]{1,176}$/, "Use letters, digits, dots, _ and -.")
        .describe("A name for the schedule."),
      pattern: cronPattern.describe("A cron pattern of five fields, or six with seconds first."),
      tz: timeZone.optional().describe("The zone of `pattern`. Default: `jobs.time_zone`."),
    })
    .describe("When the rule starts a job."),
  run: z
    .strictObject({
      ...sharedRun,
      kind: z.literal("local", 'A cron rule has the kind "local".').describe("A cron rule is always `local`."),
      folder: trimmed.describe("A folder that `jobs.folders` maps to a repository."),
      github: z.boolean().optional().describe("Accepted for pi-dispatch's files, and changes nothing."),
    })
    .describe("What the job does."),
});

/** The rules are read one by one, so that one which Tollgate cannot follow does not refuse the file. */
export const triggersFile = z.looseObject({
  version: z.int().min(1).max(2).optional().describe("The version of pi-dispatch's format."),
  triggers: z.array(
    z.looseObject({ on: z.looseObject({ type: z.string() }), run: z.looseObject({ kind: z.string() }) }),
  ),
});
/** A file whose every rule Tollgate can follow. */
export const followedTriggersFile = triggersFile.extend({
  triggers: z
    .array(z.union([forgeTrigger, cronTrigger]))
    .describe("The rules. The first that matches is used. See docs/guides/triggers.md."),
});
export type WrittenTrigger = z.output<typeof triggersFile>["triggers"][number];

type Run = z.output<typeof forgeTrigger>["run"];
export type CronTrigger = z.output<typeof cronTrigger> & { recipe: Recipe };
export interface RuleFault {
  path: PropertyKey[];
  message: string;
}
type Unusable = { disabled: string } | { faults: RuleFault[] };
export type ReadTrigger = { rule: Rule; choice: ModelChoice } | { cron: CronTrigger } | Unusable;

/** `flows` are those that a comment may name after the phrase. */
export function readTrigger(written: WrittenTrigger, index: number, dialects: Dialect[], flows: string[]): ReadTrigger {
  const { type } = written.on;
  if (type === "cron") return readCron(written);
  if (!["label", "comment", "pull_request", "check_failed"].includes(type))
    return { disabled: `Tollgate has no trigger of the type "${type}"` };
  const dialect = dialects.find(({ name }) => name === written.run.kind);
  if (!dialect) return { faults: [fault("run.kind", `Use ${listed(dialects.map(({ name }) => name))}.`)] };
  const read = parse(forgeTrigger, written);
  if (!("on" in read)) return read;
  const unheard = "action" in read.on && read.on.action.find((action) => UNHEARD_ACTIONS.includes(action));
  if (unheard) return { disabled: `Tollgate has no action "${unheard}"` };

  const { on, run } = read;
  const when = whenOf(on, dialect, flows);
  const faults = [...runFaults(run), ...forgeFaults(read, when, dialect)];
  if (faults.length > 0) return { faults };
  const { repository = null, replicas = null } = run;
  const recipe = recipeOf(run, null);
  return {
    rule: { index, forge: run.kind, repos: on.repos ?? null, repository, on: when, recipe, replicas },
    choice: modelChoice.parse(run),
  };
}

function readCron(written: WrittenTrigger): ReadTrigger {
  const read = parse(cronTrigger, written);
  if (!("on" in read)) return read;
  const { on, run } = read;
  const misplaced = (["instructions", "resume", "replicas", "repository"] as const).filter((key) => run[key]);
  const faults = [
    ...runFaults(run),
    ...misplaced.map((key) => fault(`run.${key}`, "Remove it: it is only for a forge's rules.")),
    ...(run.flow && !run.task ? [fault("run.task", "Say what the flow should do.")] : []),
  ];
  return faults.length > 0 ? { faults } : { cron: { on, run, recipe: recipeOf(run, on.id) } };
}

/** A key that we do not know may narrow its rule, so ignoring it could spend more than the file allows. */
function parse<Trigger>(schema: z.ZodType<Trigger>, written: WrittenTrigger): Trigger | Unusable {
  const { data, error } = schema.safeParse(written);
  const unknown = error?.issues.flatMap((issue) =>
    issue.code === "unrecognized_keys" ? issue.keys.map((key) => [...issue.path, key].join(".")) : [],
  );
  if (unknown?.length) return { disabled: `Tollgate does not know ${unknown.join(", ")}` };
  return error ? { faults: error.issues } : data;
}

function whenOf(on: z.output<typeof forgeTrigger>["on"], dialect: Dialect, flows: string[]): Rule["on"] {
  if (on.type === "comment") return { type: "comment", phrase: on.phrase, flows };
  if (on.type === "check_failed") return { type: "check", rounds: on.rounds ?? DEFAULT_ROUNDS };
  const labels = { any: on.any ?? [], all: on.all ?? [], none: on.none ?? [] };
  if (on.type === "label") return { type: "label", labels };
  const actions = on.action.flatMap((action) => {
    const meanings = meaningsOf(action, dialect);
    // GitLab has one word for both, and with labels it means that one was added.
    if (meanings.length > 1 && meanings.includes("labelled"))
      return meanings.filter((meaning) => (meaning === "labelled") === wantedBy(labels).length > 0);
    return meanings.filter(
      (meaning) => !isReview(meaning) || (on.reviewState?.some((state) => state === meaning) ?? true),
    );
  });
  return { type: "pull", labels, actions };
}

function runFaults({ flow, command, task, instructions, resume, replicas }: Run): RuleFault[] {
  return [
    !flow === !command && fault("run.flow", "Give exactly one of flow and command."),
    command &&
      (task || instructions || resume) &&
      fault("run.command", "A command takes no task, instructions or resume."),
    replicas && resume && fault("run.replicas", "Replicas are independent, so they cannot resume one transcript."),
  ].filter(isFault);
}

function forgeFaults({ on, run }: z.output<typeof forgeTrigger>, when: Rule["on"], dialect: Dialect): RuleFault[] {
  const needsRepository = dialect.hasWorkItems && when.type !== "pull" && when.type !== "check";
  const pull = on.type === "pull_request" ? on : null;
  const needsLabel = when.type === "label" || (when.type === "pull" && when.actions.includes("labelled"));
  return [
    run.task && fault("run.task", "It is for cron rules. Use instructions."),
    when.type === "check" && run.replicas && fault("run.replicas", "Remove it: one job at a time fixes a check."),
    needsRepository && !run.repository && fault("run.repository", "Name the repository: a work item has none."),
    !needsRepository &&
      run.repository &&
      fault("run.repository", "It is only for work items. To limit a rule, use on.repos."),
    needsLabel && wantedBy(when.labels).length === 0 && fault("on.any", NEEDS_A_LABEL),
    pull?.action.some((action) => meaningsOf(action, dialect).length === 0) &&
      fault("on.action", `Use ${listed(Object.keys(dialect.actions))}.`),
    pull?.reviewState &&
      when.type === "pull" &&
      !when.actions.some(isReview) &&
      fault("on.reviewState", "It needs an action that stands for such a review."),
    pull &&
      dialect.hasWorkItems &&
      (pull.any || pull.all || pull.none) &&
      fault("on", "Remove any, all and none: this forge's pull requests have no labels."),
  ].filter(isFault);
}

function recipeOf(run: Run, cronRule: string | null): Recipe {
  const {
    flow,
    command = "",
    instructions,
    task,
    image = null,
    skillsDir = null,
    packages = true,
    resume = false,
  } = run;
  const work = flow ? { flow } : { command };
  return { work, instructions: instructions ?? task ?? null, image, skillsDir, packages, resume, cronRule };
}

function meaningsOf(action: string, { actions }: Dialect): RuleAction[] {
  return (Object.hasOwn(actions, action) && actions[action]) || [];
}

const isReview = (action: RuleAction) => REVIEW_STATES.some((state) => state === action);
const fault = (key: string, message: string): RuleFault => ({ path: [key], message });
const isFault = (found: unknown): found is RuleFault => typeof found === "object" && found !== null;
const listed = (words: string[]) => words.map((each) => `"${each}"`).join(" or ");
