import { availableParallelism, cpus, loadavg, totalmem, type } from "node:os";
import { printTable } from "../cli/terminal/output.ts";

/** A target judges Tollgate's figure, and may look at the floor's. */
export const atMost = (limit, text = `≤ ${limit}`) => ({ text, isMet: ({ tollgate }) => tollgate <= limit });
export const atLeast = (limit) => ({ text: `≥ ${limit}`, isMet: ({ tollgate }) => tollgate >= limit });
export const shareOfFloor = (share) => ({
  text: `≥ ${share.toFixed(2)} × floor`,
  isMet: ({ floor, tollgate }) => tollgate >= share * floor,
});
export const timesFloor = (times) => ({
  text: `≤ ${times} × floor`,
  isMet: ({ floor, tollgate }) => tollgate <= times * floor,
});

export function mean(samples) {
  return samples.reduce((sum, sample) => sum + sample, 0) / samples.length;
}

export function percentile(samples, share) {
  return samples.toSorted((a, b) => a - b)[Math.ceil(share * samples.length) - 1];
}

/** One line of the table. `figure` is applied to the measurement of each side that has one. */
export function row(name, sides, figure, target) {
  const figures = Object.entries(sides).map(([side, measured]) => [side, figure(measured)]);
  return { name, ...Object.fromEntries(figures), target };
}

/** A line for what only Tollgate has. */
export const figure = (name, tollgate, target) => ({ name, tollgate, target });

export const isMissed = (line) => line.target !== undefined && !line.target.isMet(line);

const COLUMNS = {
  Measure: ({ name }) => name,
  Floor: ({ floor }) => shown(floor),
  "Chat SDK": ({ peer }) => shown(peer),
  Think: ({ think }) => shown(think),
  Tollgate: ({ tollgate }) => shown(tollgate),
  "Of floor": ({ floor, tollgate }) => (floor === undefined ? undefined : (tollgate / floor).toFixed(2)),
  Target: ({ target }) => target?.text,
  Result: (line) => line.target && (isMissed(line) ? "MISSED" : "met"),
};

export function printReport({ rows, notes }) {
  const measured = rows.filter(({ tollgate }) => !Number.isNaN(tollgate));
  const columns = Object.entries(COLUMNS).filter(([, cell]) => measured.some((line) => cell(line) !== undefined));
  printTable(
    columns.map(([heading]) => heading),
    measured.map((line) => columns.map(([, cell]) => cell(line))),
  );
  console.log(["", ...notes].join("\n"));
}

function shown(value) {
  if (typeof value !== "number" || Number.isInteger(value)) return value;
  return Math.abs(value) < 1 ? Number(value.toPrecision(2)) : value.toFixed(1);
}

export function printMachine() {
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  console.log(`${cpus()[0]?.model}, ${availableParallelism()} cores, ${memory}, ${type()}, Node ${process.version}`);
  console.log(`Load average at the start: ${loadavg()[0].toFixed(1)}. Local workerd on loopback, not production.\n`);
}
