import type { ChannelSettings } from "../../shared/channels/index.ts";
import type { Plan } from "../../shared/config/plan.ts";
import { STARTER_CHANNEL } from "../directory/starter.ts";

/** Null where there is nothing to do. Telegram's webhook is the only one that the gateway can set with the rights it has. */
const WHERE_IT_GOES: Record<ChannelSettings["kind"], string | null> = {
  telegram: null,
  slack: "the Request URL of the Slack app's events (docs/guides/slack.md)",
  http: "where your program posts its questions (docs/guides/http.md)",
  github: "the webhook of the GitHub App, or of each repository (docs/guides/github.md)",
  gitlab: "a webhook of each project or group (docs/guides/gitlab.md)",
  forgejo: "a webhook of each repository or organisation (docs/guides/forgejo.md)",
  azure: "the service hooks of each project (docs/guides/azure.md)",
};

/** What a deploy cannot do for the operator, a line each. */
export function leftToDo({ channels, venues }: Plan, publicUrl: string): string[] {
  const hooks = Object.entries(channels).flatMap(([name, { kind }]) => {
    // `tollgate chat` finds the address by itself.
    const where = kind === "http" && name === STARTER_CHANNEL ? null : WHERE_IT_GOES[kind];
    return where ? [`Set ${publicUrl}/hooks/${name} as ${where}`] : [];
  });
  const runners = Object.entries(venues).flatMap(([name, { kind }]) =>
    kind === "runner"
      ? [`Keep \`tollgate runner ${name}\` running, with TOLLGATE_URL=${publicUrl} (docs/guides/runners.md)`]
      : [],
  );
  return [...hooks, ...runners];
}
