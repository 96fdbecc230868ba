/** A later alarm is a conversation's expiry, which is days away. */
const SOON_MS = 60_000;

// Locally every object shares the Worker's isolate, and so these.
const counts = { rows: 0, messages: 0 };
const alarms = new Map();
let stepsRunning = 0;

/** The same Worker, which also reports its counts at /counts. */
export function countedWorker(worker) {
  return {
    fetch(request, env, ctx) {
      if (new URL(request.url).pathname !== "/counts") return worker.fetch(request, env, ctx);
      const busy = stepsRunning > 0 || [...alarms.values()].some((atMs) => atMs < Date.now() + SOON_MS);
      return Response.json({ ...counts, busy });
    },
    queue(batch, env, ctx) {
      counts.messages += batch.messages.length;
      const waitUntil = (step) => {
        stepsRunning++;
        ctx.waitUntil(step.finally(() => stepsRunning--));
      };
      return worker.queue(batch, env, { waitUntil });
    },
  };
}

export function countedObject(Class) {
  return class extends Class {
    constructor(ctx, env) {
      countWrites(ctx);
      super(ctx, env);
    }

    alarm(info) {
      alarms.delete(this.ctx.id.toString());
      return super.alarm(info);
    }
  };
}

function countWrites({ storage, id }) {
  const { sql, kv } = storage;
  // A cursor's count is final only once it has been read, which its caller does at once.
  after(sql, "exec", (cursor) => queueMicrotask(() => (counts.rows += cursor.rowsWritten)));
  for (const store of [kv, storage]) for (const method of ["put", "delete"]) after(store, method, () => counts.rows++);
  after(storage, "setAlarm", (_, atMs) => {
    counts.rows++;
    alarms.set(id.toString(), Number(atMs));
  });
  after(storage, "deleteAlarm", () => {
    counts.rows++;
    alarms.delete(id.toString());
  });
  // The runtime may hand out a new wrapper on each access.
  Object.defineProperties(storage, { sql: { value: sql }, kv: { value: kv } });
}

function after(object, method, note) {
  const original = object[method].bind(object);
  object[method] = (...args) => {
    const result = original(...args);
    note(result, ...args);
    return result;
  };
}
