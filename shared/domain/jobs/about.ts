// What a job's entry is about: its repository, issue, pull request, asker and flow. Entries are found and totalled by these.

import type { Actor, Subject } from "../forge/event.ts";
import { isSameName } from "../forge/repositories.ts";
import { eventOf, type JobRequest } from "./request.ts";

/** Each is null until it is known, and where there is none. */
export interface About {
  repository: string | null;
  issue: number | null;
  pull_request: number | null;
  /** A login on the forge, or CHANNEL:ID for a job from a chat. */
  asker: string | null;
  flow: string | null;
}
export type Facet = keyof About;

export const ABOUT_NOTHING: About = { repository: null, issue: null, pull_request: null, asker: null, flow: null };

/** A pull request from an issue's branch is that issue's work too. */
export function aboutTopic({ number, pull }: Subject<Subject["pull"] | "unread">, actor: Actor | null): Partial<About> {
  const asker = actor?.login ?? null;
  if (!pull) return { issue: number, asker };
  const issue = pull === "unread" || pull.fromFork ? null : /^pi\/issue-(\d+)(-r\d)*$/.exec(pull.headRef)?.[1];
  return { issue: issue ? Number(issue) : null, pull_request: number, asker };
}

export function aboutRequest(request: JobRequest): Partial<About> {
  const event = eventOf(request);
  const { work } = request.recipe;
  // A command's arguments are text, which the journal does not keep.
  const flow = "flow" in work ? work.flow : `/${work.command.split(/\s/, 1)[0]}`;
  return { ...(event && aboutTopic(event.subject, event.actor)), flow };
}

export function isAbout(about: About, wanted: Partial<About>): boolean {
  return Object.entries(wanted).every(([facet, value]) => {
    const own = about[facet as Facet];
    return value === undefined || (own !== null && isSameName(String(own), String(value)));
  });
}

/** The name of the total that it counts in. Every repository has numbers of its own. */
export function totalName(about: About, by: Facet): string | null {
  const value = about[by];
  return typeof value === "number" ? `${about.repository ?? ""}#${value}` : value;
}
