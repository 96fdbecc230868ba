import { openVault } from "../../durable-objects/storage.ts";
import worker, * as objects from "../../workers/index.ts";

export * from "../../workers/index.ts";

const [DAY_MS, QUARTER_MS] = [86_400_000, 900_000];

/** Copies entry 1, a real turn, since a million real ones would take hours. One copy in a hundred needs an operator. */
const COPY_ENTRIES = `
  WITH RECURSIVE copies(id) AS (SELECT ?1 UNION ALL SELECT id + 1 FROM copies WHERE id < ?2)
  INSERT INTO entries (id, lane, outcome, state)
  SELECT copies.id, lane, iif(copies.id % 100, outcome, 'needs-operator'), json_set(state,
    '$.admittedAtMs', ?3 + copies.id * ?4, '$.progress.settledAtMs', ?3 + copies.id * ?4,
    '$.progress.undelivered', iif(copies.id % 100, NULL, 'room-closed'))
  FROM copies CROSS JOIN entries WHERE entries.id = 1`;

/** The totals that those turns would have left, at 100 tokens and $0.001 each. */
const ADD_UP = `
  REPLACE INTO usage (day, turns, jobs, tokens, micro_usd,
    unmetered_turns, unmetered_tokens, unmetered_micro_usd, quarters)
  SELECT day, sum(turns), 0, 100 * sum(turns), 1000 * sum(turns), 0, 0, 0,
    json_group_object(quarter, json_array(turns, 0, 100 * turns, 1000 * turns, 0, 0, 0, 0))
  FROM (SELECT at / ${DAY_MS} AS day, at % ${DAY_MS} / ${QUARTER_MS} AS quarter, count(*) AS turns
    FROM (SELECT CAST(?1 + id * ?2 AS INTEGER) AS at FROM entries) GROUP BY 1, 2)
  GROUP BY day`;

export class Tenant extends objects.Tenant {
  fill({ from, to, startMs, everyMs, isLast }) {
    const { sql } = this.ctx.storage;
    sql.exec(COPY_ENTRIES, from, to, startMs, everyMs);
    this.#copyExchange(from, to);
    if (!isLast) return;
    sql.exec("UPDATE entries SET state = json_set(state, '$.admittedAtMs', ?) WHERE id = 1", startMs);
    sql.exec(ADD_UP, startMs, everyMs);
  }

  /** For a tenant that keeps a history. Each row is encrypted for its own entry, so SQL cannot copy it. */
  #copyExchange(from, to) {
    const { sql } = this.ctx.storage;
    const [first] = sql.exec("SELECT * FROM exchanges WHERE entry = 1").toArray();
    if (!first) return;
    const vault = openVault(this.ctx, this.env);
    const exchange = vault.decrypt("exchange 1", new Uint8Array(first.sealed));
    const copy = { ...exchange, answer: "An answer of the usual length. ".repeat(30) };
    for (let entry = from; entry <= to; entry++) {
      const row = [entry, first.at_ms, first.speaker, vault.encrypt(`exchange ${entry}`, copy)];
      sql.exec("INSERT INTO exchanges (entry, at_ms, speaker, sealed) VALUES (?, ?, ?, ?)", ...row);
    }
  }

  /** So that it holds nothing from before it was filled. */
  restart() {
    this.ctx.abort();
  }
}

export default {
  ...worker,
  async fetch(request, env, ctx) {
    if (new URL(request.url).pathname !== "/fill") return worker.fetch(request, env, ctx);
    const batch = await request.json();
    const object = env.TENANT.getByName(batch.tenant);
    await object.fill(batch);
    if (batch.isLast) await object.restart().catch(() => {});
    return new Response();
  },
};
