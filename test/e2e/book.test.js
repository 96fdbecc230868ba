import { afterAll, beforeAll, expect, it } from "vitest";
import { FORTY_ACCOUNTS } from "../support/accounts.js";
import { until } from "../support/cli.js";
import { Gateway } from "../support/gateway.js";
import { startModelApis, startTelegram } from "../support/services.js";

const BUILTIN = { store: "builtin" };
const CONTRIBUTOR = 501;
const PLAIN =
  "guarded broken overlapped huge copy left right reference renumbered long left-off waited twice odd".split(" ");

let gateway, telegram, apis;
let files = 0;

beforeAll(async () => {
  [telegram, apis] = await Promise.all([startTelegram(), startModelApis()]);
  const tenant = (records, rooms = []) => ({ rooms, chat: { runtime: "model" }, records });
  const contributors = [{ name: "member-1", room: `telegram:${CONTRIBUTOR}`, actor: `${CONTRIBUTOR}` }];
  gateway = await Gateway.start({
    channels: { telegram: telegram.settings },
    runtimes: { model: apis.settings.openai },
    tenants: {
      ...Object.fromEntries(PLAIN.map((name) => [name, tenant(BUILTIN)])),
      crm: tenant({ ...BUILTIN, id_column: "Customer No", ignore: ["Private Remark"] }, ["telegram:1"]),
      aged: tenant({ ...BUILTIN, max_age: "1s" }, ["telegram:2"]),
      noted: tenant({ ...BUILTIN, contributors }),
      renamed: tenant(BUILTIN, ["telegram:3"]),
      bookless: tenant(),
    },
  });
  telegram.connect(gateway);
});
afterAll(() => Promise.all([gateway?.close(), telegram.close(), apis.close()]));

const records = (...args) => gateway.run(["records", ...args]);
const file = (text, extension = "csv") => gateway.directory.file(`book-${files++}.${extension}`, text);
const csvOf = (count, stage = "Open") =>
  `id,name,stage\n${Array.from({ length: count }, (_, index) => `A-${index},Firm ${index},${stage}\n`).join("")}`;
const route = (tenant, rest) => `/tenants/${tenant}/records${rest}`;
const bookOf = async (tenant) => (await gateway.admin("GET", `/tenants/${tenant}/book`)).items;
const refused = (words) => ({ code: 1, stdout: "", stderr: expect.stringContaining(words) });

async function imported(tenant, path, ...flags) {
  const result = await records("import", tenant, path, ...flags);
  expect(result.code, result.stderr).toBe(0);
  return result;
}

/** Gives what the model was last sent. */
async function say(tenant, chat, text) {
  const before = (await gateway.entries(tenant)).length;
  telegram.say({ chat, from: chat, text });
  await gateway.settled(tenant, before + 1);
  return apis.runs.at(-1)?.input;
}

/** An import driven by hand, which stops before its commit. */
async function staged(tenant, ...batches) {
  const { id } = await gateway.admin("POST", route(tenant, "/imports"));
  for (const [number, batch] of batches.entries())
    await gateway.admin("PUT", route(tenant, `/imports/${id}/batches/${number}`), batch);
  return (end) => gateway.admin("POST", route(tenant, `/imports/${id}/commit`), end);
}
const NEWCOMER = { record_id: "N-1", account: { name: "Newcomer" } };

it("gives the model a CRM's columns as facts, under its own key and without those ignored", async () => {
  const text =
    "\ufeffOpen accounts\r\n\r\nID;CUSTOMER NO;Name;Renewal Date;Private Remark\r\n1;K-9;Alder Works;1.3.2027;hush\r\n";
  const { stdout, stderr } = await imported("crm", file(text));
  expect(stderr).toContain('The header is line 3, with ids in "CUSTOMER NO"');
  expect(stdout).toBe("crm has 1 account: 1 added, 0 changed, 0 unchanged, 0 removed.\n");
  const input = await say("crm", 1, "How is Alder Works?");
  expect(input).toContain('{"account_id":"K-9","name":"Alder Works","facts":{"id":"1","renewal_date":"1.3.2027"}}');
  expect(input).not.toContain("hush");
});

it("says that a book past max_age is out of date, to the model and to the operator", async () => {
  await imported("aged", file(csvOf(1)));
  await expect.poll(() => say("aged", 2, "What is new?"), { interval: 400, timeout: 20_000 }).toContain("out of date");
  expect((await gateway.status("aged")).alarms).toMatchObject([{ cause: "records-stale" }]);
  expect((await gateway.status("crm")).alarms).toEqual([]);
});

it("replaces the rows and keeps shared notes, which an export carries and only `remove` deletes", async () => {
  const notes = async () => (await bookOf("noted")).flatMap(({ activities }) => activities.map(({ body }) => body));
  await imported("noted", file(csvOf(5)));
  await say("noted", CONTRIBUTOR, "/share A-4 They signed.");
  await say("noted", CONTRIBUTOR, "/confirm");

  const next = csvOf(5).replace("A-0,Firm 0", "B-0,Other").replace("Firm 4,Open", "Firm 4,Won");
  const { stdout } = await imported("noted", file(next), "--json");
  expect(JSON.parse(stdout)).toEqual({ accounts: 5, added: 1, changed: 1, unchanged: 3, removed: 1 });
  const book = await bookOf("noted");
  expect(book.map(({ record_id }) => record_id)).toEqual(["A-1", "A-2", "A-3", "A-4", "B-0"]);
  expect(book[3]).toMatchObject({ account: { stage: "Won" }, activities: [{ body: "They signed." }] });
  expect((await records("list", "noted")).stdout).toMatch(/^A-4 +Firm 4 +1\n.*^5 accounts, last imported at 2/ms);

  const exported = file((await records("export", "noted")).stdout, "json");
  await imported("copy", exported);
  expect((await imported("noted", exported)).stdout).toContain("0 changed, 5 unchanged");
  expect([await bookOf("copy"), await bookOf("noted")]).toEqual([book, book]);

  await imported("noted", file(csvOf(4)), "--force");
  expect(await notes()).toEqual([]);
  await imported("noted", file(csvOf(5)));
  expect(await notes()).toEqual(["They signed."]);
  expect((await records("remove", "noted", "A-4")).stdout).toContain("noted has 4 left");
  await imported("noted", file(csvOf(5)));
  expect(await notes()).toEqual([]);
});

it("finds a renamed account by its new name, and no longer by its old", async () => {
  const ask = async (question) => {
    await say("renamed", 3, "/new");
    return (await say("renamed", 3, question)).match(/^RECORD: .*/gm);
  };
  await imported("renamed", file("id,name\nA-1,Alder Works\nA-2,Birch Foods"));
  await imported("renamed", file("id,name\nA-1,Cedar Labs\nA-2,Birch Foods"));
  expect(await ask("How is Cedar Labs?")).toEqual([expect.stringContaining("A-1")]);
  expect(await ask("How is Alder Works?")).toHaveLength(2);
});

it("shrinks a book by 20%, and by more only with --force", async () => {
  await imported("guarded", file(csvOf(10)));
  expect(await records("import", "guarded", file(csvOf(7)))).toEqual(refused("from 10 accounts to 7"));
  const commit = await staged("guarded", { remove: ["A-0", "A-1", "A-2"] });
  await expect(commit({ accounts: 7 })).rejects.toThrow("--force");
  expect(await bookOf("guarded")).toHaveLength(10);
  await imported("guarded", file(csvOf(8)));
  await imported("guarded", file(csvOf(0)), "--force");
  expect(await bookOf("guarded")).toEqual([]);
});

it("refuses ids that a spreadsheet has turned into numbers, unless forced", async () => {
  await imported("renumbered", file("id,name\n007,Alder"));
  const saved = file("id,name\n7,Alder");
  expect(await records("import", "renumbered", saved)).toEqual(refused('id "007" is "7" in the file'));
  expect((await imported("renumbered", saved, "--force")).stdout).toContain("1 added");
});

it("shows its progress through a long file, and gives the same book when repeated", async () => {
  const path = file(csvOf(10_500));
  expect((await imported("long", path)).stderr).toMatch(
    /Read 10500 accounts.*Sent \d\d%.*Sent 100%.*Indexed \d\d%.*Indexed 100%/s,
  );
  const first = (await records("export", "long")).stdout;
  expect(new Set(JSON.parse(first).map(({ record_id }) => record_id)).size).toBe(10_500);
  expect((await imported("long", path)).stdout).toContain("0 added, 0 changed, 10500 unchanged, 0 removed");
  expect((await records("export", "long")).stdout === first).toBe(true);
});

it("changes nothing when a row is bad, a batch is lost or the gateway dies before the commit", async () => {
  await imported("broken", file(csvOf(5)));
  const state = async () => [await bookOf("broken"), await gateway.admin("GET", route("broken", ""))];
  const before = await state();
  expect(await records("import", "broken", file(`${csvOf(5, "Won")},Nameless,\n`))).toEqual(refused("line 7"));
  const batch = { records: [NEWCOMER], remove: ["A-0"] };
  await expect((await staged("broken", batch))({ accounts: 6 })).rejects.toThrow("nothing was changed");
  await staged("broken", batch);
  await gateway.kill();
  await gateway.start();
  expect(await state()).toEqual(before);

  await imported("broken", file(csvOf(6)));
  expect((await bookOf("broken")).map(({ record_id }) => record_id).join()).toBe("A-0,A-1,A-2,A-3,A-4,A-5");
});

/** Commits 30 accounts, one a batch, which is more than one request applies. */
async function leftUnfinished(tenant) {
  const batchOf = (_, index) => ({ records: [{ ...NEWCOMER, record_id: `N-${10 + index}` }] });
  const commit = await staged(tenant, ...Array.from({ length: 30 }, batchOf));
  expect(await commit({ accounts: 30 })).toMatchObject({ imported_at: null, importing: { of: 30 } });
  return commit;
}

it("finishes an accepted import by itself, though its caller leaves and the gateway dies", async () => {
  const commit = await leftUnfinished("left-off");
  await gateway.kill();
  await gateway.start();
  await until(async () => (await gateway.admin("GET", route("left-off", ""))).imported_at);
  expect(await bookOf("left-off")).toHaveLength(30);
  expect(await commit({ accounts: 30 })).toMatchObject({ accounts: 30, importing: null });
});

it("makes the next import or removal wait for an accepted one", async () => {
  await leftUnfinished("waited");
  await Promise.all(
    [["/imports"], ["/removals", { ids: ["N-10"] }]].map(([path, body]) =>
      expect(gateway.admin("POST", route("waited", path), body)).rejects.toThrow("still being applied"),
    ),
  );
  expect((await records("remove", "waited", "N-39")).stdout).toContain("waited has 29 left");
});

it("counts a repeated batch once, and refuses an account that two changes name", async () => {
  const batch = { records: [NEWCOMER] };
  await expect((await staged("twice", batch, batch))({ accounts: 2 })).rejects.toThrow("order of id");
  await expect(staged("twice", { ...batch, remove: ["N-1"] })).rejects.toThrow("each account once");
  await expect(staged("twice", { remove: Array.from({ length: 251 }, (_, id) => id) })).rejects.toThrow("250 changes");
  const { id } = await gateway.admin("POST", route("twice", "/imports"));
  const send = (method, path, body) => gateway.admin(method, route("twice", `/imports/${id}/${path}`), body);
  await Promise.all([send("PUT", "batches/0", batch), send("PUT", "batches/0", batch)]);
  expect(await send("POST", "commit", { accounts: 1 })).toMatchObject({ accounts: 1 });
  await expect(send("PUT", "batches/1", batch)).rejects.toThrow("import again");
});

it("says which ids /share cannot name", async () => {
  const { stderr } = await imported("odd", file(`id,name\nA 1,Alder\n${"é".repeat(33)},Birch\nC-1,Cedar`));
  expect(stderr).toMatch(/\/share cannot name 2 accounts.*"A 1"/);
  expect((await imported("odd", file(csvOf(3)), "--force")).stderr).not.toContain("/share");
});

it("lets only the newer of two overlapping imports through, and none that a removal overtook", async () => {
  const older = await staged("overlapped", { records: [NEWCOMER] });
  await imported("overlapped", file(csvOf(2)));
  await expect(older({ accounts: 3 })).rejects.toThrow("Another import");
  const overtaken = await staged("overlapped", { records: [NEWCOMER] });
  await records("remove", "overlapped", "A-0");
  await expect(overtaken({ accounts: 2 })).rejects.toThrow("import again");
  expect(await bookOf("overlapped")).toMatchObject([{ record_id: "A-1" }]);
  expect(await (await staged("overlapped", { records: [NEWCOMER] }))({ accounts: 2 })).toMatchObject({ accounts: 2 });
});

it("refuses over 100,000 accounts before it sends any, even with --force", async () => {
  // The quote is never closed, which only a reader that went on to the end would find.
  for (const text of [csvOf(100_001), `${csvOf(150_000)}"`]) {
    const result = await records("import", "huge", file(text), "--force");
    expect(result).toEqual(refused("may hold 100,000 accounts"));
    expect(result.stderr).not.toContain("Sent");
  }
  await expect((await staged("huge", {}))({ accounts: 100_001, force: true })).rejects.toThrow("100,000");
  expect((await records("list", "huge")).stdout).toBe("0 accounts, never imported.\n");
});

it.each([
  [["import", "bookless", "book.csv"], 'store = "builtin"'],
  [["export", "bookless"], 'store = "builtin"'],
  [["remove", "bookless", "A-0"], 'store = "builtin"'],
  [["list", "nobody"], 'no tenant "nobody"'],
])("refuses `records %s`", async (args, words) => expect(await records(...args)).toEqual(refused(words)));

it("never touches another tenant's book, even where the ids are the same", async () => {
  await imported("left", file(csvOf(3, "Left")));
  const left = await bookOf("left");
  const pending = await staged("left", {});
  await imported("right", file(csvOf(2, "Right")));
  expect(await records("remove", "right", "A-0", "A-2")).toEqual(refused('no account "A-2". Nothing was removed'));
  await records("remove", "right", "A-1");
  expect(await bookOf("right")).toMatchObject([{ record_id: "A-0", account: { stage: "Right" } }]);
  await pending({ accounts: 3 });
  expect(await bookOf("left")).toEqual(left);
});

it("takes a book in JSON whole, and its own export as the same book", async () => {
  const { stdout, stderr } = await imported("reference", file(JSON.stringify(FORTY_ACCOUNTS), "json"));
  expect(stdout).toContain("40 added");
  expect(stderr).not.toContain("left out");
  const exported = file((await records("export", "reference")).stdout, "json");
  expect((await imported("reference", exported)).stdout).toContain("40 unchanged");
});
