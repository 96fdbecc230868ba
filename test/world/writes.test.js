// What a turn writes, since Cloudflare bills each row, and that the ways of writing less lose nothing.
import { expect, it } from "vitest";
import { MINUTE, SECOND, simulate } from "./world.js";

it.each(["ironclaw", "openai"])("changes eight rows of the journal for an ordinary turn on %s", (runtime) =>
  simulate({ tenants: { acme: { runtime } }, queueEveryStep: false }, async (world) => {
    await world.converse();
    await world.run(2 * MINUTE);
    const before = world.storage().rowsWritten;
    await world.converse("instant");
    // The entry in each of five commits, its act, its thread and the day's totals.
    expect(world.storage().rowsWritten - before).toBe(8);
  }),
);

it("holds each of 40 speakers to an allowance, open or settled, and across a restart", () => {
  const acme = { runtime: "openai", budget: { turns_per_speaker: { day: 2 } } };
  return simulate({ tenants: { acme } }, async (world) => {
    for (let round = 1; round <= 3; round++) {
      for (let speaker = 1; speaker <= 40; speaker++) {
        world.ask("instant", { speaker });
        await world.run(SECOND);
      }
      await world.settle();
      expect(world.bills()).toHaveLength(40 * Math.min(round, 2));
      world.platform.object("Tenant", "acme").restart();
    }
    expect(world.storage().count("speakers")).toBe(8);
  });
});
