import { AzureSimulator } from "../../../simulators/azure/index.ts";
import { ORGANISATION } from "../../../simulators/azure/resources.ts";
import { GitHubSimulator } from "../../../simulators/github/index.ts";
import { GitLabSimulator } from "../../../simulators/gitlab/index.ts";

/**
 * What differs between forges. `secret(word)` makes a webhook's secret, `opened` is a rule's word for a new pull request,
 * and `onIssues` is what a rule for issues adds to its `run`. Forgejo has no simulator: its tests use a real server.
 */
export const FORGES = {
  github: { Simulator: GitHubSimulator, path: "", secret: (word) => `secret-hook-${word}`, opened: "opened" },
  gitlab: {
    Simulator: GitLabSimulator,
    path: "",
    secret: (word) => `whsec_${btoa(word.padEnd(32, "."))}`,
    opened: "open",
  },
  azure: {
    Simulator: AzureSimulator,
    path: `/${ORGANISATION}`,
    secret: (word) => `secret-hook-${word}`,
    opened: "created",
    onIssues: { repository: "shop" },
  },
};
