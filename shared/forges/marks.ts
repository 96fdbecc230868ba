import type { Posted } from "./forge.ts";

const markOf = (tag: string) => `<!-- tollgate ${tag} -->`;

/** No forge takes an idempotency key, so a post carries a hidden mark that it can be found by. */
export function marked(body: string, tag: string): string {
  return `${body}\n\n${markOf(tag)}`;
}

/** Anybody can copy a mark, so only our own posts count. */
export function isOurs({ authorId, body }: Posted, ourId: string, tag: string): boolean {
  return authorId === ourId && body.includes(markOf(tag));
}

export function withoutMarks(body: string): string {
  return body.replace(/<!-- tollgate [^>]*-->/g, "").trim();
}
