import { expect, it, onTestFinished, vi } from "vitest";
import { Entries } from "../../durable-objects/tenant/store/entries.ts";
import { SECOND, simulate } from "./world.js";

it("keeps nothing in memory of a transaction that fails at its very end", () =>
  simulate(
    { tenants: { acme: { runtime: "openai", budget: { turns: { day: 1 } } } }, queueEveryStep: true },
    async (world) => {
      world.faults.queueDelays = () => [SECOND];
      const request = world.ask();
      await world.run(SECOND / 2);
      // By now the claim has reserved the day's one turn, stored its request and leased the entry.
      const flush = vi.spyOn(Entries.prototype, "flush").mockImplementation(() => {
        throw new Error("a bug");
      });
      onTestFinished(() => flush.mockRestore());
      await world.run(2 * SECOND);
      flush.mockRestore();
      expect(await world.status()).toMatchObject({ open: 1, today: { turns: 0, tokens: 0 } });
      expect(await world.entries()).toMatchObject([{ phase: "queued" }]);

      await world.settle();
      expect([world.shown(request), world.bills().length]).toEqual([[expect.stringContaining(request.answer)], 1]);
    },
  ));

it("refuses storage that a later release has written", () =>
  simulate({}, async (world) => {
    const { kv } = world.storage();
    await world.status();
    kv.put("migrations", kv.get("migrations") + 1);
    world.platform.kill();
    await expect(world.status()).rejects.toThrow(/later release/);
  }));
