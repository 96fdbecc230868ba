import * as z from "zod";
import { paged, pageOf, route } from "./route.ts";

export const approvalRequest = z.object({
  id: z.int().describe("The number of the entry that asked"),
  server: z.string(),
  tool: z.string(),
  arguments: z.string().describe("The JSON that is sent, exactly as people are shown it"),
});

const approvalView = approvalRequest.extend({
  room: z.string(),
  asker: z.string().nullable(),
  lapses_at: z.iso.datetime(),
  may_decide: z.boolean().describe("Whether the caller's token is one of the approvers"),
  approvers_key: z.string().describe("The key of tenant.toml that lists them"),
});
export type ApprovalView = z.output<typeof approvalView>;

export const APPROVAL_ROUTES = {
  listApprovals: route("GET /tenants/:tenant/approvals", "view", {
    summary: "The calls of tools that wait for approval, with their arguments",
    query: paged,
    reply: pageOf(approvalView),
  }),
  decideApproval: route("POST /tenants/:tenant/approvals/:id/decision", "admin", {
    summary:
      "Approve or deny one. The token must be listed as an approver. The answer goes where the question was asked",
    body: z.strictObject({ decision: z.enum(["approve", "deny"]) }),
    reply: z.object({ entry: z.int().describe("The entry that carries the question on") }),
    audit: ["decision"],
  }),
};
