import { stripVTControlCharacters } from "node:util";

const MASK = "***";
/** Of a secret of several lines, a shorter one is only punctuation. */
const SHORTEST_LINE = 4;
const LONGEST_LINE = 64 * 1024;

/** Hides each secret as it is, line by line, and as base64, in a URL and in JSON. Any other spelling passes. */
export async function* masked(output: AsyncIterable<string>, secrets: string[]): AsyncGenerator<string> {
  const spellings = secrets
    .flatMap((secret) => [
      ...secret.split(/[\r\n]/).map((line) => line.trim()),
      // The last characters depend on what follows the secret, such as `echo`'s line break.
      Buffer.from(secret).toString("base64").replace(/.=+$/, ""),
      encodeURIComponent(secret.toWellFormed()),
      JSON.stringify(secret).slice(1, -1),
    ])
    .filter((spelling) => spelling.length >= SHORTEST_LINE)
    .sort((one, other) => other.length - one.length);
  // Colours go first: one in the middle of a secret would hide it from here, and not from a reader.
  const mask = (line: string) =>
    line.length > LONGEST_LINE
      ? "[a very long line was left out]"
      : spellings.reduce((text, spelling) => text.replaceAll(spelling, MASK), stripVTControlCharacters(line));

  let unfinished = "";
  for await (const chunk of output) {
    const lines = (unfinished + chunk).split("\n");
    unfinished = (lines.pop() ?? "").slice(0, LONGEST_LINE + 1);
    if (lines.length > 0) yield `${lines.map(mask).join("\n")}\n`;
  }
  if (unfinished) yield `${mask(unfinished)}\n`;
}
