import { zipSync } from "fflate";
import { expect, it } from "vitest";
import { simulate } from "./world.js";

const tenant = "acme";
const WITH_BOOK = { tenants: { acme: { store: "builtin" } } };
const file = (name, contents) => ({ name, base64: Buffer.from(contents).toString("base64") });
const refusalOf = (call) => call.then(JSON.stringify, ({ status, message }) => `${status} ${message}`);

it("imports an uploaded file of customers as the accounts, in one audited step, for an import-only token", () =>
  simulate(WITH_BOOK, async (world) => {
    const { token } = await world.call("createToken", { body: { name: "sync", scope: "import-only", tenant } });
    const body = { ...file("Customers.csv", "id,name,city\r\nNEW-7,Alder Works,Ely\r\n"), force: true };
    expect(await world.call("uploadTable", { tenant, body }, token)).toMatchObject({ table: "accounts", added: 1 });
    expect((await world.call("listAccounts", { tenant })).items).toMatchObject([{ id: "NEW-7", name: "Alder Works" }]);
    const { items } = await world.call("listAudit", { tenant });
    expect(items.filter(({ actor }) => actor.includes("sync"))).toMatchObject([{ action: "uploadTable", status: 200 }]);
  }));

it("refuses an upload that it cannot take, says why, and changes nothing", () =>
  simulate(WITH_BOOK, async (world) => {
    const [tables, swollen] = [await world.call("listTables", { tenant }), zipSync({ a: new Uint8Array(9e6) })];
    for (const [route, body, refusal] of /** @type {[any, any, RegExp][]} */ ([
      ["uploadTable", file("deals.csv", Uint8Array.of(0xff, 0xfe, 0)), /^409 deals.csv is not UTF-8/],
      ["uploadTable", file("deals.csv", "id,x\n1,a\n1,b"), /^409 .*line 3: the id "1" is also on line 2/s],
      ["uploadTable", file("deals.pdf", "%PDF"), /^409 deals.pdf is a document/],
      ["uploadTable", file("deals.xlsx", swollen), /^409 deals.xlsx is too large/],
      ["uploadTable", file("deals.csv", "x".repeat(3e6)), /^400 .*over 2 MiB/],
      ["uploadTable", { ...file("a.csv", "id,x\n1,a"), table: "?" }, /^409 "\?" cannot be a table's name/],
      ["uploadDocument", file("deals.csv", "id,x"), /^409 deals.csv: It is not PDF/],
      ["uploadDocument", file("empty.md", ""), /^409 empty.md: It has no text/],
    ]))
      expect(await refusalOf(world.call(route, { tenant, body }))).toMatch(refusal);
    expect(await world.call("listTables", { tenant })).toEqual(tables);
    expect((await world.call("listDocuments", { tenant })).items).toEqual([]);
  }));
