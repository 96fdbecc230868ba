// What a Tenant object and a step say to each other. The object decides on a task, and the step carries it out and
// reports.

import type { ContextRequest, FetchedContext, Probed, Probing } from "../channels/channel.ts";
import type { Later } from "../channels/download.ts";
import type { ChannelConfig } from "../channels/index.ts";
import type { Send } from "../channels/send.ts";
import type { Usage } from "../domain/billing/price.ts";
import type { ServerReply, ServerTrouble } from "../domain/chat/approval.ts";
import type { Attachment, OpenedFile } from "../domain/chat/attachments.ts";
import type { Address } from "../domain/chat/message.ts";
import type { DraftsEnd, RunResult } from "../domain/chat/run.ts";
import type { ToolOutcome } from "../domain/chat/tools.ts";
import type { DocumentsQuery, Findings } from "../domain/documents/search.ts";
import type { SendResult } from "../domain/entry/delivery.ts";
import type { AppendResult, Note } from "../domain/records/notes.ts";
import type { RecordsQuery, Selection } from "../domain/records/selection.ts";
import type { Observation } from "../domain/tenancy/member.ts";
import type { ForgeResult } from "../forges/forge.ts";
import type { ForgeRequest, ForgeResponse } from "../forges/requests.ts";
import type { RecordsSettings } from "../records/settings.ts";
import type { RuntimeTarget } from "../runtimes/index.ts";
import type { Bearer } from "../runtimes/membership.ts";
import type { Submission, Turn } from "../runtimes/runtime.ts";
import type { ServerTool } from "../tools/settings.ts";

/** A queue message. It only says where to look, so it can be lost, doubled or reordered without harm. */
export interface WakeUp {
  tenant: string;
  entry: number;
}

/** A wake-up sent ahead of need, while another step waits for the model. */
export interface Standby extends WakeUp {
  standby: true;
}

/** An entry that was not queued, because its caller offered to be its step. */
export interface Handover {
  claim: number;
}

export interface Place {
  channel: ChannelConfig;
  address: Address;
}

/** Leave for a call to show drafts of its answer. */
export interface Drafting extends Place {
  /** Null until the call has asked for one, and the journal has recorded that it has it. */
  slot: string | null;
  /** The end of the task's lease. A call that no step asks after may have been ended without its hearing. */
  untilMs: number;
}

/** `showTypingIn` is set where somebody is waiting, and `hasMessage` once they have more than that to look at. */
export type RunTask = {
  runtime: RuntimeTarget;
  showTypingIn: Place | null;
  hasMessage?: boolean;
  drafting?: Drafting;
} & ({ kind: "submit"; turn: Submission } | { kind: "fetch"; turn: Turn; responseId: string; pollMs: number });

export interface CancelTask {
  kind: "cancel";
  runtime: RuntimeTarget;
  turn: Submission;
  responseId: string | null;
  endsDrafts?: boolean;
}

/** `clearsTyping`: the message that it posts takes the place of a typing indicator which does not fade. */
export type SendTask = Place & Send & { revision: number; clearsTyping?: boolean };
export type ProbeTask = Place & { kind: "probe"; probing: Probing };
export type ContextTask = Place & { kind: "context"; request: ContextRequest };

/** To download a question's file into the store under `id`, unless it is there already, and then to read it. */
export interface FileTask extends Place {
  kind: "file";
  index: number;
  file: Attachment;
  id: string;
  maxBytes: number;
  storedBytes: number | null;
}

export interface ReadTask {
  kind: "read";
  records: { store: RecordsSettings; query: RecordsQuery } | null;
  documents: DocumentsQuery | null;
  /** Comes back with the report, to show what the query was made from. */
  basis: string;
}

/** Who carries a tool out. */
export type ToolTarget = { kind: "server"; tool: ServerTool } | { kind: "records" } | { kind: "documents" };

/** One call of a tool that only reads. `arguments` is the model's own JSON. */
export interface ToolTask extends Place {
  kind: "tool";
  name: string;
  target: ToolTarget;
  arguments: string;
}

/** One attempt at an approved write. The step must have the journal commit to it before it sends. */
export interface WriteTask extends Place {
  kind: "write";
  tool: ServerTool;
  arguments: string;
}

export interface AppendTask {
  kind: "append";
  store: RecordsSettings;
  note: Note;
}

export interface AttestTask {
  kind: "attest";
  member: Bearer;
}

/** Each piece of outside work, by the kind of report that answers it. */
export interface Tasks {
  run: RunTask;
  cancel: CancelTask;
  send: SendTask;
  probe: ProbeTask;
  context: ContextTask;
  file: FileTask;
  read: ReadTask;
  tool: ToolTask;
  write: WriteTask;
  append: AppendTask;
  attest: AttestTask;
  forge: { kind: "forge"; channel: ChannelConfig; question: ForgeRequest };
  offer: { kind: "offer"; venue: string };
}
export type Task = Tasks[keyof Tasks];

export interface LeasedTask {
  epoch: number;
  task: Task;
}

/** An entry whose first task was leased to the caller that admitted it. */
export interface Started {
  entry: number;
  leased: LeasedTask;
}

export type Report =
  | { kind: "run"; result: RunResult }
  | ({ kind: "cancel"; usage: Usage | null } & DraftsEnd)
  | { kind: "send"; result: SendResult; revision: number }
  | { kind: "probe"; result: Probed }
  | { kind: "context"; fetched: FetchedContext }
  /** `busy`: it is stored, and the step had no turn to read it. */
  | { kind: "file"; index: number; result: OpenedFile | Later | { kind: "busy" } }
  | { kind: "read"; basis: string; selection: Selection | null; findings?: Findings | "unavailable" }
  | { kind: "tool"; name: string; outcome: ToolOutcome; trouble?: { server: string; cause: ServerTrouble } }
  | { kind: "write"; result: ServerReply }
  | { kind: "forge"; result: ForgeResult<ForgeResponse> }
  | { kind: "offer" }
  | { kind: "attest"; of: string; observation: Observation }
  | { kind: "append"; result: AppendResult };

export type ReportOf<Kind extends keyof Tasks> = Extract<Report, { kind: Kind }>;

/** The queue's one other message: the heartbeat, on its way from the cron trigger. */
export interface Heartbeat {
  pulseAtMs: number;
}
