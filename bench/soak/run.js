import { parseArgs } from "node:util";
import { MINUTE_MS } from "../../shared/domain/util/limits.ts";
import { sleep } from "../../shared/platform/timing.ts";
import { until } from "../../test/support/cli.js";
import { collectMiniflaresGarbage, liveHeapOf } from "../heap.js";
import { residentBytesOf } from "../processes.js";
import { atLeast, atMost, figure, isMissed, printMachine, printReport } from "../report.js";
import { startSide, withCleanUps } from "../rig.js";
import { p50 } from "../sampling.js";
import { injectFaults } from "./faults.js";
import { flood, floodTenants } from "./flood.js";
import { readJournals } from "./journals.js";
import { Mix } from "./mix.js";

const DEFAULTS = { turns: 100_000, tenants: 1000, kills: 5, flood: 3000 };
/** The kills come first, so that the rest of the turns are one life of the process. */
const SHARE_WITH_KILLS = 0.2;
const AT_ONCE = 200;
const TURNS_A_CONVERSATION = 10;
const PATIENCE_MS = 5 * MINUTE_MS;
const PROGRESS_MS = 15_000;
const MEMORY_SAMPLES = 12;
const MOST_GROWTH = 1.2;
const MB = 1e6;
const NONE = atMost(0, "0");
const SOME = atLeast(1);

const RUNTIMES = ["ironclaw", "model-api", "ironclaw", "anthropic", "ironclaw", "openai", "ironclaw"];
const ROOMS = [
  (number) => `telegram:${number}`,
  (number) => `slack:C${number}`,
  (number) => `telegram:${number}`,
  (number) => `http-${number}:default`,
  (number) => `telegram:${number}`,
];

const size = sizeAskedFor();
printMachine();
const result = await withCleanUps(soak);
printReport(result);
process.exit(result.rows.some(isMissed) ? 1 : 0);

function sizeAskedFor() {
  try {
    const options = Object.entries(DEFAULTS).map(([name, count]) => [name, { type: "string", default: `${count}` }]);
    const given = Object.entries(parseArgs({ options: Object.fromEntries(options) }).values);
    const [wrong] = given.find(([, text]) => !/^[1-9]\d*$/.test(text)) ?? [];
    if (wrong) throw new Error(`--${wrong} takes a whole number above zero`);
    return Object.fromEntries(given.map(([name, text]) => [name, Number(text)]));
  } catch ({ message }) {
    const usage = Object.entries(DEFAULTS).map(([name, count]) => `--${name} ${count}`);
    console.error(`${message}. The options, with their defaults: ${usage.join(" ")}`);
    process.exit(2);
  }
}

function say(line) {
  console.error(`${String(Math.round(performance.now() / 1000)).padStart(4)} s  ${line}`);
}

async function soak(cleanUps) {
  const askers = Array.from({ length: size.tenants }, (_, index) => ({
    runtime: RUNTIMES[index % RUNTIMES.length],
    rooms: [ROOMS[index % ROOMS.length](index + 1)],
  }));
  const mix = new Mix(askers);
  const tenants = {
    ...Object.fromEntries(askers.map((each, index) => [`tenant-${index}`, each])),
    ...floodTenants(size.flood),
  };
  const logged = new Map();
  const onLog = (line) => {
    const kind = /"event":"([^"]+)"/.exec(line)?.[1] ?? line.replace(/\d+/g, "N").slice(0, 120);
    logged.set(kind, (logged.get(kind) ?? 0) + 1);
  };
  say(`Applying ${size.tenants} tenants …`);
  const side = await startSide({ name: "tollgate", tenants, inspect: true, onLog }, cleanUps);
  const { outside } = side;
  await mix.stock(side.admin, tenants);
  keepOnlyInputs(outside, mix);
  // Without this Slack gives an event up in seconds, since its retries are sped up and a restart is not.
  outside.slack.delayedEvents = true;
  const faults = injectFaults(outside);
  const progress = { ended: 0 };
  const timers = [
    setInterval(() => say(`${progress.ended} of ${size.turns} turns, ${faults.count} faults`), PROGRESS_MS),
    setInterval(() => runCron(side), MINUTE_MS),
  ];
  cleanUps.push(() => timers.map(clearInterval));

  const rooms = askers.map(({ rooms }) => rooms[0]);
  const [, memory] = await Promise.all([converse(outside, rooms, mix, progress), killAndThenWatch(side, progress)]);
  faults.stop();
  await settled(side);
  say("Flooding …");
  const flooded = await flood(outside, size.flood);
  await settled(side);
  await side.stop();

  const { answered, notices, lost, doubled, billedTwice, laterRounds, laterRoundsRepeated } = outside.tally();
  const journals = readJournals(side.storage);
  const onIronClaw = new Set(
    Object.values(tenants).flatMap(({ runtime, rooms }) => (runtime === "ironclaw" ? rooms : [])),
  );
  const avoidable = notices.filter(({ room }) => onIronClaw.has(room));
  const counted = (counts) => [...counts].map(([name, count]) => `  ${count} × ${name}`);
  return {
    rows: [
      figure("Turns answered, with those of the flood", answered),
      figure("Ended by a notice: model APIs, whose cut calls are not run again", notices.length - avoidable.length),
      figure("Ended by a notice: IronClaw", avoidable.length, NONE),
      figure("Lost", lost, NONE),
      figure("Doubled", doubled, NONE),
      figure("Billed twice", billedTwice + laterRoundsRepeated, NONE),
      figure("Drafts shown", outside.drafts, SOME),
      figure("Calls that carried a tool's result", laterRounds, SOME),
      figure("Attachments that reached a model", mix.filesSeen, SOME),
      ...growth("Isolate MB after a collection", memory.heap),
      ...growth("Process MB resident", memory.resident),
      figure(
        "Entries in the SQLite files, more or fewer than the turns",
        Math.abs(journals.entries - answered - notices.length - lost),
        NONE,
      ),
      figure("Entries that are open", journals.open, NONE),
      figure("Entries that need an operator", journals.parked),
      figure("Spool rows of settled entries", journals.leftOver, NONE),
      ...flooded,
    ],
    notes: [
      `${size.turns} turns across ${size.tenants} tenants, with ${faults.count} faults and ${size.kills} kills, in ${Math.round(performance.now() / 1000)} s.`,
      `Memory: ${MEMORY_SAMPLES} samples under load after the last kill. Early is the median of their second quarter, and late of their last.`,
      "Notices:",
      ...counted([...Map.groupBy(notices, ({ text }) => text)].map(([text, { length }]) => [text, length])),
      "The Worker's log:",
      ...counted(logged),
    ],
  };
}

/** A simulator keeps each request whole, which for this many would be a gigabyte. */
function keepOnlyInputs({ claw, apis }, mix) {
  claw.onRun = (run) => Object.assign(run, { rawBody: "", message: "", instructions: null });
  apis.onRun = (run) => {
    mix.countFilesIn(run);
    Object.assign(run, { rawBody: "", body: null, headers: {}, files: [] });
  };
}

/** A kill may cut it off, as it could in production. */
function runCron({ miniflare }) {
  miniflare
    ?.getWorker()
    .then((worker) => worker.scheduled({ scheduledTime: new Date() }))
    .catch((error) => say(`The cron trigger failed: ${error.message}`));
}

/** The rooms take turns at having a conversation, and their objects are evicted in between. */
function converse(outside, rooms, mix, progress) {
  const length = Math.min(TURNS_A_CONVERSATION, Math.ceil(size.turns / size.tenants));
  let asked = 0;
  const keepAsking = async () => {
    while (asked < size.turns) {
      const room = rooms.shift();
      for (let turn = 0; turn < length && asked++ < size.turns; turn++) {
        await outside.attempt(room, mix.turnIn(room), PATIENCE_MS);
        progress.ended++;
      }
      rooms.push(room);
    }
  };
  return Promise.all(Array.from({ length: Math.min(AT_ONCE, rooms.length) }, keepAsking));
}

async function killAndThenWatch(side, progress) {
  const reach = async (turns) => {
    while (progress.ended < turns) await sleep(20);
  };
  const lifeStarts = SHARE_WITH_KILLS * size.turns;
  for (let kill = 1; kill <= size.kills; kill++) {
    await reach((lifeStarts * kill) / size.kills);
    await side.killAndRestart();
    say(`Killed and restarted, ${kill} of ${size.kills}`);
  }
  const memory = { heap: [], resident: [] };
  const [endedBefore, ownCpuBefore, cpuMsBefore] = [progress.ended, process.cpuUsage(), side.cpuMs()];
  for (let sample = 1; sample <= MEMORY_SAMPLES; sample++) {
    await reach(lifeStarts + ((size.turns - lifeStarts) * sample) / (MEMORY_SAMPLES + 1));
    await collectMiniflaresGarbage(side.inspector);
    const [heap, resident] = [(await liveHeapOf(side)) / MB, residentBytesOf(side.pid) / MB];
    memory.heap.push(heap);
    memory.resident.push(resident);
    say(`${progress.ended} turns: the isolate holds ${heap.toFixed(1)} MB, and the process ${resident.toFixed(0)} MB`);
  }
  const { user, system } = process.cpuUsage(ownCpuBefore);
  const aTurn = (ms) => (ms / (progress.ended - endedBefore)).toFixed(1);
  say(`CPU ms a turn: ${aTurn(side.cpuMs() - cpuMsBefore)} in workerd, and ${aTurn((user + system) / 1000)} here`);
  return memory;
}

/** The first quarter is left out, since objects are still waking and code is still being compiled. */
function growth(name, samples) {
  const quarter = (index) => p50(samples.slice((index * samples.length) / 4, ((index + 1) * samples.length) / 4));
  const flat = atMost(MOST_GROWTH * quarter(1), `≤ ${MOST_GROWTH} × early`);
  return Number.isNaN(samples[0])
    ? []
    : [figure(`${name}: early`, quarter(1)), figure(`${name}: late`, quarter(3), flat)];
}

/** What is still open after this shows in the table. */
async function settled({ admin, outside }) {
  const isIdle = async () =>
    outside.telegram.pendingUpdates === 0 && (await admin.all("listFleet")).every(({ status }) => status?.open === 0);
  await until(isIdle, 2 * MINUTE_MS).catch((error) => say(error.message));
}
