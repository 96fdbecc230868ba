import { azure as wire } from "../../../shared/forges/azure/index.ts";
import { AzureSimulator } from "../../../simulators/azure/index.ts";
import { address, guid, ORGANISATION } from "../../../simulators/azure/resources.ts";
import { fullName } from "../../../simulators/forge/model.ts";
import { startSimulatedForge } from "../simulated-forge.js";

export function startAzure() {
  return startSimulatedForge(new AzureSimulator(), {
    settings: async (server) => ({
      kind: "azure",
      api_url: `${server.url}/${ORGANISATION}`,
      token: await server.createToken("bot"),
    }),
    actor: (account) => ({ id: guid(account), login: address(account), isBot: account.isBot }),
    repository: (repo) => ({ id: guid(repo), name: fullName(repo), ownerId: guid(repo.owner) }),
    commentId: ({ id }, { isPull }) => (isPull ? `${id}.1` : String(id)),
    pullUrl: (url, { repo, number }) =>
      encodeURI(`${url}/${ORGANISATION}/${repo.owner.name}/_git/${repo.name}/pullrequest/${number}`),
  });
}

export const azure = {
  name: "Azure DevOps",
  wire,
  start: startAzure,
  signsBody: false,
  reviewStates: [],
  reportsReopening: false,
};
