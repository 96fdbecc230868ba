import type { ChannelKind, Identification, Identity, Known, Outlet } from "../channel.ts";
import type { Asked, Forge, ForgeWire } from "./forge.ts";
import { forgeOutlet } from "./outlet.ts";

export type ForgeKind<Settings> = ChannelKind<Settings, Outlet> & { wire: ForgeWire<Settings> };

const keyOf = (room: string) => `repository ${room}`;

export const ourIdOf = (identity: Identity) => identity.user ?? "";

/** The id that the room's name had when it was first applied. */
export function repositoryIdOf(identity: Identity, room: string): string | undefined {
  return identity[keyOf(room)];
}

/** All that makes a forge's wire format a channel. */
export function forgeKind<Settings extends { webhook_secret: string }>(wire: ForgeWire<Settings>): ForgeKind<Settings> {
  return {
    wire,
    shareable: false,
    roomId: { pattern: /^[\w.-]+\/[\w.-]+$/, example: "acme/widgets" },
    account: ({ webhook_secret }) => webhook_secret,
    identify: (settings, signal, known) => identify(wire.connect(settings, signal), known),
    connect: (_name, settings, identity) => forgeOutlet((signal) => wire.connect(settings, signal), ourIdOf(identity)),
  };
}

/** A name can pass to another repository, so a room keeps its first id for as long as that exists. */
async function identify(forge: Forge, { rooms, held }: Known): Promise<Identification> {
  const us = await forge.whoAmI();
  if (us.kind !== "ok")
    return failed(us, "say whose the token is", "Check api_url, and that the token may read its own user.");
  const identity: Identity = { user: us.value.id };
  const warnings: string[] = [];
  for (const room of rooms) {
    const earlier = held && repositoryIdOf(held, room);
    const kept = earlier ? await forge.repositoryById(earlier) : null;
    const found =
      !kept || (kept.kind === "refused" && kept.cause === "not-found") ? await forge.repositoryByName(room) : kept;
    if (found.kind !== "ok")
      return failed(
        found,
        `show the repository "${room}"`,
        "Check its name, and that the token's user is a collaborator on it.",
      );
    identity[keyOf(room)] = found.value.id;
    if (found.value.name.toLowerCase() !== room.toLowerCase())
      warnings.push(`"${room}" is now called "${found.value.name}", and is still served.`);
  }
  return { kind: "identified", identity, warnings };
}

function failed(asked: Asked<unknown>, what: string, fix: string): Identification {
  return { kind: asked.kind === "refused" ? "refused" : "unreachable", problem: `The forge did not ${what}.`, fix };
}
