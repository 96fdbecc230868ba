import assert from "node:assert/strict";
import { fillJournal } from "../filling.js";
import { withTollgate } from "../rig.js";

const SIZES = { small: 1000, large: 100_000 };
const NOBODY = "telegram:0";

/** Each reads every page of one request, and checks what it finds. */
const WORK = {
  async "the newest 100"(admin, tenant) {
    assert.equal((await admin.call("searchHistory", { tenant, body: {} })).items.length, 100);
  },
  async "a word that none has"(admin, tenant) {
    assert.deepEqual(await admin.all("searchHistory", { tenant, body: { text: "zeppelin" } }), []);
  },
  async "forgetting a speaker who has none"(admin, tenant) {
    for (let after; after !== null; )
      after = (await admin.call("forgetSpeaker", { tenant, after, body: { speaker: NOBODY } })).next;
  },
};

/** How long the work takes, and the longest that it keeps another request to the same tenant waiting. */
async function measure(work, admin, tenant) {
  const time = async (promised) => {
    const startMs = performance.now();
    await promised();
    return performance.now() - startMs;
  };
  const ms = await time(() => work(admin, tenant));
  let [isWorking, waitMs] = [true, 0];
  const working = work(admin, tenant).finally(() => {
    isWorking = false;
  });
  while (isWorking) waitMs = Math.max(waitMs, await time(() => admin.call("getBalance", { tenant })));
  await working;
  return { ms, waitMs };
}

export async function history() {
  const tenants = Object.fromEntries(
    Object.keys(SIZES).map((tenant, index) => [
      tenant,
      { runtime: "model-api", rooms: [`telegram:-${index + 1}`], history: { keep: "30d" } },
    ]),
  );
  const rows = await withTollgate({ tenants, main: "filled-tollgate.js" }, async (side) => {
    for (const [tenant, { rooms }] of Object.entries(tenants)) await fillJournal(side, tenant, rooms[0], SIZES[tenant]);
    const measured = [];
    for (const [name, work] of Object.entries(WORK)) {
      await work(side.admin, "small");
      const [small, large] = [await measure(work, side.admin, "small"), await measure(work, side.admin, "large")];
      measured.push(
        { name: `History ms at 100,000 exchanges: ${name}`, floor: small.ms, tollgate: large.ms },
        { name: `History ms, longest wait of another request: ${name}`, floor: small.waitMs, tollgate: large.waitMs },
      );
    }
    return measured;
  });
  return { rows, notes: ["History: the Floor column is a tenant with 1,000 exchanges of about 1 KB. One run each."] };
}
