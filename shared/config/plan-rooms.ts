// Checks the rooms that a tenant names, and the schedules that post in them.

import { channelKind, dialectOf } from "../channels/index.ts";
import { splitRoomName } from "../domain/tenancy/routing.ts";
import { byteLength } from "../domain/util/text.ts";
import { type Fault, GATEWAY_FILE, lookUp, oneOf, type Refuse, tenantPath } from "./faults.ts";
import type { Deployment, TenantSettings } from "./files.ts";

/** A contributor's private chat is one of the tenant's rooms. */
export function roomsOf({ rooms, records }: TenantSettings): [key: string, room: string][] {
  return [
    ...rooms.map((room, index): [string, string] => [`rooms.${index}`, room]),
    ...(records?.contributors ?? []).map(({ room }, index): [string, string] => [
      `records.contributors.${index}.room`,
      room,
    ]),
  ];
}

/** A bot token looks just like a room, so a room is given by its place in the list and not quoted. */
export function roomFaults(tenant: string, settings: TenantSettings, { channels }: Deployment): Fault[] {
  const optedIn = Object.keys(settings.allow).map((room): [string, string] => ["allow", room]);
  return [...roomsOf(settings), ...optedIn].flatMap(([key, name]) => {
    const { channel, room } = splitRoomName(name);
    const at = { file: tenantPath(tenant), key };
    const found = lookUp(channels, channel);
    if (!found) {
      const fix = oneOf(Object.keys(channels), `Add [channels.${channel}] to ${GATEWAY_FILE}`);
      return [{ ...at, problem: `There is no channel "${channel}".`, fix }];
    }
    const { pattern, example } = channelKind(found).roomId;
    if (pattern.test(room)) return [];
    return [
      {
        ...at,
        problem: `That is not the id of a room on "${channel}".`,
        fix: `Write it like "${channel}:${example}".${dialectOf(found) ? "" : " /id in the room shows it."}`,
      },
    ];
  });
}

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
