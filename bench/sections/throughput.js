import { sleep } from "../../shared/timing.ts";
import { RUNTIMES, SMALL } from "../inputs.js";
import { row, shareOfFloor } from "../report.js";
import { inTurn, withRig } from "../rig.js";

const TENANTS = 50;
const MODEL_MS = 1000;
const CHATS_A_TENANT = [6, 12, 24, 48];
/** A chat asks at most once a second. A Worker that gets near that rate is being held back by the load. */
const MOST_OF_OFFERED = 0.7;
const RAMP_MS = 2000;
const WARM_UP_MS = 1500;
const WINDOW_MS = 4000;
const ROUNDS = 2;

/** Neighbouring chats belong to different tenants, so any leading slice is spread evenly. */
const ROOMS = Array.from({ length: TENANTS * CHATS_A_TENANT.at(-1) }, (_, index) => `telegram:${index + 1}`);

export async function throughput() {
  const rows = [];
  const notes = [];
  for (const [runtime, label] of Object.entries(RUNTIMES)) {
    const tenants = {};
    for (let tenant = 0; tenant < TENANTS; tenant++)
      tenants[`tenant-${tenant}`] = { runtime, rooms: ROOMS.filter((_, index) => index % TENANTS === tenant) };
    const { chats, rounds } = await withRig({ tenants }, measure);
    const mean = (figure) => (all) => all.reduce((sum, round) => sum + round[figure], 0) / all.length;
    rows.push(
      row(`Turns a second: ${label}`, rounds, mean("turnsASecond"), shareOfFloor(0.7)),
      row(`workerd CPU ms a turn: ${label}`, rounds, mean("cpuMsATurn")),
    );
    notes.push(`Turns a second, ${label}: ${TENANTS} tenants, a 1 s model, and ${chats} chats that ask without pause.`);
  }
  return { rows, notes };
}

async function measure(sides) {
  let chats;
  for (const each of CHATS_A_TENANT) {
    chats = each * TENANTS;
    const { turnsASecond } = await load(sides.floor, chats, WARM_UP_MS);
    if (turnsASecond < MOST_OF_OFFERED * chats) break;
  }
  await load(sides.tollgate, chats, WARM_UP_MS);
  const rounds = { floor: [], tollgate: [] };
  for (let round = 0; round < ROUNDS; round++)
    for (const name of inTurn(round)) rounds[name].push(await load(sides[name], chats, WINDOW_MS));
  return { chats, rounds };
}

/** Counts only the answers inside the window, when the load is neither building up nor draining. */
async function load({ outside, cpuMs }, chats, windowMs) {
  const cpuBeforeMs = cpuMs();
  const opensMs = performance.now() + RAMP_MS;
  const closesMs = opensMs + windowMs;
  const answeredAtMs = [];
  const keepAsking = async (room, index) => {
    // Chats that started together would be answered in waves.
    await sleep((index / chats) * RAMP_MS);
    while (performance.now() < closesMs) {
      await outside.ask(room, { ...SMALL, modelMs: MODEL_MS });
      answeredAtMs.push(performance.now());
    }
  };
  await Promise.all(ROOMS.slice(0, chats).map(keepAsking));
  const inWindow = answeredAtMs.filter((atMs) => atMs >= opensMs && atMs < closesMs).length;
  return { turnsASecond: (inWindow * 1000) / windowMs, cpuMsATurn: (cpuMs() - cpuBeforeMs) / answeredAtMs.length };
}
