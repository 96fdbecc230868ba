// What a job is told besides its event, as Forgejo and Gitea give it.

import * as z from "zod";
import { type Api, escaped, id, identified, list, text } from "../api.ts";
import { ANY_STORAGE, partAfter, readImageBytes, readLogEnd, UUID } from "../download.ts";
import type { ContextCalls } from "../forge.ts";
import * as hub from "../hub.ts";
import { attempt, done, mapResult, must, refuse } from "../results.ts";
import { getAll, isFromFork, sides } from "./api.ts";

const withAssets = z.object({ assets: list(z.object({ uuid: z.string() })).default([]) });
const jobs = z.object({ jobs: list(z.object({ id, name: z.string(), head_sha: text })) });
const runs = z.object({ workflow_runs: list(z.object({ id })) });
const openPull = hub.issue.extend({ ...sides.shape, ...hub.opening.shape });

/** A conversation has no id. It is all that was said on one line, and an old file's lines count down from 0. */
export const threadAt = (path: string, line: number) => `${line}:${path}`;

/** `site` speaks to the server's own pages, at `siteUrl`. */
export function contextCalls(api: Api, site: Api, siteUrl: string): ContextCalls {
  return {
    issuesUrl: (repo) => `${siteUrl}/${repo.name}/issues/`,
    issue: (repo, number) => hub.readIssue(api, repo, number),
    // This route has no pages.
    thread: (repo, topic) => api.get(hub.commentsPath(repo, topic), list(hub.comment)),

    uploadAt(repo, link) {
      const folders = ["", "/", `/${repo.name}/`, `${siteUrl}/`, `${siteUrl}/${repo.name}/`];
      return folders.map((folder) => partAfter(link, `${folder}attachments/`, UUID)).find(Boolean) ?? null;
    },

    /** An upload's address names no repository, and the token can read others. So it must be attached to this topic. */
    image(repo, topic, upload) {
      const read = async () => {
        const issue = await must(api.get(`${hub.repoPath(repo)}/issues/${topic.number}`, withAssets));
        const comments = await must(api.get(hub.commentsPath(repo, topic), list(withAssets)));
        if (![issue, ...comments].some(({ assets }) => assets.some(({ uuid }) => uuid === upload))) refuse("not-found");
        return must(site.download(`/attachments/${escaped(upload)}`, { read: readImageBytes, storage: ANY_STORAGE }));
      };
      return attempt(read());
    },

    /** Actions names a status `WORKFLOW / JOB (EVENT)`. A server without these routes gives no log. */
    checkOutput(repo, sha, status) {
      const actions = `${hub.repoPath(repo)}/actions`;
      const read = async () => {
        const failed = await must(api.get(`${actions}/runs?head_sha=${escaped(sha)}&limit=5`, runs));
        for (const run of failed.workflow_runs) {
          const all = await must(api.get(`${actions}/runs/${run.id}/jobs?status=failure&limit=50`, jobs));
          const job = all.jobs.find(({ name, head_sha }) => head_sha === sha && status.includes(` / ${name} (`));
          if (job) return must(api.download(`${actions}/jobs/${job.id}/logs`, { read: readLogEnd }));
        }
        return refuse("not-found");
      };
      return attempt(read().then((log) => ({ annotations: [], log })));
    },

    /** There is no route for a reply. A review's remark on the same line joins the conversation. */
    replyInThread(repo, number, thread, body) {
      const [, line = "0", path = ""] = /^(-?\d+):(.*)$/s.exec(thread) ?? [];
      const place = Number(line) < 0 ? { old_position: -Number(line) } : { new_position: Number(line) };
      const review = { event: "COMMENT", body: "", comments: [{ path, body, ...place }] };
      return api.send("POST", hub.reviewsPath(repo, number), review, identified).then(done);
    },

    async pullsChecked(repo) {
      return mapResult(await getAll(api, `${hub.repoPath(repo)}/pulls?state=open`, list(openPull)), (all) =>
        all.map((pull) => {
          const { head, base } = pull;
          const at = { headSha: head.sha, headRef: head.ref, baseRef: base.ref, fromFork: isFromFork(pull) };
          return hub.openPullOf(pull, at);
        }),
      );
    },
  };
}
