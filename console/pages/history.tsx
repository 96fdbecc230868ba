import { useState } from "hono/jsx/dom";
import type { ExchangeView, HistoryPage } from "../../shared/api/history-routes.ts";
import { type Address, linkTo, replaceAddress, tenantLink } from "../address.ts";
import { usePages } from "../loading.ts";
import { Badge, Clock, Empty, Facts, Texts } from "../parts/basics.tsx";
import { submitting } from "../parts/confirm.tsx";
import { Field } from "../parts/field.tsx";
import { Paged } from "../parts/table.tsx";
import { useSession } from "../session.ts";
import { count, duration, timeIn, typedNumber, words } from "../wording.ts";

const EXCHANGES_A_PAGE = 20;
/** A request looks at only so many exchanges, so a rare word may take several. */
const MOST_REQUESTS = 10;
const FILTERS = [
  { name: "speaker", type: "text", hint: "telegram:123" },
  { name: "entry", type: "text", hint: "Any" },
  { name: "since", type: "datetime-local", hint: "" },
  { name: "before", type: "datetime-local", hint: "" },
] as const;

/** Each request is audited, so nothing here runs on a timer or at a keystroke. */
export function History({ tenant, query }: { tenant: string; query: Address["query"] }) {
  const { api, customerOf } = useSession();
  // The browser remembers the address and a list's place, so the words go into neither.
  const [{ text, searches }, setSearch] = useState({ text: "", searches: 0 });
  const filter = {
    speaker: query.speaker,
    entry: typedNumber(query.entry),
    since: timeIn(query.since),
    before: timeIn(query.before),
  };
  const load = async (after: number) => {
    const body = { ...filter, text, limit: EXCHANGES_A_PAGE };
    let page = await api.call("searchHistory", { tenant, after, body });
    for (let asked = 1; page.items.length === 0 && page.next !== null && asked < MOST_REQUESTS; asked++)
      page = await api.call("searchHistory", { tenant, after: page.next, body });
    return page;
  };
  const found = usePages(load, [tenant, filter, searches]);
  const search = (form: FormData) => {
    const typed = (name: string) => String(form.get(name)).trim();
    const filters = Object.fromEntries(FILTERS.map(({ name }) => [name, typed(name)]));
    replaceAddress(linkTo(["tenants", tenant, "history"], filters));
    setSearch({ text: typed("text"), searches: searches + 1 });
  };

  const keptSeconds = (found.value as HistoryPage | undefined)?.keep_seconds;
  const empty =
    keptSeconds === null ? (
      <Empty title={`${tenant} keeps no history`}>
        {customerOf ? (
          `To have questions and answers kept, ask ${customerOf.name ?? "the operator"}.`
        ) : (
          <span>
            To start one, add <code>keep = "30d"</code> under <code>[history]</code> in its tenant.toml, and apply.
          </span>
        )}
      </Empty>
    ) : (
      <Empty title="Nothing in the history matches">Every word must be found, and a speaker is named in full.</Empty>
    );
  const show = (exchanges: ExchangeView[]) => (
    <div class="stack">
      {exchanges.map((exchange) => (
        <Exchange key={String(exchange.entry)} tenant={tenant} exchange={exchange} />
      ))}
    </div>
  );
  return (
    <div class="stack">
      <form class="row filters" onSubmit={submitting(search)} hidden={keptSeconds === null}>
        <label class="words">
          Words
          <input id="filter-text" name="text" autocomplete="off" placeholder='refund, or "a whole phrase"' />
        </label>
        {FILTERS.map(({ name, type, hint }) => (
          <label for={`filter-${name}`}>
            {words(name)}
            <Field id={`filter-${name}`} name={name} type={type} placeholder={hint} value={query[name] ?? ""} />
          </label>
        ))}
        <button type="submit">Search</button>
      </form>
      <p class="quiet" hidden={!keptSeconds}>
        {`Kept for ${duration((keptSeconds ?? 0) * 1000)}. Each search is entered in the audit log, without its words.`}
      </p>
      <Paged from={found} empty={empty} show={show} />
    </div>
  );
}

function Exchange({ tenant, exchange }: { tenant: string; exchange: ExchangeView }) {
  const { entry, speaker, speaker_name, outcome, reason, records, record_count, instructions } = exchange;
  const named = records.map(({ id, name }) => (name ? `${name} (${id})` : id));
  const lines = (all: string[]) => all.length > 0 && all.map((line) => <div>{line}</div>);
  const facts = {
    Model: exchange.model,
    Instructions: instructions && <code>{instructions}</code>,
    Files: exchange.files.join(", "),
    Records: [
      ...named,
      ...(record_count > named.length ? [`and ${count(record_count - named.length)} more`] : []),
    ].join(", "),
    Passages: lines(exchange.documents),
    Tools: lines(exchange.tools.map((use) => `${use.tool} ${use.arguments}: ${use.outcome}`)),
  };
  return (
    <article class="card stack exchange" aria-label={`Entry ${entry}`}>
      <div class="row">
        <a href={tenantLink(tenant, "entries", entry)}>Turn #{entry}</a>
        <Badge word={outcome} />
        {reason && <span class="quiet">{words(reason)}</span>}
        {speaker && (
          <a href={linkTo(["tenants", tenant, "history"], { speaker })} title={speaker}>
            {speaker_name ?? speaker}
          </a>
        )}
        <code>{exchange.room}</code>
        <span class="quiet aside">
          <Clock time={exchange.at} />
        </span>
      </div>
      <Texts texts={{ Question: exchange.question, Answer: [exchange.answer, ...exchange.notes].join("\n\n") }} />
      {Object.values(facts).some(Boolean) && (
        <details>
          <summary>What it drew on</summary>
          <Facts facts={facts} />
        </details>
      )}
    </article>
  );
}
