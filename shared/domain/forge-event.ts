import { KIB } from "./limits.ts";
import { truncateToBytes } from "./text.ts";

const MAX_TEXT_BYTES = 128 * KIB;

export interface Actor {
  id: string;
  login: string;
  isBot: boolean;
}

/** An issue or a pull request, as the delivery showed it. */
export interface Subject {
  number: number;
  title: string;
  body: string;
  labels: string[];
  /** Null for an issue. */
  pull: { headSha: string; headRef: string; baseRef: string; fromFork: boolean } | null;
}

export type PullAction = "opened" | "reopened" | "pushed";

export type ForgeAct =
  /** Some label changed. Which were added, and by whom, has to be asked. */
  | { type: "labels"; atMs: number }
  | { type: "comment"; id: string; body: string }
  | { type: "pull"; action: PullAction };

/** One delivery, as every forge reports it. A job is given this text and this sha, whatever changes later. */
export interface ForgeEvent {
  repository: { id: string; name: string };
  actor: Actor;
  subject: Subject;
  act: ForgeAct;
}

/** `id` names this one addition for ever. */
export interface LabelAddition {
  id: string;
  label: string;
  actor: Actor;
}

/** A forge allows a megabyte of text, which no model call could afford to read. */
export function withBoundedText(event: ForgeEvent): ForgeEvent {
  const bounded = (text: string) => {
    const kept = truncateToBytes(text, MAX_TEXT_BYTES);
    return kept === text ? text : `${kept}\n[The rest of this text was cut.]`;
  };
  const { subject, act } = event;
  return {
    ...event,
    subject: { ...subject, body: bounded(subject.body) },
    act: act.type === "comment" ? { ...act, body: bounded(act.body) } : act,
  };
}
