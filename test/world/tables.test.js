import * as fc from "fast-check";
import { expect, it } from "vitest";
import { Book } from "../../durable-objects/book/index.ts";
import { ApiClient } from "../../shared/api/client.ts";
import { COMPARISONS, TOTALS } from "../../shared/domain/records/query.ts";
import { byteLength } from "../../shared/domain/util/text.ts";
import { uploadBook, uploadTable } from "../../shared/importing/send-records.ts";
import { QUERY_RECORDS } from "../../shared/records/query-tool.ts";
import { TIME_LIMIT, tryCases } from "../unit/properties/holds.js";
import { AWKWARD, INHERITED, soup } from "../unit/properties/inputs.js";
import { simulate } from "./world.js";

const tenant = "acme";
const is = (column, comparison, value) => ({ column, is: comparison, value });
const account = (record_id, name, facts = {}, more = {}) => ({
  record_id,
  account: { name, facts },
  contacts: [],
  activities: [],
  ...more,
});
const ACCOUNTS = [
  account(
    "A-1",
    "Contoso Foods",
    { fee: "10.5", city: "MÜNCHEN" },
    { contacts: [{ name: "Member 1", title: "Buyer" }] },
  ),
  account("A-2", "Fabrikam Health", { fee: "20", city: "Ely" }),
  account("A-3", "Alder Works", { fee: "about 5" }),
  account("A-4", "Alder Works", { fee: "20" }),
];

const withBook = (story) =>
  simulate({ tenants: { acme: { store: "builtin" } } }, async (world) => {
    const client = new ApiClient(world.platform.url, "");
    const admin = /** @type {any} */ (Object.assign(client, { call: (name, input) => world.call(name, input) }));
    const how = { force: true, onProgress() {} };
    const book = new Book(
      /** @type {any} */ ({ storage: world.platform.object("Book", tenant).storage }),
      /** @type {any} */ ({}),
    );
    const helpers = {
      world,
      book,
      ask: (raw) => book.queryRecords(raw),
      rows: async (body) => (await world.call("queryRecords", { tenant, body })).rows,
      accounts: (records) => uploadBook(admin, tenant, records, how),
      table(name, rows, force = true) {
        const columns = [...new Set(rows.flatMap(({ id, ...cells }) => Object.keys(cells)))];
        return uploadTable(
          admin,
          tenant,
          { name, id_column: "id", columns },
          rows.map(({ id, ...cells }) => ({ id, cells })),
          { ...how, force },
        );
      },
    };
    await helpers.accounts(ACCOUNTS);
    await story(helpers);
  });

it("offers a schema that needs no argument and has no reference", () => {
  expect(QUERY_RECORDS.parameters).toMatchObject({ type: "object", properties: { where: { type: "array" } } });
  expect(QUERY_RECORDS.parameters.required).toBeUndefined();
  expect(JSON.stringify(QUERY_RECORDS.parameters)).not.toContain("$");
});

it("corrects a name, says what it left out, and names the records that it drew on", () =>
  withBook(async ({ ask }) => {
    const total = await ask({ where: [is("Account Name", "!=", "Contoso")], totals: [{ of: "sum", column: "fee" }] });
    expect(total).toMatchObject({
      answer: { columns: ["sum_fee"], rows: [[40]] },
      sources: [{ table: "accounts", ids: "any" }],
    });
    expect(total.answer.notes).toEqual([
      'No accounts.name is "Contoso". It was taken to mean "Contoso Foods".',
      "In 1 of all accounts, fee is not a number and counts as empty.",
    ]);
    const top = await ask(
      JSON.stringify({ columns: ["name"], order_by: [{ column: "fee", descending: true }], limit: 1, group_by: null }),
    );
    expect(top).toMatchObject({
      answer: { rows: [["Fabrikam Health"]], matched: 4, more: 3 },
      sources: [{ table: "accounts", ids: ["A-2"] }],
    });
    expect(top.answer.notes).toContain("The next row ties with the last one shown.");
    expect((await ask({ where: [is("city", "=", "Paris")] })).answer).toMatchObject({
      rows: [],
      notes: ['No accounts.city is "Paris". It has: "MÜNCHEN", "Ely".'],
    });
    expect((await ask({ columns: ["id"], where: [is("city", "contains", "münch")] })).answer).toMatchObject({
      rows: [["A-1"]],
      notes: [],
    });
    expect((await ask({ columns: ["fee"], where: [is("id", "=", "A-3")] })).answer.rows).toEqual([["about 5"]]);
    expect(await ask({ table: "accounts_contacts", columns: ["name", "accounts.name"] })).toMatchObject({
      answer: { rows: [["Member 1", "Contoso Foods"]] },
      sources: [{ table: "accounts", ids: ["A-1"] }],
    });
  }));

it("refuses a query with what to ask instead, and takes no value or name as SQL", () =>
  withBook(async ({ ask, table, rows }) => {
    await table("deals", [{ id: "D-1", account_id: "A-1", amount: 5, "'": "x" }]);
    for (const [raw, cause, detail] of [
      ["{", "bad-arguments", "one JSON object"],
      [{ where: [is("fee", "like", 1)] }, "bad-arguments", "where.0.is"],
      [{ filter: [] }, "bad-arguments", '"filter"'],
      [{ any: Array(5).fill(is("deals.amount", ">", 1)) }, "bad-arguments", "4 other tables at most"],
      [{ table: "tickets" }, "unknown-table", "accounts, accounts_contacts, deals"],
      [{ group_by: ["amount"] }, "unknown-column", "It has: account_id, name, city, fee. There is deals.amount."],
      [{ columns: ["name FROM notes --"] }, "unknown-column", "has no column"],
      [{ totals: [{ of: "sum", column: "deals.amount" }] }, "unknown-column", "query deals and write accounts.COLUMN"],
      [{ totals: [{ of: "sum", column: "city" }] }, "wrong-type", "These are: fee."],
      [{ where: [is("fee", ">", "1,000")] }, "wrong-type", "plain decimal"],
      [{ group_by: ["city"], order_by: [{ column: "name" }] }, "unknown-column", "It has: city, count."],
    ])
      expect(await ask(raw)).toEqual({ kind: "refused", cause, detail: expect.stringContaining(detail) });
    expect(await rows({ where: [is("name", "=", "' OR 1=1 --")] })).toEqual([]);
    expect(await rows({ table: "deals", columns: ["'"] })).toEqual([["x"]]);
  }));

it("takes the largest query that its schema allows within the platform's limits", () =>
  withBook(async ({ rows }) => {
    const many = (length, make) => Array.from({ length }, (_, at) => make(at));
    const where = many(20, (at) =>
      is(
        "name",
        "not in",
        many(500, (each) => `Firm ${at} ${each}`),
      ),
    );
    const any = many(20, () => is("city", "not contains", "абвгдежзийклмнопрстуфхцчшщъыьэюяαβγδεζηθικλμ"));
    const order_by = many(8, () => ({ column: "fee" }));
    expect(await rows({ columns: many(60, () => "fee"), where, any, order_by })).toHaveLength(4);
  }));

it("links by name where there is no id, but not to a name that two accounts share", () =>
  withBook(async ({ world, table, rows }) => {
    await table("contacts", [
      { id: "C-1", company: "contoso foods" },
      { id: "C-2", company: "Alder Works" },
    ]);
    expect(await rows({ table: "contacts", columns: ["id", "accounts.account_id"] })).toEqual([
      ["C-1", "A-1"],
      ["C-2", null],
    ]);
    expect((await world.call("getTable", { tenant, table: "contacts" })).columns[1]).toMatchObject({
      links_to: "accounts",
      unlinked: 1,
    });
  }));

it("settles a column again as its rows come and go", () =>
  withBook(async ({ world, book, table, rows }) => {
    const vague = { id: "D-1", close: "03/04/2027" };
    const close = async () => (await rows({ table: "deals", columns: ["close"], limit: 1 }))[0][0];
    await table("deals", [vague]);
    expect(await close()).toBe("03/04/2027");
    expect(await table("deals", [vague, { id: "D-2", close: "31/01/2027" }])).toMatchObject({ added: 1, unchanged: 1 });
    expect(await close()).toBe("2027-04-03");
    await table("deals", [vague, { id: "D-2", close: "01/31/2027" }]);
    expect(await close()).toBe("2027-03-04");
    await world.call("removeRows", { tenant, table: "deals", body: { ids: ["D-2"] } });
    expect((await book.outlineTables()).at(-1)).toEqual({
      table: "deals",
      rows: 1,
      columns: { id: "text", close: expect.stringMatching(/^text, since its dates/) },
    });
  }));

it("gives 200 rows, or fewer if they are large, and counts the rest", () =>
  withBook(async ({ ask, table }) => {
    await table(
      "notes",
      Array.from({ length: 260 }, (_, at) => ({ id: `N-${at}`, body: '"é'.repeat(at === 0 ? 40_000 : 200) })),
    );
    expect((await ask({ table: "notes", columns: ["id"], limit: 5000 })).answer).toMatchObject({
      matched: 260,
      more: 60,
    });
    const { answer } = await ask({ table: "notes" });
    expect(answer.rows[0][1]).toMatch(/cut short\)$/);
    expect(answer.rows.length + answer.more).toBe(260);
    expect(byteLength(JSON.stringify(answer))).toBeLessThan(64 * 1024);
  }));

it("refuses an import that removes over 20% of the ids though the table is no smaller, and a 21st table", () =>
  withBook(async ({ world, table }) => {
    const ids = (...some) => some.map((id) => ({ id: `R-${id}` }));
    await table("deals", ids(1, 2, 3, 4, 5));
    await table("deals", ids(1, 2, 3, 4, 6), false);
    const { id } = await world.call("beginImport", {
      tenant,
      body: { table: { name: "deals", id_column: "id", columns: [] } },
    });
    const rows = ids(7, 8).map((row) => ({ ...row, cells: {} }));
    await world.call("stageImport", { tenant, id, number: 0, body: { rows, remove: ["R-1", "R-2"] } });
    await expect(world.call("commitImport", { tenant, id, body: { accounts: 5 } })).rejects.toThrow(
      "remove 2 of the ids",
    );

    for (let number = 3; number <= 20; number++) await table(`table_${number}`, ids(1));
    await expect(table("one_more", ids(1))).rejects.toThrow("20 tables");
    await table("deals", ids(1));
  }));

it("never totals half of an import", () =>
  withBook(async ({ world, rows }) => {
    const { id } = await world.call("beginImport", {
      tenant,
      body: { table: { name: "deals", id_column: "id", columns: [] } },
    });
    for (let number = 0; number < 30; number++)
      await world.call("stageImport", { tenant, id, number, body: { rows: [{ id: `D-${10 + number}`, cells: {} }] } });
    expect((await world.call("commitImport", { tenant, id, body: { accounts: 30 } })).importing).not.toBeNull();
    expect(await rows({ table: "deals", totals: [{ of: "count" }] })).toEqual([[30]]);
  }));

it("gives the accounts of an earlier release their tables, and takes a removed account's contacts out with it", () =>
  withBook(async ({ world, rows, ask }) => {
    const before = await rows({});
    const { storage } = world.platform.object("Book", tenant);
    for (const table of ["rows", "tables"]) storage.rows(`DELETE FROM ${table}`);
    storage.kv.delete("tabulated");
    expect(await rows({})).toEqual(before);
    expect(await rows({ table: "accounts_contacts" })).toHaveLength(1);

    await world.call("removeAccounts", { tenant, body: { ids: ["A-1"] } });
    expect(await ask({ table: "accounts_contacts" })).toMatchObject({ cause: "unknown-table" });
    expect(storage.count("rows")).toBe(3);
  }));

it("answers or refuses any query, and is never left with SQL that does not run", TIME_LIMIT, () =>
  withBook(async ({ ask, table }) => {
    await table("deals", [
      { id: "D-1", account_id: "A-1", amount: 5, closed: "2027-01-31", stage: "Won" },
      { id: "D-2", account_id: "A-2", amount: 7, closed: "2027-02-01T10:00:00", stage: "it's" },
    ]);
    const everything = () => Promise.all(["accounts", "deals"].map((table) => ask({ table })));
    const before = await everything();
    const oneOf = (...items) => fc.constantFrom(...items);
    const mostly = (usual, other) => fc.oneof({ weight: 12, arbitrary: usual }, other);
    const hostile = soup(
      [["'", '"', "--", ";", ")", "?", "%", "$.", " OR 1=1", "DROP TABLE rows", ...INHERITED], AWKWARD],
      4,
    );
    const tables = mostly(oneOf("deals", "deals", "accounts", "contacts"), hostile);
    const columns = [
      "id",
      "amount",
      "closed",
      "stage",
      "month(closed)",
      "accounts.fee",
      "accounts.name",
      "deals.amount",
    ];
    const column = mostly(oneOf(...columns, "count", "sum_amount", "contacts.title", "year(stage)"), hostile);
    const one = fc.oneof(oneOf("Won", "2027", "2027-01-31", "5", "", true, null), fc.double(), hostile);
    const some = (item) => fc.array(item, { maxLength: 2 });
    const conditions = some(fc.record({ column, is: oneOf(...COMPARISONS), value: mostly(one, some(one)) }));
    const clauses = fc.oneof(
      ...Object.entries({
        columns: some(column),
        where: conditions,
        any: conditions,
        having: conditions,
        without: some(tables),
        group_by: some(column),
        totals: some(fc.record({ of: oneOf(...TOTALS), column })),
        order_by: some(fc.record({ column, descending: fc.boolean() })),
        offset: fc.maxSafeNat(),
      }).map(([key, value]) => fc.tuple(fc.constant(key), value)),
    );
    const kinds = new Set();
    await tryCases(400, { table: tables, clauses: fc.array(clauses, { maxLength: 3 }) }, async ({ table, clauses }) =>
      kinds.add((await ask(JSON.stringify({ table, ...Object.fromEntries(clauses) }))).kind),
    );
    expect([...kinds].sort()).toEqual(["answered", "refused"]);
    expect(await everything()).toEqual(before);
  }),
);
