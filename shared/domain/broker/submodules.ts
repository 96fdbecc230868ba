// Which repository a submodule is, and whether a job may read it.
// A `.gitmodules` only ever names a repository: no address in it is called.

export const VISIBILITIES = ["private", "internal", "public"] as const;
export type Visibility = (typeof VISIBILITIES)[number];

/** As git shows them to the job, after "is not checked out:". */
export const SUBMODULE_REFUSALS = {
  fork: "a job on a fork's pull request gets no submodules.",
  unnamed: "the default branch's .gitmodules does not name it.",
  elsewhere: "its address is not on this forge.",
  "not-ours": "it is not one of this tenant's repositories. An operator can add it to `rooms`.",
  "more-private": "it is more private than this repository, where the job's work is shown.",
  unreadable: "the person who asked for this job may not read it.",
  "no-asker": "it is not public, and no person has asked for a job on this branch lately.",
  unconfirmed: "the forge would not say who may read it. An operator can check the channel's tokens.",
};
export type SubmoduleRefusal = keyof typeof SUBMODULE_REFUSALS;

export function isMorePrivate(one: Visibility, other: Visibility): boolean {
  return VISIBILITIES.indexOf(one) < VISIBILITIES.indexOf(other);
}

/** The `url` of the submodule at `path`, or null. */
export function submoduleUrl(gitmodules: string, path: string): string | null {
  for (const section of gitmodules.split(/^[ \t]*(?=\[)/m)) {
    if (!/^\[submodule[ \t.]/i.test(section)) continue;
    const lines = section.split("\n").map((line) => /^\s*(path|url)\s*=(.*)/i.exec(line));
    const last = (key: string) => unquoted(lines.findLast((line) => line?.[1]?.toLowerCase() === key)?.[2] ?? "");
    if (last("path").replace(/\/$/, "") === path) return last("url") || null;
  }
  return null;
}

/** Git's own format: quotes group, a backslash escapes, and `#` or `;` outside quotes starts a comment. */
function unquoted(value: string): string {
  const [beforeComment = ""] = /^(?:"(?:\\.|[^"\\])*"|\\.|[^"\\#;])*/.exec(value) ?? [];
  return beforeComment.trim().replace(/\\(.)|"/g, "$1");
}

/** The name, as a room is written, of the repository at `url`. Null unless it is on the forge that `parent` is on. */
export function repositoryAt(url: string, parent: { name: string; url: string }): string | null {
  const home = new URL(parent.url);
  const address = /^\.\.?\//.test(url)
    ? URL.parse(url, `${parent.url}/`)
    : URL.parse(url.includes("://") ? url : `ssh://${url.replace(/:\/?/, "/")}`);
  if (!address) return null;
  const isSsh = address.protocol === "ssh:";
  const isHere = isSsh
    ? [home.hostname, `ssh.${home.hostname}`].includes(address.hostname.toLowerCase())
    : /^(https?|git):$/.test(address.protocol) && address.host === home.host;
  if (!isHere) return null;

  // What comes before a name: Azure's organisation, or the folder that a forge is served from.
  const prefix = partsOf(home).slice(0, -parent.name.split("/").length);
  const isAzureSsh = isSsh && home.pathname.includes("/_git/") && address.pathname.startsWith("/v3/");
  const parts = partsOf(address).slice(isAzureSsh ? 1 : 0);
  const hasPrefix = prefix.every((part, index) => part.toLowerCase() === parts[index]?.toLowerCase());
  if (!hasPrefix && (!isSsh || isAzureSsh)) return null;
  const name = parts.slice(hasPrefix ? prefix.length : 0);
  return name.length >= 2 && name.every((part) => /^(?!\.+$)[^/\\]+$/.test(part)) ? name.join("/") : null;
}

function partsOf({ pathname }: URL): string[] {
  const parts = pathname.replace(/(\.git)?\/?$/, "").split("/");
  try {
    return parts.filter((part) => part !== "" && part !== "_git").map(decodeURIComponent);
  } catch {
    return [];
  }
}
