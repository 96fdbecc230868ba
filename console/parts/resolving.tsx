import type { EntryDetail, EntryView } from "../../shared/api/views.ts";
import type { Action } from "../../shared/domain/entry/resolution.ts";
import { REMEDIES } from "../../shared/domain/operations/alerts.ts";
import { tenantLink } from "../address.ts";
import { CALM_MS, useLoad, usePages } from "../loading.ts";
import { useSession } from "../session.ts";
import { plural, shortageOf, speakerOf, words } from "../wording.ts";
import { Badge, Clock, Empty, Explanation, Texts } from "./basics.tsx";
import { Confirm } from "./confirm.tsx";
import { Paged } from "./table.tsx";

const MEANINGS: Record<Action, string> = {
  resend: "Sends the stored reply to its room again. It costs nothing.",
  "mark-delivered": "Records that the reply was read, and erases the stored text. Nothing is sent.",
  rerun: "This costs money. It runs again as a new entry, and the first run may have been billed too.",
  abandon: "Closes it with nothing more sent, and erases the stored text. This cannot be undone.",
};

/** These only begin something, which can fail in its turn. */
const UNDER_WAY: Partial<Record<Action, string>> = {
  resend: "being sent again. Any that cannot be sent will be listed here once more.",
  rerun: "being run again. See Entries for how each ends.",
};

/** Says so first, if what stopped the tenant's last request would stop a rerun too. */
function Obstacle({ tenant }: { tenant: string }) {
  const { api } = useSession();
  const { value: status } = useLoad(() => api.call("getTenant", { tenant }), [tenant]);
  const refusal = status?.unmended.find((cause) => cause === "runtime-quota" || cause === "runtime-credential");
  const why = (status && shortageOf(status)) ?? (refusal && `The provider refused the last call. ${REMEDIES[refusal]}`);
  return <div>{why && <Explanation tone="bad" text={`It may well fail again. ${why}`} />}</div>;
}

function Consequences({ tenant, action, entry }: { tenant: string; action: Action; entry?: EntryView }) {
  return (
    <div class="stack">
      <p class={action === "rerun" ? "notice warn" : ""}>{MEANINGS[action]}</p>
      {action === "rerun" && <Obstacle tenant={tenant} />}
      {action === "resend" && (entry?.may_be_seen_twice ?? true) && (
        <label class="check">
          <input type="checkbox" name="accept_repeat" required={entry !== undefined} />
          Send even what people may have read already
        </label>
      )}
      {action === "abandon" && (!entry || entry.billing === "unmetered") && (
        <label class="check">
          <input type="checkbox" name="release_budget" />
          Give back budget that was reserved and never metered
        </label>
      )}
    </div>
  );
}

const askedIn = (form: FormData, action: Action) => ({
  action,
  accept_cost: action === "rerun",
  accept_repeat: form.has("accept_repeat"),
  release_budget: form.has("release_budget"),
});

export function Resolve({ tenant, entry }: { tenant: string; entry: EntryView }) {
  const { api, may } = useSession();
  const { id } = entry;
  const resolve = async (form: FormData, action: Action) => {
    const resolved = await api.call("resolveEntry", { tenant, id, body: askedIn(form, action) });
    if (resolved.entry !== null) return `#${id} runs again as #${resolved.entry}.`;
    return action === "resend" ? `#${id} is being sent again.` : `#${id} is closed.`;
  };
  return (
    <div class="row">
      {(may("resolveEntry") ? entry.actions : []).map((action) => (
        <Confirm
          key={action}
          label={words(action)}
          question={`${words(action)}: entry #${id}`}
          act={(form) => resolve(form, action)}
        >
          <Consequences tenant={tenant} action={action} entry={entry} />
        </Confirm>
      ))}
    </div>
  );
}

function ResolveAll({ tenant, action }: { tenant: string; action: Action }) {
  const { api } = useSession();
  const resolve = async (form: FormData) => {
    const since = new Date(`${form.get("since")}T00:00`).toISOString();
    const all = await api.all("resolveEntries", { tenant, body: { ...askedIn(form, action), since } });
    const refusals = all.flatMap(({ refusal }) => refusal ?? []);
    const left = refusals.length > 0 ? ` ${refusals.length} left. ${[...new Set(refusals)].join(" ")}` : "";
    return `${plural(all.length - refusals.length, "entry", "entries")} ${UNDER_WAY[action] ?? "resolved."}${left}`;
  };
  return (
    <Confirm label={`${words(action)} all`} question={`${words(action)}: all of ${tenant} since a date`} act={resolve}>
      <label>
        Admitted on or after
        <input type="date" name="since" required />
      </label>
      <Consequences tenant={tenant} action={action} />
    </Confirm>
  );
}

/** A part is in its channel's own shape. */
function textOf(part: unknown): string {
  if (typeof part === "string") return part;
  const { text } = Object(part) as { text?: unknown };
  return typeof text === "string" ? text : JSON.stringify(part, null, 2);
}

export function HeldText({ text }: Pick<EntryDetail, "text">) {
  if (!text) return <p class="quiet">Its text cannot be read.</p>;
  return <Texts texts={{ Question: text.question, Reply: text.reply.map(textOf).join("\n\n") }} />;
}

export function Parked({ tenant }: { tenant: string }) {
  const { api, may } = useSession();
  const parked = usePages((after) => api.call("listParked", { tenant, after }), [tenant], CALM_MS);
  const show = (entries: EntryDetail[]) => (
    <div class="stack">
      {entries.map((entry) => (
        <article key={String(entry.id)} class="card stack" aria-label={`Entry ${entry.id}`}>
          <div class="row">
            <a href={tenantLink(tenant, "entries", entry.id)}>
              {words(entry.kind)} #{entry.id}
            </a>
            <Badge word={entry.reason ?? "needs-operator"} tone="warn" />
            <code>{entry.room}</code>
            <span>{speakerOf(entry)}</span>
            <Clock time={entry.admitted_at} />
          </div>
          <Explanation text={entry.explanation} />
          <HeldText text={entry.text} />
          <Resolve tenant={tenant} entry={entry} />
        </article>
      ))}
      {may("resolveEntries") && entries.length > 1 && (
        <div class="row">
          <span class="quiet">Since a date:</span>
          {[...new Set(entries.flatMap(({ actions }) => actions))].map((action) => (
            <ResolveAll key={action} tenant={tenant} action={action} />
          ))}
        </div>
      )}
    </div>
  );
  const empty = <Empty title="No entry needs an operator">One whose ending is in doubt waits here.</Empty>;
  return <Paged from={parked} empty={empty} show={show} />;
}
