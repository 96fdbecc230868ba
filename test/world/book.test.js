import { expect, it } from "vitest";
import { Book } from "../../durable-objects/book/index.ts";
import { needScrub, scrubIfNeeded } from "../../durable-objects/book/scrubbing.ts";
import { NAME_KEYS_VERSION, nameKeys } from "../../shared/domain/records/name-index.ts";
import { digest } from "../../shared/domain/util/digest.ts";
import { Storage } from "./fake/storage.js";
import { MINUTE, simulate } from "./world.js";

it("has a new version for any change to an account's name keys", () => {
  const names = ["The Alder Works, Inc.", "O’Birch & Sons GmbH (EMEA)", "Café Zürich S.A.", "株式会社みどり"];
  const keys = names.map((name) =>
    nameKeys({ record_id: "AC-001", account: { name, domain: "https://www.a.example/x" } }),
  );
  expect({ [NAME_KEYS_VERSION]: digest(keys).slice(0, 12) }).toEqual({ 2: "c78cbd1504de" });
});

it("keeps a book's migrations when the first change after them is rolled back", async () => {
  const storage = new Storage();
  const book = new Book(/** @type {any} */ ({ storage }), /** @type {any} */ ({}));
  storage.onStatement = (query) => {
    if (/^select .* from "accounts"/.test(query)) throw new Error("The disk failed");
  };
  await expect(book.append(/** @type {any} */ ({ account_id: "AC-001" }))).rejects.toThrow("The disk failed");

  storage.onStatement = undefined;
  expect(book.list("")).toEqual({ items: [], next: null });
});

it("makes a book's name keys again, a part at a time, when another version made them", () =>
  simulate({ tenants: { acme: { store: "builtin" } } }, async (world) => {
    const tenant = "acme";
    const { id } = await world.call("beginImport", { tenant });
    const records = ["Alder", "Birch", "Cedar", "Damson"].map((name) => ({
      record_id: `id-${name}`,
      account: { name, facts: { remarks: "long ".repeat(72_000) } },
    }));
    await world.call("stageImport", { tenant, id, number: 0, body: { records } });
    await world.call("commitImport", { tenant, id, body: { accounts: 5 } });
    const { storage } = world.platform.object("Book", tenant);
    const keys = () => storage.rows("SELECT key, id FROM names ORDER BY key, id");
    const current = keys();

    storage.rows("UPDATE names SET key = 'former ' || key");
    await world.converse();
    expect(keys()).not.toEqual(current);

    storage.kv.put("keying", { version: NAME_KEYS_VERSION - 1, after: null });
    await world.converse();
    await world.run(MINUTE);
    expect(keys()).toEqual(current);
  }));

/** A book on an operator's own machine, from which something has just been removed. */
function bookToScrub() {
  const book = { alarmAtMs: null, rewrites: 0, storage: new Storage() };
  const storage = Object.assign(book.storage, {
    getAlarm: async () => book.alarmAtMs,
    setAlarm: async (atMs) => Object.assign(book, { alarmAtMs: atMs }),
    sync: async () => {},
  });
  storage.sql.exec("CREATE VIRTUAL TABLE words USING fts5(text)");
  const ctx = /** @type {any} */ ({ storage, blockConcurrencyWhile: (work) => work() });
  const env = /** @type {any} */ ({ DISK: { fetch: async () => new Response(String(++book.rewrites)) } });
  needScrub(ctx, env);
  return Object.assign(book, { scrub: () => scrubIfNeeded(ctx, env) });
}

it("has an alarm to finish a scrub, should the gateway die while an index is merged", async () => {
  const book = bookToScrub();
  const alarms = [];
  book.storage.onStatement = (query) => query.includes("'merge'") && alarms.push(book.alarmAtMs);
  await book.scrub();
  expect(alarms).toEqual([expect.any(Number)]);
  expect(book.rewrites).toBe(1);
});

it("neither fails a removal nor gives up its scrub when a merge in parts fails", async () => {
  const book = bookToScrub();
  book.storage.onStatement = (query) => {
    if (query.includes("'merge'")) throw new Error("The disk failed");
  };
  await book.scrub();
  expect(book.rewrites).toBe(1);
});
