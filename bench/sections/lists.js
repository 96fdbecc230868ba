import { ApiClient } from "../../shared/api/client.ts";
import { DAY_MS } from "../../shared/domain/util/limits.ts";
import { fillJournal } from "../filling.js";
import { withTollgate } from "../rig.js";
import { p50 } from "../sampling.js";

const SIZES = { small: 1000, large: 1_000_000 };
const [WARM_UP, SAMPLES] = [20, 101];
const AT_MOST_TWICE = { text: "≤ 2 × at 1,000", isMet: ({ floor, tollgate }) => tollgate <= 2 * floor };

const daysAgo = (days) => new Date(Date.now() - days * DAY_MS).toISOString();
const page = (filter) => (tenant) => ["listEntries", { tenant, order: "newest", limit: 50, ...filter }];

/** Each gives a route and its input. */
const READINGS = {
  "the newest 50 entries": page({}),
  "50 from the middle": (tenant) => page({ after: SIZES[tenant] / 2 })(tenant),
  "50 since a date": page({ order: "oldest", since: daysAgo(14) }),
  "a filter that matches none": page({ kind: "job" }),
  "open entries": page({ state: "open" }),
  "10 that need an operator": page({ state: "needs-operator", limit: 10 }),
  "what needs attention, with its text": (tenant) => ["listParked", { tenant, after: SIZES[tenant] - 1000 }],
  "one entry's timeline": (tenant) => ["getEntry", { tenant, id: SIZES[tenant] / 2 + 1 }],
  "fleet health and budget": () => ["listFleet"],
  "the chart of spending": (tenant) => ["listUsage", { tenant }],
  "a month's statement": () => ["listStatements", { month: daysAgo(14).slice(0, 7), time_zone: "Asia/Kolkata" }],
  "a page of its lines, by speaker": (tenant) => [
    "listStatementLines",
    { tenant, month: daysAgo(0).slice(0, 7), by: "speaker" },
  ],
};

export async function lists() {
  const tenants = Object.fromEntries(
    Object.keys(SIZES).map((tenant, index) => [tenant, { runtime: "model-api", rooms: [`telegram:-${index + 1}`] }]),
  );
  const rows = await withTollgate({ tenants, main: "filled-tollgate.js" }, async (side) => {
    const clients = {};
    for (const [tenant, { rooms }] of Object.entries(tenants)) clients[tenant] = await fill(side, tenant, rooms[0]);
    const measured = [];
    for (const [name, reading] of Object.entries(READINGS))
      measured.push({
        name: `List ms at 1,000,000 entries: ${name}`,
        ...(await time(clients, reading)),
        target: AT_MOST_TWICE,
      });
    return measured;
  });
  const notes = [
    `Lists: the Floor column is a tenant with 1,000 entries. p50 of ${SAMPLES} calls each, in turns, with that tenant's token.`,
    "The entries are copies of one real turn, spread over 28 days, and one in a hundred needs an operator.",
  ];
  return { rows, notes };
}

/** Gives a client that sees this tenant alone. */
async function fill(side, tenant, room) {
  const { url, admin } = side;
  await fillJournal(side, tenant, room, SIZES[tenant]);
  const { token } = await admin.call("createToken", { body: { name: "bench", scope: "tenant", tenant } });
  return new ApiClient(url, token);
}

async function time(clients, reading) {
  const samples = { small: [], large: [] };
  for (let round = 0; round < WARM_UP + SAMPLES; round++) {
    for (const tenant of round % 2 === 0 ? ["small", "large"] : ["large", "small"]) {
      const startMs = performance.now();
      await clients[tenant].call(...reading(tenant));
      if (round >= WARM_UP) samples[tenant].push(performance.now() - startMs);
    }
  }
  return { floor: p50(samples.small), tollgate: p50(samples.large) };
}
