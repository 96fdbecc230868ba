import type { Child } from "hono/jsx";
import { useEffect } from "hono/jsx/dom";
import { type Address, linkTo, tenantLink, useAddress } from "./address.ts";
import { keepFocus } from "./keyboard.ts";
import { Attention } from "./pages/attention.tsx";
import { Audit } from "./pages/audit.tsx";
import { Fleet } from "./pages/fleet.tsx";
import { Ledger } from "./pages/lifecycle.tsx";
import { Statements } from "./pages/spend.tsx";
import { Tenant } from "./pages/tenant.tsx";
import { Empty, Heading, Links } from "./parts/basics.tsx";
import { submitting } from "./parts/confirm.tsx";
import { useSession } from "./session.ts";

const AuditLog = () => (
  <div>
    <Heading title="Audit log" about="Every change that was asked for, and every search of a history, newest first." />
    <Audit />
  </div>
);

const PAGES = [
  { path: "fleet", name: "Fleet", needs: "listFleet", Page: Fleet },
  { path: "attention", name: "Attention", needs: "listFleet", Page: Attention },
  { path: "spend", name: "Spend", needs: "listStatements", Page: Statements },
  { path: "ledger", name: "Retired tokens", needs: "listResiduals", Page: Ledger },
  { path: "audit", name: "Audit", needs: "listAudit", Page: AuditLog },
] as const;

export function Shell({ onSignOut }: { onSignOut(): void }) {
  const { caller, customerOf, may } = useSession();
  const address = useAddress();
  const home = caller.tenant === null ? ["fleet"] : ["tenants", caller.tenant];
  const isElsewhere = caller.tenant !== null && address.path[0] !== "tenants";
  const path = address.path.length === 0 || isElsewhere ? home : address.path;
  const pages = PAGES.filter(({ needs }) => caller.tenant === null && may(needs));
  const links = pages.map(({ path, name }): [string, Child] => [linkTo([path]), name]);
  const place = path.slice(0, 2).join("/");
  useEffect(() => void scrollTo(0, 0), [place]);
  useEffect(keepFocus, [path.join("/")]);
  return (
    <div>
      <header class="bar">
        <a class="brand" href="#/">
          {!customerOf?.name && <img src="/console/icon.svg" alt="" width="22" height="22" />}
          {customerOf?.name ?? "Tollgate"}
        </a>
        <Links label="Gateway" links={links} here={linkTo(path[0] === "tenants" ? ["fleet"] : path.slice(0, 1))} />
        <div class="row aside">
          {caller.tenant === null && <GoToTenant />}
          {customerOf ? (
            <span class="quiet wide">{customerOf.contact}</span>
          ) : (
            <span class="badge wide" title={caller.name}>
              {caller.scope}
            </span>
          )}
          <button type="button" onClick={onSignOut}>
            Sign out
          </button>
        </div>
      </header>
      <main tabindex={-1}>
        <div key={place}>{pageAt({ ...address, path }, pages)}</div>
      </main>
      <div id="toasts" role="status" />
    </div>
  );
}

function pageAt(address: Address, pages: (typeof PAGES)[number][]): Child {
  const [first, tenant] = address.path;
  if (first === "tenants" && tenant) return <Tenant tenant={tenant} address={address} />;
  const Page = pages.find(({ path }) => path === first)?.Page;
  if (Page) return <Page query={address.query} />;
  return (
    <Empty title="There is no such page for this token">
      <a href="#/">Go to the start</a>
    </Empty>
  );
}

/** By its whole name, since a list to choose from could be thousands long. */
function GoToTenant() {
  const go = (data: FormData, form: HTMLFormElement) => {
    location.hash = tenantLink(String(data.get("tenant")).trim().toLowerCase());
    form.reset();
    document.querySelector("main")?.focus();
  };
  return (
    <form onSubmit={submitting(go)}>
      <input
        id="go"
        name="tenant"
        aria-label="Go to tenant"
        placeholder="Go to tenant"
        aria-keyshortcuts="/"
        autocapitalize="none"
        required
      />
    </form>
  );
}
