// Fetching an upload from GitHub. A private repository's is refused to an App and to a fine-grained token, but the HTML
// of a text that shows it has a signed address, which is good for five minutes and needs no credential.

import * as z from "zod";
import type { Topic } from "../../domain/forge/event.ts";
import { Api, escaped, list, text } from "../api.ts";
import { readImageBytes } from "../download.ts";
import type { ContextCalls, Repository } from "../forge.ts";
import * as hub from "../hub.ts";
import { attempt, must, nullIfRefused } from "../results.ts";
import { getAll, STORAGE } from "./api.ts";
import type { ApiFor } from "./context.ts";

const SIGNED_IMAGES = "https://private-user-images.githubusercontent.com";
/** GitHub makes the file's name from the upload's id, so nobody's text can put another file in its place. */
const SIGNED_IMAGE = /<img [^>]*?\bsrc="([^"?]+?)(\/\d+\/\d+-([\da-f-]{36})\.\w+\?[^"]+)"/g;

const rendered = z.object({ body_html: text });

/** `anonymous` speaks to the site with no credential. */
export function imageCall(to: ApiFor, site: string, anonymous: Api, signal: AbortSignal): ContextCalls["image"] {
  /** Every text of these topics, read only as far as it is wanted. */
  async function* htmlOf(repo: Repository, topics: Topic[]) {
    for (const topic of topics) {
      const { number, isPull } = topic;
      const api = to(isPull ? "readPulls" : "readIssues", repo).accepting("application/vnd.github.html+json");
      const path = `${hub.repoPath(repo)}/${isPull ? "pulls" : "issues"}/${number}`;
      yield (await must(api.get(path, rendered).then(nullIfRefused)))?.body_html ?? "";
      const lists = [hub.commentsPath(repo, topic), ...(isPull ? [`${path}/comments`, `${path}/reviews`] : [])];
      for (const each of lists) {
        const all = await must(getAll(api, each, list(rendered)).then(nullIfRefused));
        yield* all?.map(({ body_html }) => body_html) ?? [];
      }
    }
  }

  async function signedPath(repo: Repository, topics: Topic[], upload: string): Promise<string | null> {
    for await (const html of htmlOf(repo, topics))
      for (const [, origin, path = "", id] of html.matchAll(SIGNED_IMAGE))
        if (origin === SIGNED_IMAGES && id === upload.toLowerCase()) return path.replaceAll("&amp;", "&");
    return null;
  }

  async function read(repo: Repository, topics: Topic[], upload: string): Promise<Uint8Array> {
    const how = { read: readImageBytes, storage: STORAGE };
    const path = `/user-attachments/assets/${escaped(upload)}`;
    const shown = await must(to("look", repo).get(hub.repoPath(repo), z.object({ private: z.boolean() })));
    // An upload's address names no repository, so a public one gets only what the public can see.
    if (!shown.private) return must(anonymous.download(path, how));
    const signed = await signedPath(repo, topics, upload);
    if (signed) return must(new Api(SIGNED_IMAGES, {}, signal).download(signed, how));
    // An Enterprise Server has no such host, and a classic token may be let through.
    return must(to("readIssues", repo, site).download(path, how));
  }

  return (repo, topic, upload, linked = []) =>
    attempt(read(repo, [topic, ...linked.map((number) => ({ number, isPull: false }))], upload));
}
