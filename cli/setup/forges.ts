// What `tollgate init --jobs` must know of each forge: how to read a repository's address, and what a person does there.

import { unescape as decodePath } from "node:querystring";
import { baseUrl, roomReference } from "../../shared/config/fields.ts";
import type { FORGE_NAMES } from "../menu/defaults.ts";
import { UserError } from "../terminal/errors.ts";

export type ForgeName = (typeof FORGE_NAMES)[number];

interface ForgeSetup {
  title: string;
  /** Of the public service, whose repositories need no --forge. */
  host: string;
  /** Where a repository given by its name alone is, and its channel needs no `api_url`. */
  usualServer?: string;
  /** Stands in the files until the person names theirs. */
  example: string;
  /** Splits the path of a repository's page. `site` is the part that belongs to the server's address. */
  path: RegExp;
  /** Each key of the channel that takes a token, and how to make that token. */
  tokens: Record<string, string>;
  protection: string;
  /** Which events to choose, and then what the forge calls the secret, to begin a sentence. */
  webhook: string;
  afterword?: string;
  /** Whether an issue belongs to a project, so that a rule must name the repository. */
  hasWorkItems?: true;
}

const OWNER_AND_NAME = /^\/(?<owner>[\w.-]+)\/(?<name>[\w.-]+)$/;

export const FORGE_SETUPS: Record<ForgeName, ForgeSetup> = {
  github: {
    title: "GitHub",
    host: "github.com",
    usualServer: "https://github.com",
    example: "https://github.com/OWNER/REPOSITORY",
    path: OWNER_AND_NAME,
    tokens: {
      token:
        "Make an account for the bot, and give it Write access. Do not use your own: what the bot does is ignored. Make it a token that can write Contents, Issues and Pull requests, and read Actions and Commit statuses. If it is only a collaborator, make a classic token with the scope repo.",
    },
    protection: "Protect the default branch, and have it require a review.",
    webhook:
      "Choose the events Issues, Issue comments, Pull requests, Pull request reviews and Pull request review comments. Its secret",
    afterword:
      "Only an admin's token can have missed deliveries sent again, so with this one an event that comes while the gateway is down starts no job. An App has no such gap, and needs no account: `tollgate github app` makes one.",
  },
  gitlab: {
    title: "GitLab",
    host: "gitlab.com",
    usualServer: "https://gitlab.com",
    example: "https://gitlab.com/GROUP/PROJECT",
    path: /^\/(?<owner>[\w.-]+(?:\/(?!-\/)[\w.-]+)*)\/(?<name>[\w.-]+)$/,
    tokens: { token: "Make a project access token with the Developer role and the scope api." },
    protection: "Protect the default branch, and allow only Maintainers to push and merge.",
    webhook:
      "Choose the events Comments, Work items (or Issues) and Merge requests. Give it a signing token, and put that in place of the secret that was made for you. Before GitLab 19.0, its secret token",
    afterword:
      "To have missed deliveries sent again, give the channel a Maintainer's token as hook_token. Without it, an event that comes while the gateway is down starts no job.",
  },
  forgejo: {
    title: "Forgejo or Gitea",
    host: "codeberg.org",
    example: "https://git.example/OWNER/REPOSITORY",
    path: OWNER_AND_NAME,
    tokens: {
      token:
        "Make an account for the bot, and give it Write access. Make it a token with the scopes write:repository, write:issue and read:user.",
      gate_token:
        "As an admin of the repository, make a token with the scopes read:repository and read:organization. It only looks up who can write.",
    },
    protection: "Protect the default branch, so that the bot can neither push nor merge.",
    webhook:
      "Choose POST, application/json, and the events Issues, Issue Labeled, Issue Comment, Pull Request, and Pull Request Labeled, Comment, Reviewed and Synchronized. Its secret",
  },
  azure: {
    title: "Azure DevOps",
    host: "dev.azure.com",
    example: "https://dev.azure.com/ORGANISATION/PROJECT/_git/REPOSITORY",
    path: /^(?<site>.*)\/(?<owner>[^/]+)\/_git\/(?<name>[^/]+)$/,
    tokens: {
      token:
        "Make a user for the bot, with Basic access, in the project's Contributors. Make it a personal access token with Code and Work Items (read and write), Identity and Member Entitlement Management (read), and Security (manage).",
    },
    protection: "Give the default branch a required policy, such as a minimum number of reviewers.",
    webhook:
      "Under Service hooks, that is one subscription each for Work item created, Work item updated, Work item commented on and Pull request commented on. The Basic password",
    hasWorkItems: true,
  },
};

export interface Repository {
  forge: ForgeName;
  /** Null at the forge's usual server. */
  apiUrl: string | null;
  owner: string;
  name: string;
}

/** `given` is the address of its page, a git remote, or OWNER/NAME. */
export function repositoryAt(given: string, wanted?: ForgeName): Repository {
  const typed = given.trim().replace(/^(?:ssh:\/\/)?git@([^:/]+)(?::\d+\/|[:/])/, "https://$1/");
  const isName = !typed.includes("://");
  const fallback = wanted ?? "github";
  // A host's name has a dot, and is often typed with no scheme.
  const server = /^[^/]+\.[^/]+\/.+\//.test(typed) ? "https:/" : FORGE_SETUPS[fallback].usualServer;
  const url = URL.parse(isName ? `${server}/${typed}` : typed);
  const names = Object.keys(FORGE_SETUPS) as ForgeName[];
  const forge = url ? (wanted ?? names.find((each) => FORGE_SETUPS[each].host === url.hostname)) : fallback;
  if (!forge)
    throw new UserError(
      `Say which forge ${url?.hostname} is, with --forge: ${names.join(", ")}. For Gitea, say forgejo.`,
    );

  const { path, example, usualServer } = FORGE_SETUPS[forge];
  const { site = "", ...parts } = path.exec(url?.pathname.replace(/(\.git)?\/*$/, "") ?? "")?.groups ?? {};
  const [owner, name] = [parts.owner, parts.name].map((part) => decodePath(part ?? ""));
  // What was typed is not repeated, since a remote can hold a token.
  if (!url || !owner || !name || !roomReference.safeParse(`forge:${owner}/${name}`).success)
    throw new UserError(`Give --repo the address of the repository's own page, such as ${example}.`);
  const apiUrl = baseUrl.safeParse(url.origin + site);
  if (apiUrl.error) throw new UserError(`--repo is not valid. ${apiUrl.error.issues[0]?.message}`);
  return { forge, apiUrl: apiUrl.data === usualServer ? null : apiUrl.data, owner, name };
}
