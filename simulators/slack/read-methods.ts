import { z } from "zod";
import type { Channel } from "./channel.ts";
import { flag } from "./content.ts";
import { apiError, rateLimited, requireScope } from "./errors.ts";
import { withoutPayload } from "./events.ts";
import type { Message, Settings } from "./types.ts";
import { microsecondsOf, type Workspace } from "./workspace.ts";

const LIMITED_PAGE = 15;
const LIMITED_PAUSE_MS = 60_000;

const id = z.string().min(1);
const bound = z
  .string()
  .regex(/^\d+(\.\d+)?$/)
  .transform(microsecondsOf)
  .optional();
export const userArguments = z.object({ user: id });
export const channelArguments = z.object({ channel: id });
export const historyArguments = channelArguments.extend({
  oldest: bound,
  latest: bound,
  inclusive: flag,
  include_all_metadata: flag,
  limit: z.coerce.number().int().positive().default(100),
  cursor: z.string().optional(),
});
export const repliesArguments = historyArguments.extend({ ts: id });
type HistoryArguments = z.infer<typeof historyArguments>;

/** The methods by which the bot reads. */
export class ReadMethods {
  readonly #settings: Settings;
  readonly #workspace: Workspace;
  readonly #nextReadAtMs = { history: 0, replies: 0 };

  constructor(settings: Settings, workspace: Workspace) {
    this.#settings = settings;
    this.#workspace = workspace;
  }

  /** Newest first, without the replies that stayed in their threads. */
  history(args: HistoryArguments) {
    const messages = this.#enter(args.channel, "history")
      .listed()
      .filter(({ ts, thread_ts = ts, subtype }) => thread_ts === ts || subtype === "thread_broadcast");
    return this.#page(messages.filter((message) => isInRange(message, args)).reverse(), args);
  }

  /** Oldest first, and the root comes whatever the range. */
  replies(args: z.infer<typeof repliesArguments>) {
    const channel = this.#enter(args.channel, "replies");
    const root = channel.rootOf(args.ts);
    if (!root) throw apiError("thread_not_found");
    const replies = channel.listed().filter((each) => each !== root && each.thread_ts === root.ts);
    return this.#page([root, ...replies.filter((reply) => isInRange(reply, args))], args);
  }

  channelInfo(args: z.infer<typeof channelArguments>) {
    const channel = this.#workspace.channel(args.channel).requireVisible();
    requireScope(this.#settings.scopes, channel.scope("read"));
    return { channel: channel.describe() };
  }

  userInfo({ user: id }: z.infer<typeof userArguments>) {
    requireScope(this.#settings.scopes, "users:read");
    const kind = this.#workspace.kindOf(id);
    if (!kind) throw apiError("user_not_found");
    const name = `Member ${id.slice(1)}`;
    const profile = { real_name: name, display_name: name };
    const user = { id, team_id: this.#workspace.teamOf(id), name: id.toLowerCase(), profile, is_bot: kind === "bot" };
    if (kind === "outsider") return { user: { ...user, is_stranger: true } };
    const guest = { is_restricted: kind.endsWith("guest"), is_ultra_restricted: kind === "single-channel-guest" };
    const { enterpriseId: enterprise_id } = this.#settings;
    const grid = enterprise_id && { enterprise_user: { id, enterprise_id, teams: this.#workspace.teamsOf(id) } };
    return { user: { ...user, ...guest, ...grid, real_name: name, deleted: false } };
  }

  #enter(channelId: string, method: "history" | "replies"): Channel {
    if (this.#settings.limitedHistory) {
      const waitMs = this.#nextReadAtMs[method] - Date.now();
      if (waitMs > 0) throw rateLimited(Math.ceil(waitMs / 1000));
      this.#nextReadAtMs[method] = Date.now() + LIMITED_PAUSE_MS * this.#settings.retryScale;
    }
    const channel = this.#workspace.channel(channelId).requireMember();
    requireScope(this.#settings.scopes, channel.scope("history"));
    return channel;
  }

  #page(messages: Message[], { cursor, limit, include_all_metadata }: HistoryArguments) {
    const start = cursor ? messages.findIndex((message) => cursorAt(message) === cursor) : 0;
    if (start < 0) throw apiError("invalid_cursor");
    const end = start + (this.#settings.limitedHistory ? Math.min(limit, LIMITED_PAGE) : limit);
    const page = messages.slice(start, end);
    const next = messages[end];
    return {
      messages: include_all_metadata ? page : page.map(withoutPayload),
      has_more: next !== undefined,
      response_metadata: next && { next_cursor: cursorAt(next) },
    };
  }
}

function isInRange({ ts }: Message, { oldest, latest, inclusive = false }: HistoryArguments): boolean {
  const at = microsecondsOf(ts);
  if (at === oldest || at === latest) return inclusive;
  return at > (oldest ?? 0n) && (!latest || at < latest);
}

function cursorAt({ ts }: Message): string {
  return btoa(`next_ts:${ts}`);
}
