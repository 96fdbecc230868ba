import { sleep } from "../../shared/platform/timing.ts";
import { RUNTIMES, SMALL } from "../inputs.js";
import { PEER_NOTE, whyNoPeer } from "../peer.js";
import { atLeast, atMost, figure, percentile, row } from "../report.js";
import { withSides } from "../rig.js";
import { p50, sampleLatency } from "../sampling.js";
import { THINK_NOTE, whyNoThink } from "../think.js";
import { ROOMS, TENANTS, tenantsOn } from "./throughput.js";

const BURST = 1000;
const MODEL_MS = 1000;
/** Think takes most of a minute over a burst. */
const PATIENCE_MS = 240_000;
/** Long enough for the last commits, and too short for workerd to evict an object. */
const REST_MS = 1000;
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
        warmBurst(sides[side]),
      );
    const rates = row(`Turns a second in a burst: ${RUNTIMES[runtime]}`, bursts, (each) => each.turnsASecond);
    rows.push(
      rates,
      ratio(`· Times ${label}'s`, rates, name, whyNot(), target),
      row("· CPU ms a turn", bursts, (each) => each.cpuMsATurn),
      row("· The median asker's wait, s", bursts, (each) => each.medianMs / 1000),
    );
  }
  const notes = [
    `Burst: ${BURST} chats of ${TENANTS} tenants each ask a 1 s model at the same moment. The rate is their number over the time until the last answer.`,
    "Each side runs alone. Its second burst is timed, so that every chat exists and the code is compiled.",
    PEER_NOTE,
    THINK_NOTE,
  ];
  return { rows, notes };
}

async function warmBurst(side) {
  await burstOn(side);
  await sleep(REST_MS);
  return burstOn(side);
}

export async function burstOn({ outside, cpuMs }) {
  const [startMs, cpuBeforeMs] = [performance.now(), cpuMs()];
  const input = { ...SMALL, modelMs: MODEL_MS, patienceMs: PATIENCE_MS };
  const addedMs = await Promise.all(ROOMS.slice(0, BURST).map((room) => outside.ask(room, input)));
  return {
    turnsASecond: (BURST * 1000) / (performance.now() - startMs),
    cpuMsATurn: (cpuMs() - cpuBeforeMs) / BURST,
    medianMs: MODEL_MS + percentile(addedMs, 0.5),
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
