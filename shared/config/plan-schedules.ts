import { channelKind, dialectOf } from "../channels/index.ts";
import { splitRoomName } from "../domain/tenancy/routing.ts";
import { byteLength } from "../domain/util/text.ts";
import { lookUp, type Refuse } from "./faults.ts";
import type { Deployment, TenantSettings } from "./files.ts";
import { roomsOf } from "./plan-rooms.ts";

export function checkSchedules(settings: TenantSettings, { channels }: Deployment, refuse: Refuse): void {
  const rooms = new Set(roomsOf(settings).map(([, room]) => room));
  for (const [index, { name, room, question }] of settings.schedules.entries()) {
    const at = `schedules.${index}`;
    if (settings.schedules.findIndex((other) => other.name === name) < index)
      refuse(`${at}.name`, `Another schedule is called "${name}".`, "Rename one.");
    if (!rooms.has(room))
      refuse(`${at}.room`, "It is not one of this tenant's rooms.", "Add it to rooms, even if it was bound by /join.");
    const channel = lookUp(channels, splitRoomName(room).channel);
    if (channel && dialectOf(channel)) refuse(`${at}.room`, "It is a repository.", "Name a room that people talk in.");
    if (channel && channelKind(channel).isCollectOnly?.(channel))
      refuse(
        `${at}.room`,
        "Its channel has nowhere to send the answer.",
        "Give the channel a callback_url, or name another room.",
      );
    if (byteLength(question) > settings.limits.question_bytes)
      refuse(`${at}.question`, "It is over limits.question_bytes.", "Shorten it.");
  }
}
