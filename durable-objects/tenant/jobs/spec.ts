import type { OpenEntry } from "../../../shared/domain/entry.ts";
import { eventFile } from "../../../shared/domain/event-file.ts";
import type { Working } from "../../../shared/domain/job.ts";
import { branchFor, eventOf, mayPush } from "../../../shared/domain/job-request.ts";
import { SECOND_MS } from "../../../shared/domain/limits.ts";
import { skillsFor } from "../../../shared/jobs/plan.ts";
import type { JobSpec } from "../../../shared/jobs/protocol.ts";
import { registriesOf } from "../../../shared/jobs/settings.ts";
import { modelApiOf } from "../../../shared/runtimes/index.ts";
import type { Journal } from "../journal.ts";
import { startedOf } from "./contents.ts";
import { maxFollowUps } from "./follow-ups.ts";
import { transcriptKey } from "./transcripts.ts";

/** All that a container is told. */
export function specOf(journal: Journal, entry: OpenEntry, { deadlineMs }: Working): JobSpec {
  const { request, started } = startedOf(journal, entry);
  const { profile, survey, defaultSha } = started;
  const { settings, runtime, caps } = profile;
  const { recipe } = request;
  const { jobs } = journal.setup.config;
  const event = eventOf(request);
  const branch = branchFor(request, entry.id);
  const pull = event?.subject.pull;
  // An earlier job may have moved the branch since this one's commit was frozen, and a push must build on it.
  const tip = mayPush(request) ? survey.branchSha : null;
  const fromDefault = { ref: `refs/heads/${survey.repository.defaultBranch}`, sha: defaultSha };
  const fresh = pull && survey.pullRef ? { ref: survey.pullRef, sha: pull.headSha } : fromDefault;
  return {
    repository: survey.repository.name,
    defaultBranch: { name: survey.repository.defaultBranch, sha: defaultSha },
    checkout: tip ? { ref: `refs/heads/${branch}`, sha: tip } : fresh,
    branch,
    work: recipe.work,
    instructions: recipe.instructions,
    event: event && {
      subject: event.subject,
      comment: "body" in event.act ? event.act.body : null,
      actor: event.actor.login,
      feedback: event.feedback ?? null,
    },
    eventFile: eventFile(request, { key: entry.key, repository: survey.repository.name, sha: defaultSha }),
    skills: jobs ? skillsFor(jobs, recipe) : [],
    packages: recipe.packages ? settings.packages : [],
    resume: transcriptKey(journal, entry) !== null,
    maxFollowUps: maxFollowUps(journal, entry),
    model: { api: modelApiOf(runtime) ?? "chat-completions", id: runtime.model, maxOutputTokens: caps.outputTokens },
    setup: settings.setup ?? null,
    verify: settings.verify ?? null,
    repoContext: settings.repo_context,
    registries: registriesOf(settings).map(({ scope, url }) => ({ scope, url })),
    secondsLeft: Math.floor((deadlineMs - journal.nowMs) / SECOND_MS),
  };
}
