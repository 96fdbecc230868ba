import { PERMISSIONS } from "./credential.ts";

const EVENTS = ["issues", "issue_comment", "pull_request", "pull_request_review", "pull_request_review_comment"];

export interface WantedApp {
  name: string;
  hookUrl: string;
  /** Where GitHub sends the browser once the App exists. */
  returnUrl: string;
  /** Whether accounts other than its owner's may install it. */
  isPublic: boolean;
}

/** Asks for what the adapter's tokens use, and nothing more. */
export function manifest({ name, hookUrl, returnUrl, isPublic }: WantedApp): object {
  const permissions: Record<string, string> = {};
  for (const [permission, level] of Object.values(PERMISSIONS).flatMap(Object.entries))
    if (permissions[permission] !== "write") permissions[permission] = level;
  return {
    name,
    url: new URL(hookUrl).origin,
    hook_attributes: { url: hookUrl, active: true },
    redirect_url: returnUrl,
    public: isPublic,
    default_permissions: permissions,
    default_events: EVENTS,
  };
}
