const SCOPE = String.raw`@[a-z0-9][\w.~-]*`;
/** A leading `_` or `-` marks a registry's own routes, and a leading `.` could leave its path. */
const NAME = String.raw`${SCOPE}/\w[\w.~-]*|[a-z0-9][\w.~-]*`;
const FILE = String.raw`\w[\w.~+-]*`;
const MAX_PATH_LENGTH = 1024;

const METADATA = new RegExp(`^/(${NAME})$`, "i");
/** Whatever comes before the name is a registry's own prefix, from a lock file. */
const TARBALLS = [
  // Gitea puts the version before the file, and GitLab the scope.
  new RegExp(`/(${NAME})/-/(?:(?:${SCOPE}|\\d[\\w.+-]*)/)?(${FILE})$`, "i"),
  // GitHub Packages.
  new RegExp(`/download/(${NAME})/\\d[\\w.+-]*/(${FILE})$`, "i"),
];

const MAX_ADDRESS_LENGTH = 2048;
const TARBALL_FIELD = new RegExp(String.raw`"tarball"\s{0,16}:\s{0,16}"(https?:[^"]{1,${MAX_ADDRESS_LENGTH}})"`, "g");
const MAX_FIELD_LENGTH = MAX_ADDRESS_LENGTH + 64;

export interface PackageRequest {
  name: string;
  /** Null for the package's metadata. */
  file: string | null;
}

/** Null for anything but a package's metadata or one of its tarballs. */
export function parsePackagePath(path: string): PackageRequest | null {
  const plain = path.length > MAX_PATH_LENGTH ? "" : decoded(path);
  const [, name, file = null] = [METADATA, ...TARBALLS].map((form) => form.exec(plain)).find(Boolean) ?? [];
  // A scope that we failed to read must not leave its package looking public.
  const hasLostScope = plain.includes("@") && !name?.startsWith("@");
  return name && !hasLostScope ? { name, file } : null;
}

/** A scope with a registry of its own is never asked of the default one, even when its own has no such package. */
export function registryFor<Registry extends { scope: string | null }>(
  name: string,
  registries: Registry[],
): Registry | undefined {
  const scope = name.toLowerCase().split("/")[0];
  return (
    registries.find((registry) => registry.scope?.toLowerCase() === scope) ??
    registries.find((registry) => registry.scope === null)
  );
}

/** Only the last part of a tarball's address is the same in form at every registry. */
export function tarballNameOf(address: string): string {
  return (
    decoded(URL.parse(address)?.pathname ?? "")
      .split("/")
      .at(-1) ?? ""
  );
}

/** Replaces the tarball addresses in metadata that comes in pieces, cut anywhere. A null piece ends it. */
export function tarballRewriter(replace: (address: string) => string): (piece: string | null) => string {
  let held = "";
  return (piece) => {
    const text = held + (piece ?? "");
    let rewritten = "";
    let at = 0;
    for (const { 0: field, 1: address = "", index } of text.matchAll(TARBALL_FIELD)) {
      rewritten += `${text.slice(at, index)}"tarball":${JSON.stringify(replace(unescaped(address)))}`;
      at = index + field.length;
    }
    let cut = piece === null ? text.length : Math.max(at, text.length - MAX_FIELD_LENGTH);
    const splitsCharacter = (text.codePointAt(cut - 1) ?? 0) > 0xffff;
    if (splitsCharacter) cut--;
    held = text.slice(cut);
    return rewritten + text.slice(at, cut);
  };
}

function decoded(path: string): string {
  try {
    return decodeURIComponent(path);
  } catch {
    return "";
  }
}

function unescaped(json: string): string {
  try {
    return JSON.parse(`"${json}"`);
  } catch {
    return "";
  }
}
