import type { AuditView } from "../../shared/api/views.ts";
import { tenantLink } from "../address.ts";
import { CALM_MS, usePages } from "../loading.ts";
import { Badge, Clock, Empty, None } from "../parts/basics.tsx";
import { type Column, PagedTable } from "../parts/table.tsx";
import { useSession } from "../session.ts";
import { words } from "../wording.ts";

function Result({ status }: Pick<AuditView, "status">) {
  if (status === null) return <Badge word="unknown" tone="warn" />;
  return status < 400 ? <Badge word="done" /> : <span class="badge bad">HTTP {status}</span>;
}

const described = (detail: AuditView["detail"]) =>
  Object.entries(detail)
    .filter(([, value]) => value !== null)
    .map(([name, value]) => `${name}=${typeof value === "string" ? value : JSON.stringify(value)}`)
    .join(" ");

/** One route pauses, suspends and resumes. */
export function actionOf({ action, detail: { suspension } }: AuditView): string {
  const verb = suspension === null ? "Resume" : suspension === "paused" ? "Pause" : "Suspend";
  return action === "suspend" ? verb : action === "pauseAll" ? `${verb} all` : words(action);
}

const COLUMNS: Column<AuditView>[] = [
  { name: "Action", cell: (row) => <strong>{actionOf(row)}</strong> },
  { name: "Result", cell: ({ status }) => <Result status={status} /> },
  { name: "Who", cell: ({ actor }) => actor },
  { name: "Tenant", cell: ({ tenant }) => (tenant ? <a href={tenantLink(tenant)}>{tenant}</a> : <None />) },
  { name: "When", cell: ({ at }) => <Clock time={at} /> },
  { name: "Detail", cell: ({ detail }) => (described(detail) ? <code>{described(detail)}</code> : <None />) },
];

export function Audit({ tenant }: { tenant?: string }) {
  const { api } = useSession();
  const log = usePages((after) => api.call("listAudit", { after, tenant, limit: 50 }), [tenant], CALM_MS);
  const empty = <Empty title="No changes yet">Each change that is asked of the admin API is entered here.</Empty>;
  return <PagedTable from={log} empty={empty} columns={COLUMNS} keyOf={({ id }) => id} />;
}
