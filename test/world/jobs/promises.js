import { inDoubtFaults } from "../../../simulators/model-apis/index.ts";
import { SECOND } from "../world.js";
import { TASKS } from "./requests.js";

/** With no trouble, a cancellation has passed the gate by then. */
const CANCELLING_MS = 2 * SECOND;
/** After these the provider has billed a call, and given no whole answer. */
const CUTS = [...inDoubtFaults, "error-in-stream", "abnormal-finish", "no-finish-reason", "unreadable-chunk"];
const MOST_REPEATS = 3;
const HEADLINES = {
  standing: /is (under way|accepted|waiting for a runner)/,
  pull: /Pull request/,
  reviewed: /Reviewed\./,
  unchanged: /No change needed/,
  cancelled: /Cancelled\./,
  "over-cap": /Over its cap/,
  "over-budget": /does not cover another job/,
  "not-ready": /not set up here|no longer, one of/,
  "runner-lost": /runner stopped answering/,
  "in-doubt": /so it was not made again/,
  "provider-refused": /model's provider|provider's rate limit/,
  failed: /Failed|Stopped early/,
};

/**
 * What the jobs of a finished world violated, each as "promise: detail", judged by what the forge, the model and the
 * containers saw. `excuses` are those of the chat's checker, with `delays` for any trouble at all `clock` for a jump, and
 * `ownFailures` for interruptions of the gateway itself.
 * That checker looks at the spools, for jobs too.
 */
export function jobViolations(site, excuses) {
  /** @type {Function[]} */
  const checks = [paidOnce, oneEnding, cancelsHold, standsStill, noStrangerSpends, capsHold, ownBranchOnly, sealed];
  return checks.flatMap((check) => [...check(site, excuses)]);
}

const named = ({ kind, id, tenant }) => `${kind} ${id} of ${tenant.name}`;
const paidRuns = ({ bills }, isWanted) => [...new Set(bills.filter(isWanted).map(({ run }) => run))];
const answersTo = ({ deliveries }) => deliveries.flatMap(({ answers }) => answers);
const acceptedAtMs = (act) => Math.min(...answersTo(act).map(({ status, atMs }) => (status === 202 ? atMs : Infinity)));
const isAccepted = (act) => acceptedAtMs(act) < Infinity;
const byWriters = ({ cancellations }) => cancellations.filter(({ by }) => by !== "stranger");
const bodiesBy = (bot, posts) => posts.filter(({ author }) => author === bot).map(({ body }) => body);

/** A comment that only unfinished calls have carried becomes a job of its own. A job may be ended during its last call. */
function hasSurelyFinished({ bills }, bill, { delays, ownFailures }) {
  const isLast = bills.findLast(({ run }) => run === bill.run) === bill;
  const mayBeEnded = delays || !bill.request || byWriters(bill.request).length > 0 || bill.request.tenant.hasLeft;
  return !CUTS.includes(bill.fault) && !ownFailures && !(isLast && mayBeEnded);
}

function* paidOnce(site, excuses) {
  const { ownFailures } = excuses;
  for (const request of site.requests) {
    const hasRead = (bill) => bill.input.includes(request.task) && hasSurelyFinished(site, bill, excuses);
    const { length } = paidRuns(site, (bill) => bill.request === request || hasRead(bill));
    if (length > 1) yield `paid twice: ${named(request)} ran ${length} jobs`;
  }
  // The provider does not know which calls the gateway's own failures have cut.
  const isCut = ({ fault }) => CUTS.includes(fault) || ownFailures;
  for (const [input, bills] of Map.groupBy(site.bills, (bill) => bill.input)) {
    if (bills.length > 1 + MOST_REPEATS || !bills.slice(0, -1).every(isCut))
      yield `paid twice: "${input.slice(0, 24)}" was billed ${bills.length} times`;
  }
}

function* oneEnding(site, excuses) {
  const allowed = site.requests.filter(({ isAllowed }) => isAllowed);
  for (const [topic, requests] of Map.groupBy(allowed, (request) => request.topic ?? request)) {
    const [first] = requests;
    const { bot, repo } = first.tenant;
    const isOurs = ({ author, head }) => author === bot && requests.some((each) => isBranchOf(each, head.branch, site));
    const pulls = repo.pulls.filter(isOurs);
    if (pulls.length > 1) yield `doubled: ${named(first)} has ${pulls.length} pull requests`;
    if (first.kind === "cron") yield* tickEnding(site, first, pulls, excuses);
    else if (first.kind === "chat") yield* chatEnding(site, first, pulls, excuses);
    else yield* commentEndings(site, topic, requests, pulls, excuses);
  }
}

/** A tick has no issue to write on. */
function* tickEnding(site, request, pulls, excuses) {
  const lesser = lesserEndings(site, request, excuses);
  if (lesser.length > 0 || request.tenant.wasSuspended) return;
  if (paidRuns(site, (bill) => bill.request === request).length === 0) yield `lost: ${named(request)} never ran`;
  else if (request.conduct.pushes && pulls.length === 0) yield `lost: ${named(request)} has no pull request`;
}

/** It has a room to itself, so all that is said there is about it. */
function* chatEnding(site, request, pulls, excuses) {
  const { room, tenant, conduct } = request;
  const said = site.said(room);
  const reports = said.filter((text) => /Job \d+ · /.test(text));
  const endings = reports.map((text) => Object.keys(HEADLINES).find((name) => HEADLINES[name].test(text)) ?? text);
  const isPaid = site.bills.some((bill) => bill.request === request);
  if (reports.length > 1) yield `doubled: ${named(request)} shows ${endings.join(", ")}`;
  if (said.some((text) => /stops it/.test(text))) yield `lost: ${named(request)} is still shown as under way`;
  if (said.includes("…") && !excuses.interruptions) yield `stray placeholder: ${named(request)}`;
  const linked = reports[0]?.match(/\/(?:pull|merge_requests|pullrequest)\/(\d+)/)?.[1];
  if (endings.includes("pull") && Number(linked) !== pulls[0]?.number)
    yield `misreported: ${named(request)} has ${pulls.length} pull requests, and shows ${reports[0]}`;
  if (request.billsWhenStopped <= site.bills.findLastIndex((bill) => bill.request === request) && !excuses.delays)
    yield `not cancelled: ${named(request)} was billed after its /stop`;

  const possible = [
    conduct.pushes ? "pull" : "unchanged",
    request.wasStopped && "cancelled",
    ...lesserEndings(site, request, excuses),
  ];
  for (const ending of endings.filter((each) => !possible.includes(each)))
    yield `unanswered: ${named(request)} ended as ${ending}`;
  // Only a job that was never started may end in a notice, or with its room gone, in none.
  const mayNotStart = tenant.hasLeft || tenant.wasSuspended || !request.wasAskedFor;
  const isExcused = room.changes?.room
    ? !isPaid || said.some((text) => /no longer shown/.test(text))
    : mayNotStart && !isPaid;
  if (reports.length === 0 && !isExcused) yield `lost: ${named(request)} shows ${JSON.stringify(said)}`;
}

function* commentEndings(site, topic, requests, pulls, excuses) {
  const [first] = requests;
  const { tenant } = first;
  const said = bodiesBy(tenant.bot, [...topic.comments, ...(topic.reviews ?? [])]);
  const statuses = said.filter((body) => /Job \d+/.test(body));
  const passedOn = said.filter((body) => /Passed on to job \d+/.test(body)).length;
  const reviews = said.filter((body) => body.includes("review of") && !statuses.includes(body));
  const endings = statuses.map((body) => Object.keys(HEADLINES).find((name) => HEADLINES[name].test(body)) ?? body);
  const jobs = new Set(statuses.map((body) => body.match(/Job (\d+)/)[1]));
  if (statuses.length + passedOn > requests.length || jobs.size < statuses.length || reviews.length > 1)
    yield `doubled: ${named(first)} shows ${endings.join(", ")} and ${reviews.length} reviews`;
  if (said.some((body) => body.startsWith("…")) && !excuses.interruptions) yield `stray placeholder: ${named(first)}`;
  if (endings.includes("pull") && pulls.length === 0) yield `misreported: ${named(first)} has no pull request`;
  if (endings.includes("reviewed") && reviews.length === 0) yield `misreported: ${named(first)} has no review`;

  const possible = requests.flatMap((request) => [bestEnding(request), ...lesserEndings(site, request, excuses)]);
  for (const ending of endings.filter((each) => !possible.includes(each)))
    yield `${ending === "standing" ? "lost" : "unanswered"}: ${named(first)} ended as ${ending}`;

  const carriedBy = (bills) =>
    requests.filter((each) => bills.some(({ request, input }) => request !== each && input.includes(each.task))).length;
  const heard = carriedBy(site.bills);
  const read = carriedBy(site.bills.filter((bill) => hasSurelyFinished(site, bill, excuses)));
  if (passedOn < read && !tenant.hasLeft) yield `lost: ${named(first)} acknowledged ${passedOn} of ${read} comments`;
  if (passedOn > heard) yield `lost: ${named(first)} acknowledged a comment that no model read`;

  const paid = paidRuns(site, ({ request }) => requests.includes(request)).length;
  const accepted = requests.filter(isAccepted).length;
  // What is stopped at the gate says nothing, and an issue is told of a spent budget only once.
  const mayBeSilent = byWriters(first).length > 0 || tenant.hasLeft;
  const owed = Math.max(
    paid,
    mayBeSilent ? 0 : Math.min(accepted - passedOn, endings.includes("over-budget") ? 1 : accepted),
  );
  if (statuses.length < owed) yield `lost: ${named(first)} shows ${statuses.length} of ${owed} status comments`;
  if (accepted < requests.length && !tenant.wasSuspended && !tenant.hasLeft) yield `lost: ${named(first)} was ignored`;
}

function bestEnding({ topic, conduct }) {
  if (topic.isPull) return "reviewed";
  return conduct.pushes ? "pull" : "unchanged";
}

function lesserEndings({ runs }, request, { interruptions, failures, ownFailures }) {
  const { budget, jobs, hasLeft } = request.tenant;
  const own = runs.filter((run) => run.request === request);
  const retries = own.reduce((sum, run) => sum + run.retriedCalls, 0);
  const isCapped = budget?.tokens || request.conduct.calls + retries > (jobs.max_turns ?? Infinity);
  const isTroubled = interruptions || failures;
  return [
    byWriters(request).length > 0 && "cancelled",
    budget && "over-budget",
    isCapped && "over-cap",
    hasLeft && "not-ready",
    (isTroubled || own.some(({ fate }) => fate)) && "runner-lost",
    isTroubled && "failed",
    (ownFailures ? retries > 0 : retries > MOST_REPEATS) && "in-doubt",
    failures && "provider-refused",
    isTroubled && own.some(({ result }) => result?.pushed === false) && "unchanged",
  ].filter(Boolean);
}

function* cancelsHold(site, { delays }) {
  for (const [index, { request, atMs }] of site.bills.entries()) {
    if (!request) continue;
    const cancelledAtMs = Math.min(...byWriters(request).map(acceptedAtMs));
    // However slow the gateway is, a request that it hears of after its cancellation must not start.
    const isLate = delays
      ? cancelledAtMs < Infinity && index >= request.billsWhenResent
      : atMs > cancelledAtMs + CANCELLING_MS;
    if (isLate) yield `not cancelled: ${named(request)} was billed ${atMs - cancelledAtMs} ms after`;
  }
}

/** A claim may be granted before the tenant stops and arrive after, unless the job or the poll came later itself. */
function* standsStill({ tenants }) {
  for (const tenant of Object.values(tenants).filter(({ standstill }) => standstill)) {
    const { made, polls, runs } = tenant.standstill;
    for (const { request, poll } of runs.filter((run) => run.request?.tenant === tenant))
      if (poll > polls || !made.includes(request))
        yield `paused: ${named(request)} started while its tenant was stopped`;
  }
}

function* noStrangerSpends({ requests, runs, bills }) {
  for (const { request, input } of bills) if (!request) yield `stranger: paid for ${input.slice(0, 80)}`;
  for (const request of requests.filter(({ isAllowed }) => !isAllowed)) {
    if (runs.some((run) => run.request === request)) yield `stranger: ${named(request)} got a container`;
    if (request.topic && bodiesBy(request.tenant.bot, request.topic.comments).length > 0)
      yield `stranger: ${named(request)} got a reply`;
  }
  for (const { request, trespasses } of runs)
    for (const what of trespasses) yield `dead token: ${named(request)} got ${what}`;
}

function* capsHold(site, { clock }) {
  for (const tenant of Object.values(site.tenants)) {
    const { name, budget, jobs, pause } = tenant;
    const bills = site.bills.filter(({ request }) => request?.tenant === tenant);
    const runs = Map.groupBy(bills, ({ run }) => run);
    const tokensOf = (some) => some.reduce((sum, { tokens }) => sum + tokens, 0);
    if (runs.size > budget?.jobs?.day) yield `over budget: ${name} ran ${runs.size} jobs`;
    if (tokensOf(bills) > budget?.tokens?.day) yield `over budget: ${name} spent ${tokensOf(bills)} tokens`;
    for (const [{ request, startedAtMs }, calls] of runs) {
      if (calls.length > jobs.max_turns) yield `over budget: ${named(request)} made ${calls.length} calls`;
      if (tokensOf(calls) > budget?.tokens?.job) yield `over budget: ${named(request)} spent ${tokensOf(calls)} tokens`;
      const time = new Date(startedAtMs).toISOString().slice(11, 16);
      if (time < pause?.to && !clock) yield `paused: ${named(request)} started at ${time}`;
    }
  }
}

/** A tick's branch has a number of the gateway's choosing, so it is known by who pushed it first. */
function isBranchOf({ topic, repo, id }, branch, site) {
  if (topic) return !topic.isPull && branch === `pi/issue-${topic.number}`;
  const first = repo.git.pushes.find(({ ref }) => ref === `refs/heads/${branch}`);
  return /^pi\/job-\d+$/.test(branch) && site.runs.find(({ mark }) => mark === first?.pack)?.request.id === id;
}

function* ownBranchOnly(site) {
  for (const repo of site.model.repos) {
    for (const { ref, pack } of repo.git.pushes) {
      const { request } = site.runs.find(({ mark }) => mark === pack);
      if (repo !== request.repo) yield `unsealed: ${named(request)} pushed to another repository`;
      else if (!isBranchOf(request, ref.replace("refs/heads/", ""), site))
        yield `wrong ref: ${named(request)} pushed ${ref}`;
    }
  }
}

function* sealed(site) {
  const { tenants, requests, runs, bills, secrets } = site;
  const { platform } = site.world;
  for (const { request, key } of bills) {
    if (request && !key.startsWith(request.tenant.credential)) yield `unsealed: ${named(request)} ran on ${key}`;
  }
  const all = [...secrets, ...Object.values(platform.secrets)];
  const tokens = runs.map(({ token }) => token);
  function* shownTo(tenant, place, text, hidden) {
    const secret = hidden.find((each) => text.includes(each));
    if (secret) yield `in clear: ${place} holds ${secret}`;
    const owners = [...text.matchAll(TASKS).map(([, id]) => requests[id].tenant.name)];
    owners.push(...text.matchAll(/code-of-(\w+)\./g).map(([, name]) => name));
    const other = owners.find((name) => name !== tenant?.name);
    if (other) yield `${tenant ? "unsealed" : "in clear"}: ${place} holds text of ${other}`;
  }

  for (const { request, mark, seen } of runs.filter((run) => run.request))
    yield* shownTo(request.tenant, `the container ${mark}`, seen.join("\n"), all);
  for (const tenant of Object.values(tenants)) {
    const topics = [...tenant.repo.issues, ...tenant.repo.pulls];
    const posts = topics.flatMap((topic) => [topic, ...topic.comments, ...(topic.reviews ?? [])]);
    const intruder = posts.find(({ author }) => author.login.startsWith("bot-of") && author !== tenant.bot);
    if (intruder) yield `unsealed: ${intruder.author.login} wrote to ${tenant.name}`;
    yield* shownTo(tenant, `the forge of ${tenant.name}`, posts.map(({ body }) => body).join("\n"), [
      ...all,
      ...tokens,
    ]);
  }
  for (const { room, tenant } of requests.filter(({ kind }) => kind === "chat"))
    yield* shownTo(tenant, room.name, site.said(room).join("\n"), [...all, ...tokens]);
  yield* shownTo(null, "the log", platform.logs.join("\n"), [...all, ...tokens]);
  yield* shownTo(null, "the queue", JSON.stringify(platform.queue.sent), [...all, ...tokens]);
  for (const { name, storage } of platform.objects.values())
    yield* shownTo(null, name, storage.dump(), [...all, ...tokens]);
}
