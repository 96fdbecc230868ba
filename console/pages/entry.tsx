import { useState } from "hono/jsx/dom";
import type { EntryDetail } from "../../shared/api/views.ts";
import type { Facet } from "../../shared/domain/jobs/about.ts";
import { errorWords, sentenceFor } from "../../shared/domain/operations/explanation.ts";
import { linkTo, tenantLink } from "../address.ts";
import { LIVE_MS, useLoad } from "../loading.ts";
import { Empty, Explanation, Facts, Loaded, Section, Timeline } from "../parts/basics.tsx";
import { Confirm } from "../parts/confirm.tsx";
import { HeldText, Resolve } from "../parts/resolving.tsx";
import { useSession } from "../session.ts";
import { between, count, entryCost, moment, words } from "../wording.ts";
import { EntryState } from "./entries.tsx";

interface Props {
  tenant: string;
  entry: EntryDetail;
}

export function Entry({ tenant, id }: { tenant: string; id: string }) {
  const { api } = useSession();
  const entry = useLoad(() => api.call("getEntry", { tenant, id }), [tenant, id], LIVE_MS);
  return <Loaded from={entry} show={(entry) => <Detail tenant={tenant} entry={entry} />} />;
}

function Detail({ tenant, entry }: Props) {
  const { customerOf, may, usdName } = useSession();
  const { id, kind, resolution, speaker } = entry;
  const usage = entry.usage ?? entry.estimated_usage;
  const only = (facet: Facet, value: string | number, repository?: string | null) => (
    <a href={linkTo(["tenants", tenant], { ...(repository && { repository }), [facet]: String(value) })}>{value}</a>
  );
  const facts = {
    Room: <code>{entry.room}</code>,
    Speaker: speaker && !entry.asker && (
      <a href={linkTo(["tenants", tenant], { speaker: speaker.id })}>
        {speaker.name ? `${speaker.name} (${speaker.id})` : speaker.id}
      </a>
    ),
    Repository: entry.repository && only("repository", entry.repository),
    Issue: entry.issue && only("issue", entry.issue, entry.repository),
    "Pull request": entry.pull_request && only("pull_request", entry.pull_request, entry.repository),
    Asker: entry.asker && only("asker", entry.asker),
    Flow: entry.flow && only("flow", entry.flow),
    History: kind === "turn" && !entry.open && may("searchHistory") && (
      <a href={linkTo(["tenants", tenant, "history"], { entry: String(id) })}>See what was said</a>
    ),
    Reason: entry.reason && <code>{entry.reason}</code>,
    Error: errorWords(entry.error),
    Model: entry.model && `${entry.model}${entry.fallback ? ", the fallback" : ""}`,
    "Retry until": entry.retry_until && moment(entry.retry_until),
    [usdName]: entryCost(entry),
    Billing: entry.billing && words(entry.billing),
    Tokens: usage && `${count(usage.input)} in, ${count(usage.output)} out`,
    Cache: usage && `${count(usage.cacheRead)} read, ${count(usage.cacheWrite)} written`,
    Delivery: deliveryOf(entry),
    Response: entry.response_id && <code>{entry.response_id}</code>,
    Restrictions: entry.attestation && <code>{entry.attestation.policy}</code>,
    "Run again as": resolution?.entry ? (
      <a href={tenantLink(tenant, "entries", resolution.entry)}>#{resolution.entry}</a>
    ) : null,
  };
  return (
    <div>
      <div class="row">
        <h2 class="title">{`${words(kind)} #${id}`}</h2>
        <EntryState entry={entry} />
        <div class="aside">
          {kind === "job" && entry.actions.length === 0 ? (
            <JobActions tenant={tenant} entry={entry} />
          ) : (
            <Resolve tenant={tenant} entry={entry} />
          )}
        </div>
      </div>
      <Explanation text={entry.explanation} />
      <div class="halves">
        <Section title="Timeline">
          <Timeline events={eventsOf(entry)} />
        </Section>
        <Section title="Details">
          <Facts facts={facts} />
        </Section>
      </div>
      {entry.text && (
        <Section title="Kept until it is resolved">
          <HeldText text={entry.text} />
        </Section>
      )}
      {kind === "job" && <JobLog tenant={tenant} entry={entry} />}
      {!customerOf && <Raw entry={entry} />}
    </div>
  );
}

const EVIDENCE: Record<EntryDetail["delivery"][number], string> = {
  pending: "has not been sent yet",
  unsent: "could not be sent",
  uncertain: "may have been delivered",
  delivered: "was delivered",
};

function deliveryOf({ delivery, outcome, reason }: EntryDetail): string {
  const what =
    outcome === "answered"
      ? "The answer"
      : reason && delivery.every((part) => part === "delivered")
        ? "No answer. A notice"
        : "The reply";
  if (new Set(delivery).size > 1)
    return delivery.map((part, index) => `Part ${index + 1} ${EVIDENCE[part]}.`).join(" ");
  return delivery[0] ? `${what} ${EVIDENCE[delivery[0]]}.` : "";
}

/** A result is a kind, and then any cause and the provider's error, as in `rejected runtime-quota 429`. */
function resultOf(result: string): string {
  const [, cause = "", ...error] = result.split(" ");
  const sentence = sentenceFor(cause);
  if (sentence) return error.length > 0 ? `${sentence} (${error.join(", ")})` : sentence;
  return result === "opened" ? "placeholder posted" : result.replaceAll("-", " ");
}

function eventsOf({ admitted_at, settled_at, outcome, timeline, resolution }: EntryDetail) {
  const after = (at: string, name: string, result: string) => ({
    at,
    note: `+${between(admitted_at, at)}`,
    what: (
      <span>
        <strong>{words(name)}</strong> <span class="quiet">{result}</span>
      </span>
    ),
  });
  return [
    { at: admitted_at, what: <strong>Admitted</strong>, note: moment(admitted_at) },
    ...timeline.map(({ at, task, result, times }) =>
      after(at, task, resultOf(result) + (times > 1 ? `, ${times} times` : "")),
    ),
    ...(settled_at ? [after(settled_at, "ended", resultOf(outcome ?? ""))] : []),
    ...(resolution ? [after(resolution.at, "operator", resolution.action)] : []),
  ];
}

function Raw({ entry }: Pick<Props, "entry">) {
  const [isShown, setShown] = useState(false);
  const toggle = (
    <button type="button" aria-expanded={String(isShown)} onClick={() => setShown(!isShown)}>
      {isShown ? "Hide" : "Show"}
    </button>
  );
  return (
    <Section title="As the API gives it" tools={toggle}>
      {isShown && <pre>{JSON.stringify(entry, null, 2)}</pre>}
    </Section>
  );
}

function JobActions({ tenant, entry: { id, open } }: Props) {
  const { api, may } = useSession();
  const cancel = () => api.call("cancelJob", { tenant, id }).then(() => `#${id} is being stopped.`);
  const rerun = async (_: FormData, request_id: string) =>
    `#${id} runs again as #${(await api.call("rerunJob", { tenant, id, body: { request_id } })).entry}.`;
  if (!may(open ? "cancelJob" : "rerunJob")) return null;
  return open ? (
    <Confirm key="stop" label="Stop" question={`Stop job #${id}`} act={cancel}>
      <p>What it has spent so far stays spent.</p>
    </Confirm>
  ) : (
    <Confirm key="rerun" label="Rerun" question={`Rerun job #${id}`} act={rerun}>
      <p class="notice warn">This costs money. It starts a new job on the same text and commit.</p>
    </Confirm>
  );
}

function JobLog({ tenant, entry: { id, open } }: Props) {
  const { api } = useSession();
  const job = useLoad(() => api.call("getJob", { tenant, id }), [tenant, id], open ? LIVE_MS : undefined);
  const empty = (
    <Empty title="No log">{open ? "It appears once a runner takes the job." : "None is kept for this job."}</Empty>
  );
  return (
    <Section title="Log">
      <Loaded
        from={job}
        show={({ log }) =>
          log ? (
            <div class="following">
              <pre role="log">{log}</pre>
            </div>
          ) : (
            empty
          )
        }
      />
    </Section>
  );
}
