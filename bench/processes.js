import { subscribe } from "node:diagnostics_channel";
import { existsSync, readFileSync } from "node:fs";

const MS_A_CLOCK_TICK = 10;

// Miniflare does not say which process it started.
const children = [];
subscribe("child_process", ({ process: child }) => children.push(child));

let starting = Promise.resolve();

/** Gives the id of the workerd that `start` starts. Starts take turns, or one could be given another's. */
export function pidOfWorkerd(start) {
  const pid = starting.then(start).then(() => children.findLast((child) => child.spawnfile?.includes("workerd"))?.pid);
  starting = pid.catch(() => {});
  return pid;
}

/** NaN where there is no /proc, which leaves the row out of the table. */
function fromProc(pid, file, read) {
  const path = `/proc/${pid}/${file}`;
  return existsSync(path) ? read(readFileSync(path, "utf8")) : Number.NaN;
}

export function cpuMsOf(pid) {
  return fromProc(pid, "stat", (text) => {
    const [user, system] = text.split(") ")[1].split(" ").slice(11, 13);
    return (Number(user) + Number(system)) * MS_A_CLOCK_TICK;
  });
}

/** Far finer than `cpuMsOf`. */
export const mainThreadMsOf = (pid) => fromProc(pid, "schedstat", (text) => Number.parseInt(text, 10) / 1e6);

/** `field` is VmRSS for now, or VmHWM for the peak. */
export const residentBytesOf = (pid, field = "VmRSS") =>
  fromProc(pid, "status", (text) => 1024 * new RegExp(`^${field}:\\s+(\\d+)`, "m").exec(text)[1]);
