// A tenant's configuration, with what follows from it worked out once: its verified identity, its channels, and which
// repositories are its own.

import type { Sender } from "../../../shared/channels/channel.ts";
import { type ChannelConfig, connectSender, dialectOf } from "../../../shared/channels/index.ts";
import { chatProfile, memberOf, type TenantConfig } from "../../../shared/config/tenant-config.ts";
import type { Exposure } from "../../../shared/domain/chat/message.ts";
import { VerifiedTenant } from "../../../shared/domain/chat/prompt.ts";
import {
  type Identified,
  isSameName,
  ownerOfWildcard,
  type RepositoryIndex,
  type RepositoryRef,
  wildcardOver,
} from "../../../shared/domain/forge/repositories.ts";
import type { Rule } from "../../../shared/domain/jobs/triggers.ts";
import { DEFAULT_LANGUAGE, type Words, wordsIn } from "../../../shared/domain/language/words.ts";
import { type Expected, policyFor } from "../../../shared/domain/tenancy/member.ts";
import { API_ROOM, everyRoomOf, Rooms, roomName, splitRoomName } from "../../../shared/domain/tenancy/routing.ts";
import type { Repository } from "../../../shared/forges/forge.ts";
import { ourIdOf, repositoriesOf } from "../../../shared/forges/kind.ts";
import { membershipOf } from "../../../shared/runtimes/index.ts";
import type { Bearer } from "../../../shared/runtimes/membership.ts";

/** No configured channel can have this name, and no webhook reaches it. Its replies wait to be collected. */
function builtInChannel(name: string): ChannelConfig {
  return { name, settings: { kind: "http", webhook_secret: "" }, identity: {} };
}
export const PLAYGROUND = roomName("_console", "playground");
/** Every tenant has these. */
const BUILT_IN_ROOMS = [PLAYGROUND, API_ROOM];

export class ResolvedConfig {
  readonly config: TenantConfig;
  readonly verified: VerifiedTenant | null;
  /** What its member must be attested to be. Null unless it has one that has been activated. */
  readonly expected: (Expected & { member: Bearer }) | null;
  readonly forges: Forges;
  readonly rooms: Rooms;
  readonly words: Words;

  constructor(config: TenantConfig) {
    this.config = config;
    this.verified = config.chat && VerifiedTenant.from(chatProfile(config, config.chat), config.verification);
    const { name, chat, activation } = config;
    this.expected =
      this.verified && chat && membershipOf(chat.runtime)
        ? {
            member: { url: chat.runtime.url, credential: chat.runtime.credential },
            of: memberOf(chat.runtime.url, chat.runtime.credential),
            policy: policyFor(chat.capabilities),
            certificate: activation?.certificate ?? null,
            command: `tollgate confine ${name}`,
          }
        : null;
    this.words = wordsIn({ tag: config.language ?? DEFAULT_LANGUAGE, wording: config.wording });
    this.forges = new Forges(config);
    this.rooms = new Rooms([...config.rooms, ...BUILT_IN_ROOMS]);
  }

  allowedIn(room: string): Exposure[] {
    return this.config.allow[room] ?? this.config.allow[everyRoomOf(room)] ?? [];
  }

  channel(room: string): ChannelConfig {
    const found = this.#findChannel(room);
    if (!found) throw new RangeError("The channel of an open entry is missing");
    return found;
  }

  sender(room: string): Sender {
    return connectSender(this.channel(room));
  }

  /** Whether callers there come back for their replies. */
  collectsReplies(room: string): boolean {
    const found = this.#findChannel(room);
    return found !== undefined && connectSender(found).collection !== undefined;
  }

  #findChannel(room: string): ChannelConfig | undefined {
    const { channel } = splitRoomName(room);
    if (BUILT_IN_ROOMS.includes(room)) return builtInChannel(channel);
    return this.config.channels.find(({ name }) => name === channel);
  }
}

interface OnAForge {
  ourId: string;
  repositories: RepositoryIndex;
  rules: Rule[];
  /** The tenant's own, without their channel. */
  rooms: Set<string>;
}

/** Which repositories are a tenant's, and which rules apply to them. */
class Forges {
  readonly #channels = new Map<string, OnAForge>();

  constructor({ channels, rooms, jobs }: TenantConfig) {
    for (const { name, settings, identity } of channels) {
      const forge = dialectOf(settings)?.name;
      if (!forge) continue;
      this.#channels.set(name, {
        ourId: ourIdOf(identity),
        repositories: repositoriesOf(identity),
        rules: jobs?.rules.filter((rule) => rule.forge === forge) ?? [],
        rooms: new Set(rooms.map(splitRoomName).flatMap(({ channel, room }) => (channel === name ? [room] : []))),
      });
    }
  }

  ourId(channel: string): string {
    return this.#channels.get(channel)?.ourId ?? "";
  }

  /** The tenant's own, each with its channel. */
  rooms(): string[] {
    return [...this.#channels].flatMap(([channel, { rooms }]) => [...rooms].map((room) => roomName(channel, room)));
  }

  rulesOn(channel: string): Rule[] {
    return this.#channels.get(channel)?.rules ?? [];
  }

  /** Undefined too for a repository under the tenant's `owner/*` that is another tenant's room. */
  roomOf(channel: string, repository: Identified): string | undefined {
    const forge = this.#channels.get(channel);
    const room = forge?.repositories.roomOf(repository);
    return room !== undefined && forge?.rooms.has(room) ? roomName(channel, room) : undefined;
  }

  /** Whether the repository has a room of its own that is not this tenant's, whatever `owner/*` it lies under. */
  isAnothers(channel: string, id: string): boolean {
    const forge = this.#channels.get(channel);
    const room = forge?.repositories.roomOf({ id, ownerId: null });
    return room !== undefined && !forge?.rooms.has(room);
  }

  /** Where a delivery leaves an id out, any room that it could be about will do until the gate has asked. */
  likelyRoom(channel: string, repository: Identified): string | undefined {
    const known = this.roomOf(channel, repository);
    if (known || (repository.id !== null && repository.ownerId !== null)) return known;
    const rooms = [...(this.#channels.get(channel)?.rooms ?? [])];
    const room = rooms.find((name) => repository.id === null || ownerOfWildcard(name));
    return room && roomName(channel, room);
  }

  namesOf(channel: string, repository: Repository): string[] {
    return this.#channels.get(channel)?.repositories.namesOf(repository) ?? [];
  }

  /** The repositories that a name may mean. It may leave out its channel. */
  named(written: string): { name: string; room: string; repository: RepositoryRef }[] {
    return [...this.#channels].flatMap(([channel, { rooms, repositories }]) => {
      const name = written.startsWith(`${channel}:`) ? splitRoomName(written).room : written;
      const roomCalled = (wanted: string) => [...rooms].find((room) => isSameName(room, wanted));
      const room = roomCalled(name) ?? roomCalled(wildcardOver(name));
      if (!room || ownerOfWildcard(name)) return [];
      return [{ name: roomName(channel, name), room: roomName(channel, room), repository: repositories.refer(name) }];
    });
  }
}
