// What a job is told besides its event, as GitLab gives it.

import * as z from "zod";
import { type Api, id, identified, list, text, timeMs } from "../api.ts";
import { ANY_STORAGE, partAfter, readImageBytes, readLogEnd } from "../download.ts";
import type { ContextCalls } from "../forge.ts";
import { done, mapResult } from "../results.ts";
import { actor, getAll, isFromFork, mergeRequestPath, notesPath, projectPath, projects, segment } from "./api.ts";

/** An upload's secret, and its file's name. */
const UPLOAD = /^([\da-f]{32}\/[^/?#]+\.(?:png|jpe?g|gif|webp))$/i;

const written = z.object({ author: actor.nullable(), updated_at: timeMs, confidential: z.boolean().nullish() });
const note = written.extend({
  id,
  body: text,
  system: z.boolean(),
  internal: z.boolean().nullish(),
  position: z.unknown().optional(),
});
const issue = written.extend({ title: z.string(), description: text });
const mergeRequest = projects.extend({
  iid: z.int(),
  title: z.string(),
  description: text,
  labels: list(z.string()),
  author: actor,
  draft: z.boolean(),
  created_at: timeMs,
  sha: text,
  source_branch: z.string(),
  target_branch: z.string(),
});

/** What a job writes can be read by all who see the project, so it is given no internal note or confidential issue. */
export function contextCalls(api: Api, siteUrl: string): ContextCalls {
  return {
    issuesUrl: (repo) => `${siteUrl}/${repo.name}/-/issues/`,

    async issue(repo, number) {
      return mapResult(await api.get(`${projectPath(repo)}/issues/${number}`, issue), (found) => {
        const { title, description: body, author, updated_at: atMs, confidential } = found;
        return confidential ? null : { title, body, author, atMs };
      });
    },

    async thread(repo, topic) {
      return mapResult(
        await getAll(api, notesPath(repo, topic), note, { order_by: "created_at", sort: "asc" }),
        (all) =>
          all
            .filter(
              ({ system, position, internal, confidential }) => !system && !position && !internal && !confidential,
            )
            .map(({ id, body, author, updated_at: atMs }) => ({ id, body, author, atMs })),
      );
    },

    uploadAt(repo, link) {
      const folders = ["", `/-/project/${repo.id}`, `${siteUrl}/-/project/${repo.id}`, `${siteUrl}/${repo.name}`];
      return folders.map((folder) => partAfter(link, `${folder}/uploads/`, UPLOAD)).find(Boolean) ?? null;
    },

    image(repo, _topic, upload) {
      const path = upload.split("/").map((part) => (/^[\w.%-]+$/.test(part) ? part : segment(part)));
      return api.download(`${projectPath(repo)}/uploads/${path.join("/")}`, {
        read: readImageBytes,
        storage: ANY_STORAGE,
      });
    },

    /** A job has the id of its status. One that another service reported has no log. */
    async checkOutput(repo, _sha, job) {
      const log = await api.download(`${projectPath(repo)}/jobs/${segment(job)}/trace`, { read: readLogEnd });
      return mapResult(log, (end) => ({ annotations: [], log: end }));
    },

    replyInThread(repo, number, thread, body) {
      const path = `${mergeRequestPath(repo, number)}/discussions/${segment(thread)}/notes`;
      return api.send("POST", path, { body }, identified).then(done);
    },

    async pullsChecked(repo, { branch }) {
      const query = { state: "opened", source_branch: branch };
      return mapResult(await getAll(api, `${projectPath(repo)}/merge_requests`, mergeRequest, query), (all) =>
        all.map((found) => {
          const { iid: number, title, description: body, labels, author, draft, created_at, sha } = found;
          const branches = { headRef: found.source_branch, baseRef: found.target_branch };
          const pull = { headSha: sha, ...branches, fromFork: isFromFork(found) };
          return { subject: { number, title, body, labels, pull }, author, isDraft: draft, openedAtMs: created_at };
        }),
      );
    },
  };
}
