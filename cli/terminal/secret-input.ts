import { createInterface } from "node:readline";
import { Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { UserError } from "./errors.ts";

/** From a pipe, all of it. From a terminal, one line that is not shown, or a whole PEM block. */
export async function readSecret(prompt: string): Promise<string> {
  if (!process.stdin.isTTY) return (await text(process.stdin)).replace(/\r\n?/g, "\n").trim();
  const nowhere = new Writable({ write: (_chunk, _encoding, done) => done() });
  const terminal = createInterface({ input: process.stdin, output: nowhere, terminal: true, historySize: 0 });
  process.stderr.write(prompt);
  const lines: string[] = [];
  try {
    for await (const line of terminal) {
      lines.push(line.trim());
      if (!lines[0]?.startsWith("-----BEGIN") || line.startsWith("-----END")) return lines.join("\n");
    }
  } finally {
    terminal.close();
    process.stderr.write("\n");
  }
  throw new UserError("Nothing was set.");
}
