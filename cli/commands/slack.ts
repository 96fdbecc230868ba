import { manifest } from "../../shared/channels/slack/api.ts";
import { publicHookUrl } from "../gateway/client.ts";
import { printJson } from "../terminal/output.ts";

/** It reads no directory, because the channel's secrets do not exist until the app does. */
export function printManifest(channel: string, { publicUrl, name }: { publicUrl?: string; name: string }): void {
  printJson(manifest(name, publicHookUrl(channel, publicUrl)));
}
