import { afterEach, expect, it, vi } from "vitest";
import { Book } from "../../durable-objects/book/index.ts";
import { Call } from "../../durable-objects/call.ts";
import * as apiRequests from "../../durable-objects/tenant/chat/api-requests.ts";
import * as approvals from "../../durable-objects/tenant/chat/approvals.ts";
import { threadOf } from "../../durable-objects/tenant/chat/prepare.ts";
import * as turnRun from "../../durable-objects/tenant/chat/run.ts";
import * as tokenBudget from "../../durable-objects/tenant/chat/token-budget.ts";
import { placeOf } from "../../durable-objects/tenant/engine/delivery.ts";
import { Tenant } from "../../durable-objects/tenant/index.ts";
import * as cancelling from "../../durable-objects/tenant/jobs/cancel.ts";
import { Credits } from "../../durable-objects/tenant/store/credits.ts";
import { ExchangeStore } from "../../durable-objects/tenant/store/exchanges.ts";
import { ExpiringStore } from "../../durable-objects/tenant/store/expiring.ts";
import { Ledger } from "../../durable-objects/tenant/store/ledger.ts";
import { PayloadStore } from "../../durable-objects/tenant/store/payloads.ts";
import { callTelegram, classifyFailure } from "../../shared/channels/telegram/api.ts";
import { telegram } from "../../shared/channels/telegram/index.ts";
import * as bills from "../../shared/domain/billing/bill.ts";
import * as budget from "../../shared/domain/billing/budget.ts";
import * as charge from "../../shared/domain/billing/charge.ts";
import * as push from "../../shared/domain/broker/git-push.ts";
import * as approval from "../../shared/domain/chat/approval.ts";
import * as conversation from "../../shared/domain/chat/conversation.ts";
import * as forgetting from "../../shared/domain/chat/forgetting.ts";
import * as outage from "../../shared/domain/chat/outage.ts";
import * as admission from "../../shared/domain/entry/admission.ts";
import * as delivery from "../../shared/domain/entry/delivery.ts";
import * as entry from "../../shared/domain/entry/entry.ts";
import * as calls from "../../shared/domain/jobs/calls.ts";
import * as job from "../../shared/domain/jobs/job.ts";
import * as steering from "../../shared/domain/jobs/steering.ts";
import * as askTokens from "../../shared/domain/tenancy/ask-tokens.ts";
import * as limits from "../../shared/domain/util/limits.ts";
import * as marks from "../../shared/forges/marks.ts";
import * as questions from "../../shared/forges/requests.ts";
import * as sealing from "../../shared/platform/crypto.ts";
import { runtimeKind } from "../../shared/runtimes/index.ts";
import * as ironclaw from "../../shared/runtimes/ironclaw/client.ts";
import * as refusals from "../../shared/runtimes/model-api/refusals.ts";
import { serverTool } from "../../shared/tools/settings.ts";
import * as cron from "../../workers/cron/index.ts";
import { RouteCache } from "../../workers/ingress/route-cache.ts";
import * as objects from "../../workers/objects.ts";
import { accountViolations, PRICES, prepay, TARIFFS } from "./accounts.js";
import { callerOf } from "./api-caller.js";
import { carryOut } from "./changes.js";
import { runChatJobSchedule } from "./jobs/chat-schedules.js";
import { runJobSchedule } from "./jobs/schedules.js";
import { randomFrom, runSchedule } from "./schedules.js";
import { runToolSchedule } from "./tools/schedules.js";
import { simulate } from "./world.js";

/** A guard's `firstSeed` found its violation once. A change to the product can move that, so the search goes on from there. */
const MOST_SEEDS = 400;

/**
 * `change` is given the real function first.
 * @template Holder
 * @param {Holder} holder
 * @param {keyof Holder} name
 */
function wrap(holder, name, change) {
  const real = /** @type {any} */ (holder[name]);
  vi.spyOn(/** @type {any} */ (holder), String(name)).mockImplementation(function (...args) {
    return change.call(this, real.bind(this), ...args);
  });
}

/** @type {<Holder>(holder: Holder, name: keyof Holder, result: unknown) => void} */
const always = (holder, name, result) => wrap(holder, name, () => result);

/** A Telegram channel that posts the text itself, with no placeholder before it. */
function postingAtOnce(connect, name, settings, identity) {
  /** @type {any} */
  const anything = { safeParse: (data) => ({ success: true, data }) };
  async function fill({ room, replyTo }, { content }, signal) {
    const args = { ...content, chat_id: room, reply_parameters: { message_id: replyTo } };
    const verdict = await callTelegram(settings, "sendMessage", args, anything, signal);
    return verdict?.ok ? { kind: "done" } : classifyFailure(verdict);
  }
  return { ...connect(name, settings, identity), delivery: "idempotent", fill };
}

/** A replay that builds its request again, from the configuration as it is by then. */
function rebuilding(runTask, tx, turn) {
  const task = runTask(tx, turn);
  if (task.kind !== "submit") return task;
  const payload = tx.payloads.get(turn, "ask");
  const kind = runtimeKind(task.runtime);
  const input = {
    ...payload,
    nowMs: turn.admittedAtMs,
    question: payload.ask,
    thread: threadOf(tx, turn),
    selection: null,
  };
  const body = kind.encode(task.runtime, tx.tenant.verified.buildRequest(input, kind.spareBytes));
  return { ...task, turn: { ...task.turn, body } };
}

/** Each attempt's evidence replaces what was known, where it should be joined to it. */
function forgettingEvidence(recordSend, { messages, ...before }, ...attempt) {
  const forgotten = messages.map((each) => (each.shown < each.wanted ? { ...each, evidence: "pending" } : each));
  return recordSend({ ...before, messages: forgotten }, ...attempt);
}

/** An answer is shown, word of that is lost, and somebody deletes it before the edit is repeated. */
const deletedInDoubt = () =>
  simulate({ reuseStorage: true }, async (world) => {
    const { faults, telegram } = world;
    const answers = () => telegram.posted.filter(({ text }) => text.includes("answer-"));
    faults.losesReply = (label) => label.endsWith("editMessageText");
    const { room } = world.ask();
    await world.until(() => answers().length > 0);
    await world.run(10);
    world.stopFaults();
    telegram.deleteBotMessage(room.id, answers()[0]);
    await world.settle();
    return { violations: answers().length > 1 ? ["doubled: the answer was shown again"] : [] };
  });

/** The provider bills far more than was reserved, and more than the balance holds. */
function overbilled() {
  const tariff = { billing: { prepaid: true, markup_percent: 30 }, usd: 1 };
  const tenants = { acme: { runtime: "anthropic", billing: tariff.billing } };
  const prepare = ({ deployment }) => Object.assign(deployment, { prices: PRICES });
  return simulate({ tenants, prepare, reuseStorage: true }, async (world) => {
    await prepay(world, "acme", tariff);
    world.runtimes.anthropic.simulator.onRun = ({ usage }) => Object.assign(usage, { outputTokens: 1e8 });
    await world.converse();
    return { violations: await accountViolations(world) };
  });
}

/** A key that may ask once asks twice. */
const askedPastItsBudget = () =>
  simulate({ tenants: { acme: { channels: [] } }, reuseStorage: true }, async (world) => {
    const { ask } = await callerOf(world);
    const body = { name: "app", scope: "ask", tenant: "acme", budget: { turns: 1 } };
    const authorization = `Bearer ${(await world.call("createToken", { body })).token}`;
    for (const content of ["One?", "Two?"])
      await ask({ model: "acme", messages: [{ role: "user", content }] }, { authorization });
    return { violations: world.bills().length === 1 ? [] : [`over budget: ${world.bills().length} were paid for`] };
  });

/** A Slack thread goes on after its room has passed to another tenant. */
const movedInMidThread = () =>
  simulate({ tenants: { acme: { channels: ["slack"] }, globex: {} }, reuseStorage: true }, async (world) => {
    await world.converse();
    await world.finish(carryOut(world, "room moved", world.rooms[0], randomFrom(1)));
    await world.converse();
    return { violations: await world.verdict() };
  });

/** Somebody else asks in a thread, after its first speaker has been forgotten. */
const forgottenInMidThread = () =>
  simulate({ tenants: { acme: { runtime: "anthropic" } }, reuseStorage: true }, async (world) => {
    await world.converse("question", { speaker: 1 });
    await world.finish(carryOut(world, "forgetting", world.rooms[0], { below: () => 0 }));
    await world.converse("question", { speaker: 2 });
    return { violations: await world.verdict() };
  });

/** Caps are still checked, but against a ledger that learns of work only when it is over. */
function countingOnlyWhatHasEnded() {
  const unlessReserved = (bill) => (bill?.state === "reserved" ? bills.releaseBill(bill) : bill);
  wrap(Ledger.prototype, "replace", (replace, billed, bill) =>
    replace({ ...billed, bill: unlessReserved(billed.bill) }, unlessReserved(bill)),
  );
}

const ignoringSuspensions = () =>
  wrap(Tenant.prototype, "configure", (configure, config) => configure({ ...config, suspension: null }));

const chat = (fixed) => (seed) => runSchedule(seed, { size: "small", ...fixed });
const api = (fixed) => chat({ troubles: [], channels: ["api"], kinds: ["question"], ...fixed });
const leaving = (knownBy) => api({ kinds: ["streamed"], habits: { knownBy, leavesAfterMs: 1000 } });
const forgotten = chat({
  troubles: [],
  changes: ["forgetting"],
  history: true,
  kinds: ["question"],
  runtime: "openai",
});
const jobs = (fixed) => (seed) => runJobSchedule(seed, { troubles: [], limits: {}, conducts: ["works"], ...fixed });
const fromChat = (fixed) => (seed) => runChatJobSchedule(seed, { troubles: [], limits: {}, ...fixed });

const GUARDS = {
  "the lease fence": {
    firstSeed: 87,
    run: chat({ troubles: ["stalls"], kinds: ["long"] }),
    violation: "lost",
    remove: () => always(entry, "holdsLease", true),
  },
  "the idempotency key": {
    run: chat({ troubles: ["crashes"], runtime: "ironclaw" }),
    violation: "paid twice",
    remove: () =>
      wrap(ironclaw, "asMember", (send, member, path, call) => send(member, path, { ...call, headers: {} })),
  },
  "the stored bytes": {
    run: chat({ troubles: ["crashes"], changes: ["persona"], runtime: "ironclaw", kinds: ["slow"] }),
    violation: "unanswered",
    remove: () => wrap(turnRun, "runTask", rebuilding),
  },
  "the lattice join": {
    run: deletedInDoubt,
    violation: "doubled",
    remove: () => wrap(delivery, "recordSend", forgettingEvidence),
  },
  "the budget reservation of a turn": {
    firstSeed: 266,
    run: chat({ troubles: [], kinds: ["question"] }),
    violation: "over budget",
    remove: countingOnlyWhatHasEnded,
  },
  "the budget reservation of a job": {
    firstSeed: 10,
    run: jobs({ kinds: ["comment"], limits: { budget: { jobs: { day: 1 } } } }),
    violation: "over budget",
    remove: countingOnlyWhatHasEnded,
  },
  "the budget reservation of a job's model call": {
    run: jobs({ kinds: ["comment"], conducts: ["squanders"], limits: { budget: { tokens: { job: 11_000 } } } }),
    violation: "over budget",
    remove: () => wrap(bills, "addCall", (_add, bill) => ({ ...bill, nextCall: bill.nextCall + 1 })),
  },
  "the permission gate": {
    run: jobs({ kinds: ["stranger", "reader"] }),
    violation: "stranger",
    remove: () =>
      wrap(questions, "askForge", (ask, forge, ...rest) =>
        ask({ ...forge, mayWrite: async () => ({ kind: "ok", value: true }) }, ...rest),
      ),
  },
  "the ref rule": {
    run: jobs({ kinds: ["comment"], conducts: ["pries"] }),
    violation: "wrong ref",
    remove: () => always(push, "objectionToPush", null),
  },
  "the Call object's record": {
    firstSeed: 14,
    run: chat({ troubles: ["crashes"], runtime: "openai" }),
    violation: "paid twice",
    remove: () =>
      wrap(Call.prototype, "submit", function (submit, ...args) {
        // The object reads its record as it starts, so deleting it before the call would come too late.
        const result = submit(...args);
        this.ctx.storage.kv.delete("call");
        return result;
      }),
  },
  "the rule that a call in doubt is not tried again": {
    firstSeed: 27,
    run: chat({ troubles: ["services"], runtime: "anthropic", kinds: ["question"] }),
    violation: "paid twice",
    remove: () => always(refusals, "judgeFailure", { kind: "deferred" }),
  },
  "waiting for a provider that turns a question away": {
    run: chat({ troubles: ["overload"], runtime: "anthropic", kinds: ["question"] }),
    violation: "unanswered",
    remove: () => always(outage, "afterNotRun", { next: "give-up", fault: "run-failed" }),
  },
  "the one claim on a failed question": {
    run: chat({ size: "large", troubles: ["services"], runtime: "anthropic", kinds: ["question"] }),
    violation: "paid twice",
    remove() {
      let claims = 0;
      wrap(admission, "actKey", (key, act) => key(act.startsWith("rerun of") ? act + claims++ : act));
      wrap(ExpiringStore.prototype, "put", (put, name, value, ...rest) => value && put(name, value, ...rest));
    },
  },
  "the approval of a write": {
    run: (seed) => runToolSchedule(seed, { troubles: [], conduct: "ignores" }),
    violation: "unapproved",
    remove: () =>
      wrap(approvals, "askApproval", (_ask, tx, turn, call, { tool: name, ...write }) => {
        const server = tx.tenant.config.tools.find((each) => each.name === write.server);
        const target = { kind: "server", tool: serverTool(server, name) };
        return { kind: "tool", ...placeOf(tx, turn), name, target, arguments: call.arguments };
      }),
  },
  "the list of approvers": {
    run: (seed) => runToolSchedule(seed, { troubles: [], conduct: "ignores" }),
    violation: "unapproved",
    remove: () => always(approval, "mayApprove", true),
  },
  "closing a request when it is decided": {
    run: (seed) => runToolSchedule(seed, { troubles: [], conduct: "insists" }),
    violation: "acted twice",
    remove() {
      let claims = 0;
      wrap(admission, "actKey", (key, act) => key(act.startsWith("decision on") ? act + claims++ : act));
      wrap(ExpiringStore.prototype, "put", (put, name, value, ...rest) => value && put(name, value, ...rest));
    },
  },
  "the commit before a write is sent": {
    firstSeed: 8,
    run: (seed) => runToolSchedule(seed, { troubles: ["crashes"], conduct: "approves" }),
    violation: "acted twice",
    remove: () => always(Tenant.prototype, "commitToSend", true),
  },
  "the slot before the text": {
    firstSeed: 33,
    run: chat({ troubles: ["crashes"] }),
    violation: "doubled",
    remove: () => wrap(telegram, "connect", postingAtOnce),
  },
  "the repeat of an ending that a draft may have landed on": {
    firstSeed: 10,
    run: chat({ troubles: ["late drafts"], runtime: "openai", kinds: ["streamed"] }),
    violation: "draft",
    remove: () => wrap(delivery, "endDrafts", (end, before) => end(before, true)),
  },
  "the rule that only a woken entry is claimed": {
    firstSeed: 47,
    run: chat({ troubles: ["queue"] }),
    violation: "stray placeholder",
    remove: () => always(entry, "mayClaim", true),
  },
  "the budget check": {
    firstSeed: 29,
    run: chat({ troubles: [] }),
    violation: "over budget",
    remove: () => always(budget, "findShortfall", null),
  },
  "a chat webhook's secret": {
    firstSeed: 6,
    run: chat({ troubles: [], kinds: ["forged"] }),
    violation: "stranger",
    remove: () => always(sealing, "isSameSecret", true),
  },
  "a forge webhook's secret": {
    run: jobs({ kinds: ["forged"] }),
    violation: "stranger",
    remove: () => always(sealing, "isSameSecret", true),
  },
  "the room in a thread's name": {
    run: chat({ size: "large", troubles: [], runtime: "openai" }),
    violation: "unsealed",
    remove: () => always(admission, "laneOf", "one-lane"),
  },
  "looking a speaker up": {
    run: chat({ size: "large", troubles: [], kinds: ["guest"] }),
    violation: "stranger",
    remove: () => always(admission, "audienceRefusal", null),
  },
  "a note's fixed id": {
    run: chat({ troubles: ["crashes"], store: "builtin", kinds: ["new"], notes: 8 }),
    violation: "noted twice",
    remove() {
      let attempts = 0;
      wrap(Book.prototype, "append", (append, note) => append({ ...note, activity_id: `share-${attempts++}` }));
    },
  },
  "a Book for each tenant": {
    firstSeed: 8,
    run: chat({ troubles: [], store: "builtin" }),
    violation: "unsealed",
    remove: () => wrap(objects, "bookObject", (book, env) => book(env, "acme")),
  },
  "erasing the payload": {
    run: chat({ troubles: [] }),
    violation: "spool",
    remove: () => always(PayloadStore.prototype, "erase", undefined),
  },
  "the watchdog": {
    run: chat({ troubles: ["alarms", "queue"], kinds: ["slow"], runtime: "ironclaw" }),
    violation: "unsettled",
    remove: () => always(cron, "everyMinute", undefined),
  },
  "the time that a send needs": {
    run: chat({ troubles: [], kinds: ["middling"] }),
    violation: "late send",
    remove: () => vi.spyOn(limits, "SEND_NEEDS_MS", "get").mockReturnValue(0),
  },
  "the record of a job's calls": {
    run: jobs({ troubles: [], kinds: ["comment"], conducts: ["pries"] }),
    violation: "paid twice",
    remove: () => always(calls, "judgeRepeat", "new"),
  },
  "the rule that a job which has paid is not offered again": {
    run: jobs({ kinds: ["comment"], conducts: ["dies"] }),
    violation: "paid twice",
    remove: () => always(job, "mayOfferAgain", true),
  },
  "the mark in a status comment": {
    firstSeed: 31,
    run: jobs({ troubles: ["services"], kinds: ["comment"], conducts: ["idles"] }),
    violation: "doubled",
    remove: () => always(marks, "isOurs", false),
  },
  "holding turns in a pause": {
    firstSeed: 7,
    run: chat({ troubles: [], changes: ["pause"], kinds: ["question"] }),
    violation: "paused",
    remove: ignoringSuspensions,
  },
  "holding jobs in a pause": {
    firstSeed: 18,
    run: jobs({ troubles: ["suspension"], kinds: ["comment"] }),
    violation: "paused",
    remove: ignoringSuspensions,
  },
  "the mark by which a model call shows that it carries a comment": {
    run: jobs({ troubles: [], kinds: ["steered"], conducts: ["works"] }),
    violation: "paid twice",
    remove: () => always(steering, "marksIn", []),
  },
  "the list of those who may start a job from a chat": {
    run: fromChat({ kinds: ["unlisted", "denied"] }),
    violation: "stranger",
    remove: () => always(approval, "isListed", true),
  },
  "the key of a `/job`": {
    run: fromChat({ kinds: ["redelivered"] }),
    violation: "paid twice",
    remove: () => wrap(admission, "actKey", (actKey, act) => actKey(`${act} ${Date.now()} ${performance.now()}`)),
  },
  "a caller's idempotency key": {
    run: leaving("key"),
    violation: "paid twice",
    remove: () => wrap(conversation, "apiAct", (act, owner) => act(owner, crypto.randomUUID())),
  },
  "an idempotency key's belonging to its token": {
    run: api({ habits: { knownBy: "key" } }),
    violation: "unanswered",
    remove: () => wrap(conversation, "apiAct", (act, _owner, key) => act("anybody", key)),
  },
  "joining an SDK's retry to its turn": {
    run: leaving("count"),
    violation: "paid twice",
    remove: () =>
      wrap(apiRequests, "askOverApi", (ask, tx, message, _, ...rest) => ask(tx, message, { by: "key" }, ...rest)),
  },
  "a browser token's origin": {
    run: api({ kinds: ["other site"] }),
    violation: "stranger",
    remove: () =>
      wrap(askTokens, "admitToken", (admit, key, browser, origin, nowMs) =>
        admit(key, browser, browser?.origin ?? origin, nowMs),
      ),
  },
  "refusing a key that a page sends": {
    run: api({ kinds: ["key in a page"] }),
    violation: "stranger",
    remove: () =>
      wrap(askTokens, "admitToken", (admit, key, browser, _origin, nowMs) => admit(key, browser, null, nowMs)),
  },
  "a browser token's expiry": {
    run: api({ kinds: ["expired"] }),
    violation: "stranger",
    remove: () => wrap(askTokens, "admitToken", (admit, key, browser, origin) => admit(key, browser, origin, 0)),
  },
  "a browser token's grants": {
    run: api({ store: "builtin", runtime: "ironclaw", habits: { grants: [] } }),
    violation: "ungranted",
    remove: () => always(askTokens, "mayReach", true),
  },
  "looking a key up again": {
    run: api({ kinds: ["revoked"] }),
    violation: "stranger",
    remove() {
      const known = new Map();
      wrap(RouteCache.prototype, "serverToken", async (find, hash) => {
        if (!known.has(hash)) known.set(hash, await find(hash));
        return known.get(hash);
      });
    },
  },
  "a key's own budget": {
    run: askedPastItsBudget,
    violation: "over budget",
    remove: () => always(tokenBudget, "tokenAllowances", []),
  },
  "the check of a prepaid balance": {
    run: api({ tariff: TARIFFS[0] }),
    violation: "overdrawn",
    remove: () => always(charge, "creditShortfall", null),
  },
  "what a call holds of the balance": {
    run: api({ tariff: TARIFFS[0] }),
    violation: "overdrawn",
    remove: () =>
      wrap(charge, "creditShortfall", (check, balance, wanted) => check({ ...balance, heldMicroUsd: 0 }, wanted)),
  },
  "the balance's floor": {
    run: overbilled,
    violation: "overdrawn",
    remove: () => wrap(charge, "recharge", (recharge, before, bill) => recharge(before, bill, () => Infinity)),
  },
  "a credit's reference": {
    run: api({ tariff: TARIFFS[1], changes: ["credit"] }),
    violation: "mischarged",
    remove() {
      let credits = 0;
      wrap(Credits.prototype, "add", (add, credit) => add({ ...credit, reference: `credit-${credits++}` }));
    },
  },
  "erasing a forgotten speaker from the history": {
    run: forgotten,
    violation: "remembered",
    remove: () => always(ExchangeStore.prototype, "eraseOf", { erased: 0, next: null }),
  },
  "erasing a forgotten speaker from a thread": {
    run: forgottenInMidThread,
    violation: "remembered",
    remove: () => wrap(forgetting, "withoutSpeaker", (_erase, thread) => thread),
  },
  "leaving another tenant's turns out of a moved room's quotes": {
    run: movedInMidThread,
    violation: "unsealed",
    remove: () =>
      wrap(Tenant.prototype, "report", (report, id, epoch, news, ...rest) => {
        for (const quotation of news.fetched?.context.quotations ?? []) quotation.entryKey = undefined;
        return report(id, epoch, news, ...rest);
      }),
  },
  "remembering a cancellation": {
    run: jobs({ kinds: ["overtaken"] }),
    violation: "not cancelled",
    remove: () => always(cancelling, "wasCancelled", false),
  },
};

afterEach(() => vi.restoreAllMocks());

it.each(Object.keys(GUARDS))("finds a violation without %s, and none on the same seed with it", async (name) => {
  const { run, violation, remove, firstSeed = 1 } = GUARDS[name];
  remove();
  let seed = firstSeed - 1;
  let found = [];
  while (found.length === 0 && seed < firstSeed + MOST_SEEDS) {
    found = (await run(++seed)).violations.filter((each) => each.startsWith(`${violation}:`));
  }
  expect(found).not.toEqual([]);

  vi.restoreAllMocks();
  expect((await run(seed)).violations).toEqual([]);
});
