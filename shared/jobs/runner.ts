// What the gateway and a runner must agree on: an assignment's id, an image's name, and the routes open to a job.

import type { JobPass } from "./token.ts";

const REFERENCE = /^[a-z0-9][\w.:/@-]{0,510}$/i;

/** Heartbeats and exits are left out: those are the venue's word. */
const CONTAINER_ROUTES = /^\/broker\/job(\/result|\/transcript|\/comments|\/(model|git|npm|images|log|stage)\/.*)?$/;

export const NOT_A_CONTAINER_ROUTE = "A job may reach only its own routes under /broker/job.";

export const assignmentId = ({ tenant, entry, claim }: JobPass) => `${tenant}-${entry}-${claim.slice(0, 8)}`;

/** Give it a parsed URL's path, in which dot segments are resolved already. */
export const isContainerRoute = (pathname: string) => CONTAINER_ROUTES.test(pathname);

export function readAssignmentId(id: string): { tenant: string; entry: number } | null {
  const [, tenant, entry] = /^(.+)-(\d+)-\w{8}$/.exec(id) ?? [];
  return tenant ? { tenant, entry: Number(entry) } : null;
}

/** Why a rule's `image` cannot be used, or null. One that passes is safe as an argument, and in a command to copy. */
export function imageNameFault(name: string): string | null {
  return REFERENCE.test(name)
    ? null
    : `${JSON.stringify(name)} is not an image's name. Write one such as "registry.example/team/tools:1".`;
}
