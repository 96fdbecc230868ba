import { LARGE, SMALL } from "../inputs.js";
import { atMost, row } from "../report.js";
import { withRig } from "../rig.js";
import { LATENCY_TARGET_MS, p50, p95, sampleLatency } from "../sampling.js";

const WARM_UP_MS = 2000;
const SAMPLE_MS = 5000;

const PATHS = {
  "telegram:1": "Telegram, IronClaw",
  "telegram:2": "Telegram, model API",
  "http:default": "HTTP callback, IronClaw",
};
const TENANTS = {
  agent: { runtime: "ironclaw", rooms: ["telegram:1", "http:default"] },
  model: { runtime: "model-api", rooms: ["telegram:2"] },
};

export async function latency() {
  const [small, large] = [await measure(SMALL), await measure(LARGE)];
  const paths = Object.entries(PATHS);
  return {
    rows: [
      ...paths.flatMap(([room, path]) => [
        row(`Added ms, p50: ${path}`, small[room], p50, atMost(LATENCY_TARGET_MS)),
        row(`Added ms, p95: ${path}`, small[room], p95),
      ]),
      ...paths.map(([room, path]) => row(`Added ms, p50, large: ${path}`, large[room], p50)),
    ],
    notes: [
      "Added ms: from the webhook until the whole answer is visible, with a model that takes no time.",
      "Model API: the floor also goes through a Call object and makes its commits. It sends no earlier turns.",
      "Large: a 25 KB persona, a 30 KB question (eight Telegram messages) and a 12 KB Markdown answer.",
    ],
  };
}

function measure(input) {
  return withRig({ tenants: TENANTS, persona: input.persona }, async (sides) => {
    await sampleLatency(sides, Object.keys(PATHS), input, WARM_UP_MS);
    return sampleLatency(sides, Object.keys(PATHS), input, SAMPLE_MS);
  });
}
