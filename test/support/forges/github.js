import { github } from "../../../shared/forges/github/index.ts";
import { GitHubSimulator } from "../../../simulators/github/index.ts";
import { startSimulatedForge } from "../simulated-forge.js";

/** What docs/guides/github.md asks for. Tests use no more, so that the docs stay true. */
export const APP_PERMISSIONS = {
  metadata: "read",
  contents: "write",
  issues: "write",
  pull_requests: "write",
  checks: "read",
  actions: "read",
  statuses: "read",
};

export const githubWithToken = {
  name: "GitHub with a token",
  wire: github,
  start: () =>
    startSimulatedForge(new GitHubSimulator(), {
      settings: async (server) => ({ kind: "github", api_url: server.url, token: await server.createToken("bot") }),
    }),
};

/** Its server has the simulator's `app`, which is installed on all of `acme`. */
export const githubApp = {
  name: "GitHub with an App",
  wire: github,
  wrongCredential: { app_id: 1 },
  async start() {
    const simulator = new GitHubSimulator();
    const app = simulator.apps.create("Tollgate", /** @type {any} */ ({ ...APP_PERMISSIONS }));
    Object.assign(simulator, { bot: app.bot });
    const server = await startSimulatedForge(simulator, {
      settings: ({ url }) => ({ kind: "github", api_url: `${url}/api/v3`, app_id: app.id, private_key: app.pem }),
    });
    simulator.apps.install(app, server.model.owner("acme"));
    return Object.assign(server, { app });
  },
};
