import { apiError } from "./errors.ts";
import type { Message } from "./types.ts";

const SCOPE_FAMILIES = { channel: "channels", group: "groups", im: "im", mpim: "mpim" };

export type ChannelState = Pick<Channel, "type" | "shared" | "archived" | "member" | "missing">;

/** One conversation: its messages, oldest first, and the bot's standing in it. */
export class Channel {
  readonly id: string;
  readonly messages = new Map<string, Message>();
  /** Stored messages that the history methods do not show yet. */
  readonly unlisted = new Set<Message>();
  type: keyof typeof SCOPE_FAMILIES;
  shared = false;
  archived = false;
  member = true;
  missing = false;

  constructor(id: string) {
    this.id = id;
    this.type = id.startsWith("D") ? "im" : id.startsWith("G") ? "group" : "channel";
  }

  scope(access: "history" | "read"): string {
    return `${SCOPE_FAMILIES[this.type]}:${access}`;
  }

  describe() {
    const { id, type } = this;
    const common = { id, is_im: type === "im", is_archived: this.archived, is_ext_shared: this.shared };
    if (type === "im") return common;
    const kind = { is_channel: type !== "mpim", is_mpim: type === "mpim", is_private: type !== "channel" };
    return { ...common, ...kind, name: `room-${id.toLowerCase()}`, is_member: this.member, is_shared: this.shared };
  }

  rootOf(ts: string | undefined): Message | undefined {
    const message = ts === undefined ? undefined : this.messages.get(ts);
    return message && this.messages.get(message.thread_ts ?? message.ts);
  }

  /** A message whose root is gone lands at channel level, with no error. */
  append(message: Message, thread: string | undefined): Message {
    const root = this.rootOf(thread);
    if (root) {
      Object.assign(root, { thread_ts: root.ts, reply_count: Number(root.reply_count ?? 0) + 1 });
      Object.assign(message, { thread_ts: root.ts, parent_user_id: root.user });
    }
    this.messages.set(message.ts, message);
    return message;
  }

  listed(): Message[] {
    return [...this.messages.values()].filter((message) => !this.unlisted.has(message));
  }

  /** A private conversation does not exist for those outside it. */
  requireVisible(): this {
    if (this.missing || (!this.member && this.type !== "channel")) throw apiError("channel_not_found");
    return this;
  }

  requireMember(): this {
    if (!this.requireVisible().member) throw apiError("not_in_channel");
    return this;
  }

  requireWritable(): this {
    if (this.requireMember().archived) throw apiError("is_archived");
    return this;
  }
}
