import assert from "node:assert/strict";
import { readBookFile } from "../../cli/records/book-file.ts";
import { byteLength } from "../../shared/domain/util/text.ts";
import { uploadBook } from "../../shared/importing/send-records.ts";
import { csvOf } from "../books.js";
import { SMALL } from "../inputs.js";
import { atMost, figure } from "../report.js";
import { withTollgate } from "../rig.js";
import { interleaved, p50, timed } from "../sampling.js";

const ACCOUNTS = 5000;
const SAMPLES = { warmUp: 5, counted: 15 };
const THREADS = 500;
const ROUNDS = 7;
const COUNT = { totals: [{ of: "count" }] };
const TURNS = {
  none: { rounds: 0 },
  one: { rounds: 1, query: COUNT },
  most: { rounds: ROUNDS, query: COUNT },
  large: { rounds: ROUNDS, query: {} },
};

export function tools() {
  const settings = {
    runtime: "model-api",
    rooms: Array.from({ length: THREADS }, (_, index) => `telegram:-${index + 1}`),
    records: { store: "builtin" },
  };
  return withTollgate({ tenants: { analyst: settings } }, async ({ outside, admin, directory }) => {
    const { records } = await readBookFile(directory.file("book.csv", csvOf(ACCOUNTS)), { ignore: [] });
    await uploadBook(admin, "analyst", records, { force: false, onProgress() {} });
    const { apis } = outside;
    let rooms = 0;
    const ask = async ({ rounds, query }, question = "How many are there?") => {
      const calls = [{ name: "query_records", arguments: query }];
      apis.useTools = (_input, tools) => (tools.rounds.length < rounds ? { calls } : undefined);
      const before = apis.runs.length;
      const ms = await outside.ask(`telegram:-${++rooms}`, { ...SMALL, question });
      assert.equal(apis.runs.length - before, rounds + 1, "Each round must be billed once");
      return ms;
    };

    const turns = Object.entries(TURNS).map(([name, turn]) => [name, () => ask(turn)]);
    const { none, one, most, large } = await interleaved(SAMPLES, Object.fromEntries(turns));
    await ask(TURNS.none, "thanks!");
    const thanksBytes = byteLength(apis.runs.at(-1).rawBody);
    while (rooms < THREADS) await ask(TURNS.one);
    const body = { ids: [records[0].record_id] };
    const removalMs = await timed(() => admin.call("removeAccounts", { tenant: "analyst", body }));

    const eachRound = (samples, rounds) => (p50(samples) - p50(none)) / rounds;
    return {
      rows: [
        figure("More ms for each round: one count", eachRound(one, 1)),
        figure(
          `More ms for each round: ${ROUNDS} counts`,
          eachRound(most, ROUNDS),
          atMost(1.5 * eachRound(one, 1), "≤ 1.5 × one"),
        ),
        figure(`More ms for each round: ${ROUNDS} full pages of rows`, eachRound(large, ROUNDS)),
        figure('Request bytes for "thanks!"', thanksBytes, atMost(10_000)),
        figure(`Removal of an account, with ${THREADS} threads to erase it from, ms`, removalMs),
      ],
      notes: [
        `The book has ${ACCOUNTS} accounts, and the model takes no time. A round is one query and one more call.`,
      ],
    };
  });
}
