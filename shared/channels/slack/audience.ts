import * as z from "zod";
import type { Exposure } from "../../domain/chat/message.ts";
import type { Probed, Probing } from "../channel.ts";
import { callSlack } from "./api.ts";
import type { Installation, SlackSettings } from "./settings.ts";

const flag = z.boolean().optional();
const person = z.object({
  user: z.object({
    team_id: z.string().optional(),
    is_stranger: flag,
    is_restricted: flag,
    is_ultra_restricted: flag,
    real_name: z.string().optional(),
  }),
});
const conversation = z.object({
  channel: z.object({ is_ext_shared: flag, is_member: flag, is_archived: flag, is_im: flag }),
});

/** An event does not say whether its sender is a guest, and a scheduled turn has no event at all. */
export async function probe(
  settings: SlackSettings,
  { team }: Installation,
  room: string,
  probing: Probing,
  signal: AbortSignal,
): Promise<Probed> {
  const exposures: Exposure[] = [];
  if (probing.room) {
    const verdict = await callSlack(
      settings,
      "conversations.info",
      new URLSearchParams({ channel: room }),
      conversation,
      signal,
    );
    if (!verdict.ok) return verdict.failure;
    const { is_archived, is_member, is_im, is_ext_shared } = verdict.result.channel;
    if (is_archived || (is_member === false && !is_im)) return { kind: "refused", cause: "room-closed" };
    if (is_ext_shared) exposures.push("shared");
  }
  if (probing.speaker === null) return { kind: "reachable", exposures };

  const verdict = await callSlack(
    settings,
    "users.info",
    new URLSearchParams({ user: probing.speaker }),
    person,
    signal,
  );
  if (!verdict.ok)
    return verdict.error === "user_not_found"
      ? { kind: "reachable", exposures: [...exposures, "outsiders"] }
      : verdict.failure;
  const { team_id, is_stranger, is_restricted, is_ultra_restricted, real_name } = verdict.result.user;
  if (is_stranger || team_id !== team) exposures.push("outsiders");
  if (is_restricted || is_ultra_restricted) exposures.push("guests");
  return { kind: "reachable", exposures, speakerName: real_name };
}
