import * as z from "zod";
import type { FailedCheck } from "../../domain/forge/event.ts";
import { type Api, escaped } from "../api.ts";
import type { ForgeResult, Repository } from "../forge.ts";
import { list, text } from "../shapes.ts";
import { mapResult } from "../wire.ts";
import { projectPath, pullPath, query, repoPath } from "./api.ts";
import { iterationOf } from "./pulls.ts";
import { values } from "./shapes.ts";

const status = z.object({
  id: z.int(),
  state: text,
  description: text,
  context: z.object({ name: z.string(), genre: text }),
  iterationId: z.int().nullish(),
});
/** Only a build's evaluation has a commit in its context. */
const evaluation = z.object({
  status: text,
  context: z
    .object({
      lastMergeSourceCommitId: text,
      buildDefinitionName: text,
      buildOutputPreview: z.object({ errors: list(z.object({ message: text })).optional() }).nullish(),
    })
    .nullish(),
});

/** A check reports in one of three places: on the commit, on the pull request, or as a build policy. */
export async function failedChecks(
  api: Api,
  repo: Repository,
  number: number,
  sha: string,
): Promise<ForgeResult<FailedCheck[]>> {
  const onCommit = await api.get(`${repoPath(repo)}/commits/${escaped(sha)}/statuses?latestOnly=true`, values(status));
  if (onCommit.kind !== "ok") return onCommit;
  const iteration = await iterationOf(api, repo, number, sha);
  if (iteration.kind !== "ok") return iteration;
  const onPull = await api.get(`${pullPath(repo, number)}/statuses`, values(status));
  if (onPull.kind !== "ok") return onPull;
  const current = onPull.value.filter(({ iterationId }) => !iterationId || iterationId === iteration.value);
  return mapResult(await failedBuilds(api, repo, number, sha), (builds) => [
    ...failedStatuses(onCommit.value),
    ...failedStatuses(current),
    ...builds,
  ]);
}

function failedStatuses(statuses: z.output<typeof status>[]): FailedCheck[] {
  const latest = new Map(
    statuses
      .toSorted((a, b) => a.id - b.id)
      .map((one) => [[one.context.genre, one.context.name].filter(Boolean).join("/"), one]),
  );
  return [...latest]
    .filter(([, { state }]) => state === "failed" || state === "error")
    .map(([name, { description }]) => ({ name, summary: description }));
}

async function failedBuilds(
  api: Api,
  repo: Repository,
  number: number,
  sha: string,
): Promise<ForgeResult<FailedCheck[]>> {
  const artifactId = `vstfs:///CodeReview/CodeReviewId/${repo.ownerId}/${number}`;
  const path = `${projectPath(repo)}/policy/evaluations${query({ artifactId, "api-version": "7.1-preview.1" })}`;
  return mapResult(await api.get(path, values(evaluation)), (all) =>
    all.flatMap(({ status, context }) => {
      if (status !== "rejected" || context?.lastMergeSourceCommitId !== sha) return [];
      const errors = context.buildOutputPreview?.errors ?? [];
      return { name: context.buildDefinitionName || "Build", summary: errors.map(({ message }) => message).join("\n") };
    }),
  );
}
