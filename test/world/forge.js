import { GitHubSimulator } from "../../simulators/github/index.ts";
import { simulate } from "./world.js";

export const FORGE_SECRET = "secret-of-the-forge";
export const RUNNER_TOKEN = "secret-of-the-runner";

/**
 * Runs `story` with a tenant whose one room is a repository. The hook is on its `repo` or its `owner`.
 * `price` is the model's, and `receivePack` stands in for the forge's end of a push.
 */
export function withForge({ hookOn = "repo", price, receivePack }, story) {
  const simulator = new GitHubSimulator();
  const { model } = simulator;
  const [bot, writer] = ["bot", "writer"].map((login) => model.addAccount(login));
  const owner = model.addOwner("acme", bot);
  const repo = model.addRepo(owner, "shop", { isPrivate: false });
  model.commit(bot, repo, { "README.md": "A shop" });
  repo.protectedBranches.add("main");
  repo.grants.set(writer, "write");

  function prepare({ platform, deployment }) {
    const fetch = (request) =>
      request.url.endsWith("/git-receive-pack") ? receivePack(request) : simulator.fetch(request);
    const api_url = platform.network.serve("github.test", { fetch });
    model.hooks.add({ repo, owner }[hookOn], `${platform.url}/hooks/hub`, FORGE_SECRET, {});
    deployment.channels.hub = { kind: "github", api_url, token: model.addToken(bot), webhook_secret: FORGE_SECRET };
    deployment.venues = { office: { kind: "runner", token: RUNNER_TOKEN } };
    if (price) deployment.prices = { [deployment.runtimes.anthropic.model]: price };
    deployment.tenants.shop = {
      rooms: ["hub:acme/shop"],
      jobs: { runtime: "anthropic", venue: "office", credential: "secret-of-the-model" },
      triggers: { triggers: [{ on: { type: "comment", phrase: "@pi" }, run: { kind: "github", flow: "fix" } }] },
    };
  }

  /** Gives the comment's id, and its issue. */
  function ask(issue = model.openIssue(writer, repo, { title: "An issue" })) {
    return { id: model.comment(writer, issue, "@pi").id, issue };
  }
  return simulate({ tenants: {}, prepare }, (world) => story(world, ask, model)).finally(() => model.stop());
}
