import * as z from "zod";
import type { FailedCheck } from "../../domain/forge/event.ts";
import { type Api, escaped } from "../api.ts";
import type { ForgeResult, Repository } from "../forge.ts";
import { repoPath } from "../hub.ts";
import { list, text } from "../shapes.ts";
import { ok } from "../wire.ts";
import { getAll } from "./api.ts";

const FAILURES = ["failure", "error", "timed_out", "startup_failure", "action_required"];

const run = z.object({ name: z.string(), conclusion: text, output: z.object({ title: text, summary: text }) });
const runs = z.object({ check_runs: list(run) }).transform(({ check_runs }) =>
  check_runs.map(({ name, conclusion, output }) => ({
    name,
    state: conclusion,
    summary: [output.title, output.summary].filter(Boolean).join("\n"),
  })),
);
const statuses = z
  .object({ statuses: list(z.object({ context: z.string(), state: z.string(), description: text })) })
  .transform((combined) =>
    combined.statuses.map(({ context, state, description }) => ({ name: context, state, summary: description })),
  );

/** GitHub keeps check runs and the older commit statuses apart, and a token may be able to read only one kind. */
export async function failedChecks(
  checksApi: Api,
  statusesApi: Api,
  repo: Repository,
  sha: string,
): Promise<ForgeResult<FailedCheck[]>> {
  const commit = `${repoPath(repo)}/commits/${escaped(sha)}`;
  const answers = [
    await getAll(checksApi, `${commit}/check-runs?filter=latest`, runs),
    await getAll(statusesApi, `${commit}/status`, statuses),
  ];
  const failed: FailedCheck[] = [];
  for (const answer of answers) {
    if (answer.kind === "refused") continue;
    if (answer.kind !== "ok") return answer;
    for (const { state, ...check } of answer.value) if (FAILURES.includes(state)) failed.push(check);
  }
  // That nothing failed can be said only of both kinds.
  const refusal = answers.find((answer) => answer.kind === "refused");
  return refusal && failed.length === 0 ? refusal : ok(failed);
}
