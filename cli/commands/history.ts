import { setTimeout as sleep } from "node:timers/promises";
import type { ExchangeView, Forgotten, HistoryPage, HistorySearch } from "../../shared/api/history-routes.ts";
import { MINUTE_MS, SECOND_MS } from "../../shared/domain/util/limits.ts";
import { type AdminClient, adminOf, firstItems } from "../gateway/client.ts";
import type { ReadOptions } from "../menu/options.ts";
import { UserError } from "../terminal/errors.ts";
import { oneLine, plural, printable, printJson, report, toSeconds, warn } from "../terminal/output.ts";

type HistoryOptions = ReadOptions & Omit<HistorySearch, "text" | "limit"> & { last: number };
type Counts = Omit<Forgotten, "next">;

export async function history(tenant: string, words: string[], options: HistoryOptions): Promise<void> {
  const { speaker, room, entry, since, before, last } = options;
  const admin = adminOf(options);
  // The shell has taken the quotes off a phrase.
  const text = words.map((word) => `"${word.replaceAll('"', " ").trim()}"`).join(" ");
  let isKept = true;
  const found = await firstItems(last + 1, async function* (limit) {
    const body = { text, speaker, room, entry, since, before, limit };
    for (let after: number | null = 0; after !== null; ) {
      const page: HistoryPage = await admin.call("searchHistory", { tenant, after, body });
      isKept = page.keep_seconds !== null;
      after = page.next;
      yield page;
    }
  });
  const shown = found.slice(0, last);
  if (options.json) printJson(shown);
  else if (isKept) console.log(shown.map(described).join("\n\n") || "Nothing in the history matches.");
  if (!isKept) warn(`${tenant} keeps no history. To start one, add keep = "30d" under [history] in its tenant.toml.`);
  if (found.length > last) warn(`These are the newest ${last}. Raise --last for more.`);
}

function described(exchange: ExchangeView): string {
  const { entry, at, room, speaker, speaker_name, outcome, reason, model, instructions, records } = exchange;
  const unnamed = exchange.record_count - records.length;
  const fields = {
    From: speaker && (speaker_name ? `${speaker_name} (${speaker})` : speaker),
    Question: exchange.question,
    Files: exchange.files.join(", "),
    Answer: [exchange.answer, ...exchange.notes].join("\n"),
    Model: model && (instructions ? `${model}, with instructions ${instructions}` : model),
    Records: [
      ...records.map(({ id, name }) => (name ? `${name} (${id})` : id)),
      ...(unnamed > 0 ? [`and ${unnamed} more`] : []),
    ].join(", "),
    Passages: exchange.documents.join("\n"),
    Tools: exchange.tools.map((use) => `${use.tool} ${use.arguments}: ${use.outcome}`).join("\n"),
  };
  // Every line of a text is indented, so that none can pass for another field or exchange.
  const lines = Object.entries(fields).flatMap(([label, value]) =>
    value ? `  ${label.padEnd(10)}${printable(value).replaceAll("\n", `\n${" ".repeat(12)}`)}` : [],
  );
  return [
    oneLine(`Entry ${entry}, ${toSeconds(at)}, ${room}: ${outcome}${reason ? `, ${reason}` : ""}`),
    ...lines,
  ].join("\n");
}

/** A question that was under way is stopped, and its text can go only once it has settled. */
export async function forget(tenant: string, speaker: string, options: ReadOptions): Promise<void> {
  const admin = adminOf(options);
  const endMs = Date.now() + MINUTE_MS;
  const counts = { entries: 0, exchanges: 0, threads: 0, files: 0, open: 0 };
  await eraseOnce(admin, tenant, speaker, counts);
  for (let waitMs = SECOND_MS; counts.open > 0 && Date.now() < endMs; waitMs *= 2) {
    await sleep(waitMs);
    await eraseOnce(admin, tenant, speaker, Object.assign(counts, { entries: 0, open: 0 }));
  }
  const { entries, exchanges, threads, files, open } = counts;
  const erased = `${plural(exchanges, "exchange")} of the history, ${plural(threads, "thread")} and ${plural(files, "file")}`;
  report(
    options,
    { tenant, speaker, ...counts },
    entries + exchanges + threads === 0
      ? `${tenant} holds nothing of ${speaker}. Check the channel's name and the id, which /id tells each speaker. A user of the API is _api:USER.`
      : `Erased ${speaker} from ${erased}.`,
  );
  if (open > 0)
    throw new UserError(
      `That is not all: ${plural(open, "entry is", "entries are")} still open. Run this again once \`tollgate entries ${tenant} --state open\` shows that they have ended.`,
    );
}

async function eraseOnce(admin: AdminClient, tenant: string, speaker: string, counts: Counts): Promise<void> {
  let after: string | undefined;
  do {
    const { next, ...page } = await admin.call("forgetSpeaker", { tenant, after, body: { speaker } });
    for (const name of Object.keys(counts) as (keyof Counts)[]) counts[name] += page[name];
    after = next ?? undefined;
  } while (after);
}
