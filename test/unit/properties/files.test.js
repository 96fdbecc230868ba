// The readers of attachments, documents and tables, on real files that have been damaged and on text that is nearly right.
import assert from "node:assert/strict";
import * as fc from "fast-check";
import { unzipSync } from "fflate";
import { MAX_PASSAGE_LENGTH } from "../../../shared/domain/documents/passages.ts";
import { UserError } from "../../../shared/domain/util/errors.ts";
import { readFile } from "../../../shared/files/index.ts";
import { webmSeconds } from "../../../shared/files/webm.ts";
import { documentIn } from "../../../shared/importing/document-file.ts";
import { readBook, readTable } from "../../../shared/importing/table-file.ts";
import { sample, withPart } from "../../support/sample-files.js";
import { holds } from "./holds.js";
import { AWKWARD, damage, damaged, INHERITED, MARKUP, soup } from "./inputs.js";

const oneOf = (...items) => fc.constantFrom(...items);
const anyBytes = damage(fc.oneof(fc.uint8Array({ maxLength: 4 }), oneOf([0, 0, 0, 0], [255, 255, 255, 255])));

/** A file that is taken has measures that a budget can be worked out from. */
async function checkReading(name, bytes) {
  const reading = await readFile({ name, bytes });
  for (const [key, value] of Object.entries(reading))
    if (typeof value === "number") assert(Number.isFinite(value) && value >= 0, `${key} is ${value}`);
  checkDocument(name, reading);
}

function checkDocument(name, reading) {
  const document = documentIn(name, reading);
  if ("problem" in document) return assert(document.problem);
  for (const { text, heading } of document.passages)
    assert(text.length <= MAX_PASSAGE_LENGTH && text.isWellFormed() && (heading ?? "").isWellFormed());
}

/** Either every row is read under an id of its own, or the file is refused in words for its owner. */
async function checkTable(path, bytes) {
  const refused = (error) => assert(error instanceof UserError, error);
  const [file, options] = [{ path, bytes: () => bytes }, { ignore: [] }];
  const table = await readTable(file, "deals", options).catch(refused);
  const book = await readBook(file, options).catch(refused);
  for (const ids of [table?.rows.map(({ id }) => id) ?? [], book?.records.map(({ record_id }) => record_id) ?? []])
    assert.equal(new Set(ids).size, ids.length);
  for (const { cells } of table?.rows ?? [])
    assert(Object.keys(cells).every((key) => table.heading.columns.includes(key)));
}

const MEDIA = ["photo.jpg", "screenshot.png", "screenshot.gif", "screenshot.webp", "scan.pdf", "policy.docx"];
const SOUNDS = ["voice.m4a", "voice.mp3", "voice.ogg", "voice.webm"];

holds("a damaged file is read or refused", 40, { name: oneOf(...MEDIA, ...SOUNDS), anyBytes }, ({ name, anyBytes }) =>
  checkReading(name, damaged(sample(name), anyBytes)),
);

holds("a damaged WebM has a length that is not negative", 300, { anyBytes }, ({ anyBytes }) => {
  assert(webmSeconds(damaged(sample("voice.webm"), anyBytes)) >= 0);
});

const PARTS = ["policy.docx", "policy.odt", "plan.pptx", "plan.odp", "costs.ods", "costs.xlsx"].flatMap((name) =>
  Object.keys(unzipSync(sample(name)))
    .filter((part) => /(content|document|numbering|slide\d|sheet\d|sharedStrings|styles|workbook)\.xml$/.test(part))
    .map((part) => [name, part]),
);
const VALUES = ["", "-1", "0", "1e9", "999999999", "NaN", "ZZZZ99999999", "&#xd83d;", "<", ...INHERITED];
/** Each replaces the value of an attribute or the text of an element, so that the XML mostly stays well formed. */
const revaluing = fc.array(fc.tuple(fc.nat(), oneOf(...VALUES)), { minLength: 1, maxLength: 12 });

function revalued(xml, changes) {
  const pieces = xml.split(/(?<=(?<!xmlns:\w+)="|>)([^"<>]+)(?=["<])/);
  for (const [at, value] of changes) pieces[1 + 2 * (at % (pieces.length >> 1))] = value;
  return pieces.join("");
}

holds("an office file with wrong values is read or refused", 60, { at: oneOf(...PARTS), revaluing }, async (one) => {
  const [name, part] = one.at;
  const bytes = withPart(name, part, (xml) => revalued(xml, one.revaluing));
  await checkReading(name, bytes);
  if (name.endsWith(".xlsx")) await checkTable(name, bytes);
});

const HTML = ["<h1>", "</h1>", "<h7>", "<table>", "<tr>", "<td>", "<li>", "<script>", "<!--", "word", "\f"];
const page = { name: oneOf("a.md", "a.html", "a.txt"), text: soup([HTML, MARKUP, AWKWARD], 40) };

holds("any Markdown or HTML is cut into passages or refused", 300, page, ({ name, text }) =>
  checkDocument(name, { kind: "text", text }),
);

const LABELS = ["id", "name", "Name", "amount", "Account ID", "account", "a.b", "", ...INHERITED];
const cell = fc.oneof(oneOf(...LABELS, "1", "2", "1,5", "Total"), soup([['"', ",", ";", "sep=", "x"], AWKWARD], 3));
const csv = fc
  .tuple(
    fc.array(oneOf(...LABELS), { maxLength: 4 }),
    fc.array(fc.array(cell, { maxLength: 4 })),
    oneOf(",", ";", "\t"),
  )
  .map(([header, rows, mark]) => [header, ...rows].map((row) => row.join(mark)).join("\n"));

holds("any CSV is imported or refused", 200, { csv }, ({ csv }) => checkTable("a.csv", Buffer.from(csv)));

const item = fc.dictionary(oneOf(...LABELS, "record_id"), fc.oneof(cell, fc.jsonValue({ maxDepth: 2 })), {
  maxKeys: 4,
});
const items = fc.array(fc.oneof({ weight: 9, arbitrary: item }, fc.jsonValue({ maxDepth: 1 })), { maxLength: 3 });

holds("any JSON is imported or refused", 200, { items }, ({ items }) =>
  checkTable("a.json", Buffer.from(JSON.stringify(items))),
);
