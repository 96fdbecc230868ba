import { url as safeUrl } from "../../shared/config/fields.ts";
import { fileOf, tarballRewriter } from "../../shared/domain/broker/npm.ts";
import { MINUTE_MS } from "../../shared/domain/util/limits.ts";
import type { PackageRegistry } from "../../shared/jobs/session.ts";
import { send } from "../../shared/platform/http.ts";
import { bearer } from "../../shared/runtimes/model-api/index.ts";
import { discard } from "./proxy.ts";

/** Asks for only what an install needs, which for some packages is a tenth of the whole. */
export const ABBREVIATED = "application/vnd.npm.install-v1+json; q=1.0, application/json; q=0.8, */*";
const DOWNLOAD_MS = 10 * MINUTE_MS;
const MAX_REDIRECTS = 3;

/** A redirect is not followed: that is how some registries hand a private name to the public one. */
export function fetchMetadata(registry: PackageRegistry, name: string, accept: string): Promise<Response> {
  return get(addressAt(registry, name.replace("/", "%2f")), { accept, ...bearer(registry.token) });
}

/** Tries the usual address, and then the one that the package's metadata gives. */
export async function fetchTarball(registry: PackageRegistry, name: string, file: string): Promise<Response> {
  const usual = await download(registry, addressAt(registry, `${name}/-/${file}`));
  if (usual.ok && !isPage(usual)) return usual;
  await discard(usual);
  const metadata = await fetchMetadata(registry, name, ABBREVIATED);
  if (!metadata.ok) return metadata;
  const listed = await findTarball(metadata, file);
  return listed ? download(registry, listed) : new Response(null, { status: 404 });
}

/** A sign-in page, or the like, that came with a 200. */
export function isPage({ headers }: Response): boolean {
  return headers.get("content-type")?.startsWith("text/html") ?? false;
}

async function findTarball({ body }: Response, file: string): Promise<URL | null> {
  let found: URL | null = null;
  const scan = tarballRewriter((address) => {
    if (fileOf(address) === file) found ??= URL.parse(address);
    return address;
  });
  for await (const piece of body?.pipeThrough(new TextDecoderStream()) ?? []) {
    scan(piece);
    if (found) break;
  }
  return found;
}

/** The token goes only to the registry's own origin, and never along a redirect. */
async function download(registry: PackageRegistry, first: URL): Promise<Response> {
  const home = new URL(registry.url);
  let address: URL | null = first;
  for (let hop = 0; hop <= MAX_REDIRECTS && address && mayVisit(address, home); hop++) {
    const response = await get(address, hop === 0 && address.origin === home.origin ? bearer(registry.token) : {});
    const location = response.headers.get("location");
    if (location === null || response.status < 300 || response.status > 399) return response;
    await discard(response);
    address = URL.parse(location, address.href);
  }
  return new Response(null, { status: 302 });
}

/** What a configuration could name, except that only a registry on plain http, and so on loopback, may point to it. */
function mayVisit({ href, protocol }: URL, home: URL): boolean {
  return safeUrl.safeParse(href).success && (protocol === "https:" || protocol === home.protocol);
}

function addressAt({ url }: PackageRegistry, path: string): URL {
  return new URL(`${url.replace(/\/+$/, "")}/${path}`);
}

function get(address: URL, headers: Record<string, string>): Promise<Response> {
  return send(address.href, {
    headers: { ...headers, "user-agent": "npm (tollgate)" },
    signal: AbortSignal.timeout(DOWNLOAD_MS),
  });
}
