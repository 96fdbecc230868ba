// The small parsers that are our own. Each must give a result or its own refusal for any text, and never crash.
import assert from "node:assert/strict";
import * as fc from "fast-check";
import { parse } from "../../../runner/image/src/shim/spelling.ts";
import { readRequest } from "../../../shared/channels/openai/request.ts";
import { parsePackagePath, tarballRewriter } from "../../../shared/domain/broker/npm.ts";
import { repositoryAt, submoduleUrl } from "../../../shared/domain/broker/submodules.ts";
import { askFromText } from "../../../shared/domain/chat/message.ts";
import { MAX_PASSAGE_LENGTH, ownText, passagesOf } from "../../../shared/domain/documents/passages.ts";
import { readOrder } from "../../../shared/domain/jobs/from-chat.ts";
import { ENGLISH } from "../../../shared/domain/language/words.ts";
import { readCell } from "../../../shared/domain/records/cells.ts";
import { parseShare } from "../../../shared/domain/records/notes.ts";
import { withoutReasoning } from "../../../shared/runtimes/inline-reasoning.ts";
import { holds } from "./holds.js";
import { AWKWARD, chunkSizes, chunksOf, INHERITED, longAnswers, soup } from "./inputs.js";

const oneOf = (...items) => fc.constantFrom(...items);

const FLAGS = ["-R", "--repo", "--repo=a/b", "-b", "--body", "--body=", "-m", "--json", "-cq", "--", "-", "--help"];
const call = {
  program: oneOf("gh", "glab"),
  noun: oneOf("pr", "mr", "issue", "ci", "api", "-R", ...INHERITED),
  verb: oneOf("view", "ls", "new", "comment", "note", "review", "merge", "approve", "close", ...INHERITED),
  rest: fc.array(oneOf(...FLAGS, ...INHERITED.map((name) => `--${name}`), "7", "", "create", "merge", "- a"), {
    maxLength: 4,
  }),
};

holds("the stand-in for gh reads a call or says why not, and never merges", 1000, call, ({ program, ...words }) => {
  let read;
  try {
    read = parse(program, [words.noun, words.verb, ...words.rest]);
  } catch (error) {
    return assert.match(error.message, /^(?!.*native code).*(is refused|needs a value|one argument too many)/s);
  }
  if (typeof read === "string") return;
  assert.match(read.command, /^(pr|issue) (view|list|create|comment|review)$/);
  for (const [flag, value] of Object.entries(read.flags)) assert(/^[a-z-]+$/.test(flag) && typeof value === "string");
});

const NAMES = ["/", "/stop", "/STOP", "/new", "/ask", "/job", "/share", "/approve", "/retry", "/start", "/constructor"];
const typed = soup([NAMES, [" ", " ", "7", "a/b", "`", ":", "word"], AWKWARD], 6);

holds("a text is a command only if it opens with that command's name, and no word is lost", 1000, { typed }, (one) => {
  const ask = askFromText(one.typed);
  if (ask.kind === "question") return assert(ask.text === one.typed || /^\/ask\s?$/i.test(one.typed.slice(0, 5)));
  assert.equal(one.typed.slice(0, ask.name.length + 1).toLowerCase(), `/${ask.name}`);
  assert.equal(one.typed.slice(ask.name.length + 2), ask.argument);
});

holds("the parts of /job and /share are those that were written", 500, { typed }, ({ typed }) => {
  const order = readOrder(typed);
  if (order)
    assert(!/\s/.test(order.repository) && typed.includes(order.repository) && typed.trim().endsWith(order.task));
  const share = parseShare(ENGLISH, typed);
  if ("body" in share) assert(typed.startsWith(share.account) && typed.slice(share.account.length + 1) === share.body);
});

const DIGITS = ["0", "1", "12", "31", "345", "2027", "9999", "٣", "２"];
const SIGNS = [..."-+.,'()/: T$€%ke", "e+99", "EUR", "Mar", "pm", "Z", "+99:99", "-2027", "12:30"];

holds("a cell is read as a finite number, a real date or neither", 3000, { cell: soup([DIGITS, SIGNS], 9) }, (one) => {
  /** @type {any} */
  const { kind, point, comma, month, day } = readCell(one.cell);
  if (kind === "number") assert([point, comma].every((value) => value === null || Number.isFinite(value)));
  if (kind === "date")
    for (const date of [month, day]) assert.match(date ?? "2027-01-31", /^\d{4}-\d\d-\d\d(T[\d:]{8})?$/);
});

holds(
  "an amount is read as it was written, in the notation of its country",
  500,
  { cents: fc.integer({ min: -1e12, max: 1e12 }), locale: oneOf("en-US", "en-IN", "de-DE", "de-CH", "fr-FR", "es-ES") },
  ({ cents, locale }) => {
    const written = (cents / 100).toLocaleString(locale, { minimumFractionDigits: 2 });
    assert.equal(readCell(written)[/,\d\d$/.test(written) ? "comma" : "point"], cents / 100);
  },
);

const path = soup(
  [
    ["/", "/", "/-/", "/download/"],
    ["a", "@s", "1.0", "a.tgz", ".", "..", "%2f", "%2e", "%", "?", "\\", "\n"],
  ],
  8,
);

holds("a package's path names one package, and cannot leave it", 1000, { path }, ({ path }) => {
  const { name = "a", file = null } = parsePackagePath(path) ?? {};
  const wanted = `/${name}/-/${file}`;
  assert.equal(new URL(wanted, "https://registry.example").pathname, wanted);
  assert.match(name, /^(@[^/]+\/)?[^/]+$/);
});

const address = oneOf("https://a.example/a.tgz", "http://a.example/é😀.tgz");
const versions = fc.array(fc.record({ readme: longAnswers(['"tarball":"']), tarball: address }), { maxLength: 2 });

holds("every tarball's address is replaced, however the metadata is cut", 20, { versions, chunkSizes }, (one) => {
  const rewrite = tarballRewriter((found) => `${found}!`);
  const [decoder, bytes] = [new TextDecoder(), Buffer.from(JSON.stringify(one.versions))];
  const pieces = chunksOf(bytes, one.chunkSizes).map((chunk) => decoder.decode(chunk, { stream: true }));
  const rewritten = [...pieces, null].map((piece) => rewrite(piece).toWellFormed()).join("");
  assert.equal(rewritten, JSON.stringify(one.versions.map((each) => ({ ...each, tarball: `${each.tarball}!` }))));
});

const HOSTS = [
  "https://forge.example/",
  "git@forge.example:",
  "https://other.example/",
  "https://forge.example",
  "../",
];
const url = soup([HOSTS, ["a", "b/", "..", "/", "%2e%2e", "%2f", ".git", "@", "#", "?", "\\", '"', ";"], AWKWARD], 6);

holds("a submodule is a repository on its parent's forge, or none", 1000, { url }, ({ url }) => {
  const written = submoduleUrl(`[submodule "lib"]\n\tpath = lib\n\turl = ${url}\n`, "lib");
  const name = written && repositoryAt(written, { name: "acme/app", url: "https://forge.example/acme/app" });
  if (!name) return;
  assert(!written.startsWith("https://other.example/"));
  assert(name.split("/").length >= 2 && name.split("/").every((part) => /[^.]/.test(part)));
});

const TAGS = [
  "<think>",
  "</think>",
  "<THINK>",
  "[THINK]",
  "[/THINK]",
  "◁think▷",
  "◁/think▷",
  "<a:thought>",
  " ",
  "\n",
  "word",
];

holds("an answer never opens with reasoning", 500, { text: soup([TAGS], 8) }, ({ text }) => {
  const answer = withoutReasoning(text) ?? "";
  assert(text.endsWith(answer));
  assert.doesNotMatch(answer, /^\s*(<think>|\[THINK\]|◁think▷|<a:thought>)/i);
});

holds("a document's passages fit, and hold each of its words once", 30, { text: longAnswers([". "]) }, ({ text }) => {
  const passages = passagesOf([{ page: null, heading: null, text }]);
  assert(passages.every(({ text }) => text.length <= MAX_PASSAGE_LENGTH && text.isWellFormed()));
  assert.equal(passages.map(ownText).join("").replace(/\D/g, ""), text.replace(/\D/g, ""));
});

const mostly = (usual) => fc.oneof({ weight: 9, arbitrary: usual }, fc.jsonValue({ maxDepth: 2 }));
const dataUrl = soup([["data:"], ["image/png", ";base64,", ";", ",", "QUJD", "=", "\n"]], 5);
const part = fc.oneof(
  fc.record({ type: oneOf("text"), text: mostly(soup([AWKWARD], 3)) }),
  fc.record({ type: oneOf("image_url"), image_url: mostly(fc.record({ url: dataUrl })) }),
  fc.record({ type: oneOf("file"), file: fc.record({ file_data: oneOf("data:;base64,QUJD"), filename: fc.string() }) }),
);
const role = oneOf("user", "user", "assistant", "system", "tool");
const message = fc.record({ role, content: mostly(fc.oneof(fc.string(), fc.array(mostly(part), { maxLength: 3 }))) });
const completion = {
  messages: mostly(fc.array(mostly(message), { maxLength: 4 })),
  more: fc.dictionary(oneOf("stream", "user", "n", "max_tokens", ...INHERITED), mostly(oneOf(null)), { maxKeys: 1 }),
};

holds("a request to the OpenAI-compatible API is a question or a 400", 500, completion, ({ messages, more }) => {
  const read = readRequest(JSON.parse(JSON.stringify({ model: "acme", messages, ...more })));
  if ("status" in read) return assert(read.status === 400 && read.message !== "");
  const roles = read.question.conversation.earlier.map(({ role }) => role);
  assert([...roles, "user"].every((role, index, all) => role !== all[index - 1]));
});
