import assert from "node:assert/strict";
import { readBookFile, readTableFile } from "../../cli/records/book-file.ts";
import { byteLength } from "../../shared/domain/util/text.ts";
import { uploadBook, uploadTable } from "../../shared/importing/send-records.ts";
import { csvOf, nameOf } from "../books.js";
import { peakHeapDuring, withHeapLimit } from "../heap.js";
import { SMALL } from "../inputs.js";
import { atMost, figure, mean } from "../report.js";
import { withTollgate } from "../rig.js";
import { p50, timed } from "../sampling.js";
import { crmOf, csvOfRows } from "../tables.js";

const SIZES = { small: 40, "warm-up": 5000, medium: 10_000, large: 100_000 };
const CRMS = { "small-crm": 1000, "large-crm": 100_000 };
const QUERY_RUNS = 7;
const GROUPED_TOTAL_MS = 200;
const ISOLATE_MB = 128;
const OBJECT_CPU_MS = 30_000;
const WARM_UP_TURNS = 40;
const NAMED_TURNS = 80;
const WIDE_TURNS = 7;
const THREAD_TURNS = 8;
const WIDE_QUESTION = "Which freight accounts have trouble with invoicing?";

const ROOMS_A_TENANT = WARM_UP_TURNS + NAMED_TURNS + WIDE_TURNS + 1;
const roomOf = (tenant, index) => `telegram:-${1 + Object.keys(SIZES).indexOf(tenant) * ROOMS_A_TENANT + index}`;

export async function records() {
  const tenants = Object.keys(SIZES).map((tenant) => {
    const rooms = Array.from({ length: ROOMS_A_TENANT }, (_, index) => roomOf(tenant, index));
    return [tenant, { runtime: "model-api", rooms, records: { store: "builtin" } }];
  });
  for (const tenant of Object.keys(CRMS))
    tenants.push([tenant, { runtime: "model-api", rooms: [], records: { store: "builtin" } }]);
  const measure = async (side) => [...(await imports(side)), ...(await turns(side)), ...(await tables(side))];
  const rows = await withHeapLimit(() =>
    withTollgate({ tenants: Object.fromEntries(tenants), inspect: true }, measure),
  );
  const notes = [
    "Import: from reading a CSV of 560 bytes an account (as JSON) until it is all in the book.",
    "Isolate: V8's reserved heap and buffers, from the inspector every 20 ms, with the heap limited to 120 MiB.",
    "Only that limit covers the inside of a batch, which cannot be sampled. SQLite's own memory is not counted.",
    "Tables: accounts, deals, contacts and calls, of one size. A query is timed through the admin API, p50 of seven.",
    "Each question on a book opens a thread, so that its records are chosen and sent every time.",
  ];
  return { rows, notes };
}

/** The CPU figure is the most that one request took, from the commit on. */
async function importBook({ admin, directory, cpuMs }, tenant, edition, onIndexing = () => {}) {
  const file = directory.file("book.csv", csvOf(SIZES[tenant], edition));
  let requestCpuMs = 0;
  const metered = {
    all: (...request) => admin.all(...request),
    async call(name, input) {
      if (!/^(commit|advance)/.test(name)) return admin.call(name, input);
      onIndexing();
      const beforeMs = cpuMs();
      const reply = await admin.call(name, input);
      requestCpuMs = Math.max(requestCpuMs, cpuMs() - beforeMs);
      return reply;
    },
  };
  const ms = await timed(async () =>
    uploadBook(metered, tenant, (await readBookFile(file, { ignore: [] })).records, { force: false, onProgress() {} }),
  );
  return { ms, requestCpuMs };
}

/** Another tenant asks one question after another for as long as the rewritten book is being indexed. */
async function rewriteBesideTurns(side) {
  const waits = [];
  let [asking, isDone] = [null, false];
  const keepAsking = async () => {
    while (!isDone && waits.length < ROOMS_A_TENANT)
      waits.push(await side.outside.ask(roomOf("medium", waits.length), SMALL));
  };
  const rewritten = await importBook(side, "large", 2, () => {
    asking ??= keepAsking();
  });
  isDone = true;
  await asking;
  return { ...rewritten, waits };
}

async function imports(side) {
  const rows = [];
  const peak = await peakHeapDuring(side.inspector, async () => {
    for (const tenant of ["small", "warm-up"]) await importBook(side, tenant);
    const [medium, large] = [await importBook(side, "medium"), await importBook(side, "large")];
    const [repeated, rewritten] = [await importBook(side, "large"), await rewriteBesideTurns(side)];
    const exportMs = await timed(async () =>
      assert.equal((await side.admin.all("exportBook", { tenant: "large" })).length, SIZES.large),
    );
    rows.push(
      figure("Import ms: 10,000 accounts", medium.ms),
      figure("Import ms: 100,000 accounts", large.ms, atMost(12 * medium.ms, "≤ 12 × 10,000")),
      figure("Import ms: the same 100,000 again", repeated.ms),
      figure("Import ms: all 100,000 changed", rewritten.ms),
      figure("Most CPU ms in a request: 100,000 new", large.requestCpuMs, atMost(OBJECT_CPU_MS / 10)),
      figure("Most CPU ms in a request: 100,000 changed", rewritten.requestCpuMs, atMost(OBJECT_CPU_MS / 10)),
      figure("Another tenant's turn meanwhile, ms: p50", p50(rewritten.waits)),
      figure("Another tenant's turn meanwhile, ms: slowest", Math.max(...rewritten.waits)),
      figure("Export ms: 100,000 accounts", exportMs),
    );
  });
  return [...rows, figure("Isolate MB at its peak, over all of these", peak / 1e6, atMost(ISOLATE_MB))];
}

const TOTAL = [{ of: "sum", column: "amount" }, { of: "count" }];
const QUERIES = {
  "a grouped total": { table: "deals", group_by: ["stage"], totals: TOTAL },
  "a grouped total of accounts": { group_by: ["industry"], totals: [{ of: "sum", column: "revenue" }] },
  "a month's renewals": { where: [{ column: "renewal_date", is: "=", value: "2027-02" }] },
  "a total by a linked table's column": { table: "deals", group_by: ["accounts.industry"], totals: TOTAL },
  "a misspelt name": { where: [{ column: "name", is: "=", value: "Clodrababa Wroks" }] },
};

async function tables({ admin, directory }) {
  const rows = [];
  for (const [tenant, size] of Object.entries(CRMS)) {
    const of = size.toLocaleString("en");
    const how = { force: false, onProgress() {} };
    for (const [table, made] of Object.entries(crmOf(size))) {
      const file = directory.file("table.csv", csvOfRows(made));
      const ms = await timed(async () => {
        if (table === "accounts")
          return uploadBook(admin, tenant, (await readBookFile(file, { ignore: [] })).records, how);
        const read = await readTableFile(file, table, { ignore: [] });
        return uploadTable(admin, tenant, read.heading, read.rows, how);
      });
      if (table === "deals") rows.push(figure(`Import ms: ${of} deals`, ms));
    }
    for (const [name, body] of Object.entries(QUERIES)) {
      const ask = async () => assert((await admin.call("queryRecords", { tenant, body })).matched > 0);
      const times = [];
      while (times.length < QUERY_RUNS) times.push(await timed(ask));
      const target = name.startsWith("a grouped total") ? atMost(GROUPED_TOTAL_MS) : undefined;
      rows.push(figure(`Query ms, ${of} rows: ${name}`, p50(times), target));
    }
    const removalMs = await timed(() =>
      admin.call("removeRows", { tenant, table: "contacts", body: { ids: ["C-1"] } }),
    );
    rows.push(figure(`Removal ms, with the file rewritten: 4 tables of ${of}`, removalMs));
  }
  return rows;
}

async function turns({ outside }) {
  const ask = async (tenant, room, question) => {
    const ms = await outside.ask(roomOf(tenant, room), { ...SMALL, question });
    const { rawBody, input } = outside.apis.runs.at(-1);
    return { ms, rawBody, bytes: byteLength(rawBody), records: input.match(/^RECORD: /gm)?.length };
  };
  const about = (number) => `What is the next step with ${nameOf(number % SIZES.small)}?`;

  const named = { small: [], large: [] };
  let room = 0;
  for (; room < WARM_UP_TURNS + NAMED_TURNS; room++) {
    for (const tenant of room % 2 === 0 ? ["small", "large"] : ["large", "small"]) {
      const turn = await ask(tenant, room, about(room));
      assert.equal(turn.records, 1, "A question that names an account must send it alone");
      if (room >= WARM_UP_TURNS) named[tenant].push(turn);
    }
  }
  const wide = [];
  while (wide.length < WIDE_TURNS) wide.push(await ask("large", room++, WIDE_QUESTION));
  const thread = [];
  while (thread.length < THREAD_TURNS)
    thread.push(await ask("large", room, thread.length % 3 === 1 ? WIDE_QUESTION : about(thread.length)));

  const ms = (samples) => p50(samples.map((turn) => turn.ms));
  const bytes = (samples) => Math.round(mean(samples.map((turn) => turn.bytes)));
  const bothBooks = (name, of) => [
    figure(`${name}: one account named, of 40`, of(named.small)),
    figure(`${name}: one account named, of 100,000`, of(named.large), atMost(1.5 * of(named.small), "≤ 1.5 × of 40")),
    figure(`${name}: book-wide, of 100,000`, of(wide)),
  ];
  const broken = thread.slice(1).filter(({ rawBody }, index) => !rawBody.startsWith(prefixOf(thread[index].rawBody)));
  return [
    ...bothBooks("Added ms, p50", ms),
    ...bothBooks("Request bytes", bytes),
    figure(`Requests that do not start with the one before, of ${THREAD_TURNS - 1}`, broken.length, atMost(0, "0")),
  ];
}

/** A request's bytes up to the end of its last message. */
function prefixOf(rawBody) {
  const last = JSON.stringify(JSON.parse(rawBody).messages.at(-1));
  assert(rawBody.includes(last));
  return rawBody.slice(0, rawBody.lastIndexOf(last) + last.length);
}
