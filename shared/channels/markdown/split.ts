export type Range = [start: number, end: number];

/**
 * Cuts `text` into ranges of at most `maxLength` UTF-16 units. No range starts or ends with whitespace, and only
 * whitespace lies outside them, so a blank text has none.
 */
export function splitRanges(text: string, maxLength: number): Range[] {
  if (!(maxLength >= 2)) throw new RangeError("maxLength must leave room for a surrogate pair");
  const ranges: Range[] = [];
  const nonSpace = /\S/g;
  const textEnd = text.trimEnd().length;
  for (let next = nonSpace.exec(text); next; next = nonSpace.exec(text)) {
    const start = next.index;
    const cut = textEnd - start <= maxLength ? textEnd : start + cutIn(text.slice(start, start + maxLength + 1));
    ranges.push([start, start + text.slice(start, cut).trimEnd().length]);
    nonSpace.lastIndex = cut;
  }
  return ranges;
}

/** `window` is one unit longer than a range, because a break just past the limit is still a place to cut. */
function cutIn(window: string): number {
  const limit = window.length - 1;
  const paragraph = window.lastIndexOf("\n\n");
  // An early paragraph break would waste most of a message.
  if (paragraph >= limit / 2) return paragraph;
  const line = window.lastIndexOf("\n");
  if (line > 0) return line;
  for (let at = limit; at > 0; at--) if (/\s/.test(window.charAt(at))) return at;
  return (window.codePointAt(limit - 1) ?? 0) > 0xffff ? limit - 1 : limit;
}
