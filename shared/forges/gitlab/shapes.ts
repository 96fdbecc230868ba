import * as z from "zod";
import type { Actor } from "../../domain/forge/event.ts";
import { id, timeMs } from "../shapes.ts";

/** A webhook has no flag for a bot. These are the names that GitLab gives to tokens' users and to its own. */
const BOT_NAME =
  /^(?:(?:project|group)_\d+_bot|service_account_|(?:ghost|(?:gitlab-)?(?:support|alert|automation|security)-bot|gitlabduo)\d*$)/i;

export const actor = z
  .object({ id, username: z.string(), bot: z.boolean().optional() })
  .transform(({ id, username, bot }): Actor => ({ id, login: username, isBot: bot || BOT_NAME.test(username) }));

/** Webhooks write some times as `2020-10-06 15:27:18 UTC`, or with the server's offset. */
export const hookTimeMs = z
  .string()
  .overwrite((time) => time.replace(/^(\S+) (\S+) (?:UTC|([+-]\d\d)(\d\d))$/, asIso))
  .pipe(timeMs);

function asIso(_whole: string, date: string, clock: string, hours = "+00", minutes = "00"): string {
  return `${date}T${clock}${hours}:${minutes}`;
}

/** The source project is null once a fork has been deleted. */
export const projects = z.object({ source_project_id: z.int().nullable(), target_project_id: z.int() });

export function isFromFork({ source_project_id, target_project_id }: z.output<typeof projects>): boolean {
  return source_project_id !== target_project_id;
}
