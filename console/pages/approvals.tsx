import type { ApprovalView } from "../../shared/api/approval-routes.ts";
import type { ApprovalRequest } from "../../shared/domain/chat/approval.ts";
import { whomToAsk } from "../../shared/domain/operations/customer-advice.ts";
import { tenantLink } from "../address.ts";
import { CALM_MS, useLoad } from "../loading.ts";
import { Empty, Loaded, When } from "../parts/basics.tsx";
import { Confirm } from "../parts/confirm.tsx";
import { useSession } from "../session.ts";

export const DECISIONS = [
  { decision: "approve", label: "Approve", done: "Approved" },
  { decision: "deny", label: "Deny", done: "Denied" },
] as const;

export function WriteShown({ server, tool, arguments: shown }: Omit<ApprovalRequest, "id">) {
  return (
    <div class="texts">
      <p>
        Run <code>{tool}</code> on <code>{server}</code> with exactly this?
      </p>
      <pre>{shown}</pre>
    </div>
  );
}

export function Approvals({ tenant }: { tenant: string }) {
  const { api } = useSession();
  const waiting = useLoad(() => api.all("listApprovals", { tenant }), [tenant], CALM_MS);
  const show = (all: ApprovalView[]) => (
    <div>
      {all.length === 0 && <Empty title="Nothing waits for approval">A tool that writes is listed here first.</Empty>}
      {all.map((request) => (
        <Request key={request.id} tenant={tenant} request={request} />
      ))}
    </div>
  );
  return <Loaded from={waiting} show={show} />;
}

function Request({ tenant, request }: { tenant: string; request: ApprovalView }) {
  const { api, customerOf, may } = useSession();
  const { id, room, asker, tool, lapses_at, may_decide, approvers_key } = request;
  const buttons = DECISIONS.map(({ decision, label, done }) => (
    <Confirm
      label={label}
      question={`${label} ${tool}`}
      act={() =>
        api
          .call("decideApproval", { tenant, id, body: { decision } })
          .then(() => `${done}. The answer goes to ${room}.`)
      }
    >
      <WriteShown {...request} />
    </Confirm>
  ));
  return (
    <section class="card">
      <p class="quiet">
        <a href={tenantLink(tenant, "entries", id)}>Turn #{id}</a> in {room}
        {asker && `, asked by ${asker}`}. It lapses <When time={lapses_at} />.
      </p>
      <WriteShown {...request} />
      <div class="row">
        {may_decide && may("decideApproval") ? (
          buttons
        ) : customerOf ? (
          <span class="quiet">It waits for an approver. To learn who that is, ask {whomToAsk(customerOf)}.</span>
        ) : (
          <span class="quiet">
            To decide here, an admin token must be listed in <code>{approvers_key}</code>.
          </span>
        )}
      </div>
    </section>
  );
}
