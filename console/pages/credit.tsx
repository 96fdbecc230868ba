import type { CreditView } from "../../shared/api/billing-routes.ts";
import type { BalanceView } from "../../shared/api/views.ts";
import { CALM_MS, usePages } from "../loading.ts";
import { Clock, Empty, Facts, Section } from "../parts/basics.tsx";
import { Confirm } from "../parts/confirm.tsx";
import { type Column, PagedTable } from "../parts/table.tsx";
import { useSession } from "../session.ts";
import { money } from "../wording.ts";

const COLUMNS: Column<CreditView>[] = [
  { name: "When", cell: ({ at }) => <Clock time={at} /> },
  { name: "Reference", cell: ({ reference }) => <code>{reference}</code> },
  { name: "Amount", isNumber: true, cell: ({ usd }) => money(usd) },
  { name: "Balance after", isNumber: true, cell: ({ balance_after_usd }) => money(balance_after_usd) },
];

export function Credit({ tenant, balance }: { tenant: string; balance: BalanceView }) {
  const { api, may } = useSession();
  const credits = usePages((after) => api.call("listCredits", { tenant, after }), [tenant], CALM_MS);
  const add = async (form: FormData, requestId: string) => {
    const body = { usd: Number(form.get("usd")), reference: String(form.get("reference")).trim() || requestId };
    const { repeated, balance } = await api.call("addCredit", { tenant, body });
    return `${repeated ? "That reference was credited already. " : ""}The balance is ${money(balance.balance_usd)}.`;
  };
  const adding = may("addCredit") && (
    <Confirm label="Add credit" question={`Add credit to ${tenant}`} act={add}>
      <label>
        Dollars. A negative amount takes credit back
        <input type="number" name="usd" step="0.01" required />
      </label>
      <label>
        Reference, such as a payment's id. The customer sees it
        <input name="reference" placeholder="Optional" />
      </label>
    </Confirm>
  );
  const empty = <Empty title="No credit yet">Requests are refused until there is some.</Empty>;
  return (
    <div>
      <Facts
        as="figures"
        facts={{ Balance: money(balance.balance_usd), "Held for work in flight": money(balance.reserved_usd) }}
      />
      <Section title="Credits" tools={adding}>
        <PagedTable from={credits} empty={empty} columns={COLUMNS} keyOf={({ id }) => id} />
      </Section>
    </div>
  );
}
