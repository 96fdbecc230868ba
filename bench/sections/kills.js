import { sleep } from "../../shared/platform/timing.ts";
import { RUNTIMES, SMALL } from "../inputs.js";
import { besidePeer, PEER_NOTE, whyNoPeer } from "../peer.js";
import { atMost, row } from "../report.js";
import { startSide, withCleanUps } from "../rig.js";

const KILLS = 5;
const TURNS_A_KILL = 20;
const MODEL_MS = 1000;
/** Longer than a turn, so that a kill finds turns at every stage: just sent, being answered, being shown, and done. */
const ASKING_MS = 1200;
/** Longer than a lease. */
const PATIENCE_MS = 45_000;

const RESUMABLE = { "openai-resumable": "OpenAI, resuming", "llama-resumable": "llama.cpp, resuming" };
const KINDS = { ...RUNTIMES, ...RESUMABLE };
const ROOMS = Array.from({ length: KILLS * TURNS_A_KILL }, (_, index) => `telegram:${index + 1}`);
const NONE = atMost(0, "0");
const onLog = (line) => line.includes('"call-lost"') || console.error(line);

export async function kills() {
  const names = whyNoPeer() ? ["tollgate"] : ["tollgate", "peer"];
  const tallies = Object.fromEntries(Object.keys(KINDS).map((runtime) => [runtime, {}]));
  await withCleanUps(async (cleanUps) => {
    // The waits for what never comes are all served together.
    const waits = [];
    for (const runtime of Object.keys(KINDS)) {
      // The peer has no such setting.
      for (const name of runtime in RESUMABLE ? ["tollgate"] : names) {
        const side = await startSide({ name, tenants: { acme: { runtime, rooms: ROOMS } }, onLog }, cleanUps);
        waits.push({ runtime, name, side, replies: await askAndKill(side) });
      }
    }
    await Promise.all(waits.flatMap(({ replies }) => replies));
    for (const { runtime, name, side } of waits) tallies[runtime][name] = side.outside.tally();
  });

  const rows = Object.entries(KINDS).flatMap(([runtime, label]) => {
    const line = (name, ...rest) => {
      const measured = row(`Of ${ROOMS.length} turns, ${name}: ${label}`, tallies[runtime], ...rest);
      return runtime in RESUMABLE ? measured : besidePeer(measured);
    };
    return [
      line("answered", ({ answered }) => answered),
      line(
        "ended by a notice",
        ({ notices }) => notices.length,
        runtime === "ironclaw" ? NONE : runtime in RESUMABLE ? atMost(5, "5") : undefined,
      ),
      line("lost", ({ lost }) => lost, NONE),
      line("doubled", ({ doubled }) => doubled, NONE),
      line("billed twice", ({ billedTwice }) => billedTwice, NONE),
      line("billed and not answered", ({ billedUnanswered }) => billedUnanswered),
    ];
  });
  const notes = [
    `Kills: ${KILLS} times, ${TURNS_A_KILL} chats ask a 1 s model over ${ASKING_MS} ms, and the process gets SIGKILL. It restarts on the same storage, or the same Redis.`,
    `Lost: neither an answer nor a notice after ${PATIENCE_MS / 1000} s. A model API cannot be asked again for free, so a call that is cut ends in a notice unless it can be resumed by its id.`,
    PEER_NOTE,
  ];
  return { rows, notes };
}

async function askAndKill({ outside, killAndRestart }) {
  const replies = [];
  for (const room of ROOMS) {
    await sleep(ASKING_MS / TURNS_A_KILL);
    replies.push(outside.attempt(room, { ...SMALL, modelMs: MODEL_MS }, PATIENCE_MS));
    if (replies.length % TURNS_A_KILL === 0) await killAndRestart();
  }
  return replies;
}
