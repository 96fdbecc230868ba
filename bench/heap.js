import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { sleep } from "../shared/timing.ts";

const SAMPLE_EVERY_MS = 20;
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

/** The most that the Worker's isolate held while `work` ran, in bytes, as workerd's inspector reports it. */
export async function peakHeapDuring(inspector, work) {
  const targets = await (await fetch(`http://${inspector.host}/json`)).json();
  const socket = new WebSocket(targets.find(({ id }) => id.endsWith(":tollgate")).webSocketDebuggerUrl);
  await once(socket, "open");
  let [peak, isDone] = [0, false];
  const sampling = (async () => {
    for (let id = 1, isLast = false; !isLast; id++) {
      isLast = isDone;
      socket.send(JSON.stringify({ id, method: "Runtime.getHeapUsage" }));
      const [{ data }] = await once(socket, "message");
      const { totalSize, backingStorageSize = 0 } = JSON.parse(data).result;
      peak = Math.max(peak, totalSize + backingStorageSize);
      await sleep(SAMPLE_EVERY_MS);
    }
  })();
  try {
    await work();
  } finally {
    isDone = true;
    await sampling;
    socket.close();
  }
  return peak;
}

/** How far a process's resident memory rose while `work` ran, in bytes. It counts what no isolate owns too. Linux only. */
export async function residentRiseDuring(pid, work) {
  const peak = () => 1024 * /^VmHWM:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1];
  const RESET_THE_PEAK = "5";
  writeFileSync(`/proc/${pid}/clear_refs`, RESET_THE_PEAK);
  const before = peak();
  await work();
  return peak() - before;
}
