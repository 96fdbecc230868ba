import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { orTimeout, sleep } from "../shared/platform/timing.ts";
import { residentBytesOf } from "./processes.js";

const SAMPLE_EVERY_MS = 20;
const COLLECTION_MS = 1000;
/** 120 MiB in all, since the young generation is three semi-spaces. */
const HEAP_LIMIT = "--max-old-space-size=96 --max-semi-space-size=8";

/** A local isolate has no limit, so V8 lets garbage pile up. One that `work` starts dies if it needs more than production gives. */
export async function withHeapLimit(work) {
  process.env.MINIFLARE_WORKERD_V8_FLAGS = HEAP_LIMIT;
  try {
    return await work();
  } finally {
    delete process.env.MINIFLARE_WORKERD_V8_FLAGS;
  }
}

/** The Worker's isolate, and those of Miniflare's own Workers, which route its requests and run its queue. */
async function isolatesOf(inspector) {
  const targets = await (await fetch(`http://${inspector.host}/json`)).json();
  const ours = targets.find(({ id }) => id.endsWith(":tollgate"));
  return { ours, others: targets.filter((target) => target !== ours) };
}

/** Hands `work` a function that sends an isolate one command of the inspector's at a time. */
async function inspecting({ webSocketDebuggerUrl }, work) {
  // One of Miniflare's isolates has a # in its name.
  const socket = new WebSocket(webSocketDebuggerUrl.replaceAll("#", "%23"));
  await once(socket, "open");
  let id = 0;
  try {
    return await work(async (method) => {
      socket.send(JSON.stringify({ id: ++id, method }));
      const [{ data }] = await once(socket, "message");
      const { result, error } = JSON.parse(data);
      if (error) throw new Error(`${method}: ${error.message}`);
      return result;
    });
  } finally {
    socket.close();
  }
}

/** The most that the Worker's isolate held while `work` ran, in bytes, as workerd's inspector reports it. */
export async function peakHeapDuring(inspector, work) {
  return inspecting((await isolatesOf(inspector)).ours, async (send) => {
    let [peak, isDone] = [0, false];
    const sampling = (async () => {
      for (let isLast = false; !isLast; ) {
        isLast = isDone;
        const { totalSize, backingStorageSize = 0 } = await send("Runtime.getHeapUsage");
        peak = Math.max(peak, totalSize + backingStorageSize);
        await sleep(SAMPLE_EVERY_MS);
      }
    })();
    try {
      await work();
    } finally {
      isDone = true;
      await sampling;
    }
    return peak;
  });
}

/** What the Worker's isolate still holds after a full collection, in bytes. */
export async function liveHeapOf({ inspector, url }) {
  return inspecting((await isolatesOf(inspector)).ours, async (send) => {
    const collected = send("HeapProfiler.collectGarbage");
    // The collection waits for the isolate's next piece of work.
    while (!(await orTimeout(SAMPLE_EVERY_MS, collected, null))) await (await fetch(`${url}/healthz`)).arrayBuffer();
    const { usedSize, backingStorageSize = 0 } = await send("Runtime.getHeapUsage");
    return usedSize + backingStorageSize;
  });
}

/** Their garbage is no part of the product, and left alone it makes the process grow. One that is idle never answers. */
export async function collectMiniflaresGarbage(inspector) {
  const collect = (send) => orTimeout(COLLECTION_MS, send("HeapProfiler.collectGarbage"), null);
  await Promise.all((await isolatesOf(inspector)).others.map((isolate) => inspecting(isolate, collect)));
}

/** How far a process's resident memory rose while `work` ran, in bytes. It counts what no isolate owns too. Linux only. */
export async function residentRiseDuring(pid, work) {
  const peak = () => residentBytesOf(pid, "VmHWM");
  const RESET_THE_PEAK = "5";
  writeFileSync(`/proc/${pid}/clear_refs`, RESET_THE_PEAK);
  const before = peak();
  await work();
  return peak() - before;
}
