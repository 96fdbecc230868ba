import type { Child } from "hono/jsx";
import { useContext, useEffect, useRef } from "hono/jsx/dom";
import { forCustomer } from "../../shared/domain/operations/customer-advice.ts";
import { type Loading, refresh } from "../loading.ts";
import { SessionContext, useSession } from "../session.ts";
import { ago, clockTime, moment, words } from "../wording.ts";

const TONES = {
  good: ["answered", "active", "delivered", "verified", "REVOKED", "EXPIRED", "done"],
  busy: ["working", "provisioning", "leaving"],
  warn: ["needs-operator", "paused", "held", "uncertain", "inactive", "unmetered", "no-status", "TEST_RESIDUAL"],
  bad: [
    "stalled",
    "failed",
    "out-of-budget",
    "out-of-credit",
    "suspended",
    "ACTIVE_RISK",
    "drifted",
    "rejected",
    "unsealed",
    "unverifiable",
  ],
};
type Tone = keyof typeof TONES;

export function Badge({ word, tone }: { word: string; tone?: Tone }) {
  const usual = Object.entries(TONES).find(([, all]) => all.includes(word))?.[0];
  return <span class={`badge ${usual ?? tone ?? ""}`}>{words(word)}</span>;
}

export const None = () => <span class="quiet none">–</span>;

export function When({ time }: { time: string | null }) {
  if (time === null) return <None />;
  return (
    <time datetime={time} title={moment(time)}>
      {ago(time)}
    </time>
  );
}

export function Clock({ time }: { time: string }) {
  return (
    <time datetime={time} title={`${moment(time)}, ${ago(time)}`}>
      {clockTime(time)}
    </time>
  );
}

export function Heading({ title, about, children }: { title: string; about?: string; children?: Child }) {
  const brand = useContext(SessionContext)?.customerOf?.name ?? "Tollgate";
  useEffect(() => {
    document.title = `${title} · ${brand}`;
  }, [title]);
  return (
    <header class="heading">
      <div class="row">
        <h1>{title}</h1>
        {children}
      </div>
      {about && <p class="quiet">{about}</p>}
    </header>
  );
}

export function Section({ title, tools, children }: { title: string; tools?: Child; children: Child }) {
  return (
    <section>
      <div class="row spread">
        <h2>{title}</h2>
        {tools}
      </div>
      {children}
    </section>
  );
}

/** The gateway's own words, as this reader can act on them. It puts commands and keys between backticks. */
export function Prose({ text }: { text: string }) {
  const { customerOf } = useSession();
  const advice = customerOf ? forCustomer(text, customerOf) : text;
  return <span>{advice.split("`").map((piece, index) => (index % 2 ? <code>{piece}</code> : piece))}</span>;
}

/** What happened, and what to do. */
export function Explanation({ text, tone }: { text: string | null; tone?: Tone }) {
  if (!text) return null;
  return (
    <p class={`notice explanation ${tone ?? ""}`}>
      <Prose text={text} />
    </p>
  );
}

export function Empty({ title, children }: { title: string; children?: Child }) {
  return (
    <div class="empty">
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

export function Problem({ children }: { children: Child }) {
  return (
    <div class="notice bad row spread" role="alert">
      {children}
    </div>
  );
}

export function Loaded<Value>({ from, show }: { from: Loading<Value>; show: (value: Value) => Child }) {
  const { value, error } = from;
  return (
    <div class="stack">
      {error && (
        <Problem>
          <span>
            {error.message} {value !== undefined && "What is shown may be out of date."}
          </span>
          <button type="button" onClick={refresh}>
            Try again
          </button>
        </Problem>
      )}
      {value === undefined && !error && <div class="skeleton" role="status" aria-label="Loading" />}
      {value !== undefined && show(value)}
    </div>
  );
}

/** One with no value is left out. */
export function Facts({ facts, as = "facts" }: { facts: Record<string, Child>; as?: "facts" | "figures" }) {
  const known = Object.entries(facts).filter(([, value]) => value || value === 0);
  return (
    <dl class={as}>
      {known.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** Side by side, each under its name. An empty one is left out. */
export function Texts({ texts }: { texts: Record<string, string | null> }) {
  return (
    <div class="texts">
      {Object.entries(texts)
        .filter(([, body]) => body)
        .map(([name, body]) => (
          <figure>
            <figcaption>{name}</figcaption>
            <pre>{body}</pre>
          </figure>
        ))}
    </div>
  );
}

export function Links({ label, links, here }: { label: string; links: [string, Child][]; here: string }) {
  const nav = useRef<HTMLElement>(null);
  // On a phone the links are one row, which scrolls.
  useEffect(() => {
    const [row, current] = [nav.current, nav.current?.querySelector<HTMLElement>("[aria-current=page]")];
    if (row && current) row.scrollLeft = current.offsetLeft - (row.clientWidth - current.clientWidth) / 2;
  }, [here, links.length]);
  return (
    <nav ref={nav} aria-label={label}>
      {links.map(([href, name]) => (
        <a key={href} href={href} aria-current={href === here ? "page" : "false"}>
          {name}
        </a>
      ))}
    </nav>
  );
}

export function Timeline({ events }: { events: { at: string; what: Child; note?: string }[] }) {
  return (
    <ol class="timeline">
      {events.map(({ at, what, note }) => (
        <li>
          <div>{what}</div>
          <time class="quiet" datetime={at} title={at}>
            {note ?? moment(at)}
          </time>
        </li>
      ))}
    </ol>
  );
}
