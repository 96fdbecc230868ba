// Fetches what a question points at and its event leaves out: the thread's earlier messages, and people's names.

import * as z from "zod";
import {
  bytesOf,
  type Context,
  firstThenNewest,
  fitted,
  MAX_QUOTED_BYTES,
  OURSELVES,
  type Person,
  type Quotation,
  shortName,
} from "../../domain/chat/context.ts";
import type { Address, Exposure } from "../../domain/chat/message.ts";
import { actKey } from "../../domain/entry/admission.ts";
import type { SendResult } from "../../domain/entry/delivery.ts";
import { type ContextRequest, type FetchedContext, PLACEHOLDER } from "../channel.ts";
import { callSlack, type Installation, type SlackSettings } from "./api.ts";
import { attachedTo, contentFields, mentionedIn, messageTextOf } from "./content.ts";
import { actOf, lookUpPerson } from "./events.ts";
import { filesOf } from "./files.ts";

const PAGE_MESSAGES = 200;
const MOST_PAGES = 10;
const MOST_NAMED_FIRST = 20;
/** Joins, changes of topic and the stub of a deleted message have other subtypes. */
const SPEECH = [undefined, "file_share", "thread_broadcast", "me_message", "bot_message"];

const earlierMessage = z.object({
  ...contentFields,
  ts: z.string(),
  subtype: z.string().optional(),
  user: z.string().optional(),
  team: z.string().optional(),
  bot_id: z.string().nullish(),
  username: z.string().optional(),
  bot_profile: z.object({ name: z.string().optional(), team_id: z.string().optional() }).nullish(),
  files: z.array(z.unknown()).catch([]),
  metadata: z
    .object({ event_payload: z.object({ id: z.string() }) })
    .optional()
    .catch(undefined),
});
const page = z.object({
  messages: z.array(earlierMessage.nullable().catch(null)),
  response_metadata: z.object({ next_cursor: z.string().optional() }).optional(),
});

type EarlierMessage = z.output<typeof earlierMessage>;

interface EarlierMessages {
  messages: EarlierMessage[];
  unread?: Context["threadUnread"];
  failure?: SendResult;
}

/** Looks each person up once, one at a time, and stops at the first sign that Slack is unwell. */
class People {
  readonly learned: [string, Person][] = [];
  failure: SendResult | undefined;
  readonly #known: Map<string, Person>;
  readonly #lookUp: (id: string) => ReturnType<typeof lookUpPerson>;
  #lookupsLeft: number;

  constructor(known: [string, Person][], lookups: number, lookUp: (id: string) => ReturnType<typeof lookUpPerson>) {
    this.#known = new Map(known);
    this.#lookupsLeft = lookups;
    this.#lookUp = lookUp;
  }

  async get(id: string): Promise<Person | undefined> {
    if (this.#known.has(id) || this.failure || this.#lookupsLeft-- <= 0) return this.#known.get(id);
    const found = await this.#lookUp(id);
    const isHidden = found.kind === "refused" && found.cause === "send-refused";
    if (found.kind === "person" || isHidden) {
      const { name, exposures }: Person = found.kind === "person" ? found : { exposures: ["outsiders"] };
      this.#known.set(id, { name, exposures });
      this.learned.push([id, { name, exposures }]);
    } else this.failure = found;
    return this.#known.get(id);
  }

  withNames(text: string, except?: string): string {
    return text.replace(/@(\w+)/g, (mention, id: string) => {
      const name = this.#known.get(id)?.name;
      return name && id !== except ? `@${shortName(name)}` : mention;
    });
  }
}

export async function fetchContext(
  settings: SlackSettings,
  installation: Installation,
  address: Address,
  { text, context: { toFetch, quotations = [], ...given }, after, allowed, known, lookups }: ContextRequest,
  signal: AbortSignal,
): Promise<FetchedContext> {
  const people = new People([...known, [installation.user, { name: "assistant", exposures: [] }]], lookups, (id) =>
    lookUpPerson(settings, installation, id, signal),
  );
  const mentioned = [...(toFetch?.people ?? [])];
  for (const id of mentioned.slice(0, MOST_NAMED_FIRST)) await people.get(id);
  const thread: EarlierMessages = toFetch?.thread
    ? await readThread(settings, address, after, signal)
    : { messages: [] };

  const leftOut = { notAllowed: 0, unchecked: 0, noRoom: 0, ...given.leftOut };
  const admits = (exposures: Exposure[] | undefined) => {
    const isAllowed = exposures?.every((exposure) => allowed.includes(exposure)) ?? false;
    if (!isAllowed) leftOut[exposures ? "notAllowed" : "unchecked"]++;
    return isAllowed;
  };
  const files: FetchedContext["files"] = [];
  const checked = async (attached: Quotation[], act?: string) => {
    const passed: Quotation[] = [];
    for (const { authorId, files: its = [], ...quotation } of attached) {
      if (authorId && !admits((await people.get(authorId))?.exposures)) continue;
      passed.push(quotation);
      files.push(...its.map((file) => ({ file, act })));
    }
    return passed;
  };

  const attached = await checked(quotations);
  // Once there is a conversation, it holds our own answers.
  const unheard = thread.messages.filter(
    (message) => message.bot_id !== installation.bot || (after === null && message.text !== PLACEHOLDER),
  );
  const kept = new Map<EarlierMessage, Quotation>();
  let spareBytes = MAX_QUOTED_BYTES;
  for (const message of firstThenNewest(unheard)) {
    if (spareBytes <= 0) {
      leftOut.noRoom++;
      continue;
    }
    const author = await authorOf(message, people, installation);
    if (!admits(author?.exposures)) continue;
    const act = actOf(installation, address.room, message.ts);
    files.push(...filesOf(message.files, { isQuoted: true }).map((file) => ({ file, act })));
    const extras = (await checked(attachedTo(message), act)).map((extra) =>
      extra.author ? `[shared, from ${extra.author}] ${extra.text}` : extra.text,
    );
    const words = [messageTextOf(message, Boolean(message.bot_id), message.files), ...extras]
      .filter(Boolean)
      .join("\n");
    if (words === "") continue;
    const quotation: Quotation = {
      source: "thread",
      author: shortName(author?.name ?? message.user ?? ""),
      text: words,
      entryKey: entryKeyOf(message, act, installation),
    };
    kept.set(message, quotation);
    mentioned.push(...mentionedIn(message));
    // However long one message is, those after it still get their share.
    spareBytes -= Math.min(bytesOf(quotation), MAX_QUOTED_BYTES / 2);
  }

  for (const id of mentioned) await people.get(id);
  const named = [...unheard.flatMap((message) => kept.get(message) ?? []), ...attached].map((quotation) => ({
    ...quotation,
    text: people.withNames(quotation.text),
  }));
  const context: Context = { ...given, quotations: named, leftOut, threadUnread: thread.unread };
  if (toFetch?.thread && !thread.unread) context.heardUpTo = address.replyTo ?? undefined;
  const retryAfterMs = waitAfter(thread.failure ?? people.failure);
  return {
    text: people.withNames(text, installation.user),
    context: fitted(context),
    files,
    learned: people.learned,
    retryAfterMs,
  };
}

/** Our own messages are tagged with their entry's key and their number. */
function entryKeyOf({ bot_id, text, metadata }: EarlierMessage, act: string, { bot, user }: Installation) {
  if (bot_id === bot) return metadata?.event_payload.id.replace(/-\d+$/, "") ?? "";
  return !bot_id && text?.includes(`<@${user}`) ? actKey(act) : undefined;
}

function waitAfter(failure: SendResult | undefined): number | undefined {
  if (failure?.kind === "deferred") return failure.retryAfterMs ?? 0;
  return failure?.kind === "unknown" ? 0 : undefined;
}

/** An app is no person to look up. The workspace has installed it, unless its message says otherwise. */
async function authorOf(message: EarlierMessage, people: People, { team, bot }: Installation) {
  const { user, bot_id, bot_profile, username } = message;
  if (!bot_id) return user === undefined ? undefined : people.get(user);
  const name = bot_id === bot ? OURSELVES : `${username ?? bot_profile?.name ?? bot_id} (app)`;
  const isOurs = bot_id === bot || (bot_profile?.team_id ?? message.team ?? team) === team;
  return { name, exposures: isOurs ? [] : ["outsiders" as const] };
}

/** The messages between `after` and the question, oldest first. */
async function readThread(
  settings: SlackSettings,
  { room, thread, replyTo }: Address,
  after: string | null,
  signal: AbortSignal,
): Promise<EarlierMessages> {
  const messages = new Map<string, EarlierMessage>();
  const result = (unread?: Context["threadUnread"]) => ({ messages: [...messages.values()], unread });
  if (!thread || !replyTo || (after !== null && !isBefore(after, replyTo))) return result();
  const range = { latest: replyTo, ...(after !== null && { oldest: after }) };
  const args = new URLSearchParams({
    channel: room,
    ts: thread,
    ...range,
    limit: String(PAGE_MESSAGES),
    include_all_metadata: "true",
  });
  for (let pages = 0; pages < MOST_PAGES; pages++) {
    const verdict = await callSlack(settings, "conversations.replies", args, page, signal);
    if (!verdict.ok) return { ...result(pages === 0 ? "all" : "newest"), failure: verdict.failure };
    // Slack sends the thread's first message whatever the range, and with every page.
    for (const message of verdict.result.messages) {
      const isInRange = message && isBefore(message.ts, replyTo) && (after === null || isBefore(after, message.ts));
      if (isInRange && SPEECH.includes(message.subtype)) messages.set(message.ts, message);
    }
    const cursor = verdict.result.response_metadata?.next_cursor;
    if (!cursor) return result();
    args.set("cursor", cursor);
  }
  return result("newest");
}

/** A `ts` has more digits than a float holds, and always six after its point. */
function isBefore(one: string, other: string): boolean {
  return one.length === other.length ? one < other : one.length < other.length;
}
