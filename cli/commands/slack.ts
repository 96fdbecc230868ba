import { manifest } from "../../shared/channels/slack/manifest.ts";
import { baseUrl, name as validName } from "../../shared/config/fields.ts";
import { UserError } from "../errors.ts";
import { printJson } from "../output.ts";

/** It reads no directory, because the channel's secrets do not exist until the app does. */
export function printManifest(channel: string, { publicUrl, name }: { publicUrl?: string; name: string }): void {
  const base = baseUrl.safeParse(publicUrl ?? process.env.TOLLGATE_URL).data;
  if (!base?.startsWith("https:")) throw new UserError("Give the gateway's public https address with --public-url.");
  const [issue] = validName.safeParse(channel).error?.issues ?? [];
  if (issue) throw new UserError(`That is not a channel's name. ${issue.message}`);
  printJson(manifest(name, `${base}/hooks/${channel}`));
}
