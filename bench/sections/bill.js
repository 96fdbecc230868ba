import assert from "node:assert/strict";
import { wranglerConfig } from "../../cli/local/workerd.ts";
import { DAY_MS, ENTRY_KEPT_MS, MINUTE_MS, THREAD_KEPT_MS } from "../../shared/domain/util/limits.ts";
import { sleep } from "../../shared/platform/timing.ts";
import { until } from "../../test/support/cli.js";
import { mapValues } from "../../test/support/map-values.js";
import { SMALL } from "../inputs.js";
import { billOf, invoiceOf } from "../prices.js";
import { atMost, figure } from "../report.js";
import { withTollgate } from "../rig.js";

const TURNS = {
  quick: { label: "IronClaw, a quick turn", runtime: "ironclaw", modelMs: 1000, target: atMost(25) },
  slow: { label: "IronClaw, a 40 s turn", runtime: "ironclaw", modelMs: 40_000, target: atMost(25) },
  model: { label: "a 10 s model API", runtime: "model-api", modelMs: 10_000, target: atMost(35) },
  collected: {
    label: "IronClaw, a 40 s turn collected over HTTP",
    runtime: "ironclaw",
    modelMs: 40_000,
    collects: true,
  },
};
const TENANTS = 5;
const TURNS_A_THREAD = 2;
/** Locally all objects share a thread, and one that waited for another would seem to run longer. */
const APART_MS = 150;
/** One for each minute of the watchdog's round. */
const IDLE_TENANTS = 15;
const IDLE_MINUTES = 180;
const MONTH_MS = 30 * DAY_MS;
const YEAR_MS = 12 * MONTH_MS;
const A_MILLION = 1e6;
const FLEET = 10_000;
const RUNNER_TOKEN = "the-token-of-an-idle-runner";
const RUNNER_POLLS = 3;
const MARGINAL_NOTE =
  "Bill: counted in workerd, at marginal prices, so with none of the plan's allowances. A part names its amount for one turn or month.";

export async function bill() {
  const inTurn = async () => [await useOfTurn(TURNS.quick), await useOfTurn(TURNS.model), await useOfIdleMonth()];
  // These three only wait, so the others are measured meanwhile.
  const waiting = Promise.all([useOfTurn(TURNS.slow), useOfTurn(TURNS.collected), useOfIdleRunner()]);
  const [[slow, collected, runner], [quick, model, idle]] = await Promise.all([waiting, inTurn()]);
  const turns = Object.entries({ quick, slow, collected, model }).map(([name, used]) => ({ ...TURNS[name], used }));
  const [tenant, gateway] = [billOf(idle.tenant), billOf(idle.gateway)];
  const invoice = (tenants, used, count) =>
    invoiceOf(
      [scale(idle.tenant, tenants), scale(runner, 2), scale(used, count)].reduce(
        (sum, each) => combine(sum, each),
        idle.gateway,
      ),
    );
  const rows = [
    ...turns.flatMap(({ label, used, target }) => [
      ...linesOf(`$ a million turns: ${label}`, billOf(used), A_MILLION, target),
      figure("· How many of those rows are written later, by expiry and compaction", used.laterRows),
    ]),
    ...linesOf("$ a month: an idle IronClaw tenant", tenant, 1, atMost(0.01)),
    figure("$ a month: a gateway with no tenant", gateway.usd),
    ...linesOf("$ a month: an idle runner", billOf(runner), 1),
    figure("Invoice: 10,000 idle tenants", invoice(FLEET, quick, 0)),
    ...turns.flatMap(({ label, used }) => [
      figure(`Invoice: 10 tenants, 10,000 turns: ${label}`, invoice(10, used, 10_000)),
      figure(`Invoice: 10,000 tenants, a million turns: ${label}`, invoice(FLEET, used, A_MILLION)),
    ]),
  ];
  const notes = [
    MARGINAL_NOTE,
    "Invoice: a month with two idle runners, on the $5 plan with its allowances and Cloudflare's rounding.",
    `The turns are on Telegram unless they are collected, ${TURNS_A_THREAD} to a thread, and never overlap in an object. The clock is then put forward until all has expired.`,
    "CPU is the whole process's, which is more than is billed. Object seconds are local, plus 60 ms for each send to the queue.",
    "Stored: a turn's first year, as the bytes of its rows and its Call object's file. An idle tenant's is its file.",
    `Idle: ${IDLE_MINUTES} runs of the cron trigger, with each tenant evicted between visits. In a large fleet tenants share their calls to the Registry, and cost less.`,
  ];
  return { rows, notes };
}

export async function billOfLongTurns() {
  const linesOfTurn = async (turn) =>
    linesOf(`$ a million turns: ${turn.label}`, billOf(await useOfTurn(turn)), A_MILLION, turn.target);
  return { rows: (await Promise.all([TURNS.slow, TURNS.model].map(linesOfTurn))).flat(), notes: [MARGINAL_NOTE] };
}

function linesOf(name, { usd, parts }, times, target) {
  const part = ({ name, amount, usd }) => figure(`· ${Number(amount.toPrecision(3))} ${name}`, usd * times);
  return [figure(name, usd * times, target), ...parts.filter(({ amount }) => amount > 0).map(part)];
}

function withBilled({ runtime, collects, venues }, count, measure) {
  const roomsOf = (index) => [1, 2].map((room) => `${collects ? `api-${index}` : "telegram"}:${2 * index + room}`);
  const rooms = Array.from({ length: count }, (_, index) => roomsOf(index));
  const tenants = Object.fromEntries(rooms.map((rooms, index) => [`tenant-${index}`, { runtime, rooms }]));
  const options = { tenants, venues, main: "billed-tollgate.js", variables: wranglerConfig().vars };
  return withTollgate(options, (side) => measure(new Meter(side), rooms));
}

/** The difference between a day with the turns and one without, each followed until it has all been compacted. */
function useOfTurn({ runtime, modelMs, collects }) {
  return withBilled({ runtime, collects }, TENANTS, async (meter, rooms) => {
    const askAll = async (room, modelMs) => {
      const ask = (own, index) =>
        sleep(index * APART_MS).then(() => meter.outside.ask(own[room], { ...SMALL, modelMs, collects }));
      await meter.syncClocks();
      await Promise.all(rooms.map(ask));
      await meter.skip(MINUTE_MS);
    };
    const cycle = async (turns) => {
      const before = await meter.weights();
      const storedFor = async (ms) => {
        const { tenantRows, callFiles } = combine(await meter.weights(), before, -1);
        return ((tenantRows + callFiles) * ms) / MONTH_MS;
      };
      // The day's first turn also pays for the day's own rows.
      await askAll(0, 0);
      const now = await meter.during(async () => {
        for (let turn = 0; turn < turns; turn++) await askAll(1, modelMs);
      });
      let [byteMonths, later, ageMs] = [0, {}, 0];
      for (const keptMs of [DAY_MS, THREAD_KEPT_MS, ENTRY_KEPT_MS]) {
        byteMonths += await storedFor(keptMs - ageMs);
        const upkeep = await meter.during(() => meter.skip(keptMs - ageMs).then(() => meter.cron({ minutes: 60 })));
        // Two hours of the cron trigger use so much more CPU than the deletes that the difference would be noise.
        [later, ageMs] = [combine({ ...upkeep, cpuMs: 0 }, later), keptMs];
      }
      byteMonths += await storedFor(YEAR_MS - ageMs);
      return { ...combine(now, later), byteMonths, laterRows: later.rows };
    };
    // The first only clears away what the start left.
    await cycle(0);
    const [without, withTurns] = [await cycle(0), await cycle(TURNS_A_THREAD)];
    const used = scale(combine(withTurns, without, -1), 1 / (TENANTS * TURNS_A_THREAD));
    assert(used.objectRequests >= 1 && used.rows >= 1 && used.laterRows > 0, "The turns were not counted");
    assert(runtime === "ironclaw" || used.objectMs >= modelMs, "The Call object's wait was not counted");
    return used;
  });
}

async function useOfIdleMonth() {
  const monthWith = (count) =>
    withBilled({ runtime: "ironclaw" }, count, async (meter) => {
      await meter.cron({ minutes: 60 });
      const used = await meter.during(() => meter.cron({ minutes: IDLE_MINUTES, evicting: true }));
      return { ...scale(used, MONTH_MS / (IDLE_MINUTES * MINUTE_MS)), byteMonths: (await meter.weights()).files };
    });
  const [one, more] = [await monthWith(1), await monthWith(1 + IDLE_TENANTS)];
  const tenant = scale(combine(more, one, -1), 1 / IDLE_TENANTS);
  assert(tenant.objectRequests > 0, "The watchdog's visits were not counted");
  return { tenant, gateway: combine(one, tenant, -1) };
}

/** A month of long polls that find no job. */
function useOfIdleRunner() {
  const venues = { office: { kind: "runner", token: RUNNER_TOKEN } };
  return withBilled({ runtime: "ironclaw", venues }, 1, async (meter) => {
    const request = { method: "POST", headers: { authorization: `Bearer ${RUNNER_TOKEN}` } };
    const poll = async () =>
      assert.equal((await fetch(`${meter.url}/broker/venues/office/claims`, request)).status, 204);
    await poll();
    const startMs = Date.now();
    const used = await meter.during(async () => {
      for (let polls = 0; polls < RUNNER_POLLS; polls++) await poll();
    });
    return { ...scale(used, MONTH_MS / (Date.now() - startMs)), byteMonths: 0 };
  });
}

const combine = (counts, others, sign = 1) => mapValues(counts, (count, name) => count + sign * (others[name] ?? 0));
const scale = (counts, factor) => mapValues(counts, (count) => count * factor);

/** The controls of billed-tollgate.js. */
class Meter {
  #side;

  constructor(side) {
    this.#side = side;
    this.url = side.url;
    this.outside = side.outside;
  }

  async during(work) {
    const read = async () => ({ ...(await this.#atRest()), cpuMs: this.#side.cpuMs() || 0 });
    const before = await read();
    await work();
    return combine(await read(), before, -1);
  }

  async skip(ms) {
    await until(async () => (await this.#call("counts")).running === 0);
    await this.#call("skip", ms);
    await this.#atRest();
  }

  async syncClocks() {
    this.outside.aheadMs = (await this.#call("now")) - Date.now();
  }

  cron(options) {
    return this.#call("cron", options);
  }

  async weights() {
    const all = await this.#call("weights");
    const sum = (field, binding) =>
      all.reduce((bytes, each) => bytes + (each.binding === (binding ?? each.binding) ? each[field] : 0), 0);
    return { tenantRows: sum("rowBytes", "TENANT"), callFiles: sum("fileBytes", "CALL"), files: sum("fileBytes") };
  }

  /** It rings any alarm that is due soon, so as not to wait for it. */
  #atRest() {
    return until(async () => {
      const { busy, running, ...counts } = await this.#call("counts");
      if (busy && running === 0) await this.#call("skip", MINUTE_MS);
      return !busy && counts;
    });
  }

  async #call(control, body = null) {
    const response = await fetch(`${this.url}/${control}`, { method: "POST", body: JSON.stringify(body) });
    assert(response.ok, `/${control} got ${response.status}`);
    return response.json();
  }
}
