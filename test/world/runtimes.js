import { IronClawSimulator, ironClawFaults } from "../../simulators/ironclaw/index.ts";
import { ModelApiSimulator, modelApiFaults, pollFaults } from "../../simulators/model-apis/index.ts";
import { roundOf } from "./requests.js";

/**
 * The paid side. A driver has:
 * - `settings`, and `enrol(tenant)`, which gives the tenant a new credential;
 * - `bills()`: every time a question was paid for, as `{ tenant, input, body, tokens }`, with its `round` if it may have several;
 * - `replayable`: whether a call that a crash cut off can still be answered;
 * - `misbehave(choose)`, as for a channel. `choose` is also given the body of a request that creates a call.
 */
export const RUNTIMES = {
  ironclaw,
  openai: modelApi("openai", "/v1"),
  anthropic: modelApi("anthropic", ""),
  "openai-compatible": modelApi("openai-compatible", "/v1"),
  "workers-ai": modelApi("workers-ai", "/client/v4", { account_id: "account1" }),
  // Not `replayable`, since a death before the id is committed, or before the request leaves, still loses the call.
  "openai-resumable": modelApi("openai", "/v1", { resume: true }, "openai-resumable"),
  "llama-resumable": modelApi("openai-compatible", "/v1", { resume: true }, "llama-resumable"),
};

export const MODEL_APIS = Object.keys(RUNTIMES).filter((name) => name !== "ironclaw");

const tokensIn = (usage) => Object.values(usage ?? {}).reduce((sum, tokens) => sum + tokens, 0);

function ironclaw({ network }, model) {
  const simulator = new IronClawSimulator(model);
  const tenants = new Map();
  return {
    simulator,
    replayable: true,
    settings: { kind: "ironclaw", url: network.serve("ironclaw.test", simulator), model: "test/model" },
    enrol(tenant) {
      const { token, userId } = simulator.addMember();
      tenants.set(userId, tenant);
      return token;
    },
    bills: () =>
      simulator.runs.flatMap(({ member, input, steered, rawBody, usage }) =>
        [input, ...steered].map((each) => ({
          tenant: tenants.get(member),
          input: each,
          round: roundOf(each, { rounds: [] }),
          body: rawBody,
          tokens: tokensIn(usage),
        })),
      ),
    misbehave(choose) {
      simulator.faults.decide = (operation, body) => choose(ironClawFaults[operation], body);
    },
  };
}

/** A world gives no key out twice, even for another runtime, since the gateway refuses one that was replaced. */
const keysIn = new WeakMap();

function modelApi(kind, path, more, host = kind) {
  const PREFIX = "secret-key-of-";
  return ({ network }, model) => {
    const simulator = new ModelApiSimulator(model);
    const enrolled = keysIn.get(network) ?? new Set();
    keysIn.set(network, enrolled);
    return {
      simulator,
      replayable: false,
      settings: {
        kind,
        url: network.serve(`${host}.test`, simulator) + path,
        model: "test-model",
        max_output_tokens: 4096,
        ...more,
      },
      enrol(tenant) {
        let key = PREFIX + tenant;
        while (enrolled.has(key)) key += ".next";
        enrolled.add(key);
        return key;
      },
      bills: () =>
        simulator.runs.map((/** @type {any} */ { key, input, tools, rawBody, usage }) => ({
          tenant: key.slice(PREFIX.length).split(".")[0],
          input,
          round: roundOf(input, tools),
          body: rawBody,
          tokens: tokensIn(usage),
        })),
      misbehave(choose) {
        simulator.faults.decide = (_, body) => choose(modelApiFaults, body);
        simulator.pollFaults.decide = () => choose(pollFaults);
      },
    };
  };
}
