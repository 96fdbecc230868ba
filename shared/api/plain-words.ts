/** The gateway lists each fault of a request as "✖ problem", with "→ at field" below it. */
export function inPlainWords(refusal: string): string {
  return refusal.replace(/✖ (.*?)\.?(?:\n\s*→ at (.*))?$/gm, (_, problem: string, field = "request") => {
    const [, most] = /^Too big: expected string to have <=(\d+)/.exec(problem) ?? [];
    const name = field.replaceAll("_", " ");
    return most
      ? `The ${name} is too long. Shorten it to ${Number(most).toLocaleString("en")} characters.`
      : `Check the ${name}. ${problem}.`;
  });
}
