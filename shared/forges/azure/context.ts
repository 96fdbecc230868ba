// What a job is told besides its event, as Azure DevOps gives it.

import * as z from "zod";
import { type Api, escaped, list, text, timeMs } from "../api.ts";
import { partAfter, readImageBytes, readLogEnd, UUID } from "../download.ts";
import type { ContextCalls } from "../forge.ts";
import { attempt, done, mapResult, must, nullIfRefused } from "../results.ts";
import { actorOf, branchOf, HEADS, identityRef, projectPath, pullPath, query, repoPath, values } from "./api.ts";
import { allSaid, commit, isFromFork, pullSides } from "./pulls.ts";
import { descriptionOf, richItem } from "./webhooks.ts";
import { workItemThread } from "./work-items.ts";

const VERSION = query({ "api-version": "7.1" });
const PULL_UPLOAD = /^(\d+\/attachments\/[\w%.-]+\.(?:png|jpe?g|gif|webp))$/i;

const workItem = richItem.extend({
  fields: richItem.shape.fields.extend({
    "System.TeamProject": z.string(),
    "System.CreatedBy": identityRef.nullable().catch(null),
    "System.ChangedBy": identityRef.nullable().catch(null),
    "System.ChangedDate": timeMs,
  }),
});
const timeline = z.object({
  records: list(
    z.object({
      type: text,
      result: text,
      log: z.object({ id: z.int() }).nullish(),
      issues: list(z.object({ type: text, message: text })).default([]),
    }),
  ),
});
const pullRequest = pullSides.extend({
  status: z.string(),
  title: z.string(),
  description: text,
  createdBy: identityRef,
  creationDate: timeMs,
  isDraft: z.boolean().default(false),
  lastMergeSourceCommit: commit,
});

export function contextCalls(api: Api, apiUrl: string): ContextCalls {
  return {
    issuesUrl: (repo) => `${apiUrl}/${escaped(repo.name).split("/")[0]}/_workitems/edit/`,

    /** Work items are numbered across the organisation, and the route finds another project's too. */
    async issue(repo, number) {
      return mapResult(await api.get(`${projectPath(repo)}/wit/workItems/${number}`, workItem), (item) => {
        const { fields } = item;
        if (!repo.name.startsWith(`${fields["System.TeamProject"]}/`)) return null;
        const { "System.Title": title, "System.ChangedBy": editor, "System.ChangedDate": atMs } = fields;
        const author = fields["System.CreatedBy"];
        return {
          title,
          body: descriptionOf(item),
          author: author && actorOf(author),
          editor: editor && actorOf(editor),
          atMs,
        };
      });
    },

    async thread(repo, { number, isPull }) {
      if (!isPull) return workItemThread(api, repo, number, 0);
      return mapResult(await allSaid(api, repo, number), (said) =>
        said.filter(({ path }) => !path).toSorted((a, b) => a.atMs - b.atMs),
      );
    },

    uploadAt: (repo, link) =>
      partAfter(link, `${apiUrl}${projectPath(repo)}/wit/attachments/`, UUID) ??
      partAfter(link, `${apiUrl}${repoPath(repo)}/pullRequests/`, PULL_UPLOAD),

    image(repo, _topic, upload) {
      const folder = UUID.test(upload) ? `${projectPath(repo)}/wit/attachments` : `${repoPath(repo)}/pullRequests`;
      return api.download(`${folder}/${upload}${VERSION}`, {
        read: readImageBytes,
        accept: "application/octet-stream",
      });
    },

    checkOutput(repo, _sha, build) {
      const path = `${projectPath(repo)}/build/builds/${escaped(build)}`;
      const read = async () => {
        const { records } = await must(api.get(`${path}/timeline`, timeline));
        const failed = records.filter(({ type, result }) => type === "Task" && result === "failed");
        const errors = failed.flatMap(({ issues }) => issues.filter(({ type }) => type === "error"));
        const logId = failed.find(({ log }) => log)?.log?.id;
        const log = logId
          ? api.download(`${path}/logs/${logId}${VERSION}`, { read: readLogEnd, accept: "text/plain" })
          : null;
        return { annotations: errors.map(({ message }) => message), log: log && (await must(log.then(nullIfRefused))) };
      };
      return attempt(read());
    },

    replyInThread(repo, number, thread, content) {
      const path = `${pullPath(repo, number)}/threads/${escaped(thread)}/comments`;
      const reply = { parentCommentId: 1, commentType: "text", content };
      return api.send("POST", path, reply, z.object({ id: z.int() })).then(done);
    },

    async pullsChecked(repo, { branch, number }) {
      const search = query({ "searchCriteria.status": "active", "searchCriteria.sourceRefName": HEADS + branch });
      const found = number
        ? mapResult(await api.get(pullPath(repo, number), pullRequest), (one) => [one])
        : await api.get(`${repoPath(repo)}/pullRequests${search}`, values(pullRequest));
      return mapResult(found, (all) =>
        all
          .filter(({ status }) => status === "active")
          .map((one) => {
            const branches = { headRef: branchOf(one.sourceRefName), baseRef: branchOf(one.targetRefName) };
            const pull = { headSha: one.lastMergeSourceCommit, ...branches, fromFork: isFromFork(one) };
            const subject = { number: one.pullRequestId, title: one.title, body: one.description, labels: [], pull };
            return { subject, author: actorOf(one.createdBy), isDraft: one.isDraft, openedAtMs: one.creationDate };
          }),
      );
    },
  };
}
