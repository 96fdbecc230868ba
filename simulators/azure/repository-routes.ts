import { type Call, collection, REPO, type Route, refuse } from "./call.ts";
import { guid, project, repository } from "./resources.ts";

const STATES = { pending: "pending", passed: "succeeded", failed: "failed" };

export const REPOSITORY_ROUTES: Route[] = [
  { method: "GET", path: "_apis/projects/:project", handle: (call) => project(call.project()) },
  { method: "GET", path: "_apis/git/repositories/:repo", handle: described },
  { method: "GET", path: REPO, handle: described },
  { method: "GET", path: `${REPO}/refs`, handle: refs },
  { method: "GET", path: `${REPO}/items`, handle: item },
  { method: "GET", path: `${REPO}/commits/:sha/statuses`, handle: statuses },
  { method: "GET", path: ":project/_apis/git/policy/configurations", handle: policies },
];

function described(call: Call) {
  const repo = call.repo();
  const isEmpty = repo.git.branches().size === 0;
  return { ...repository(repo), ...(!isEmpty && { defaultBranch: `refs/heads/${repo.defaultBranch}` }) };
}

function refs(call: Call) {
  const all = [...call.repo().git.branches()].map(([branch, objectId]) => ({ name: `refs/heads/${branch}`, objectId }));
  return collection(all.filter(({ name }) => name.startsWith(`refs/${call.query.get("filter") ?? ""}`)));
}

function item(call: Call) {
  const { query } = call;
  const repo = call.repo();
  const path = query.get("path") ?? "/";
  const version = query.get("versionDescriptor.version") ?? repo.defaultBranch;
  // A version is a branch's name unless it is said to be something else.
  const revision = query.get("versionDescriptor.versionType") === "commit" ? version : `refs/heads/${version}`;
  const found = repo.git.read(revision, path.replace(/^\//, ""));
  if (found === null) refuse(404, "TF401174: The item could not be found in the repository at that version.");
  if (found === "directory") return { gitObjectType: "tree", path, isFolder: true };
  return { gitObjectType: "blob", path, ...(query.get("includeContent") === "true" && { content: found.toString() }) };
}

function statuses(call: Call) {
  const checks = call.repo().checks.filter(({ sha }) => sha === call.names.sha);
  return collection(
    checks.map(({ id, name, state, summary, log }) => ({
      id,
      state: STATES[state],
      description: summary,
      targetUrl: log && `https://azure.invalid/_build/results?buildId=${id}`,
      context: { name },
    })),
  );
}

function policies(call: Call) {
  const { state, query } = call;
  const owner = call.project();
  const repo = state.model.repos.find((one) => one.owner === owner && guid(one) === query.get("repositoryId"));
  if (!repo) return collection([]);
  const required = [...repo.protectedBranches].map((branch) => ({ branch, isEnabled: true, isBlocking: true }));
  const applying = [...required, ...(state.policies.get(repo) ?? [])].filter(
    ({ branch }) => branch === null || `refs/heads/${branch}` === query.get("refName"),
  );
  return collection(
    applying.map(({ branch, ...flags }) => {
      const where = branch && { refName: `refs/heads/${branch}`, matchKind: "Exact" };
      return { ...flags, isDeleted: false, settings: { scope: [{ repositoryId: guid(repo), ...where }] } };
    }),
  );
}
