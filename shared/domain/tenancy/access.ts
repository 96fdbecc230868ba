export const SCOPES = ["admin", "read-only", "apply-only", "import-only", "tenant", "history", "ask"] as const;
export type Scope = (typeof SCOPES)[number];

/** What a route asks of its caller. `view` shows one tenant's own affairs, and `read` the gateway's. */
export type Access = "any" | "view" | "read" | "apply" | "import" | "history" | "admin";

export interface Caller {
  name: string;
  scope: Scope;
  /** The one tenant that it is limited to. */
  tenant: string | null;
}

const GRANTS: Record<Scope, Access[]> = {
  admin: ["any", "view", "read", "apply", "import", "history", "admin"],
  "read-only": ["any", "view", "read"],
  "apply-only": ["any", "apply"],
  "import-only": ["any", "import"],
  tenant: ["any", "view"],
  history: ["any", "view", "history"],
  ask: ["any"],
};

/** `tenant` is the one that the route is about. A route about many must itself keep to the caller's. */
export function mayCall(caller: Caller, access: Access, tenant: string | undefined): boolean {
  const isWithinTenant = caller.tenant === null || tenant === undefined || tenant === caller.tenant;
  return isWithinTenant && GRANTS[caller.scope].includes(access);
}

/** Whoever may not read the gateway's own affairs is taken for a customer. */
export function seesCosts({ scope }: Caller): boolean {
  return GRANTS[scope].includes("read");
}

export function scopesWith(access: Access): Scope[] {
  return SCOPES.filter((scope) => GRANTS[scope].includes(access));
}

/** Nothing limits failed attempts, so only its length keeps a token from being guessed. */
const LEAST_ADMIN_TOKEN_LENGTH = 32;

/** Why a deployed gateway cannot use these values of `TOLLGATE_ADMIN_TOKEN`, or null. */
export function adminTokenFault(tokens: string[]): string | null {
  return tokens.some((token) => token.length < LEAST_ADMIN_TOKEN_LENGTH)
    ? `TOLLGATE_ADMIN_TOKEN is too easy to guess: each value needs ${LEAST_ADMIN_TOKEN_LENGTH} characters or more. Make one with \`openssl rand -base64 32\`.`
    : null;
}
