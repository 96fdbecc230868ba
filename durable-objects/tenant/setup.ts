import type { Channel } from "../../shared/channels/channel.ts";
import { type ChannelConfig, connectChannel } from "../../shared/channels/index.ts";
import { chatProfile, type TenantConfig } from "../../shared/config/tenant-config.ts";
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
    this.verified = VerifiedTenant.from(chatProfile(config), config.verification);
    this.rooms = new Set(config.rooms);
  }

  allowedIn(room: string): Exposure[] {
    return this.config.allow[room] ?? [];
  }

  channelConfig(room: string): ChannelConfig {
    const { channel } = splitRoomName(room);
    const found = this.config.channels.find(({ name }) => name === channel);
    if (!found) throw new RangeError("The channel of an open entry is missing");
    return found;
  }

  channel(room: string): Channel {
    return connectChannel(this.channelConfig(room));
  }
}
