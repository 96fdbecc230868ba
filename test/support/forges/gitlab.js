import { gitlab as wire } from "../../../shared/forges/gitlab/index.ts";
import { fullName } from "../../../simulators/forge/model.ts";
import { GitLabSimulator } from "../../../simulators/gitlab/index.ts";
import { startSimulatedForge } from "../simulated-forge.js";

const signingToken = (key) => `whsec_${btoa(key.padEnd(32, "."))}`;

export const gitlab = {
  name: "GitLab",
  wire,
  blurMs: 1000,
  reviewStates: ["approved"],
  reviewsHaveText: false,
  reportsOpeningLabels: false,
  wrongSecret: { webhook_secret: signingToken("another") },
  start: ({ webhook_secret = signingToken("ours"), ...options } = {}) =>
    startSimulatedForge(new GitLabSimulator(options), {
      settings: async (server) => ({
        kind: "gitlab",
        api_url: server.url,
        token: await server.createToken("bot"),
        hook_token: await server.createToken("owner"),
        webhook_secret,
      }),
      pullUrl: (url, pull) => `${url}/${fullName(pull.repo)}/-/merge_requests/${pull.number}`,
    }),
};
