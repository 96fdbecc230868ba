import type { JobSpec } from "../../../../../shared/jobs/protocol.ts";
import type { Broker } from "../../broker.ts";
import { InMemoryCredentialStore, pi } from "./sdk.ts";

const APIS = {
  anthropic: { api: "anthropic-messages", catalogue: "anthropic", path: "/model" },
  responses: { api: "openai-responses", catalogue: "openai", path: "/model/v1" },
  "chat-completions": { api: "openai-completions", catalogue: null, path: "/model/v1" },
} as const;

/** The broker does the billing, so no price is needed. */
const UNLISTED_MODEL = {
  input: ["text" as const],
  contextWindow: 200_000,
  cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
};

/** A model in pi's catalogue keeps what pi knows of it, such as how it thinks. */
export async function connectModel({ api: name, id, maxOutputTokens, effort }: JobSpec["model"], broker: Broker) {
  const { api, catalogue, path } = APIS[name];
  const baseUrl = broker.url + path;
  const modelRuntime = await pi.ModelRuntime.create({
    credentials: new InMemoryCredentialStore(),
    modelsPath: null,
    refreshOnCreate: false,
  });
  const isListed = catalogue !== null && modelRuntime.getModel(catalogue, id)?.api === api;
  const provider = isListed ? catalogue : "tollgate";
  // Of an unlisted model, only the operator's setting says that it reasons. pi would then also use the role "developer".
  const reasoning = effort !== undefined && effort !== "none";
  const compat = name === "chat-completions" ? { supportsDeveloperRole: false } : undefined;
  const models = [{ ...UNLISTED_MODEL, id, name: id, maxTokens: maxOutputTokens, reasoning, compat }];
  modelRuntime.registerProvider(provider, isListed ? { baseUrl } : { baseUrl, api, apiKey: broker.token, models });
  await modelRuntime.setRuntimeApiKey(provider, broker.token);
  const model = modelRuntime.getModel(provider, id);
  if (!model) throw new Error(`pi did not accept the model "${id}". Check the runtime's model name.`);
  const thinkingLevel = effort === "none" ? ("off" as const) : (effort ?? "medium");
  return { modelRuntime, thinkingLevel, model: { ...model, maxTokens: Math.min(model.maxTokens, maxOutputTokens) } };
}
