// A tool that changes something runs only after a person approves those exact arguments, and at most once. These are the
// decisions: what is shown, who may approve, and what the model and the room are told afterwards.

import type { Words } from "../language/words.ts";
import { DAY_MS, KIB } from "../util/limits.ts";
import { literal, verbatim } from "../util/markdown.ts";
import { byteLength } from "../util/text.ts";
import type { ToolCall } from "./content.ts";
import { answer, type Reply } from "./notices.ts";
import type { ToolOutcome, ToolUse } from "./tools.ts";

/** In a list of approvers: the person who asked. */
export const ASKER = "asker";
/** In a list of approvers, where a channel's name would be: a token of the admin API. */
export const TOKEN = "token";
/** The server of the one write that is no MCP server's: starting a job. No configured name has a capital. */
export const BUILT_IN = "Tollgate";
export const APPROVAL_KEPT_MS = DAY_MS;
/** Nobody reads more than this before pressing a button. */
const MAX_SHOWN_BYTES = 8 * KIB;

export type Decision = "approve" | "deny";

export type ServerTrouble = "credential" | "unreachable";

/** What one attempt at a call proved. `value` and `detail` are outside text. */
export type ServerReply =
  | { kind: "result"; value: unknown }
  /** The tool ran, and says that it failed. */
  | { kind: "failed"; detail: string }
  /** The server would not run it as it was written. */
  | { kind: "rejected"; detail: string }
  | { kind: "not-run"; cause: ServerTrouble; wasSent: boolean }
  | { kind: "unknown" };

/** Somebody who asks or decides. `id` is null for a caller that names nobody. */
export interface Actor {
  channel: string;
  id: string | null;
  /** The channel vouches for one human, which it does not for a token, a schedule or an anonymous admin. */
  isPerson: boolean;
}

/** One call that needs an approval. `arguments` is the JSON that is shown, and the JSON that is sent. */
export interface Write {
  server: string;
  /** A digest of the server's address, or of a job's repository. An approval does not follow the name to another. */
  address: string;
  tool: string;
  arguments: string;
}

/** As a program is told of it. */
export interface ApprovalRequest {
  id: number;
  server: string;
  tool: string;
  arguments: string;
}

/** What became of a write that was decided on. */
export type WriteEnd = "done" | "failed" | "not-run" | "unknown" | "denied";

/** `end` is true at every moment: it is `not-run` until the call may leave, and then `unknown` until its reply. */
export interface DecidedWrite extends Write {
  decider: string;
  /** Set for a job, which is started as its approver's. */
  approver?: Actor;
  end: WriteEnd;
  /** As the model asked for it and was told of it, once it is over. */
  use?: ToolUse;
}

export function mayApprove(approvers: readonly string[], asker: Actor, decider: Actor): boolean {
  const isAsker = asker.isPerson && decider.isPerson && asker.channel === decider.channel && asker.id === decider.id;
  return (isAsker && approvers.includes(ASKER)) || isListed(approvers, decider);
}

export function isListed(list: readonly string[], actor: Actor): boolean {
  const ids = [actor.id, null];
  // A token goes by NAME#NUMBER, and may be listed by its name alone.
  if (actor.channel === TOKEN) ids.push(actor.id?.replace(/#\d+$/, "") ?? null);
  return ids.some((id) => list.includes(nameOfActor({ ...actor, id })));
}

export const tokenActor = (name: string): Actor => ({ channel: TOKEN, id: name, isPerson: false });

/** As a list has them. */
export function nameOfActor({ channel, id }: Actor): string {
  return `${channel}:${id ?? "*"}`;
}

/** The key of tenant.toml that lists who may approve. */
export function approversKey(server: string): string {
  return server === BUILT_IN ? "jobs.from_chat" : `tools.${server}.approvers`;
}

/** A token can decide for any room. A person has to be on the channel where the request is shown. */
export function hasApprover(approvers: readonly string[], asker: Actor): boolean {
  return approvers.some((approver) =>
    approver === ASKER ? asker.isPerson : [asker.channel, TOKEN].includes(approver.slice(0, approver.indexOf(":"))),
  );
}

/** The model's JSON as it is shown and sent. Parsing leaves one value for a key that was written twice. */
export function shownArguments(json: string): string {
  return JSON.stringify(JSON.parse(json), null, 2).split("\n").map(withEscapes).join("\n");
}

/** A character that is invisible, or that breaks the line or reorders it, is written as its escape. */
export function withEscapes(line: string): string {
  const escaped = (character: string) =>
    character.split("").map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  return line.replace(/(?! )[\p{C}\p{Z}\p{DI}]/gu, (character) => escaped(character).join(""));
}

/** Why nobody is asked about this call. `earlier` are the question's other calls. */
export function objectionToAsking(
  call: ToolCall,
  earlier: readonly ToolUse[],
  hasAnyApprover: boolean,
): ToolOutcome | null {
  if (!hasAnyApprover) return { kind: "error", cause: "no-approver" };
  const shown = shownArguments(call.arguments);
  if (byteLength(shown) > MAX_SHOWN_BYTES) return { kind: "error", cause: "too-long-to-show" };
  const { outcome } =
    earlier.find(
      ({ call: before, outcome }) =>
        before.name === call.name &&
        (outcome.kind === "result" || outcome.cause === "unknown" || outcome.cause === "denied") &&
        shownArguments(before.arguments) === shown,
    ) ?? {};
  if (outcome?.kind !== "result") return outcome ?? null;
  return { kind: "error", cause: "done-already", detail: JSON.stringify(outcome.value) };
}

/** None of it is the model's but the arguments, so that nothing can talk the reader into a press. */
export function approvalPrompt(words: Words, id: number, { server, tool, arguments: shown }: Write): Reply {
  const text = [
    server === BUILT_IN
      ? words("job_wanted")
      : words("approval_wanted", { tool: literal(tool), server: literal(server) }),
    verbatim(shown),
    words("approval_how", { approve: literal(`/approve ${id}`), deny: literal(`/deny ${id}`) }),
  ].join("\n\n");
  return { ...answer(text), approval: { id, server, tool, arguments: shown } };
}

/** For an asker who has no commands, and so can only wait for somebody else to decide. */
export function approvalNotice(words: Words, id: number, write: Write): Reply {
  const text = words("approval_elsewhere", { tool: literal(write.tool), server: literal(write.server) });
  return { ...approvalPrompt(words, id, write), text };
}

export function writeNote(words: Words, { end, server, tool, decider }: DecidedWrite): string {
  if (server === BUILT_IN && end === "done") return words("job_approved", { name: literal(decider) });
  const key = end === "not-run" ? "write_not_run" : (`write_${end}` as const);
  return words(key, { tool: literal(tool), name: literal(decider) });
}

/** The gateway that made the backup may have gone on to send it. */
export function afterRestore(write: DecidedWrite): DecidedWrite {
  return write.end === "not-run" && !write.use ? { ...write, end: "unknown" } : write;
}

/** What an operator should hear of. */
export function troubleIn(reply: ServerReply): ServerTrouble | null {
  return reply.kind === "not-run" ? reply.cause : reply.kind === "unknown" ? "unreachable" : null;
}

export function endOfWrite({ kind }: ServerReply): WriteEnd {
  return kind === "result" ? "done" : kind === "rejected" ? "not-run" : kind;
}

/** What the model is told. A read that got no reply has changed nothing, so it is only unavailable. */
export function outcomeOfReply(reply: ServerReply, isWrite: boolean): ToolOutcome {
  switch (reply.kind) {
    case "result":
      return reply;
    case "failed":
    case "rejected":
      return { kind: "error", cause: "refused", detail: reply.detail };
    case "not-run":
      return { kind: "error", cause: isWrite ? "not-run" : "unavailable" };
    case "unknown":
      return { kind: "error", cause: isWrite ? "unknown" : "unavailable" };
  }
}
