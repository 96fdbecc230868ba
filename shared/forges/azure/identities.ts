// Who an Azure account is, and whether it may write to a repository.

import * as z from "zod";
import { committerFrom } from "../../domain/forge/committer.ts";
import type { Actor } from "../../domain/forge/event.ts";
import { isSameName } from "../../domain/forge/repositories.ts";
import { type Api, text } from "../api.ts";
import type { Forge, ForgeResult, Repository } from "../forge.ts";
import { isNotFound, mapResult, ok, refused } from "../results.ts";
import {
  AzureApi,
  type AzureSettings,
  entitlementUrl,
  guid,
  headersOf,
  identified,
  isMachine,
  query,
  repoPath,
  values,
} from "./api.ts";

const ANONYMOUS = "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa";
const GIT_REPOSITORIES = "2e9eb7ed-3c0a-47d4-87c1-0ffdd275fd87";
const READ = 2;
const CONTRIBUTE = 4;

const property = z
  .object({ $value: text })
  .optional()
  .transform((found) => found?.$value ?? "");
const identity = z.object({
  id: guid,
  descriptor: z.string(),
  subjectDescriptor: text,
  providerDisplayName: text,
  isActive: z.boolean().optional(),
  properties: z.object({ Account: property, Domain: property }).prefault({}),
});
type Identity = z.output<typeof identity>;
/** An id that names nobody is answered with a null. */
const identities = values(identity.nullable()).transform((all) => all.flatMap((one) => (one?.isActive ? [one] : [])));

const bits = z.int().default(0);
const accessLists = values(
  z.object({
    acesDictionary: z.record(
      z.string(),
      z.object({ deny: bits, extendedInfo: z.object({ effectiveAllow: bits, effectiveDeny: bits }).prefault({}) }),
    ),
  }),
);

/** Whether an account's access level keeps it from code, whatever its groups allow. */
type IsStakeholder = (id: string) => Promise<ForgeResult<boolean>>;

const entitlement = z.object({ accessLevel: z.object({ accountLicenseType: text }) });

export function stakeholderCheck(settings: AzureSettings, signal: AbortSignal): IsStakeholder {
  const url = entitlementUrl(settings.api_url);
  const api = new AzureApi(url, headersOf(settings), signal);
  return async (id) => {
    if (settings.check_access_level === false) return ok(false);
    const found = await api.get(`/_apis/userentitlements/${id}`, entitlement);
    // A server of one's own has no such route. On the hosted service, it is the person who has no access level.
    if (isNotFound(found)) return ok(url !== settings.api_url);
    return mapResult(found, ({ accessLevel }) => isSameName(accessLevel.accountLicenseType, "stakeholder"));
  };
}

export function identityCalls(api: Api, directory: Api, isStakeholder: IsStakeholder) {
  const connection = () =>
    api.get("/_apis/connectionData?api-version=7.1-preview.1", z.object({ authenticatedUser: identity }));
  return {
    committer: async () =>
      mapResult(await connection(), ({ authenticatedUser: { providerDisplayName, properties } }) =>
        committerFrom([providerDisplayName, properties.Account], [properties.Account]),
      ),

    async whoAmI() {
      const result = await connection();
      const us = mapResult(result, ({ authenticatedUser }) => asActor(authenticatedUser));
      // An organisation with a public project takes a token that it does not know for a visitor's.
      return us.kind === "ok" && us.value.id === ANONYMOUS ? refused("credential") : us;
    },

    mayWrite: (repo, actor) => hasRight(repo, actor, CONTRIBUTE),
    mayRead: (repo, actor) => hasRight(repo, actor, READ),
  } satisfies Partial<Forge>;

  async function hasRight(repo: Repository, actor: Actor, right: number): Promise<ForgeResult<boolean>> {
    if (!guid.safeParse(actor.id).success) return ok(false);
    const found = await directory.get(`/_apis/identities${query({ identityIds: actor.id })}`, identities);
    if (found.kind !== "ok") return found;
    const person = found.value.find(({ id }) => id === actor.id);
    // A webhook does not always show that its actor is a build service.
    if (!person || asActor(person).isBot) return ok(false);

    const { descriptor } = person;
    const about = query({
      token: `repoV2/${repo.ownerId}/${repo.id}`,
      descriptors: descriptor,
      includeExtendedInfo: "true",
    });
    const lists = await api.get(`/_apis/accesscontrollists/${GIT_REPOSITORIES}${about}`, accessLists);
    if (lists.kind !== "ok") return lists;
    const [, entry] =
      Object.entries(lists.value[0]?.acesDictionary ?? {}).find(([key]) => isSameName(key, descriptor)) ?? [];
    // Either they have no rights there, or the token cannot see the repository.
    if (!entry) return mapResult(await api.get(repoPath(repo), identified), () => false);
    const { effectiveAllow, effectiveDeny } = entry.extendedInfo;
    if ((effectiveAllow & ~(effectiveDeny | entry.deny) & right) === 0) return ok(false);
    return mapResult(await isStakeholder(person.id), (isOne) => !isOne);
  }
}

function asActor({ id, properties, subjectDescriptor }: Identity): Actor {
  return { id, login: properties.Account, isBot: isMachine(subjectDescriptor) };
}

/** Someone whom Azure named but did not identify. They may write nowhere. */
export function nobody(name: string): Actor {
  return { id: "unidentified", login: name, isBot: false };
}

/** The search also finds display names, which people choose for themselves, so only an account's own name counts. */
export async function actorAt(directory: Api, address: string): Promise<ForgeResult<Actor>> {
  const search = query({ searchFilter: "General", filterValue: address });
  return mapResult(await directory.get(`/_apis/identities${search}`, identities), (found) => {
    const [only, another] = found.filter(
      ({ properties: { Account, Domain } }) =>
        isSameName(Account, address) || isSameName(`${Domain}\\${Account}`, address),
    );
    return only && !another ? asActor(only) : nobody(address);
  });
}
