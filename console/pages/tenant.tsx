import type { Child } from "hono/jsx";
import { ApiError } from "../../shared/api/client.ts";
import { type Address, tenantLink } from "../address.ts";
import { useLoad } from "../loading.ts";
import { Badge, Empty, Explanation, Heading, Links, Loaded } from "../parts/basics.tsx";
import { useSession } from "../session.ts";
import { shortageOf, statusWordOf, words } from "../wording.ts";
import { Approvals } from "./approvals.tsx";
import { TenantAttention } from "./attention.tsx";
import { Audit } from "./audit.tsx";
import { Credit } from "./credit.tsx";
import { Documents } from "./documents.tsx";
import { Entries, Totals } from "./entries.tsx";
import { Entry } from "./entry.tsx";
import { History } from "./history.tsx";
import { Lifecycle } from "./lifecycle.tsx";
import { Playground } from "./playground.tsx";
import { TenantSpend } from "./spend.tsx";
import { Tables } from "./tables.tsx";

const STATUS_MS = 5000;

export function Tenant({ tenant, address: { path, query } }: { tenant: string; address: Address }) {
  const { api, may } = useSession();
  const [, , tab = "entries", id] = path;
  const loading = useLoad(() => api.call("getTenant", { tenant }), [tenant], STATUS_MS);
  const status = loading.value;
  const tabs: Record<string, Child> = {
    entries: id ? <Entry tenant={tenant} id={id} /> : <Entries tenant={tenant} query={query} />,
    history: may("searchHistory") && status?.capabilities !== null && <History tenant={tenant} query={query} />,
    jobs: status?.runs_jobs && <Totals asked={{ tenant, by: "repository" }} />,
    attention: <Loaded from={loading} show={(status) => <TenantAttention status={status} />} />,
    approvals: status?.capabilities?.tools === "confirmed" && <Approvals tenant={tenant} />,
    spend: <Loaded from={loading} show={(status) => <TenantSpend status={status} query={query} />} />,
    credit: status?.balance && <Credit tenant={tenant} balance={status.balance} />,
    tables: status?.capabilities?.records === "read-only" && may("exportTable") && (
      <Tables tenant={tenant} table={id} />
    ),
    documents: status?.capabilities && may("searchDocuments") && <Documents tenant={tenant} />,
    playground: may("askInPlayground") && status?.capabilities !== null && (
      <Playground tenant={tenant} isHeld={status?.suspension === "paused"} />
    ),
    lifecycle: may("getLifecycle") && <Lifecycle tenant={tenant} status={status} />,
    audit: may("listAudit") && <Audit tenant={tenant} />,
  };
  const links = Object.keys(tabs)
    .filter((name) => tabs[name])
    .map((name): [string, Child] => [
      tenantLink(tenant, name),
      <span>
        {words(name)}{" "}
        {name === "attention" && !!status?.needs_operator && <span class="badge warn">{status.needs_operator}</span>}
      </span>,
    ]);
  if (loading.error instanceof ApiError && loading.error.status === 404)
    return (
      <Empty title={`There is no tenant called ${tenant}`}>
        <a href="#/">See them all</a>
      </Empty>
    );
  // Which tabs there are is known only once the status has come.
  const isEarly = !status && !loading.error && !tabs[tab];
  return (
    <div>
      <Heading title={tenant}>{status && <Badge word={statusWordOf(status)} />}</Heading>
      <div class="tabs">
        <Links label="Tenant" links={links} here={tenantLink(tenant, tab)} />
      </div>
      <div class="banner">{status && tab !== "attention" && <Explanation tone="bad" text={shortageOf(status)} />}</div>
      <div key={tab}>{!isEarly && ((Object.hasOwn(tabs, tab) && tabs[tab]) || tabs.entries)}</div>
    </div>
  );
}
