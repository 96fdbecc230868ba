import type { Outlet } from "../../shared/channels/channel.ts";
import { repositoryIdOf } from "../../shared/channels/forge/kind.ts";
import { type ChannelConfig, connectOutlet, triggerKindOf } from "../../shared/channels/index.ts";
import { chatProfile, type TenantConfig } from "../../shared/config/tenant-config.ts";
import type { Rule } from "../../shared/domain/matcher.ts";
import type { Exposure } from "../../shared/domain/message.ts";
import { splitRoomName } from "../../shared/domain/routing.ts";
import { VerifiedTenant } from "../../shared/domain/verified-tenant.ts";

/** A tenant's configuration, with what follows from it worked out once. */
export class Setup {
  readonly config: TenantConfig;
  readonly verified: VerifiedTenant | null;
  readonly rooms: ReadonlySet<string>;

  constructor(config: TenantConfig) {
    this.config = config;
    this.verified = config.chat && VerifiedTenant.from(chatProfile(config, config.chat), config.verification);
    this.rooms = new Set(config.rooms);
  }

  allowedIn(room: string): Exposure[] {
    return this.config.allow[room] ?? [];
  }

  roomOfRepository(channel: string, id: string): string | undefined {
    const identity = this.config.channels.find(({ name }) => name === channel)?.identity ?? {};
    return this.config.rooms.find((name) => {
      const room = splitRoomName(name);
      return room.channel === channel && repositoryIdOf(identity, room.room) === id;
    });
  }

  rulesIn(room: string): Rule[] {
    const forge = triggerKindOf(this.channelConfig(room).settings);
    return this.config.jobs?.rules.filter((rule) => rule.forge === forge) ?? [];
  }

  channelConfig(room: string): ChannelConfig {
    const { channel } = splitRoomName(room);
    const found = this.config.channels.find(({ name }) => name === channel);
    if (!found) throw new RangeError("The channel of an open entry is missing");
    return found;
  }

  channel(room: string): Outlet {
    return connectOutlet(this.channelConfig(room));
  }
}
