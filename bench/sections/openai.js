import assert from "node:assert/strict";
import { SMALL } from "../inputs.js";
import { atMost, figure, mean, row, shareOfFloor } from "../report.js";
import { withTollgate } from "../rig.js";
import { interleaved, p50 } from "../sampling.js";
import { chatsToSaturate, load, ROOMS, tenantsOn } from "./throughput.js";

const ROUNDS = 2;
const WRITING = { ...SMALL, firstTokenMs: 50, modelMs: 80 };
const EARLIER = Array.from({ length: 200 }, (_, index) => ({
  role: index % 2 ? "assistant" : "user",
  content: "word ".repeat(500),
}));
const CONVERSATIONS = {
  "one message": { earlier: [], warmUp: 30, counted: 40, target: atMost(10) },
  "500 KB of messages": { earlier: EARLIER, warmUp: 2, counted: 7 },
};

export function openai() {
  return withKeys({ acme: { runtime: "model-api", rooms: [ROOMS[0]] } }, async ({ outside }) => {
    const rows = [];
    for (const [size, { earlier, target, ...samples }] of Object.entries(CONVERSATIONS)) {
      const firstWordsMs = (isDirect) => async () => {
        await outside.ask(ROOMS[0], { ...WRITING, overApi: { isDirect, earlier } });
        assert(outside.firstDraftMs.has(ROOMS[0]));
        return outside.firstDraftMs.get(ROOMS[0]);
      };
      const waits = await interleaved(samples, { floor: firstWordsMs(true), tollgate: firstWordsMs(false) });
      rows.push(figure(`Ms added to the first words, p50: ${size}`, p50(waits.tollgate) - p50(waits.floor), target));
    }
    return {
      rows,
      notes: ["Over the same streamed request sent straight to the model, whose first token takes 50 ms."],
    };
  });
}

export function callers() {
  return withKeys(tenantsOn("model-api"), async (gateway) => {
    const inputs = { floor: SMALL, tollgate: { ...SMALL, overApi: { isWhole: true } } };
    const chats = await chatsToSaturate(gateway, undefined, inputs.tollgate);
    const rounds = { floor: [], tollgate: [] };
    for (let round = 0; round < ROUNDS; round++)
      for (const [side, input] of Object.entries(inputs)) rounds[side].push(await load(gateway, chats, 2, input));
    const meanOf = (name) => (all) => mean(all.map((round) => round[name]));
    return {
      rows: [
        row("Turns a second", rounds, meanOf("turnsASecond"), shareOfFloor(1)),
        row("CPU ms a turn", rounds, meanOf("cpuMsATurn")),
      ],
      notes: [
        `The Floor column is Telegram on the same gateway: a 1 s model, and ${chats} callers that ask without pause.`,
      ],
    };
  });
}

function withKeys(tenants, measure) {
  return withTollgate({ tenants }, async (gateway) => {
    for (const [tenant, { rooms }] of Object.entries(tenants)) {
      const { token } = await gateway.admin.call("createToken", { body: { name: "bench", scope: "ask", tenant } });
      for (const room of rooms) gateway.outside.apiKeys.set(room, { token, tenant });
    }
    return measure(gateway);
  });
}
