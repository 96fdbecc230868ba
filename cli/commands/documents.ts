import { shownPassage } from "../../shared/domain/documents/search.ts";
import { KIB } from "../../shared/domain/util/limits.ts";
import { FORMATS } from "../../shared/importing/document-file.ts";
import { asName, findDocuments } from "../documents/find.ts";
import { uploadDocuments } from "../documents/upload.ts";
import { adminOf } from "../gateway/client.ts";
import type { ReadOptions } from "../menu/options.ts";
import { UserError } from "../terminal/errors.ts";
import { oneLine, plural, printable, printJson, printTable, report, toSeconds } from "../terminal/output.ts";

const MOST_NAMED = 5;

function some(names: string[]): string {
  const more = names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "";
  return names.slice(0, MOST_NAMED).join(", ") + more;
}

const tell = (line: string) => console.error(oneLine(line));

export async function importDocuments(
  tenant: string,
  paths: string[],
  options: ReadOptions & { prune?: boolean },
): Promise<void> {
  const admin = adminOf(options);
  const listed = await admin.all("listDocuments", { tenant });
  const names = listed.map(({ name }) => name);
  const { files, prefixes, skipped } = findDocuments(paths, names);
  if (skipped.length > 0) tell(`Skipped ${plural(skipped.length, "file")} of other kinds: ${some(skipped)}.`);
  // Also what keeps --prune from emptying a book because a drive is not mounted.
  if (files.size === 0) throw new UserError(`There is no ${FORMATS} file in ${some(paths)}. Nothing was changed.`);

  const gone = names.filter((name) => !files.has(name) && prefixes.some((prefix) => name.startsWith(prefix)));
  const pruned = new Set(options.prune ? gone : []);
  // First, to make room.
  if (pruned.size > 0) await admin.call("removeDocuments", { tenant, body: { names: gone } });
  const held = listed.filter(({ name }) => !pruned.has(name));
  const uploaded = await uploadDocuments(admin, tenant, { files, held }, tell);

  const { documents, added, changed, unchanged, failed } = uploaded;
  const missing = options.prune ? [] : gone;
  for (const { path, problem } of failed) tell(`Not imported: ${path}. ${problem}`);
  if (missing.length > 0)
    tell(`No longer in the folder, and still searched: ${some(missing)}. To remove them, add --prune.`);
  const counts = `${added} added, ${changed} changed, ${unchanged} unchanged, ${pruned.size} removed`;
  report(
    options,
    { ...uploaded, removed: pruned.size, missing, skipped },
    `${tenant} has ${plural(documents, "document")}: ${counts}${failed.length > 0 ? `, ${failed.length} not imported` : ""}.`,
  );
  if (failed.length > 0) process.exitCode = 1;
}

export async function listDocuments(tenant: string, options: ReadOptions): Promise<void> {
  const listed = await adminOf(options).all("listDocuments", { tenant });
  if (options.json) return printJson(listed);
  if (listed.length > 0)
    printTable(
      ["NAME", "PAGES", "PASSAGES", "IMPORTED"],
      listed.map(({ name, pages, passages, imported_at }) => [name, pages, passages, toSeconds(imported_at)]),
    );
  const bytes = listed.reduce((sum, { text_bytes }) => sum + text_bytes, 0);
  const size = bytes < KIB * KIB ? `${Math.ceil(bytes / KIB)} KiB` : `${(bytes / KIB / KIB).toFixed(1)} MiB`;
  console.log(`${plural(listed.length, "document")}, with ${size} of text.`);
}

export async function searchDocuments(tenant: string, words: string[], options: ReadOptions): Promise<void> {
  const { passages } = await adminOf(options).call("searchDocuments", { tenant, body: { question: words.join(" ") } });
  if (options.json) return printJson(passages);
  for (const { source, text } of passages.map(shownPassage))
    console.log(`${oneLine(source)}\n${printable(text).trim().replace(/^/gm, "    ")}\n`);
  if (passages.length === 0) console.log("No passage has any of these words.");
}

export async function removeDocuments(tenant: string, asked: string[], options: ReadOptions): Promise<void> {
  const admin = adminOf(options);
  const held = (await admin.all("listDocuments", { tenant })).map(({ name }) => name);
  const names = [...new Set(asked.flatMap((name) => meantBy(asName(name).replace(/\/+$/, ""), held)))];
  const left = await admin.call("removeDocuments", { tenant, body: { names } });
  report(
    options,
    { ...left, removed: names },
    `Removed ${some(names)}, also from any conversation.`,
    `${tenant} has ${plural(left.documents, "document")} left.`,
  );
}

/** A document's name, a folder's, the end of one name, or the path that a file was imported from. */
function meantBy(asked: string, held: string[]): string[] {
  const exact = held.filter((name) => name === asked || name.startsWith(`${asked}/`));
  if (exact.length > 0) return exact;
  const alike = held.filter((name) => name.endsWith(`/${asked}`) || asked.endsWith(`/${name}`));
  if (alike.length > 1)
    throw new UserError(`${asked} could be ${some(alike)}. Give one whole name. Nothing was removed.`);
  // The gateway is asked even so, since an earlier removal of it may have been cut short.
  return alike.length > 0 ? alike : [asked];
}
