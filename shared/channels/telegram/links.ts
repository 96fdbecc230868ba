interface Span {
  type: string;
  offset: number;
  length: number;
  url?: string;
}

/** The text with each link's target after its label, for places where entities cannot go. */
export function spellOutLinks({ text, entities }: { text: string; entities: Span[] }): string {
  let spelled = "";
  let from = 0;
  for (const entity of entities) {
    if (entity.type !== "text_link" || !entity.url) continue;
    const end = entity.offset + entity.length;
    spelled += text.slice(from, end) + (text.slice(entity.offset, end) === entity.url ? "" : ` (${entity.url})`);
    from = end;
  }
  return spelled + text.slice(from);
}

/** One URL that Telegram dislikes fails the whole send, so only a plain public-looking host passes. */
export function webUrl(href: string): string | undefined {
  if (!/^https?:\/\//i.test(href) || !URL.canParse(href)) return undefined;
  const url = new URL(href);
  const hasDomain = /^(?:[a-z\d][\w-]{0,62}\.)+[a-z\d-]{1,63}$/.test(url.hostname);
  return hasDomain && url.port !== "0" && !url.username && !url.password ? url.href : undefined;
}
