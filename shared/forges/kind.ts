// Makes a channel of a forge adapter: binds repository names to their ids, and sends messages as comments.

import {
  type ChannelKind,
  type Identification,
  type Identity,
  type Known,
  PLACEHOLDER,
  type Sender,
  tooLateToPost,
} from "../channels/channel.ts";
import { afterLook, type SendResult } from "../domain/entry/delivery.ts";
import { topicNamed } from "../domain/forge/event.ts";
import { type Bindings, isSameName, ownerOfWildcard, RepositoryIndex } from "../domain/forge/repositories.ts";
import { DAY_MS, MINUTE_MS } from "../domain/util/limits.ts";
import type { DeliveryLog, Forge, ForgeFailure, ForgeResult, ForgeWire, HookOwner } from "./forge.ts";
import { isOurs, marked } from "./marks.ts";
import { beforeWriting, isNotFound, ok } from "./results.ts";

const CLOCK_SKEW_MS = 10 * MINUTE_MS;
const EXPIRY_NOTICE_MS = 14 * DAY_MS;

export type ForgeKind<Settings> = ChannelKind<Settings, Sender> & { wire: ForgeWire<Settings> };

export const ourIdOf = (identity: Identity) => identity.user ?? "";

const indexes = new WeakMap<Identity, RepositoryIndex>();

export function bindingsOf(identity: Identity | null): Bindings {
  const under = (prefix: string) =>
    Object.fromEntries(
      Object.entries(identity ?? {}).flatMap(([key, id]) =>
        key.startsWith(prefix) ? [[key.slice(prefix.length), id]] : [],
      ),
    );
  return { rooms: under("room "), mentions: under("mention ") };
}

/** Whose hooks carry a channel's events, and for which room. The room is null where one hook serves them all. */
export function hookOwnersOf(log: DeliveryLog, identity: Identity): { room: string | null; owner: HookOwner }[] {
  if (log.isChannelWide) return [{ room: null, owner: { kind: "channel" } }];
  const rooms = Object.entries(bindingsOf(identity).rooms);
  return rooms.map(([room, id]) => ({ room, owner: { kind: ownerOfWildcard(room) ? "owner" : "repository", id } }));
}

export function repositoriesOf(identity: Identity): RepositoryIndex {
  const index = indexes.get(identity) ?? new RepositoryIndex(bindingsOf(identity));
  indexes.set(identity, index);
  return index;
}

/** All that makes a forge's wire format a channel. */
export function forgeKind<Settings extends { webhook_secret: string }, Schema>(
  wire: ForgeWire<Settings> & { settings: Schema },
): ForgeKind<Settings> & { settings: Schema } {
  const { pattern, example } = wire.repositoryName;
  return {
    wire,
    settings: wire.settings,
    medium: "forge",
    shareable: false,
    roomId: { pattern: { test: (room) => pattern.test(room.replace(/\/\*$/, "/any")) }, example },
    account: ({ webhook_secret }) => webhook_secret,
    identify: (settings, signal, known) => identify(wire.connect(settings, signal), known),
    connect: (_name, settings, identity) => forgeSender((signal) => wire.connect(settings, signal), ourIdOf(identity)),
  };
}

async function identify(forge: Forge, { rooms, mentions, held }: Known): Promise<Identification> {
  const us = await forge.whoAmI();
  if (us.kind !== "ok")
    return failed(us, "say whose the token is", "Check api_url, and that the token may read its own user.");
  const earlier = bindingsOf(held);
  const heldId = (name: string) => earlier.rooms[name] ?? earlier.mentions[name];
  const ids = new Map<string, string>();
  const warnings: string[] = [];
  // Time may run out, and a name that is bound already can do without an answer.
  const names = [...new Set([...rooms, ...mentions])].sort((a, b) => Number(!!heldId(a)) - Number(!!heldId(b)));
  for (const name of names) {
    const found = await bind(forge, name, heldId(name));
    if (found.kind !== "ok") return failed(found, `show "${name}"`, fixForName(found));
    ids.set(name, found.value.id);
    if (!isSameName(found.value.name, name))
      warnings.push(`"${name}" is now called "${found.value.name}", and is still served.`);
  }

  const twins = Map.groupBy(rooms, (room) => `${ownerOfWildcard(room) !== null} ${ids.get(room)}`);
  const [one, other] = [...twins.values()].find((same) => same.length > 1) ?? [];
  if (other)
    return { kind: "refused", problem: `"${one}" and "${other}" are the same on the forge.`, fix: "Keep one of them." };
  const entries = (prefix: string, of: string[]) => of.toSorted().map((name) => [`${prefix} ${name}`, ids.get(name)]);
  const identity = Object.fromEntries([
    ["user", us.value.id],
    ...entries("room", rooms),
    ...entries("mention", mentions),
  ]);
  return { kind: "identified", identity, warnings: [...warnings, ...(await expiryWarnings(forge))] };
}

async function expiryWarnings(forge: Forge): Promise<string[]> {
  const ends = await forge.tokenExpiry?.();
  if (ends?.kind !== "ok" || ends.value === null || ends.value > Date.now() + EXPIRY_NOTICE_MS) return [];
  const day = new Date(ends.value).toISOString().slice(0, 10);
  return [`Its token expires on ${day}. Make a new one on the forge, and run \`tollgate apply\`.`];
}

/** A name can pass to another repository or owner, so it keeps its first id for as long as that exists. */
async function bind(
  forge: Forge,
  name: string,
  heldId: string | undefined,
): Promise<ForgeResult<{ id: string; name: string }>> {
  const owner = ownerOfWildcard(name);
  if (owner) {
    const found = heldId ? ok({ id: heldId }) : await forge.ownerByName(owner);
    return found.kind === "ok" ? ok({ id: found.value.id, name }) : found;
  }
  if (!heldId) return forge.repositoryByName(name);
  const kept = await forge.repositoryById(heldId);
  if (isNotFound(kept)) return forge.repositoryByName(name);
  return kept.kind === "ok" || kept.kind === "refused" ? kept : ok({ id: heldId, name });
}

/** A forge answers an old name with a redirect, which is never followed. */
function fixForName(failure: ForgeFailure): string {
  return failure.kind === "refused" && failure.cause === "rejected"
    ? "It may have been renamed or moved. Write the name that it has now, and check api_url."
    : "Check its name, and that the token may read it.";
}

function failed(result: ForgeResult<unknown>, what: string, fix: string): Identification {
  return { kind: result.kind === "refused" ? "refused" : "unreachable", problem: `The forge did not ${what}.`, fix };
}

/**
 * Comments as slots, so that a job's status is shown by the same code as a chat's answer. A room is a repository's
 * id, since its name may change, or pass to another, while a job runs.
 */
function forgeSender(connect: (signal: AbortSignal) => Forge, ourId: string): Sender<string> {
  return {
    delivery: "edit",
    // The reporter has disarmed it. A job that was started by hand has no issue to write on.
    render: ({ text, notes }, { thread }) => (thread === null ? [] : [text, ...notes]),

    async open({ room, thread }, opening, signal) {
      const { tag, doubtSinceMs, text = PLACEHOLDER } = opening;
      const forge = connect(signal);
      const repo = await beforeWriting(forge.repositoryById(room));
      if (repo.kind !== "ok") return failureOf(repo);
      const topic = topicNamed(thread ?? "");
      if (doubtSinceMs !== null) {
        const listed = await beforeWriting(forge.comments(repo.value, topic, doubtSinceMs - CLOCK_SKEW_MS));
        if (listed.kind !== "ok") return failureOf(listed);
        const found = listed.value.find((posted) => isOurs(posted, ourId, tag));
        if (found) return { kind: "opened", slot: found.id };
      }
      const late = tooLateToPost(opening);
      if (late) return late;
      const posted = await forge.postComment(repo.value, topic, marked(text, tag));
      return posted.kind === "ok"
        ? { kind: "opened", slot: posted.value.id }
        : afterLook(failureOf(posted), doubtSinceMs !== null);
    },

    async fill({ room, thread }, { slot, content }, signal) {
      const forge = connect(signal);
      const repo = await beforeWriting(forge.repositoryById(room));
      if (repo.kind !== "ok") return failureOf(repo);
      const edited = await forge.editComment(repo.value, topicNamed(thread ?? ""), slot, content);
      if (edited.kind === "ok") return { kind: "done" };
      return edited.kind === "refused" && edited.cause === "not-found" ? { kind: "slot-gone" } : failureOf(edited);
    },
  };
}

function failureOf(result: ForgeFailure): SendResult {
  if (result.kind !== "refused") return result;
  return { kind: "refused", cause: result.cause === "credential" ? "channel-credential" : "send-refused" };
}
