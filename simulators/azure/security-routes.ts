import type { Account, Permission } from "../forge/types.ts";
import { type Call, collection, type Route, refuse } from "./call.ts";
import { address, descriptor, guid, identity } from "./resources.ts";

const [READ, CONTRIBUTE, FORCE_PUSH, CREATE_BRANCH, CONTRIBUTE_TO_PULLS] = [2, 4, 8, 16, 16384];
const READER = READ | CONTRIBUTE_TO_PULLS;
const CONTRIBUTOR = READER | CONTRIBUTE | CREATE_BRANCH;
const BITS: Record<Permission, number> = {
  none: 0,
  read: READER,
  triage: READER,
  write: CONTRIBUTOR,
  admin: CONTRIBUTOR | FORCE_PUSH,
};

export const SECURITY_ROUTES: Route[] = [
  {
    method: "GET",
    path: "_apis/connectionData",
    preview: "-preview.1",
    handle: ({ state, caller }) => ({ authenticatedUser: identity(state, caller) }),
  },
  { method: "GET", path: "_apis/identities", handle: identities },
  { method: "GET", path: "_apis/userentitlements/:user", handle: entitlement },
  { method: "GET", path: "_apis/accesscontrollists/2e9eb7ed-3c0a-47d4-87c1-0ffdd275fd87", handle: accessLists },
];

function identities({ state, query }: Call) {
  const { accounts } = state.model;
  const shown = (account: Account | undefined) => (account ? identity(state, account) : null);
  const ids = query.get("identityIds")?.split(",");
  if (ids) return collection(ids.map((id) => shown(accounts.find((account) => guid(account) === id))));
  if (query.get("searchFilter") !== "General") refuse(400, "Give identityIds, or a searchFilter.");
  const wanted = query.get("filterValue")?.toLowerCase();
  const fits = (account: Account) =>
    [state.displayName(account), address(account)].some((name) => name.toLowerCase() === wanted);
  return collection(accounts.filter(fits).map(shown));
}

function entitlement({ state, names }: Call) {
  const account = state.model.accounts.find((one) => guid(one) === names.user) ?? refuse(404, "No such member.");
  const accountLicenseType = state.stakeholders.has(account) ? "stakeholder" : "express";
  return { id: guid(account), accessLevel: { licensingSource: "account", accountLicenseType, status: "active" } };
}

/** Every right here comes through a group, so it shows only in the extended information. */
function accessLists({ state, query, caller }: Call) {
  const { model } = state;
  const token = query.get("token");
  const repo = model.repos.find((one) => token === `repoV2/${guid(one.owner)}/${guid(one)}`);
  if (!repo || !model.may(caller, repo, "read")) return collection([]);
  const asked = query.get("descriptors")?.split(",") ?? [];
  const entries = model.accounts
    .filter((account) => asked.includes(descriptor(account)))
    .map((account) => {
      const effectiveAllow = BITS[model.permission(account, repo)] || undefined;
      const effectiveDeny = state.denials.get(repo)?.includes(account) ? CONTRIBUTE : undefined;
      const extendedInfo = query.get("includeExtendedInfo") === "true" ? { effectiveAllow, effectiveDeny } : undefined;
      return [descriptor(account), { descriptor: descriptor(account), allow: 0, deny: 0, extendedInfo }];
    });
  return collection([{ inheritPermissions: true, token, acesDictionary: Object.fromEntries(entries) }]);
}
