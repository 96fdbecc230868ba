import { GCProfiler, getHeapStatistics } from "node:v8";
import { atMost } from "../report.js";

/** Linear work gives 10 and quadratic work 100. The margin is for caches and the collector. */
const LINEAR = atMost(15);

/** The processor time that `work` takes, and all that it allocates on the heap, which bounds what it holds at once. */
export async function costOf(work) {
  const profiler = new GCProfiler();
  profiler.start();
  const [heldBefore, started] = [getHeapStatistics().used_heap_size, process.cpuUsage()];
  await work();
  const [{ user, system }, heldAfter] = [process.cpuUsage(started), getHeapStatistics().used_heap_size];
  const freed = profiler
    .stop()
    .statistics.map(
      ({ beforeGC, afterGC }) => beforeGC.heapStatistics.usedHeapSize - afterGC.heapStatistics.usedHeapSize,
    );
  return { ms: (user + system) / 1000, bytes: freed.reduce((sum, bytes) => sum + bytes, heldAfter - heldBefore) };
}

/** The least of several tries, since the first also pays for compiling. */
export async function leastOf(tries, measure) {
  const costs = [];
  while (costs.length < tries) costs.push(await measure());
  return { ms: Math.min(...costs.map(({ ms }) => ms)), bytes: Math.min(...costs.map(({ bytes }) => bytes)) };
}

export function growthOf(usual, tenfold) {
  return { ms: tenfold.ms, time: tenfold.ms / usual.ms, memory: tenfold.bytes / usual.bytes };
}

export function growthRows(name, { ms, time, memory }) {
  return [
    { name: `${name}: ms at the larger`, tollgate: ms },
    { name: `${name}: times the time`, tollgate: time, target: LINEAR },
    { name: `${name}: times the memory`, tollgate: memory, target: LINEAR },
  ];
}
