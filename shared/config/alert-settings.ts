import * as z from "zod";
import { signingSecret } from "../channels/http/signing.ts";
import { type ChannelSettings, channelKind } from "../channels/index.ts";
import { splitRoomName } from "../domain/tenancy/routing.ts";
import { type Fault, GATEWAY_FILE, lookUp } from "./faults.ts";
import { roomReference, type Secret, url } from "./fields.ts";

/** Such a URL is itself the right to post to it. */
export const ALERT_SECRETS = { webhook_url: url, webhook_secret: signingSecret, heartbeat_url: url };

export function alertSettings(secret: Secret) {
  return z
    .strictObject({
      room: roomReference.optional(),
      webhook_url: secret(ALERT_SECRETS.webhook_url).optional(),
      webhook_secret: secret(ALERT_SECRETS.webhook_secret).optional(),
      heartbeat_url: secret(ALERT_SECRETS.heartbeat_url).optional(),
    })
    .refine(({ webhook_url, webhook_secret }) => (webhook_url === undefined) === (webhook_secret === undefined), {
      error: "Give webhook_url and webhook_secret together: every alarm is signed.",
    });
}
export type AlertSettings = z.output<ReturnType<typeof alertSettings>>;

export function alertRoomFaults(
  { room: name }: AlertSettings,
  channels: Record<string, ChannelSettings>,
  ownerOf: (room: string) => string | undefined,
): Fault[] {
  if (name === undefined) return [];
  const refuse = (problem: string, fix: string) => [{ file: GATEWAY_FILE, key: "alarms.room", problem, fix }];
  const { channel, room } = splitRoomName(name);
  const settings = lookUp(channels, channel);
  if (!settings || channelKind(settings).medium !== "chat")
    return refuse("It is not on a Telegram or Slack channel of this gateway.", "Name one, or use webhook_url.");
  const { pattern, example } = channelKind(settings).roomId;
  if (!pattern.test(room))
    return refuse(`That is not the id of a room on "${channel}".`, `Write it like "${channel}:${example}".`);
  const owner = ownerOf(name);
  return owner
    ? refuse(`It belongs to "${owner}", who would see other tenants' alarms.`, "Use a room that is only for operators.")
    : [];
}
