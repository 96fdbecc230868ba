// A job's npm registry. It reads packages from the tenant's registries, whose tokens the job never sees.

import { url as safeUrl } from "../../shared/config/fields.ts";
import { parsePackagePath, registryFor, tarballNameOf, tarballRewriter } from "../../shared/domain/broker/npm.ts";
import { MINUTE_MS } from "../../shared/domain/util/limits.ts";
import type { BrokerSession, PackageRegistry } from "../../shared/jobs/session.ts";
import { send } from "../../shared/platform/http.ts";
import { bearer } from "../../shared/runtimes/model-api/index.ts";
import { brokerOrigin, discard } from "./proxy.ts";

/** Asks for only what an install needs, which for some packages is a tenth of the whole. */
const ABBREVIATED = "application/vnd.npm.install-v1+json; q=1.0, application/json; q=0.8, */*";
const DOWNLOAD_MS = 10 * MINUTE_MS;
const MAX_REDIRECTS = 3;

export async function proxyPackages(request: Request, path: string, session: BrokerSession): Promise<Response> {
  if (request.method !== "GET" && request.method !== "HEAD") {
    return refuse(405, "A job can only read packages.", { allow: "GET, HEAD" });
  }
  const wanted = parsePackagePath(path);
  if (!wanted) return refuse(404, "The broker serves only packages' metadata and tarballs.");
  const { name, file } = wanted;
  const registry = registryFor(name, (await session.registries()) ?? []);
  if (!registry) return refuse(401, "This job is over.");

  const accept = request.headers.get("accept")?.includes("install-v1") ? ABBREVIATED : "application/json";
  const asked = file === null ? fetchMetadata(registry, name, accept) : fetchTarball(registry, name, file);
  const upstream = await asked.catch(() => null);
  if (!upstream?.body || upstream.status !== 200 || isPage(upstream)) {
    await discard(upstream);
    return explain(upstream?.status, name);
  }

  const headers = { "content-type": file === null ? "application/json" : "application/octet-stream" };
  // The registry was sent a GET even so, because a signed download address is good for one method only.
  if (request.method === "HEAD") {
    await discard(upstream);
    return new Response(null, { headers });
  }
  const body =
    file === null ? pointTarballsAt(`${brokerOrigin(request)}/broker/job/npm/${name}/-`, upstream.body) : upstream.body;
  return new Response(body, { headers });
}

function pointTarballsAt(folder: string, metadata: ReadableStream<Uint8Array>): ReadableStream<Uint8Array> {
  const rewrite = tarballRewriter((address) => `${folder}/${tarballNameOf(address)}`);
  const decoder = new TextDecoder();
  const encoder = new TextEncoder();
  return metadata.pipeThrough(
    new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, controller) {
        const text = rewrite(decoder.decode(chunk, { stream: true }));
        if (text) controller.enqueue(encoder.encode(text));
      },
      flush: (controller) => controller.enqueue(encoder.encode(rewrite(null))),
    }),
  );
}

/** In our words, since the registry's could quote the token. npm retries a 5xx for a minute, so a lasting fault is a 4xx. */
function explain(status: number | undefined, name: string): Response {
  if (status === undefined) return refuse(502, `The registry for ${name} could not be reached.`);
  if (status === 404) return refuse(404, `The registry has no such package or version: ${name}.`);
  if (status === 408 || status === 429 || status >= 500) {
    return refuse(502, `The registry for ${name} answered HTTP ${status}.`);
  }
  return refuse(403, `The registry did not give ${name} (HTTP ${status}). Check its address and token in the tenant.`);
}

/** npm prints the `error` field. */
function refuse(status: number, error: string, headers: Record<string, string> = {}): Response {
  return Response.json({ error }, { status, headers });
}

/** A redirect is not followed: that is how some registries hand a private name to the public one. */
function fetchMetadata(registry: PackageRegistry, name: string, accept: string): Promise<Response> {
  return get(addressAt(registry, name.replace("/", "%2f")), { accept, ...bearer(registry.token) });
}

/** Tries the usual address, and then the one that the package's metadata gives. */
async function fetchTarball(registry: PackageRegistry, name: string, file: string): Promise<Response> {
  const usual = await download(registry, addressAt(registry, `${name}/-/${file}`));
  if (usual.ok && !isPage(usual)) return usual;
  await discard(usual);
  const metadata = await fetchMetadata(registry, name, ABBREVIATED);
  if (!metadata.ok) return metadata;
  const listed = await findTarball(metadata, file);
  return listed ? download(registry, listed) : new Response(null, { status: 404 });
}

/** A sign-in page, or the like, that came with a 200. */
function isPage({ headers }: Response): boolean {
  return headers.get("content-type")?.startsWith("text/html") ?? false;
}

async function findTarball({ body }: Response, file: string): Promise<URL | null> {
  let found: URL | null = null;
  const scan = tarballRewriter((address) => {
    if (tarballNameOf(address) === file) found ??= URL.parse(address);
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
