import { expect, it } from "vitest";
import { viewOf } from "../../durable-objects/tenant/operations/views.ts";
import { entryView } from "../../shared/api/views.ts";
import { REMEDIES } from "../../shared/domain/operations/alerts.ts";
import { explanationOf } from "../../shared/domain/operations/explanation.ts";

const NOW = 1000;
const OFFERED = { retryUntilMs: NOW + 1 };
const billed = (state) => ({ bill: { state, calls: [] } });
const error = (status, code) => ({ error: { status, code } });

/** @returns {any} */
function ended(reason, facts, progress) {
  const ending = { outcome: reason ? "failed" : "answered", reason };
  return {
    id: 1,
    workflow: "chat",
    kind: "turn",
    room: "telegram:1",
    admittedAtMs: 0,
    bill: null,
    delivery: { messages: [] },
    progress: { phase: "settled", settledAtMs: 0, run: null, ending, undelivered: null, ...progress },
    ...facts,
  };
}

/** @type {[any, object, string | null][]} */
const ENDINGS = [
  [
    "call-lost",
    { ...billed("unmetered"), ...error(200, "stream-cut"), ...OFFERED },
    "The provider's stream ended before the answer did (HTTP 200), and the call may have been billed, so it was not repeated. The asker can press Retry.",
  ],
  [
    "call-lost",
    { ...billed("unmetered"), ...error(502, null), retryUntilMs: NOW },
    "The provider gave no answer (HTTP 502), and the call may have been billed, so it was not repeated. Retry is not on offer, so the question must be asked again.",
  ],
  [
    "call-lost",
    { ...billed("unmetered"), ...OFFERED },
    "The gateway restarted before the answer came, and the call may have been billed, so it was not repeated. The asker can press Retry.",
  ],
  [
    "timed-out",
    { ...billed("released"), ...error(529, "overloaded_error") },
    `The provider turned the question away until its deadline (HTTP 529, overloaded_error), and nothing was billed. ${REMEDIES["timed-out"]}`,
  ],
  [
    "timed-out",
    error(null, "unreachable"),
    `The question could not be run before its deadline (unreachable), and nothing was billed. ${REMEDIES["timed-out"]}`,
  ],
  [
    "timed-out",
    { ...billed("released"), wasReleased: true },
    `No answer came before the deadline, and the call may have been billed. ${REMEDIES["timed-out"]}`,
  ],
  ["timed-out", { workflow: "job" }, `The job ran out of time. ${REMEDIES["over-cap"]}`],
  [
    "runtime-quota",
    { ...billed("released"), ...error(429, "insufficient_quota"), ...OFFERED },
    "The account with the provider is out of credit (HTTP 429, insufficient_quota), and nothing was billed. Add credit with the provider. The asker can press Retry.",
  ],
  [
    "output-limit",
    billed("metered"),
    `The model stopped before it wrote an answer, and the call was billed. ${REMEDIES["output-limit"]}`,
  ],
  // The provider's error is not the channel's, and a button that was never shown cannot be pressed.
  [
    "room-closed",
    { ...error(502, null), ...OFFERED },
    `The bot could not post in the room. ${REMEDIES["room-closed"]}`,
  ],
  [null, billed("metered"), null],
  [null, { isOnFallback: true }, "The tenant's runtime turned the question away, so its fallback answered."],
  [null, OFFERED, "The answer broke off, so the asker can press Retry."],
];

it.each(ENDINGS)("explains the ending %s with %j", (reason, facts, explanation) => {
  expect(explanationOf(ended(reason, facts), reason, NOW)).toBe(explanation);
});

it.each(["call-lost", "run-failed", null])("offers a caller of the API no button to press after %s", (reason) => {
  const entry = ended(reason, { ...OFFERED, room: "_api:completions" });
  expect(explanationOf(entry, /** @type {any} */ (reason), NOW)).toMatch(/asker can send it as a new request\.$/);
});

it("gives no advice on what has been resolved, and the alert's on what is parked", () => {
  const explain = (progress) => explanationOf(ended("call-lost", OFFERED, progress), "call-lost", NOW);
  expect(explain({ resolution: { action: "rerun", entry: 7 } })).toMatch(/repeated\. It was run again as entry 7\.$/);
  expect(explain({ resolution: { action: "abandon", entry: null } })).toMatch(
    /repeated\. An operator has closed it\.$/,
  );
  expect(explain({ ending: { outcome: "needs-operator", reason: "call-lost" } })).toContain(REMEDIES["call-lost"]);
});

/** @type {[any, object, RegExp][]} */
const WAITS = [
  [
    "retrying",
    error(429, "rate_limit_error"),
    /^The provider is turning .* \(HTTP 429, rate_limit_error\)\. It is tried again/,
  ],
  ["retrying", error(null, "unreachable"), /^The provider could not be reached\. It is tried again/],
  ["over-budget", {}, /^It waits for budget/],
  ["paused", {}, /on hold\. Resume the tenant/],
  ["paused", { workflow: "job" }, /pause window/],
  ["suspended", { workflow: "job" }, /on hold\. Resume the tenant/],
  ["busy", { workflow: "job" }, /a job ahead of it/],
  ["activating", {}, /tollgate apply/],
  ["unattested", {}, /tollgate doctor/],
];

it.each(WAITS)("explains a wait for %s with %j", (reason, facts, explanation) => {
  const open = ended(null, { ...facts, progress: { phase: "queued" } });
  expect(explanationOf(open, reason, NOW)).toMatch(explanation);
  expect(explanationOf(open, null, NOW)).toBeNull();
});

it("shows a turn's model, error and offer of Retry, and their absence in an older entry", () => {
  const retryUntilMs = Date.now() + 60_000;
  const facts = { model: "small", isOnFallback: true, ...error(502, "bad_gateway"), retryUntilMs };
  expect(entryView.parse(viewOf(ended("call-lost", facts), Date.now()))).toMatchObject({
    model: "small",
    fallback: true,
    error: { status: 502, code: "bad_gateway" },
    retry_until: new Date(retryUntilMs).toISOString(),
    explanation: expect.stringMatching(/HTTP 502, bad_gateway.*can press Retry/),
  });
  const absent = { model: null, fallback: false, error: null, retry_until: null, explanation: null };
  expect(entryView.parse(viewOf(ended(null), Date.now()))).toMatchObject(absent);
});
