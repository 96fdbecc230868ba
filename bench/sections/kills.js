import { sleep } from "../../shared/platform/timing.ts";
import { RUNTIMES, SMALL } from "../inputs.js";
import { besidePeer, PEER_NOTE, whyNoPeer } from "../peer.js";
import { atLeast, atMost, row } from "../report.js";
import { startSide, withCleanUps } from "../rig.js";
import { THINK_NOTE, whyNoThink } from "../think.js";

const KILLS = 5;
const TURNS_A_KILL = 20;
const MODEL_MS = 1000;
/** Longer than a turn, so that a kill finds turns at every stage: just sent, being answered, being shown, and done. */
const ASKING_MS = 1200;
/** Since a side's last reply. Longer than a lease, and than the pauses in Think's recovery. */
const PATIENCE_MS = 90_000;
/** A side that has been silent for this long has recovered, and is asked the next questions. */
const RECOVERED_MS = 5000;

const RESUMABLE = { "openai-resumable": "OpenAI, resuming", "llama-resumable": "llama.cpp, resuming" };
const KINDS = { ...RUNTIMES, ...RESUMABLE };
const ROOMS = Array.from({ length: KILLS * TURNS_A_KILL }, (_, index) => `telegram:${index + 1}`);
const NONE = atMost(0, "0");
const onLog = (line) => line.includes('"call-lost"') || console.error(line);

export const kills = () => killsOf(Object.keys(KINDS));

/** No peer can resume a call, and Think cannot ask IronClaw. */
function sidesOn(runtime) {
  if (runtime in RESUMABLE) return ["tollgate"];
  return ["tollgate", !whyNoPeer() && "peer", runtime === "model-api" && !whyNoThink() && "think"].filter(Boolean);
}

/** `meanwhile` starts after the last kill, which is when other work can no longer change the result. */
export async function killsOf(runtimes, meanwhile = async () => {}) {
  const tallies = Object.fromEntries(runtimes.map((runtime) => [runtime, {}]));
  await withCleanUps(async (cleanUps) => {
    // The waits for what never comes are all served together.
    const waits = [];
    for (const runtime of runtimes) {
      for (const name of sidesOn(runtime)) {
        const side = await startSide({ name, tenants: { acme: { runtime, rooms: ROOMS } }, onLog }, cleanUps);
        await askAndKill(side);
        waits.push({ runtime, name, side });
      }
    }
    await Promise.all([meanwhile(), ...waits.map(({ side }) => waitWhileReplying(side.outside, PATIENCE_MS))]);
    for (const { runtime, name, side } of waits) tallies[runtime][name] = side.outside.tally();
  });

  const rows = runtimes.flatMap((runtime) => {
    const line = (name, ...rest) => {
      const measured = row(`Of ${ROOMS.length} turns, ${name}: ${KINDS[runtime]}`, tallies[runtime], ...rest);
      return runtime in RESUMABLE ? measured : besidePeer(measured);
    };
    return [
      line("answered", ({ answered }) => answered, runtime in RESUMABLE ? atLeast(95) : undefined),
      line("ended by a notice", ({ notices }) => notices.length, runtime === "ironclaw" ? NONE : undefined),
      line("lost", ({ lost }) => lost, NONE),
      line("doubled", ({ doubled }) => doubled, NONE),
      line("billed twice", ({ billedTwice }) => billedTwice, NONE),
      line("billed and not answered", ({ billedUnanswered }) => billedUnanswered),
    ];
  });
  const notes = [
    `Kills: ${KILLS} times, ${TURNS_A_KILL} chats ask a 1 s model over ${ASKING_MS} ms, and the process gets SIGKILL. It restarts on the same storage, or the same Redis, and is left to recover before the next ask.`,
    `Lost: neither an answer nor a notice once the side has been silent for ${PATIENCE_MS / 1000} s. A model API cannot be asked again for free, so a call that is cut ends in a notice unless it can be resumed by its id.`,
    PEER_NOTE,
    THINK_NOTE,
  ];
  return { rows, notes };
}

async function askAndKill({ outside, killAndRestart }) {
  for (const [index, room] of ROOMS.entries()) {
    await sleep(ASKING_MS / TURNS_A_KILL);
    void outside.attempt(room, { ...SMALL, modelMs: MODEL_MS }, PATIENCE_MS);
    if ((index + 1) % TURNS_A_KILL !== 0) continue;
    await killAndRestart();
    await waitWhileReplying(outside, RECOVERED_MS);
  }
}

/** Think asks again for a tenant's cut turns one after another, so a fixed wait would end in the middle of its recovery. */
async function waitWhileReplying(outside, silenceMs) {
  let [owed, heardAtMs] = [outside.tally().lost, Date.now()];
  while (owed > 0 && Date.now() - heardAtMs < silenceMs) {
    await sleep(250);
    const { lost } = outside.tally();
    if (lost < owed) [owed, heardAtMs] = [lost, Date.now()];
  }
}
