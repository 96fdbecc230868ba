import { idIn, MARKS, NOTES, noteOf, PARAGRAPHS, speechOf } from "./requests.js";

const REFUSALS = /does not cover|full members|switched off|assistant was changed|unavailable at the moment/;

/**
 * What a finished world violated, each as "promise: detail". The promises are judged by what the simulators saw.
 * `excuses` says what went wrong on the way, and so which lesser endings will do:
 * - `interruptions`: a placeholder may be left standing, and a call that cannot be replayed may end in a notice;
 * - `lateness`: a question may run out of time, and a note may be left in doubt;
 * - `failures`: any question may end in a notice;
 * - `lostPosts`: a reply whose step dies at every post may be left to the operator, if an alarm names its room.
 * What an operator's change excuses follows from the record of it, in the `changes` of its tenant or room.
 */
export function violations(world, excuses) {
  const { greetings = [], shown = [] } = Object.groupBy(world.allShown(), (each) =>
    isGreeting(each) ? "greetings" : "shown",
  );
  const seen = { bills: world.bills(), shown, greetings, notes: world.notes() };
  const checks = [
    paidOnce,
    heardOnce,
    notedOnce,
    oneEnding,
    filesSeen,
    greetedOnce,
    noStrangerSpends,
    sealed,
    keptApart,
    nothingLeft,
  ];
  return [...checks.flatMap((check) => [...check(world, seen, excuses)]), ...new Set(world.platform.breaches)];
}

export const isDraft = (text) => /\s…$/.test(text);
export const named = ({ kind, id, room }) => `${kind} ${id} in ${room.name}`;
/** Whether a change can have met the request: it was not yet complete when the request was made. */
export const isBefore = (request, change) => change !== undefined && request.id < change.firstRequestAfter;

/** The tenants that the request's room can have had. */
export function ownersOf(request) {
  const { tenant, changes } = request.room;
  const moved = changes?.room;
  if (!moved) return [tenant];
  return [...(isBefore(request, moved) ? [tenant] : []), ...(moved.to ? [moved.to] : [])];
}

/** Whether it may have been turned away before it was recorded. */
function mayBeUnheard(request, { tenants }) {
  const { room, kind, declined, id } = request;
  const removed = room.changes?.room;
  if (removed && !removed.to && id >= removed.firstRequestUnheard) return true;
  const { suspended } = tenants[room.tenant].changes;
  return suspended !== undefined && (kind === "tick" || (declined === "suspended" && isBefore(request, suspended)));
}

/** Whether its speaker was forgotten while it may have been held. */
export function mayBeForgotten(request, { tenants }) {
  return ownersOf(request).some((name) => {
    const { forgetting } = tenants[name].changes;
    const { speaker, room } = request;
    return isBefore(request, forgetting) && forgetting.speaker === speaker && forgetting.channel === room.channel;
  });
}

/** An ending that waits for its caller is erased with its speaker, and so is a message whose parts are still coming. */
function mayBeErased(request, world) {
  return mayBeForgotten(request, world) && (request.collects || request.kind === "paste");
}

/** An answer is collected through the channel's rooms. */
function isOutOfReach({ collects, room }, { deployment }) {
  const { rooms, records } = deployment.tenants[room.tenant];
  const left = [...rooms, ...(records?.contributors.map((each) => each.room) ?? [])];
  return collects && !left.some((name) => name.startsWith(`${room.channel}:`));
}

function* paidOnce({ requests }, { bills }) {
  for (const request of requests) {
    const own = bills.filter((bill) => bill.request === request);
    for (const [round, { length: times }] of Map.groupBy(own, ({ round = 0 }) => round))
      if (times > 1)
        yield `paid twice: ${named(request)} ran ${times} times${round > 0 ? ` in round ${round + 1}` : ""}`;
  }
}

function* heardOnce({ requests, speech }) {
  for (const [id, bills] of Map.groupBy(speech.bills(), ({ text }) => idIn(text))) {
    const request = requests[id];
    if (request?.owed !== "answer") yield `stranger: paid to hear "${bills[0].text}"`;
    else if (bills.length > 1) yield `paid twice: ${named(request)} was transcribed ${bills.length} times`;
    else if (!ownersOf(request).includes(bills[0].tenant))
      yield `unsealed: ${named(request)} was heard as another tenant`;
  }
}

function* notedOnce(world, { notes }) {
  const shares = world.requests.filter(({ kind }) => kind === "share");
  for (const { tenant, body } of notes) {
    const share = shares.find(({ id }) => noteOf(id) === body);
    if (share?.room.tenant !== tenant) yield `unsealed: the records of ${tenant} hold "${body}"`;
  }
  for (const share of shares) {
    const times = notes.filter(({ body }) => body === noteOf(share.id)).length;
    const confirmations = world.requests.filter(({ note }) => note === share);
    const told = confirmations.flatMap((each) => world.shown(each)).at(-1) ?? "";
    if (times > 1) yield `noted twice: ${named(share)} is there ${times} times`;
    if (times > 0 && confirmations.length === 0) yield `unconfirmed: ${named(share)} was added`;
    if ((times > 0 ? /nothing was added/ : /^Added/).test(told)) yield `misreported: ${named(share)} got "${told}"`;
  }
}

function* oneEnding(world, { shown, bills }, excuses) {
  const excused = {};
  for (const request of world.requests.filter(({ owed }) => owed !== "nothing")) {
    const { name: room } = request.room;
    const all = shown.filter((each) => each.request === request).map(({ text }) => text);
    const bill = bills.find((each) => each.request === request);
    if (all.length === 0 && ((!bill && mayBeUnheard(request, world)) || isOutOfReach(request, world))) continue;
    if (all.length === 0 && (mayBeErased(request, world) || (request.gaveUp && excuses.lateness))) continue;
    const texts = all.filter((text) => text !== null);
    if (all.length === 0 && isToldWithOthers(request, bill, world, shown, excuses)) continue;
    if (all.length > texts.length && !excuses.interruptions) yield `stray placeholder: ${named(request)}`;

    const paragraphs = texts.join(" ").match(PARAGRAPHS) ?? [];
    const notices = texts.filter((text) => !text.match(PARAGRAPHS));
    const whole = request.answer?.match(PARAGRAPHS) ?? [];
    const isCut = excuses.failures && /cut short/.test(texts.at(-1));
    const endings = notices.length + Math.sign(paragraphs.length);
    if (texts.some(isDraft)) {
      yield `draft: ${named(request)} is left at "${texts.find(isDraft).slice(-40)}"`;
    } else if (endings > 1 || new Set(paragraphs).size < paragraphs.length) {
      yield `doubled: ${named(request)} shows ${[...paragraphs, ...notices].join(" | ")}`;
    } else if (paragraphs.some((paragraph, index) => paragraph !== whole[index])) {
      yield `lost: ${named(request)} shows ${paragraphs.join(" ")}`;
    } else if (notices.length > 0) {
      if (!mayEndIn(notices[0], request, bill, world, excuses))
        yield `unanswered: ${named(request)} got "${notices[0]}"`;
    } else if (endings === 0 || (paragraphs.length < whole.length && !isCut)) {
      excused[room] = (excused[room] ?? 0) + 1;
      if (!excuses.lostPosts || excused[room] > lostPostsReported(world, room)) {
        yield `lost: ${named(request)} shows ${texts.length} messages`;
      }
    }
  }
}

/** In a chat, one message stands for a person's stopped flood, repeated refusal, or sixth like reply to a command. */
function isToldWithOthers(request, bill, world, shown, excuses) {
  const { room, speaker, kind } = request;
  if (["http", "api"].includes(room.driver) || speaker === null) return false;
  const inRoom = shown.filter((each) => each.request?.room === room && each.text !== null);
  const asked = world.requests.filter((each) => each.room === room && each.speaker === speaker && idIn(each.text) >= 0);
  const stopsFlood = ({ text }) => Math.min(asked.length, Number(/^Stopped (\d+)/.exec(text)?.[1])) >= 5;
  if (asked.includes(request) && inRoom.some(stopsFlood)) return true;
  const isLike = (other) =>
    other.speaker === speaker && (asked.includes(request) ? asked.includes(other) : other.kind === kind);
  const told = inRoom.filter((each) => isLike(each.request) && mayEndIn(each.text, request, bill, world, excuses));
  return !bill && (told.some(({ text }) => REFUSALS.test(text)) || (!asked.includes(request) && told.length >= 5));
}

function mayEndIn(notice, request, bill, world, { failures, interruptions, lateness }) {
  const { requests, tenants, runtimes } = world;
  const owners = ownersOf(request).map((name) => tenants[name]);
  if (/still trying|Let me look/.test(notice)) return false;
  if (/assistant was changed/.test(notice))
    return (!bill || request.useTools) && isBefore(request, request.room.changes?.room);
  if (/switched off/.test(notice)) return !bill && owners.some(({ changes }) => isBefore(request, changes.suspended));
  if (/is paused/.test(notice)) return !bill && owners.some(({ changes }) => isBefore(request, changes.paused));
  if (/has been erased/.test(notice)) return mayBeForgotten(request, world);
  if (/was stopped/.test(notice))
    return (
      mayBeForgotten(request, world) || requests.some(({ kind, room }) => kind === "stop" && room === request.room)
    );
  // A store that fails while the tenant is activated again leaves it unverified, until that is tried once more.
  if (["share", "confirm"].includes(request.kind) && /unavailable at the moment/.test(notice))
    return (failures || lateness) && isBefore(request, owners[0].changes.activation);
  // A question waits for an activation no longer than a turn may take, and a clock can jump past that.
  if (lateness && !bill && /unavailable at the moment/.test(notice) && isBefore(request, owners[0].changes.activation))
    return true;
  if (request.owed === "reply")
    return request.reply.test(notice) || ((failures || lateness) && request.lesser?.test(notice));
  if (/credit does not cover/.test(notice)) return (!bill || request.useTools) && owners.some(({ prepaid }) => prepaid);
  if (/does not cover/.test(notice)) return !bill && owners.some(({ budget, changes }) => budget ?? changes.budget?.to);
  if (failures || (lateness && /No answer came in time/.test(notice))) return true;
  const used = bill
    ? [bill.runtime]
    : owners.flatMap(({ runtime, fallback, changes }) => [runtime, fallback ?? [], changes.runtime?.to ?? []].flat());
  const mayBeLost = request.kind === "voice" || used.some((name) => !runtimes[name].replayable);
  return interruptions && mayBeLost && /was not run again/.test(notice);
}

/** What a room with no tenant is told. It is tried once, so its placeholder may be all that is left of it. */
function isGreeting({ request, text }) {
  if (!request || request.via === "forge") return false;
  const removed = request.room.changes?.room;
  const mayBeUnbound = request.elsewhere || (removed && !removed.to && request.id >= removed.firstRequestUnheard);
  return mayBeUnbound && (text === null || /not set up to answer here/.test(text));
}

function* greetedOnce(_world, { greetings }) {
  const told = greetings.filter(({ text }) => text !== null);
  for (const [room, times] of Map.groupBy(told, ({ request }) => request.room.name))
    if (times.length > 1) yield `doubled: ${room} was told ${times.length} times that it has no tenant`;
}

/** By any tenant, since the room may have moved. */
function lostPostsReported(world, room) {
  const query = "SELECT total(count) AS n FROM alarms WHERE cause = 'slots-lost' AND subject = ?";
  return Object.keys(world.tenants).reduce((sum, tenant) => sum + world.storage(tenant).rows(query, room)[0].n, 0);
}

/** A file reaches its own question's model whole, or else the model is told. It reaches no other room's. */
function* filesSeen({ requests }, { bills }, { failures, interruptions, lateness }) {
  for (const request of requests.filter(({ fileOf }) => fileOf)) {
    const [{ bytes }] = request.files;
    const text = request.kind === "voice" ? speechOf(request.id) : bytes.toString();
    const holds = ({ body }) => body.includes(bytes.toString("base64")) || body.includes(text);
    for (const bill of bills) {
      if (bill.request?.room !== request.room && holds(bill))
        yield `unsealed: the file of ${named(request)} went elsewhere`;
      if (bill.request !== request || holds(bill)) continue;
      const cause = bill.input.match(/CANNOT SEE: .*?"cause":"([\w-]+)"/)?.[1];
      const isExcused = cause === "no-images" || (cause && (failures || interruptions || lateness));
      if (!isExcused) yield `lost: the file of ${named(request)} (${cause})`;
    }
  }
}

function* noStrangerSpends({ tenants }, { bills, shown }) {
  for (const { request, input } of bills) {
    if (request?.owed !== "answer") yield `stranger: paid for ${request ? named(request) : input.slice(0, 80)}`;
  }
  for (const { request, text } of shown) {
    if (!request || request.owed === "nothing") yield `stranger: nobody was owed "${text?.slice(0, 80)}"`;
  }
  // A story that lasts longer than a day checks its own budget.
  for (const [name, { budget, changes }] of Object.entries(tenants)) {
    const own = bills.filter(({ tenant, round }) => tenant === name && !round);
    const bySpeaker = Map.groupBy(
      own.filter(({ request }) => request?.kind !== "tick"),
      ({ request }) => `${request?.room.channel} ${request?.speaker}`,
    );
    const shares = [["turns", own], ...bySpeaker.values().map((share) => ["turns_per_speaker", share])];
    for (const [meter, share] of shares) {
      // Once the new budget has let one turn in, everything must fit under it.
      const isUnderOld = share.every(({ request }) => request && isBefore(request, changes.budget));
      const budgets = changes.budget ? [changes.budget.to, ...(isUnderOld ? [budget] : [])] : [budget];
      if (budgets.every((each) => share.length > each?.[meter]?.day))
        yield `over budget: ${name} spent ${share.length} ${meter}`;
    }
  }
}

function* sealed({ requests, platform, secrets }, { bills }) {
  for (const { request, tenant, body } of bills.filter((bill) => bill.request)) {
    const owners = [...body.matchAll(/(?:guidance|record)-of-([\w-]+)\./g).map(([, name]) => name)];
    owners.push(...body.matchAll(NOTES).map(([, id]) => requests[id].room.tenant));
    if (!ownersOf(request).includes(tenant) || owners.some((owner) => owner !== tenant))
      yield `unsealed: ${named(request)} ran as another tenant`;
    for (const [mark, id] of body.matchAll(MARKS)) {
      const isOfAnother = bills.some((bill) => bill.request === requests[id] && bill.tenant !== tenant);
      if (requests[id].room !== request.room || isOfAnother) yield `unsealed: ${named(request)} was sent with ${mark}`;
    }
  }
  const places = {
    "the log": platform.logs.join("\n"),
    "the queue": JSON.stringify(platform.queue.sent),
    ...Object.fromEntries(platform.objects.values().map(({ name, storage }) => [name, storage.dump()])),
  };
  for (const [place, text] of Object.entries(places)) {
    // A Book must be searched, so it alone keeps records and notes in clear.
    const records = place.startsWith("Book ") ? [] : ["record-of", ...(text.match(NOTES) ?? [])];
    const words = [...secrets, ...records, "guidance-of", "Member "];
    // The audit log names whoever was forgotten, so that it can be done again after a restore.
    const speakers = place.startsWith("Registry ") ? /(?<!speaker\W+[\w-]+:)member-\d+/ : /member-\d+/;
    const found = (text.match(MARKS) ?? text.match(speakers))?.[0] ?? words.find((each) => text.includes(each));
    if (found) yield `in clear: ${place} holds ${found}`;
  }
}

/** What must stay out of a call or a draft, even within one tenant. */
function* keptApart({ requests, tenants }, { bills }) {
  for (const { request, tenant, body } of bills.filter((bill) => bill.request)) {
    const others = [...body.matchAll(MARKS)].map(([, id]) => requests[id]).filter((each) => each !== request);
    if (request.room.driver === "api" && others.length > 0)
      yield `unsealed: ${named(request)} was sent with ${named(others[0])}`;
    if (request.habits?.grants?.includes("records") === false && body.includes("record-of"))
      yield `ungranted: ${named(request)} was sent with records`;
    // Slack still has the thread, and a question there quotes it.
    const { forgetting } = tenants[tenant].changes;
    const erased = others.find((each) => forgetting?.erased.includes(each));
    if (erased && !isBefore(request, forgetting) && request.room.driver !== "slack")
      yield `remembered: ${named(request)} was sent with ${named(erased)}`;
  }
  for (const request of requests)
    for (const draft of request.drafts ?? [])
      if (![request.answer, request.useTools?.(0).text].some((whole) => whole?.startsWith(draft)))
        yield `draft: ${named(request)} was shown "${draft.slice(-40)}"`;
}

function* nothingLeft(world) {
  const kept = "SELECT id FROM entries WHERE outcome IS NULL OR outcome = 'needs-operator'";
  for (const tenant of Object.keys(world.tenants)) {
    if (world.storage(tenant).countPayloads(`id NOT IN (${kept})`) > 0) yield `spool: ${tenant} kept settled text`;
    if (world.storage(tenant).count("file_chunks", "id / 64 NOT IN (SELECT number FROM files)") > 0)
      yield `files: ${tenant} kept the bytes of an erased file`;
  }
}
