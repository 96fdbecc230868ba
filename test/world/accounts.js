// What an operator reads afterwards, a prepaid balance and a history, held against what the simulators saw.
import { isBefore, mayBeForgotten, named, ownersOf } from "./promises.js";
import { idIn, PARAGRAPHS } from "./requests.js";

/** One rate for every kind of token, in dollars a million. */
const RATE = 2;
const RATES = { input: RATE, output: RATE };
export const PRICES = { "test-model": RATES, "test/model": RATES, "test-ears": { input: 0, output: 0 } };
const ROUNDING_USD = 1e-4;
/** More than any call reserves. */
const AMPLE_USD = 5;

/** A tenant's [billing], and the credit that it starts with. */
export const TARIFFS = [
  { billing: { prepaid: true, usd_per_turn: 0.25 }, usd: 0.5 },
  { billing: { prepaid: true, usd_per_turn: 0.25 }, usd: 100 },
  { billing: { prepaid: true, markup_percent: 30 }, usd: 0.02 },
  { billing: { prepaid: true, markup_percent: 30 }, usd: 100 },
];

export async function prepay(world, tenant, { billing, usd }) {
  world.tenants[tenant].prepaid = { ...billing, usd };
  await world.call("addCredit", { tenant, body: { usd, reference: "first" } });
}

export async function accountViolations(world) {
  const [shown, bills] = [world.allShown(), world.bills()];
  const endingOf = (request) => shown.flatMap((each) => (each.request === request && each.text) || []).join("\n");
  const found = [];
  for (const [name, { prepaid }] of Object.entries(world.tenants)) {
    const seen = { name, endingOf, bills: bills.filter(({ tenant, request }) => request && tenant === name) };
    if (prepaid) found.push(...chargedFairly(world, seen, await world.admin("GET", `/tenants/${name}/balance`)));
    if (world.deployment.tenants[name].history)
      found.push(...remembered(world, seen, await world.admin("POST", `/tenants/${name}/history/searches`, "{}")));
  }
  return found;
}

function* chargedFairly({ tenants, requests }, { name, bills, endingOf }, { balance_usd, reserved_usd }) {
  const { prepaid, changes } = tenants[name];
  const credited = prepaid.usd + (changes.credit?.usd ?? 0);
  const charged = credited - balance_usd;
  if (balance_usd < 0) yield `overdrawn: ${name} has $${balance_usd}`;
  if (reserved_usd !== 0) yield `held: ${name} has $${reserved_usd} reserved for nothing`;

  // An answer that reached its asker whole is charged for. One that did not may be, if it ran.
  const isWhole = ({ request }) => endingOf(request).match(PARAGRAPHS) && !/cut short/.test(endingOf(request));
  const priceOf = (some) =>
    prepaid.usd_per_turn
      ? prepaid.usd_per_turn * new Set(some.map(({ request }) => request)).size
      : (some.reduce((sum, { tokens }) => sum + tokens, 0) * RATE * (1 + prepaid.markup_percent / 100)) / 1e6;
  const lacksUsage = ({ request }) => request.faults?.length > 0;
  const isEstimated = !prepaid.usd_per_turn && bills.some(lacksUsage);
  const mayBeCharged = bills.filter(({ request }) => !prepaid.usd_per_turn || !/not run again/.test(endingOf(request)));
  const [least, most] = [priceOf(bills.filter(isWhole)), priceOf(mayBeCharged)];
  if (prepaid.usd_per_turn && least > credited) yield `overdrawn: ${name} had answers worth $${least} for $${credited}`;
  if (!isEstimated && (charged > most + ROUNDING_USD || charged < Math.min(least, prepaid.usd) - ROUNDING_USD))
    yield `mischarged: ${name} paid $${charged}, and not from $${least} to $${most}`;

  const wasLow = (request) => isBefore(request, changes.credit) && prepaid.usd < AMPLE_USD;
  for (const request of requests.filter((each) => ownersOf(each).join() === name))
    if (/credit does not cover/.test(endingOf(request)) && !wasLow(request))
      if (balance_usd >= (prepaid.usd_per_turn ?? AMPLE_USD)) yield `unanswered: ${named(request)} had credit`;
}

function* remembered(world, { name, bills, endingOf }, { items }) {
  const kept = Map.groupBy(items, ({ question }) => world.requests[idIn(question)]);
  for (const [request, exchanges] of kept) {
    if (!request) continue;
    if (request.owed === "nothing" || !ownersOf(request).includes(name))
      yield `unsealed: the history of ${name} holds ${named(request)}`;
    if (exchanges.length > 1) yield `history: ${named(request)} is there ${exchanges.length} times`;
    if (world.tenants[name].changes.forgetting?.erased.includes(request)) yield `remembered: ${named(request)} is kept`;
  }
  for (const request of new Set(bills.map((bill) => bill.request))) {
    const [first] = endingOf(request).match(PARAGRAPHS) ?? [];
    if (first && !mayBeForgotten(request, world) && !kept.get(request)?.[0].answer.includes(first))
      yield `history: the answer to ${named(request)} is not there`;
  }
}
