import { availableParallelism, cpus, loadavg, totalmem, type } from "node:os";
import { printTable } from "../cli/terminal/output.ts";

/** A target judges Tollgate's figure, and may look at the floor's. */
export const atMost = (limit, text = `≤ ${limit}`) => ({ text, isMet: ({ tollgate }) => tollgate <= limit });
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

export function printReport({ rows, notes }) {
  const measured = rows.filter(({ tollgate }) => !Number.isNaN(tollgate));
  printTable(["Measure", "Floor", "Chat SDK", "Tollgate", "Of floor", "Target", "Result"], measured.map(cells));
  console.log(["", ...notes].join("\n"));
}

function cells(line) {
  const { name, floor, peer, tollgate, target } = line;
  const ratio = floor === undefined ? undefined : (tollgate / floor).toFixed(2);
  return [
    name,
    ...[floor, peer, tollgate].map(shown),
    ratio,
    target?.text,
    target && (isMissed(line) ? "MISSED" : "met"),
  ];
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
