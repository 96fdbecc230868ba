import { type Api, escaped } from "../api.ts";
import type { DeliveryLog, Forge, ForgeResult } from "../forge.ts";
import { actor } from "../hub.ts";
import { identified } from "../shapes.ts";
import { ok } from "../wire.ts";
import type { Bearer } from "./api.ts";
import { ownHooksLog } from "./delivery-log.ts";

/** The least that each kind of call needs. None has `workflows`, so a job cannot push a change to CI's own files. */
export const PERMISSIONS = {
  look: { metadata: "read" },
  fetch: { contents: "read" },
  push: { contents: "write" },
  readIssues: { issues: "read" },
  writeIssues: { issues: "write" },
  readPulls: { pull_requests: "read" },
  writePulls: { pull_requests: "write" },
  openPull: { pull_requests: "write", contents: "read" },
  readChecks: { checks: "read" },
  readStatuses: { statuses: "read" },
} as const;
export type Purpose = keyof typeof PERMISSIONS;

/** One repository. A name is used only until its id is known. */
export type Target = { id: string } | { name: string };

/** All that depends on how the channel signs in. */
export interface Credential extends Pick<Forge, "whoAmI" | "ownerByName"> {
  tokenFor(target: Target, purpose: Purpose): Promise<ForgeResult<string>>;
  deliveryLog: DeliveryLog;
}

export type ApiAs = (bearer?: Bearer) => Api;

export function tokenCredential(token: string, apiAs: ApiAs): Credential {
  const tokenFor = async () => ok(token);
  const api = apiAs(tokenFor);
  return {
    tokenFor,
    whoAmI: () => api.get("/user", actor),
    ownerByName: (name) => api.get(`/users/${escaped(name)}`, identified),
    deliveryLog: ownHooksLog(api),
  };
}
