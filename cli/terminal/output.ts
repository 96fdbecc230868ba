import { stripVTControlCharacters } from "node:util";
import type { BalanceView, EntryView } from "../../shared/api/views.ts";
import type { Operator } from "../../shared/config/fields.ts";
import { totalTokens } from "../../shared/domain/billing/price.ts";
import { remedyFor } from "../../shared/domain/operations/customer-advice.ts";
import { sentenceFor } from "../../shared/domain/operations/explanation.ts";
import { labelOf } from "../../shared/domain/operations/labels.ts";
import { money } from "../../shared/domain/util/text.ts";

/** Text from a model or a chat must not be able to drive the terminal. */
export function printable(text: string): string {
  return stripVTControlCharacters(text).replace(/[^\P{Cc}\n\t]/gu, "");
}

/** JSON escapes only the lower control characters, and a terminal obeys the upper ones too. */
export function printJson(value: unknown, indent = 2): void {
  const escaped = (character: string) => `\\u00${character.charCodeAt(0).toString(16)}`;
  console.log(JSON.stringify(value, null, indent).replace(/[\x7f-\x9f]/g, escaped));
}

/** Prints a result as JSON for a program, or as lines for a person. */
export function report({ json }: { json?: boolean }, value: unknown, ...lines: string[]): void {
  if (json) printJson(value);
  else if (lines.length > 0) console.log(printable(lines.join("\n")));
}

/** For what is said on the way to a result. With --json, standard output holds the result alone. */
export function narrator({ json }: { json?: boolean }): (line: string) => void {
  return (line) => (json ? console.error : console.log)(printable(line));
}

/** Where another program's standard output goes, for the same reason. */
export function childOutput({ json }: { json?: boolean }): NodeJS.WriteStream {
  return json ? process.stderr : process.stdout;
}

/** A reader such as `head` may leave early, and a terminal may close. That must not stop a deploy half done, so by default the command goes on. */
export function whenReaderLeaves(stream: NodeJS.WriteStream, then = () => {}): void {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE" && error.code !== "EIO") throw error;
    then();
  });
}

/** For a command that has no end of its own, and nothing to finish. */
export function endWithReader(): void {
  whenReaderLeaves(process.stdout, () => process.exit());
}

export function warn(warning: string): void {
  console.error(printable(`Warning: ${warning}`));
}

/** Text that cannot pass for a row of its own, or reorder the cells beside it. */
export function oneLine(text: string): string {
  return printable(text)
    .replace(/\p{Bidi_Control}/gu, "")
    .replace(/\s+/g, " ");
}

export function toSeconds(time: string): string {
  return time.replace(/\.\d+/, "");
}

export function printTable(header: string[], rows: (string | number | null)[][]): void {
  const lines = [header, ...rows.map((row) => row.map((cell) => oneLine(String(cell ?? "-"))))];
  const widths = header.map((_, column) =>
    lines.reduce((widest, line) => Math.max(widest, line[column]?.length ?? 0), 0),
  );
  console.log(
    lines
      .map((line) =>
        line
          .map((cell, column) => cell.padEnd(widths[column] ?? 0))
          .join("  ")
          .trimEnd(),
      )
      .join("\n"),
  );
}

export { money, plural } from "../../shared/domain/util/text.ts";

export function balanceWords(
  tenant: string,
  { prepaid, state, balance_usd, reserved_usd }: BalanceView,
  customerOf: Partial<Operator> | null = null,
): string {
  const balance = `Balance: ${money(balance_usd)}${reserved_usd > 0 ? `, of which ${money(reserved_usd)} is reserved` : ""}.`;
  if (!prepaid)
    return `${balance} Nothing draws on it${customerOf ? "" : ` until ${tenant} has prepaid = true under [billing]`}.`;
  if (state === "out")
    return `${balance} Work is refused, since that does not cover the most that a request may cost. ${remedyFor("no-credit", customerOf)}`;
  return state === "low" ? `${balance} That is low.` : balance;
}

export function stateOf({ outcome, phase, reason, resolution }: EntryView): string {
  return [outcome ?? labelOf(phase), reason, resolution && `resolved by ${resolution.action}`]
    .filter(Boolean)
    .join(", ");
}

export function costOf({ usage: reported, estimated_usage, usd }: EntryView): string | null {
  const usage = reported ?? estimated_usage;
  return usage && `${totalTokens(usage)} tokens${usd === null ? "" : `, $${usd.toFixed(6)}`}`;
}

export function printEntries(entries: EntryView[]): void {
  const hasJobs = entries.some(({ repository, flow }) => repository ?? flow);
  const forJobs = <Cell>(...cells: Cell[]) => (hasJobs ? cells : []);
  printTable(
    [
      "ID",
      "ADMITTED",
      "KIND",
      "ROOM",
      "STATE",
      "REASON",
      "TOKENS",
      "USD",
      ...forJobs("REPOSITORY", "ISSUE", "PR", "ASKER", "FLOW"),
    ],
    entries.map(
      ({ id, admitted_at, kind, room, outcome, phase, reason, resolution, usage, billing, usd, ...about }) => [
        id,
        toSeconds(admitted_at),
        kind,
        room,
        resolution ? `resolved (${resolution.action})` : (outcome ?? labelOf(phase)),
        reason,
        usage ? totalTokens(usage) : billing,
        usd?.toFixed(4) ?? null,
        ...forJobs<string | number | null>(about.repository, about.issue, about.pull_request, about.asker, about.flow),
      ],
    ),
  );
  explainCodes(entries.map(({ reason }) => reason));
}

/** A table keeps each reason's code, since `--reason` takes it. What they mean goes beside it, and not into a pipe. */
export function explainCodes(codes: (string | null)[]): void {
  const lines = [...new Set(codes)].flatMap((code) => {
    const sentence = code && sentenceFor(code);
    return sentence ? `${code}: ${sentence}.` : [];
  });
  if (lines.length > 0) console.error(`\n${lines.join("\n")}`);
}
