// "Answered", for one question at a time: a notice will do only if that question met a fault which causes that notice.
// The faults are those that the schedule injected, and nothing is taken from the journal.
import { inDoubtFaults, lastingFaults } from "../../simulators/model-apis/index.ts";
import { isBefore, named, ownersOf } from "./promises.js";
import { PARAGRAPHS } from "./requests.js";

const BROKEN_STREAMS = ["error-in-stream", "abnormal-finish", "no-finish-reason", "unreadable-chunk"];
const MOST_SERVER_ERRORS = 3;
/** After a jump forward a provider seems to have been silent. After one back it is, since a simulator shares the clock. */
const CUTS = ["call killed", "model's reply lost", "provider down", "clock forward", "clock back"];
const DELAYS = ["alarm dropped", "clock forward"];

/**
 * Each notice, and whether it has its cause. `met` asks after the provider's faults in this question's own calls, and
 * `after` asks after the platform's, since it was asked. The notices that an operator or a person causes are judged
 * in promises.js.
 * @type {[RegExp, (facts: any) => boolean][]}
 */
const CAUSES = [
  [
    /was not run again/,
    ({ met, after, isReplayable }) => !isReplayable && (met(...inDoubtFaults, ...BROKEN_STREAMS) || after(...CUTS)),
  ],
  [
    /could not answer that/,
    ({ met, times }) =>
      met("failed", "parked", "empty-answer", ...BROKEN_STREAMS) || times("500") >= MOST_SERVER_ERRORS,
  ],
  [/was cut short/, ({ met }) => met("length", "reasoning-only", ...BROKEN_STREAMS)],
  [/declined to answer/, ({ met }) => met("refusal")],
  [/used up its output limit/, ({ met }) => met("reasoning-only", "length")],
  [
    /provider refused it|more than the model's provider takes/,
    ({ times, hasFallback }) => times(...lastingFaults) + Math.floor(times("500") / 3) > Number(hasFallback),
  ],
  [/No answer came in time/, ({ met, after }) => met("gate-stuck", "stall") || after(...DELAYS)],
  [/question (allowance|budget) does not cover/, ({ isAllowanceUsed }) => isAllowanceUsed()],
  [/credit does not cover|was stopped|switched off|is paused|has been erased|assistant was changed/, () => true],
  [
    /^The assistant is unavailable at the moment\. /,
    ({ after, metActivation }) => metActivation && after("clock forward"),
  ],
];

export function unexplainedNotices(world) {
  const [shown, bills] = [world.allShown(), world.bills()];
  const endingOf = (request) => shown.find((each) => each.request === request && each.text !== null)?.text;
  return world.requests.flatMap((request) => {
    const notice = endingOf(request);
    if (request.owed !== "answer" || !notice || notice.match(PARAGRAPHS) || /not set up/.test(notice)) return [];
    const [, hasCause] = CAUSES.find(([words]) => words.test(notice)) ?? [];
    if (hasCause?.(factsOf(request, world, bills, endingOf))) return [];
    return `unanswered: ${named(request)} got "${notice}", and met ${request.faults?.join(", ") ?? "no fault"}`;
  });
}

/** For a question whose notice cannot be told from another's: whether any of them could have been its ending. */
export function mayGoUnanswered(request, { mishaps }) {
  const costsAnswers = ({ kind }) => [...CUTS, ...DELAYS].includes(kind);
  return request.faults !== undefined || mishaps.some((mishap) => costsAnswers(mishap) && isBefore(request, mishap));
}

function factsOf(request, { requests, tenants, runtimes, mishaps }, bills, endingOf) {
  const owners = ownersOf(request).map((name) => tenants[name]);
  const own = bills.filter((bill) => bill.request === request);
  const times = (...faults) => request.faults?.filter((fault) => faults.includes(fault)).length ?? 0;

  /** A turn counts if it was billed or may have been. */
  const counts = (other) =>
    bills.some((bill) => bill.request === other) ||
    other.kind === "voice" ||
    /was not run again|was stopped|came in time/.test(endingOf(other) ?? "was stopped");
  const isUsed = (name) => {
    const others = requests.filter(
      (other) => other !== request && other.owed === "answer" && ownersOf(other).includes(name) && counts(other),
    );
    const alike = others.filter(
      ({ speaker, room }) => speaker === request.speaker && room.channel === request.room.channel,
    );
    return [tenants[name].budget, tenants[name].changes.budget?.to].some(
      (budget) => others.length >= budget?.turns?.day || alike.length >= budget?.turns_per_speaker?.day,
    );
  };

  return {
    times,
    met: (...faults) => times(...faults) > 0,
    after: (...kinds) => mishaps.some((mishap) => kinds.includes(mishap.kind) && isBefore(request, mishap)),
    isReplayable: own.length > 0 && own.every(({ runtime }) => runtimes[runtime].replayable),
    // A later round stays with the runtime that made the first.
    hasFallback: own.length === 0 && owners.every(({ fallback }) => fallback),
    metActivation: owners.some(({ changes }) => isBefore(request, changes.activation)),
    isAllowanceUsed: () => ownersOf(request).some(isUsed),
  };
}
