import { dialectOf } from "../../../shared/channels/index.ts";
import type { OpenEntry } from "../../../shared/domain/entry.ts";
import { branchFor } from "../../../shared/domain/job-request.ts";
import { finalBill } from "../../../shared/domain/job-tally.ts";
import { phrasesOf } from "../../../shared/domain/matcher.ts";
import { type Conclusion, conclude, type Story } from "../../../shared/domain/reporter.ts";
import { takeBudgetWarnings } from "../budget-warnings.ts";
import type { Journal } from "../journal.ts";
import { end } from "../replies.ts";
import { contentsOf, tallyOf } from "./contents.ts";
import { recordTickEnding } from "./cron-rules.ts";
import { startFollowUps } from "./follow-ups.ts";
import { wakeNextHeld } from "./holding.ts";
import { writeLog } from "./logs.ts";
import { closeTranscript } from "./transcripts.ts";

export function phrasesIn({ setup }: Journal): string[] {
  return phrasesOf(setup.config.jobs?.rules ?? []);
}

export function storyOf(journal: Journal, entry: OpenEntry): Story {
  const { request, result = null, pull = null, reviewed = false } = contentsOf(journal, entry);
  const dialect = dialectOf(journal.setup.channelConfig(entry.room).settings);
  if (!dialect) throw new TypeError("The channel is not a forge");
  const priced = entry.bill?.priced ?? false;
  return {
    id: entry.id,
    request,
    tally: tallyOf(entry),
    priced,
    branch: branchFor(request, entry.id),
    result,
    pull,
    reviewed,
    phrases: phrasesIn(journal),
    dialect,
  };
}

/** Gives the job its one ending, and closes its bill. A job that no container ever took is given back. */
export function endJob(journal: Journal, entry: OpenEntry, conclusion: Conclusion): OpenEntry {
  const tally = tallyOf(entry);
  const { kind } = conclusion;
  if (kind !== "done" && kind !== "stopped" && !("shortfall" in conclusion)) journal.alarm(kind, entry.room);
  const billed =
    entry.bill && tally.claims > 0 ? journal.billed(entry, finalBill(entry.bill, tally)) : journal.released(entry);
  const reply = conclude(storyOf(journal, billed), conclusion);
  const text = [reply.text, ...(tally.claims > 0 ? takeBudgetWarnings(journal) : [])].join("\n\n");
  const { origin, isByHand } = contentsOf(journal, entry).request;
  const sequels = [
    ...(kind === "done" ? startFollowUps(journal, entry) : []),
    ...(origin.kind === "tick" && !isByHand ? recordTickEnding(journal, origin.id, reply.ending) : []),
  ];
  writeLog(journal, entry, "ending", `\n${[text, ...reply.notes, ...sequels].join("\n\n")}\n`);
  closeTranscript(journal, entry, kind === "done");
  wakeNextHeld(journal, entry);

  const ended = end(journal, billed, contentsOf(journal, entry), { ...reply, text });
  const { delivery } = ended.progress;
  // An announcement that was cut off may be standing, and is found again by its mark.
  const announced = entry.progress.phase === "announcing" ? { abandonedOpens: 1 } : { slot: tally.slot };
  const parts = delivery.parts.map((part, index) => (index === 0 ? { ...part, ...announced } : part));
  return { ...ended, progress: { ...ended.progress, delivery: { ...delivery, parts } } };
}
