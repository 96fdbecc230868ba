// Reads a git push, and refuses any that is not to the job's own branch or its own checkpoint.

import { isCheckpointOf } from "../jobs/request.ts";
import { KIB } from "../util/limits.ts";
import { byteLength } from "../util/text.ts";

// Git's framing: four hex digits of length, which count themselves, and then the data. `0000` is a flush.

const FLUSH = "0000";
/** Room for some thousands of `shallow` lines. */
export const MAX_SECTION_BYTES = 256 * KIB;
const MAX_LINE_BYTES = 65_520;
const LENGTH_BYTES = 4;

/** Keeps a byte order mark, so that we judge the same line that the forge will read. */
const decoder = new TextDecoder("utf-8", { fatal: false, ignoreBOM: true });

export type Section = { kind: "flushed"; lines: string[] } | { kind: "malformed" } | { kind: "too-long" };

export function pktLine(data: string): string {
  return (byteLength(data) + LENGTH_BYTES).toString(16).padStart(LENGTH_BYTES, "0") + data;
}

/** Reads the lines before the first flush. Feed it chunks, cut anywhere, until it gives something other than null. */
export function sectionReader(): (chunk: Uint8Array) => Section | null {
  const bytes = new Uint8Array(MAX_SECTION_BYTES);
  const lines: string[] = [];
  let filled = 0;
  let at = 0;
  return (chunk) => {
    const taken = chunk.subarray(0, bytes.length - filled);
    bytes.set(taken, filled);
    filled += taken.length;
    while (at + LENGTH_BYTES <= filled) {
      const digits = decoder.decode(bytes.subarray(at, at + LENGTH_BYTES));
      if (digits === FLUSH) return { kind: "flushed", lines };
      const length = /^[0-9a-f]{4}$/.test(digits) ? Number.parseInt(digits, 16) : 0;
      if (length <= LENGTH_BYTES || length > MAX_LINE_BYTES) return { kind: "malformed" };
      if (at + length > filled) break;
      lines.push(decoder.decode(bytes.subarray(at + LENGTH_BYTES, at + length)));
      at += length;
    }
    return filled === bytes.length ? { kind: "too-long" } : null;
  };
}

const OID = "(?:[0-9a-f]{40}|[0-9a-f]{64})";
const SHALLOW = new RegExp(`^shallow ${OID}$`);
const COMMAND = new RegExp(`^${OID} (${OID}) ([^\0-\x20]{1,1024})$`);
const HARMLESS_CAPABILITY =
  /^(report-status(-v2)?|side-band-64k|quiet|atomic|ofs-delta|(object-format|agent|session-id)=[!-~]+)$/;
const BANDS = { data: "\x01", fatal: "\x03" };

/** What a push says before its pack. */
export interface Push {
  commands: { ref: string; deletes: boolean }[];
  capabilities: string[];
  /** Lines that are neither commands nor `shallow`. */
  others: string[];
}

export function parsePush(lines: string[]): Push {
  const [first, ...rest] = lines.map((line) => line.replace(/\n$/, "")).filter((line) => !SHALLOW.test(line));
  const push: Push = { commands: [], capabilities: [], others: [] };
  if (first === undefined) return push;
  const [opening = "", ...asked] = first.split("\0");
  push.capabilities = asked.join("\0").split(" ").filter(Boolean);
  for (const line of [opening, ...rest]) {
    const [, oid = "", ref] = COMMAND.exec(line) ?? [];
    if (ref) push.commands.push({ ref, deletes: /^0+$/.test(oid) });
    else push.others.push(line);
  }
  return push;
}

/** The refs that a job may write. */
export interface OwnRefs {
  branch: string;
  checkpoint: string;
}

/** Null if the push may go ahead. */
export function objectionToPush(
  { commands, capabilities, others }: Push,
  { branch, checkpoint }: OwnRefs,
): string | null {
  if (others[0] === "push-cert") return "a job may not sign a push: leave out --signed";
  if (others.length > 0) return "the push holds a line that the broker does not know";
  // Options act: one merges a request, and another makes a repository public.
  if (capabilities.includes("push-options")) return "a job may not send push options: leave out --push-option";
  if (!capabilities.every((name) => HARMLESS_CAPABILITY.test(name))) {
    return "the push asks for a capability that the broker does not know";
  }
  // A job clears away the earlier checkpoints that it has taken in, but cannot put words in an earlier job's mouth.
  const toBranches = commands.filter(
    ({ ref, deletes }) => ref !== checkpoint && !(deletes && isCheckpointOf(branch, ref)),
  );
  if (toBranches.some(({ ref }) => ref !== `refs/heads/${branch}`))
    return `this job may push only the branch ${branch}`;
  if (toBranches.some(({ deletes }) => deletes)) return "a job may not delete its branch";
  return null;
}

/** The body of a 200 that has git print the reason, or null if this client asked for no way to be told. */
export function refusalReport({ commands, capabilities, others }: Push, reason: string): string | null {
  const hasBands = capabilities.includes("side-band-64k");
  if (others.length > 0 || !capabilities.some((name) => name.startsWith("report-status"))) {
    return hasBands ? pktLine(`${BANDS.fatal}${reason}\n`) + FLUSH : null;
  }
  const report = [pktLine("unpack ok\n"), ...commands.map(({ ref }) => pktLine(`ng ${ref} ${reason}\n`)), FLUSH];
  return hasBands ? report.map((line) => pktLine(BANDS.data + line)).join("") + FLUSH : report.join("");
}
