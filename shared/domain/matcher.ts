import type { ForgeEvent, LabelAddition, PullAction } from "./forge-event.ts";
import { openFenceAfter } from "./markdown.ts";

export interface Selector {
  any: string[];
  all: string[];
  none: string[];
}

export interface Rule {
  forge: string;
  on:
    | { type: "label"; labels: Selector }
    | { type: "comment"; phrase: string }
    | { type: "pull"; labels: Selector; actions: (PullAction | "labelled")[] };
  flow: string;
  instructions: string | null;
}

/** `act` names what a person did, so that no second delivery of it starts a second job. */
export type Match = { act: string } & ({ kind: "run"; rule: Rule; flow: string } | { kind: "cancel" });

/** Whether any rule could fire. For a label that is not known until the forge says who added which. */
export function mayMatch(rules: Rule[], event: ForgeEvent): boolean {
  const wanted = rules.flatMap(({ on }) => ("labels" in on ? [...on.labels.any, ...on.labels.all] : []));
  const everyLabel = (event.subject.labels.length > 0 ? event.subject.labels : wanted).map((label) => ({
    id: "",
    label,
    actor: event.actor,
  }));
  return match(rules, event, everyLabel) !== null;
}

/** The first rule that fires, in the order of the file. */
export function match(rules: Rule[], event: ForgeEvent, added: LabelAddition[]): Match | null {
  for (const rule of rules) {
    const found = matchRule(rule, rules, event, added);
    if (found) return found;
  }
  return null;
}

export function isCancellation(rules: Rule[], event: ForgeEvent): boolean {
  return match(rules, event, [])?.kind === "cancel";
}

export function phrasesOf(rules: Rule[]): string[] {
  return rules.flatMap(({ on }) => (on.type === "comment" ? [on.phrase] : []));
}

function matchRule(
  rule: Rule,
  rules: Rule[],
  { act, subject, actor, repository }: ForgeEvent,
  added: LabelAddition[],
): Match | null {
  const { on } = rule;
  const named = (what: string) => `${repository.id} ${subject.number} ${what}`;
  const run = (what: string, flow = rule.flow): Match => ({ kind: "run", act: named(what), rule, flow });

  if (on.type === "comment") {
    const rest = act.type === "comment" ? afterPhrase(act.body, on.phrase) : null;
    if (act.type !== "comment" || rest === null) return null;
    // Only the bare word, since "stop the crash on start-up" is a task.
    if (/^(cancel|stop)[.!]?$/i.test(rest)) return { kind: "cancel", act: named(`comment ${act.id}`) };
    const [word] = /^[\w-]+/.exec(rest) ?? [];
    return run(`comment ${act.id}`, rules.find(({ flow }) => flow === word)?.flow);
  }
  // Gitea reports no labels at all when they are replaced wholesale. Then nobody knows what `none` would find.
  const isSetUnknown = act.type === "labels" && subject.labels.length === 0;
  const labels = isSetUnknown ? [...added.map(({ label }) => label), ...on.labels.none] : subject.labels;
  if ((on.type === "pull") !== (subject.pull !== null) || !selects(on.labels, labels)) return null;
  const wanted = [...on.labels.any, ...on.labels.all];
  if (act.type === "pull") {
    // The author of a fork's pull request may have put the label there.
    if (wanted.length > 0 && subject.pull?.fromFork) return null;
    return on.type === "pull" && on.actions.includes(act.action)
      ? run(`sha ${subject.pull?.headSha} ${rule.flow}`)
      : null;
  }
  if (act.type !== "labels" || (on.type === "pull" && !on.actions.includes("labelled"))) return null;
  // A label that is merely present approves nothing: a stranger's template may have put it there.
  const approvals = added.filter((addition) => addition.actor.id === actor.id && wanted.includes(addition.label));
  const approval = approvals.at(-1);
  if (!approval) return null;
  return run(subject.pull ? `sha ${subject.pull.headSha} ${rule.flow}` : `label ${approval.id}`);
}

function selects({ any, all, none }: Selector, labels: string[]): boolean {
  const has = (label: string) => labels.includes(label);
  return (any.length === 0 || any.some(has)) && all.every(has) && !none.some(has);
}

/** The rest of the line on which the phrase stands as a whole word, outside quotes and code. */
function afterPhrase(comment: string, phrase: string): string | null {
  const continuesWord = /[\p{L}\p{N}_@/-]/u;
  let fence = "";
  for (const line of comment.replace(/<!--[\s\S]*?(?:-->|$)/g, "").split(/\r?\n/)) {
    const before = fence;
    fence = openFenceAfter(line.trimStart(), fence);
    if (before || fence || /^(\s*>| {4}|\t)/.test(line)) continue;
    const prose = line.replace(/(?<!`)`+[^`]+`+/g, "`");
    for (let at = prose.indexOf(phrase); at !== -1; at = prose.indexOf(phrase, at + 1)) {
      const end = at + phrase.length;
      if (!continuesWord.test(prose.charAt(at - 1)) && !continuesWord.test(prose.charAt(end)))
        return prose.slice(end).replace(/^[,:]/, "").trim();
    }
  }
  return null;
}
