// What is asked of a tenant's documents, and what comes back.

import type { RemovalLog } from "../records/removals.ts";
import type { Section } from "./passages.ts";

export const PASSAGES_A_QUESTION = 5;

/** How many documents a book holds. `revision` rises with every change, so late news cannot undo newer. */
export interface Holding {
  revision: number;
  documents: number;
}

export interface FoundPassage extends Section {
  /** Names this text for good: a new edition has new numbers. */
  number: number;
  document: string;
}

/** A passage that a thread holds. */
export type GivenPassage = [number: number, document: string];

export interface DocumentsQuery {
  question: string;
  /** What the question points at or follows on from. */
  background: string;
  given: GivenPassage[];
  /** The latest removal that the asker knows of. */
  removedUpTo?: number;
}

export interface Findings {
  /** Best first. */
  passages: FoundPassage[];
  /** How many documents were searched. */
  total: number;
  /** Documents that have a new edition since a passage of theirs was given. */
  changed: string[];
  /** Only if there has been a later one. */
  removals?: RemovalLog;
}

export type SearchResult =
  | { kind: "answered"; answer: { passages: ShownPassage[]; note?: string }; documents: string[] }
  | { kind: "refused"; cause: "bad-arguments"; detail: string };

export interface ShownPassage {
  source: string;
  text: string;
}

export function shownPassage(passage: Section & { document: string }): ShownPassage {
  return { source: sourceOf(passage), text: passage.text };
}

/** Ready to be cited. */
export function sourceOf({ document, page, heading }: Pick<FoundPassage, "document" | "page" | "heading">): string {
  return [document, page !== null && `page ${page}`, heading].filter(Boolean).join(", ");
}
