import { sleep } from "../../shared/platform/timing.ts";
import { RUNTIMES, SMALL } from "../inputs.js";
import { PEER_NOTE, whyNoPeer } from "../peer.js";
import { atLeast, atMost, figure, row } from "../report.js";
import { withSides } from "../rig.js";
import { p50, sampleLatency } from "../sampling.js";
import { THINK_NOTE, whyNoThink } from "../think.js";
import { ROOMS, TENANTS, tenantsOn } from "./throughput.js";

const BURST = 1000;
const MODEL_MS = 1000;
/** Think takes over a minute for a burst, and several on a busy machine. */
const PATIENCE_MS = 900_000;
/** workerd evicts an object after ten idle seconds. With a shorter rest, only a quick side would find its own awake. */
const REST_MS = 12_000;
const BURSTS = ["new chats", "the same chats again"];
const WARM_UP_MS = 4000;
const SAMPLE_MS = 8000;

/** Think cannot ask IronClaw. */
const RIVALS = {
  "model-api": { name: "think", label: "Think", whyNot: whyNoThink, target: atLeast(8) },
  ironclaw: { name: "peer", label: "Chat SDK", whyNot: whyNoPeer, target: atLeast(0.55) },
};

export async function burst() {
  const rows = [];
  for (const [runtime, { name, label, whyNot, target }] of Object.entries(RIVALS)) {
    const bursts = {};
    // One at a time, so that neither works off its last turns, or its alarms, in the other's time.
    for (const side of whyNot() ? ["tollgate"] : ["tollgate", name])
      bursts[side] = await withSides({ [side]: undefined }, { tenants: tenantsOn(runtime) }, (sides) =>
        twoBursts(sides[side]),
      );
    for (const [index, chats] of BURSTS.entries()) {
      const line = (name, field) => row(name, bursts, (each) => each[index][field]);
      const rates = line(`Turns a second in a burst: ${RUNTIMES[runtime]}, ${chats}`, "turnsASecond");
      rows.push(
        rates,
        ratio(`· Times ${label}'s`, rates, name, whyNot(), target),
        line("· CPU ms a turn", "cpuMsATurn"),
      );
    }
  }
  const notes = [
    `Burst: ${BURST} chats of ${TENANTS} tenants each ask a 1 s model at the same moment. The rate is their number over the time until the last answer.`,
    "Each side runs alone, in a new process. The second burst comes when its objects have gone to sleep.",
    PEER_NOTE,
    THINK_NOTE,
  ];
  return { rows, notes };
}

async function twoBursts(side) {
  const first = await burstOn(side);
  await sleep(REST_MS);
  return [first, await burstOn(side)];
}

async function burstOn({ outside, cpuMs }) {
  const [startMs, cpuBeforeMs] = [performance.now(), cpuMs()];
  const input = { ...SMALL, modelMs: MODEL_MS, patienceMs: PATIENCE_MS };
  await Promise.all(ROOMS.slice(0, BURST).map((room) => outside.ask(room, input)));
  return {
    turnsASecond: (BURST * 1000) / (performance.now() - startMs),
    cpuMsATurn: (cpuMs() - cpuBeforeMs) / BURST,
  };
}

/** Several chats share the questions, since a conversation grows with each turn and both sides send it. */
export async function latencyBesideThink() {
  const sides = whyNoThink() ? { tollgate: undefined } : { tollgate: undefined, think: undefined };
  const rooms = ROOMS.slice(0, 10);
  const byRoom = await withSides(sides, { tenants: { acme: { runtime: "model-api", rooms } } }, async (sides) => {
    await sampleLatency(sides, rooms, SMALL, WARM_UP_MS);
    return sampleLatency(sides, rooms, SMALL, SAMPLE_MS);
  });
  const ofSide = (name) => [name, Object.values(byRoom).flatMap((samples) => samples[name])];
  const added = row("Added ms, p50: Telegram, model API", Object.fromEntries(Object.keys(sides).map(ofSide)), p50);
  return {
    rows: [added, ratio("· Times Think's", added, "think", whyNoThink(), atMost(0.25))],
    notes: [`Added ms: ${rooms.length} groups take turns to ask a model that takes no time, one question at a time.`],
  };
}

function ratio(name, line, rival, whyNot, target) {
  return whyNot ? figure(name, `not measured: ${whyNot}`) : figure(name, line.tollgate / line[rival], target);
}
