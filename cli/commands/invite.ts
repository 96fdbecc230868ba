import { type AdminClient, adminOf } from "../gateway/client.ts";
import type { ReadOptions } from "../menu/options.ts";
import { report } from "../terminal/output.ts";

export function invite(tenant: string, options: ReadOptions): Promise<void> {
  return printInvitation(adminOf(options), tenant, options);
}

export async function printInvitation(
  admin: AdminClient,
  tenant: string,
  options: { json?: boolean } = {},
): Promise<void> {
  const { code, expires_at } = await admin.call("invite", { tenant });
  report(
    options,
    { tenant, code, expires_at },
    `Send this to the bot, in the room that "${tenant}" should answer in:\n\n  /join ${code}\n\nSlack keeps a leading slash for itself, so there mention the bot first, by its own name:\n\n  @Tollgate /join ${code}\n\nIt works once, until ${expires_at}.`,
  );
}
