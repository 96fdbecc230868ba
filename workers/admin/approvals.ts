// The admin routes that list the writes which wait for approval, and decide them.

import type { APPROVAL_ROUTES } from "../../shared/api/approval-routes.ts";
import { mayCall } from "../../shared/domain/tenancy/access.ts";
import { problem } from "../../shared/platform/http.ts";
import { tenantObject } from "../objects.ts";
import { type Handlers, numberIn } from "./serving.ts";

const PAGE = 50;

export const approvalHandlers: Handlers<typeof APPROVAL_ROUTES> = {
  async listApprovals({ tenant, after }, { env, caller }) {
    const listed = await tenantObject(env, tenant).approvals(caller.name, after, PAGE);
    // A token of a lesser scope may share an approver's name.
    const items = mayCall(caller, "admin", tenant) ? listed : listed.map((each) => ({ ...each, may_decide: false }));
    return { items, next: items[PAGE - 1]?.id ?? null };
  },
  async decideApproval({ tenant, id, body }, { env, caller }) {
    const decided = await tenantObject(env, tenant).decideApproval(numberIn(id), body.decision, caller.name);
    return "problem" in decided ? problem(409, decided.problem) : decided;
  },
};
