import { printTable } from "../cli/output.ts";

/** A target judges Tollgate's figure, and may look at the floor's. */
export const atMost = (limit, text = `≤ ${limit}`) => ({ text, isMet: ({ tollgate }) => tollgate <= limit });
export const shareOfFloor = (share) => ({
  text: `≥ ${share.toFixed(2)} × floor`,
  isMet: ({ floor, tollgate }) => tollgate >= share * floor,
});

export function mean(samples) {
  return samples.reduce((sum, sample) => sum + sample, 0) / samples.length;
}

export function percentile(samples, share) {
  return samples.toSorted((a, b) => a - b)[Math.ceil(share * samples.length) - 1];
}

/** One line of the table. `figure` is applied to each side's measurement. */
export function row(name, { floor, tollgate }, figure, target) {
  return { name, floor: figure(floor), tollgate: figure(tollgate), target };
}

export function printReport(results) {
  const rows = results.flatMap((result) => result.rows).filter(({ tollgate }) => !Number.isNaN(tollgate));
  printTable(["Measure", "Floor", "Tollgate", "Ratio", "Target", "Result"], rows.map(cells));
  console.log(["", ...results.flatMap((result) => result.notes)].join("\n"));
}

function cells(line) {
  const { name, floor, tollgate, target } = line;
  const shown = (figure) => (Number.isInteger(figure) ? figure : figure.toFixed(1));
  const verdict = target && (target.isMet(line) ? "met" : "MISSED");
  const [base, ratio] = floor === undefined ? [] : [shown(floor), (tollgate / floor).toFixed(2)];
  return [name, base, shown(tollgate), ratio, target?.text, verdict];
}
