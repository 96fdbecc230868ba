// The manual's words for the codes that the API gives: phases, stages, verdicts and checks. A program gets the code.

const LABELS = new Map(
  Object.entries({
    // An entry's phase, which also names each step of its timeline.
    gating: "checking permission",
    surveying: "checking the repository",
    announcing: "posting status",
    offering: "waiting for a runner",
    signalling: "posting a placeholder",
    using: "using tools",
    appending: "adding a note",
    following: "following its job",
    showing: "sending the reply",
    metering: "reading usage",

    // Reasons.
    "lane-full": "thread full",
    "slots-lost": "placeholders lost",
    "slot-vanished": "placeholder deleted",
    "duplicate-act": "duplicate event",
    "not-a-room": "not the tenant's repository",
    "run-parked": "run held by the runtime",
    "soft-hold": "budget kept for an operator",
    unattested: "IronClaw account not verified",
    wedged: "stuck",

    // Provisioning and deprovisioning.
    preflight_passed: "preflight passed",
    org_registered: "org registered",
    data_initialization_settled: "records prepared",
    member_minted: "IronClaw account created",
    member_confined: "IronClaw account restricted",
    smoke_passed: "credentials tested",
    admission_stopped: "new requests stopped",
    entries_settled: "open entries ended",
    members_deleted: "IronClaw accounts deleted",
    objects_erased: "data erased",

    // An IronClaw account, and its retired tokens.
    found_drifted: "found with its settings changed",
    drifted: "settings changed",
    unsealed: "has an admin's rights",
    ACTIVE_RISK: "may still work",
    TEST_RESIDUAL: "waived",
    EXPIRED: "expired",
    REVOKED: "revoked",
    compensated: "provisioning undone",

    // The checks of `tollgate doctor`.
    confinement: "restrictions",
    ledger: "retired tokens",
    alarms: "alerts",

    // The audit log's actions.
    attest: "verify IronClaw account",
    confine: "restrict IronClaw account",
    exportBook: "export records",
    probeResiduals: "test retired tokens",
    waiveResidual: "waive retired token",
    endOverlap: "end grace period",
    endOverlaps: "end grace periods",
    reseal: "re-encrypt",
    sweep: "maintenance",
  }),
);

/** A code that is plain enough stands for itself. */
export function labelOf(code: string): string {
  return LABELS.get(code) ?? code;
}
