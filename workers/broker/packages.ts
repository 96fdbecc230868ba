import { fileOf, parsePackagePath, registryFor, tarballRewriter } from "../../shared/domain/broker/npm.ts";
import type { BrokerSession } from "../../shared/jobs/session.ts";
import { discard } from "./proxy.ts";
import { ABBREVIATED, fetchMetadata, fetchTarball, isPage } from "./registry.ts";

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
    file === null ? pointTarballsAt(`${originOf(request)}/broker/job/npm/${name}/-`, upstream.body) : upstream.body;
  return new Response(body, { headers });
}

/** Where the container finds the broker. It is written into metadata, and never fetched. */
function originOf({ headers, url }: Request): string {
  return (URL.parse(headers.get("x-broker-origin") ?? "") ?? new URL(url)).origin;
}

function pointTarballsAt(folder: string, metadata: ReadableStream<Uint8Array>): ReadableStream<Uint8Array> {
  const rewrite = tarballRewriter((address) => `${folder}/${fileOf(address)}`);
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
