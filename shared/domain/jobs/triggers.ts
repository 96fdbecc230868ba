import {
  type ForgeEvent,
  type LabelAddition,
  type RuleAction,
  topicName,
  topicOf,
  type WebhookEvent,
} from "../forge/event.ts";
import { isSameName } from "../forge/repositories.ts";
import { openFenceAfter } from "../util/markdown.ts";
import type { Matched, Recipe } from "./request.ts";

export interface Selector {
  any: string[];
  all: string[];
  none: string[];
}

export interface Rule {
  /** Its place in triggers.json. */
  index: number;
  forge: string;
  /** Null for all of the tenant's repositories on that forge. */
  repos: string[] | null;
  /** For a work item: the repository of its project to work in. */
  repository: string | null;
  on:
    | { type: "label"; labels: Selector }
    | { type: "check"; rounds: number }
    | { type: "comment"; phrase: string; flows: string[] }
    | { type: "pull"; labels: Selector; actions: RuleAction[] };
  recipe: Recipe;
  replicas: number | null;
}

/** `act` names what a person did in a repository, so that no second delivery of it starts a second job. */
export type Match = { act: string; rule: Rule } & (
  | { kind: "run"; recipe: Recipe; matched: Matched }
  | { kind: "cancel" }
);

const SOMEBODY = { id: "", login: "", isBot: false };
const SOME_HEAD = { headSha: "", headRef: "", baseRef: "", fromFork: false };

/** The first rule that could fire, once the forge has said what the delivery left out. */
export function likelyMatch(rules: Rule[], { actor, subject, act, words }: WebhookEvent): Match | null {
  const pull = subject.pull === "unread" ? SOME_HEAD : subject.pull;
  const event = { actor: actor ?? SOMEBODY, subject: { ...subject, pull }, act, words };
  const wanted = () => rules.flatMap(({ on }) => ("labels" in on ? wantedBy(on.labels) : []));
  const labels = act.type !== "labels" ? [] : (act.added ?? (subject.labels.length > 0 ? subject.labels : wanted()));
  return match(
    rules,
    event,
    labels.map((label) => ({ id: "", label, actor: event.actor })),
  );
}

/** The first rule that fires, in the order of the file. */
export function match(rules: Rule[], event: ForgeEvent, added: LabelAddition[]): Match | null {
  for (const rule of rules) {
    const found = matchRule(rule, event, added);
    if (found) return { ...found, act: `${topicName(topicOf(event.subject))} ${found.act}` };
  }
  return null;
}

export function coversRepository({ repos }: Rule, names: string[]): boolean {
  return repos?.some((repo) => names.some((name) => isSameName(name, repo))) ?? true;
}

export function phrasesOf(rules: Rule[]): string[] {
  return rules.flatMap(({ on }) => (on.type === "comment" ? [on.phrase] : []));
}

export function wantedBy({ any, all }: Selector): string[] {
  return [...any, ...all];
}

function matchRule(rule: Rule, event: ForgeEvent, added: LabelAddition[]): Match | null {
  const { on, index, recipe } = rule;
  const { act, subject, actor, words } = event;
  if (on.type === "check" || act.type === "check") {
    const matched = { index, type: "check_failed", action: words.action };
    return on.type === act.type ? { kind: "run", act: `check ${subject.pull?.headSha}`, rule, recipe, matched } : null;
  }
  if (act.type === "closed")
    return on.type === "pull" ? null : { kind: "cancel", act: `closed ${act.atMs} ${actor.id}`, rule };
  if (on.type === "comment") return matchPhrase(rule, on, event);
  // Gitea reports no labels at all when they are replaced wholesale. Then nobody knows what `none` would find.
  const isSetUnknown = act.type === "labels" && subject.labels.length === 0;
  const labels = isSetUnknown ? [...added.map(({ label }) => label), ...on.labels.none] : subject.labels;
  if (act.type === "comment" || (on.type === "pull") !== (subject.pull !== null) || !selects(on.labels, labels))
    return null;
  const wanted = wantedBy(on.labels);
  // A label that is merely present approves nothing: a stranger's template may have put it there.
  const approval = added.findLast((addition) => addition.actor.id === actor.id && wanted.includes(addition.label));
  if (on.type === "label") {
    if (act.type !== "labels" || !approval) return null;
    return {
      kind: "run",
      act: `label ${approval.id} ${JSON.stringify(wanted)}`,
      rule,
      recipe,
      matched: { index, type: "label", label: approval.label },
    };
  }

  const matched = { index, type: "pull_request", action: words.action };
  const onCommit: Match = {
    kind: "run",
    act: `sha ${subject.pull?.headSha} ${JSON.stringify(recipe.work)}`,
    rule,
    recipe,
    matched,
  };
  if (act.type === "labels") return approval && on.actions.includes("labelled") ? onCommit : null;
  // The author of a fork's pull request may have put the label there.
  if (wanted.length > 0 && subject.pull?.fromFork) return null;
  if (act.type === "pull") return on.actions.includes(act.action) ? onCommit : null;
  // A forge sends one of these around every reply to a line comment.
  const saysNothing = act.state === "commented" && act.body.trim() === "";
  return on.actions.includes(act.state) && !saysNothing ? { ...onCommit, act: writingOf(event, act) } : null;
}

function matchPhrase(
  rule: Rule,
  { phrase, flows }: Extract<Rule["on"], { type: "comment" }>,
  event: ForgeEvent,
): Match | null {
  const { act } = event;
  if (!("body" in act)) return null;
  const rest = afterPhrase(act.body, phrase);
  if (rest === null) return null;
  const found = { act: writingOf(event, act), rule };
  // Only the bare word, since "stop the crash on start-up" is a task.
  if (/^(cancel|stop)[.!]?$/i.test(rest)) return { ...found, kind: "cancel" };
  const [word = ""] = /^[\w-]+/.exec(rest) ?? [];
  const work = "flow" in rule.recipe.work && flows.includes(word) ? { flow: word } : rule.recipe.work;
  return {
    ...found,
    kind: "run",
    recipe: { ...rule.recipe, work },
    matched: { index: rule.index, type: "comment", phrase },
  };
}

function writingOf({ actor, subject }: ForgeEvent, act: Extract<ForgeEvent["act"], { body: string }>): string {
  return `${act.type} ${act.id ?? `${actor.id} ${subject.pull?.headSha}`}`;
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
