import { sleep } from "../../shared/platform/timing.ts";
import { RUNTIMES, SMALL } from "../inputs.js";
import { besidePeer, PEER_NOTE } from "../peer.js";
import { mean, row, shareOfFloor } from "../report.js";
import { withRig } from "../rig.js";

export const TENANTS = 50;
const MODEL_MS = 1000;
const FIRST_CHATS = 200;
const MOST_CHATS = 2000;
const TIMED_TURNS = 2;
const ROUNDS = 2;

/** Neighbouring chats belong to different tenants, so any leading slice is spread evenly. */
export const ROOMS = Array.from({ length: MOST_CHATS }, (_, index) => `telegram:-${index + 1}`);

export async function throughput() {
  const rows = [];
  const notes = [
    "Locally each commit stops the whole Worker until the disk has it. Set TMPDIR to a RAM disk to compare CPU alone.",
    "CPU ms a turn: workerd's, or the bot's and Redis's together.",
    PEER_NOTE,
  ];
  for (const [runtime, label] of Object.entries(RUNTIMES)) {
    const { chats, rounds } = await withRig({ tenants: tenantsOn(runtime), withPeer: true }, measure);
    const meanOf = (figure) => (all) => mean(all.map((round) => round[figure]));
    rows.push(
      row(`Turns a second: ${label}`, rounds, meanOf("turnsASecond"), shareOfFloor(0.85)),
      row(`CPU ms a turn: ${label}`, rounds, meanOf("cpuMsATurn")),
      row(`Telegram calls a turn: ${label}`, rounds, meanOf("callsATurn")),
    );
    notes.push(`Turns a second, ${label}: ${TENANTS} tenants, a 1 s model, and ${chats} chats that ask without pause.`);
    if (!rounds.floor.every(({ turnsASecond }) => isSaturated(turnsASecond, chats)))
      notes.push(
        "  The floor nearly kept up with them, so this ratio flatters Tollgate. Run it again on a quiet machine.",
      );
    if (rounds.peer?.some(({ turnsASecond }) => !isSaturated(turnsASecond, chats)))
      notes.push("  Chat SDK nearly kept up with them, so it could serve more. Its CPU a turn says how many.");
  }
  return { rows: rows.map(besidePeer), notes };
}

export function tenantsOn(runtime) {
  const tenants = {};
  for (let tenant = 0; tenant < TENANTS; tenant++)
    tenants[`tenant-${tenant}`] = { runtime, rooms: ROOMS.filter((_, index) => index % TENANTS === tenant) };
  return tenants;
}

async function measure(sides) {
  const chats = await chatsToSaturate(sides.floor);
  for (const [name, { outside }] of Object.entries(sides))
    if (name !== "floor") await Promise.all(ROOMS.slice(0, chats).map((room) => outside.ask(room, SMALL)));
  const rounds = Object.fromEntries(Object.keys(sides).map((name) => [name, []]));
  // Strictly alternating, because idle objects are evicted: a side that went twice running would find its own awake.
  for (let round = 0; round < ROUNDS; round++)
    for (const [name, side] of Object.entries(sides)) rounds[name].push(await load(side, chats, TIMED_TURNS));
  return { chats, rounds };
}

/** Well over what the floor can serve. Many more would only lengthen each turn, and the run with it. */
export async function chatsToSaturate(floor, chats = FIRST_CHATS, input = SMALL) {
  const { turnsASecond } = await load(floor, chats, 1, input);
  const enough = Math.min(MOST_CHATS, Math.ceil((1.6 * turnsASecond) / TENANTS) * TENANTS);
  return isSaturated(turnsASecond, chats) || enough <= chats
    ? Math.max(enough, chats)
    : chatsToSaturate(floor, enough, input);
}

/** A chat asks at most once a second. A Worker that gets near that rate is being held back by the load. */
function isSaturated(turnsASecond, chats) {
  return turnsASecond < 0.8 * chats;
}

/**
 * Under load answers come in waves, so a count over a few seconds depends on where it starts. The rate is taken from
 * Little's law instead: the chats, over the mean time of a turn. A chat's first turn only wakes its objects, and every
 * chat keeps asking until all have been timed.
 */
export async function load({ outside, cpuMs }, chats, timedTurns, input = SMALL) {
  const callsMade = () => {
    const { sendChatAction, sendMessage, editMessageText } = outside.telegram.calls;
    return sendChatAction + sendMessage + editMessageText;
  };
  const callsBefore = callsMade();
  const timesMs = [];
  let answered = 0;
  let awake = 0;
  let steady;
  const keepAsking = async (room, index) => {
    await sleep((index / chats) * MODEL_MS);
    for (let turn = 0; timesMs.length < chats * timedTurns; turn++) {
      const addedMs = await outside.ask(room, { ...input, modelMs: MODEL_MS });
      answered++;
      if (turn === 0 && ++awake === chats) steady = { answered, cpuMs: cpuMs() };
      if (turn > 0 && turn <= timedTurns) timesMs.push(MODEL_MS + addedMs);
    }
  };
  await Promise.all(ROOMS.slice(0, chats).map(keepAsking));
  return {
    turnsASecond: (chats * 1000) / mean(timesMs),
    cpuMsATurn: (cpuMs() - steady.cpuMs) / (answered - steady.answered),
    callsATurn: (callsMade() - callsBefore) / answered,
  };
}
