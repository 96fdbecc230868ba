import { FLUSH, pktLine } from "./pkt-line.ts";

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

/** Null if the push may go ahead. */
export function objectionToPush({ commands, capabilities, others }: Push, branch: string): string | null {
  if (others[0] === "push-cert") return "a job may not sign a push: leave out --signed";
  if (others.length > 0) return "the push holds a line that the broker does not know";
  // Options act: one merges a request, and another makes a repository public.
  if (capabilities.includes("push-options")) return "a job may not send push options: leave out --push-option";
  if (!capabilities.every((name) => HARMLESS_CAPABILITY.test(name))) {
    return "the push asks for a capability that the broker does not know";
  }
  if (commands.some(({ ref }) => ref !== `refs/heads/${branch}`)) return `this job may push only the branch ${branch}`;
  if (commands.some(({ deletes }) => deletes)) return "a job may not delete its branch";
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
