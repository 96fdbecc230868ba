import type { LifecycleView, ResidualView, TenantStatus } from "../../shared/api/views.ts";
import { tenantLink } from "../address.ts";
import { CALM_MS, useLoad, usePages } from "../loading.ts";
import { Badge, Empty, Facts, Heading, Loaded, Section, Timeline, When } from "../parts/basics.tsx";
import { Confirm } from "../parts/confirm.tsx";
import { type Column, PagedTable } from "../parts/table.tsx";
import { useSession } from "../session.ts";
import { moment, words } from "../wording.ts";
import { actionOf } from "./audit.tsx";

export function Lifecycle({ tenant, status }: { tenant: string; status?: TenantStatus }) {
  const { api } = useSession();
  const load = async (): Promise<LifecycleView> => {
    const [lifecycle, audit] = await Promise.all([
      api.call("getLifecycle", { tenant }),
      api.call("listAudit", { tenant, limit: 1000 }),
    ]);
    const holds = audit.items
      .filter(({ action, status }) => action === "suspend" && status === 200)
      .map((row) => ({ at: row.at, event: actionOf(row) }));
    const history = [...lifecycle.history, ...holds.reverse()].sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
    return { ...lifecycle, history };
  };
  const lifecycle = useLoad(load, [tenant], CALM_MS);
  const show = ({ state, stages, departure, runtime_url, member, certificate, history }: LifecycleView) => {
    const facts = {
      State: <Badge word={state} />,
      Rooms: status?.rooms.join(", "),
      Instructions: status?.instructions?.label,
      "Last stage": words(departure.at(-1) ?? stages.at(-1) ?? ""),
      Runtime: runtime_url,
      "IronClaw account": member && `${member.user_id} (${member.provenance})`,
      "Token expires": member && `${member.expiry_known ? "" : "By "}${moment(member.expires_at)}`,
      Restrictions: certificate && <code>{certificate.policy}</code>,
      "Last check": status?.attestation && <Badge word={status.attestation.verdict} />,
    };
    return (
      <div class="halves">
        <Section title="Now" tools={<Pausing tenant={tenant} state={state} />}>
          <Facts facts={facts} />
        </Section>
        <Section title="Timeline">
          {history.length === 0 && <Empty title="Nothing has happened to it yet" />}
          <Timeline events={history.map(({ at, event }) => ({ at, what: words(event) }))} />
        </Section>
      </div>
    );
  };
  return <Loaded from={lifecycle} show={show} />;
}

function Pausing({ tenant, state }: Pick<LifecycleView, "tenant" | "state">) {
  const { api, may } = useSession();
  if (!may("suspend") || !["active", "paused", "suspended"].includes(state)) return null;
  const suspension = state === "active" ? "paused" : null;
  const label = suspension ? "Pause" : "Resume";
  const act = async () => {
    // Or a pause could lift a suspension that somebody has just ordered.
    const now = (await api.call("getLifecycle", { tenant })).state;
    if (now !== state) return `${tenant} is already ${now}, so nothing was changed.`;
    await api.call("suspend", { tenant, body: { suspension } });
    return `${tenant} is ${suspension ?? "active"}.`;
  };
  return (
    <Confirm label={label} question={`${label} ${tenant}`} act={act}>
      <p>
        {suspension
          ? "Requests are still accepted, and wait until you resume it."
          : "Requests that waited will run, and be paid for."}
      </p>
    </Confirm>
  );
}

const COLUMNS: Column<ResidualView>[] = [
  { name: "Tenant", cell: ({ tenant }) => <a href={tenantLink(tenant, "lifecycle")}>{tenant}</a> },
  { name: "Standing", cell: ({ classification }) => <Badge word={classification} /> },
  { name: "Why", cell: ({ why, waiver }) => (waiver ? `${words(why)}. Waived: ${waiver}` : words(why)) },
  { name: "IronClaw account", cell: ({ user_id, url }) => <code>{`${user_id} at ${url}`}</code> },
  { name: "Recorded", cell: ({ recorded_at }) => <When time={recorded_at} /> },
  { name: "Expires", cell: ({ expires_at }) => <When time={expires_at} /> },
];

export function Ledger() {
  const { api } = useSession();
  const residuals = usePages((after) => api.call("listResiduals", { after }), [], CALM_MS);
  const empty = (
    <Empty title="No retired tokens">One is listed when an IronClaw account is replaced or deprovisioned.</Empty>
  );
  return (
    <div>
      <Heading
        title="Retired tokens"
        about="Runtime tokens that the gateway no longer uses, and whether each may still work."
      />
      <PagedTable from={residuals} empty={empty} columns={COLUMNS} keyOf={({ id }) => id} />
    </div>
  );
}
