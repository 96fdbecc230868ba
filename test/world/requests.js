import { sample } from "../support/sample-files.js";
import { voiceNoteOf } from "./speech.js";

const PICTURE = sample("screenshot.png");
const FILLER = " and so on";

/** Every tenant's book has this id. */
export const ACCOUNT = "A-1";

/** Every text carries the number of its request, so that wherever it turns up it can be traced. */
export const questionOf = (id) => `question-${id}.`;
const paragraphOf = (id, index = 0) => `answer-${id}-${index}.`;
export const MARKS = /(?:question|answer)-(\d+)(?:-\d+)?\./g;
export const noteOf = (id) => `note-${id}. *Not* "bold": é🙂`;
export const NOTES = /note-(\d+)\./g;
export const PARAGRAPHS = /answer-\d+-\d+\./g;

/** The last one named, since a fresh thread also carries the question before. */
export const idIn = (input) => Number([...input.matchAll(/question-(\d+)\./g)].at(-1)?.[1]);

/** How many tools' results a request holds for its own question, as messages or quoted. */
export const roundOf = (input, { rounds }) => rounds.flat().length + input.split("YOU USED A TOOL").length - 1;

export const QUERY = { name: "query_records", arguments: {} };

export function answerTo({ id, paragraphs }) {
  const filler = paragraphs > 1 ? FILLER.repeat(100) : "";
  return Array.from({ length: paragraphs }, (_, index) => paragraphOf(id, index) + filler).join("\n\n");
}

/** Its name and its bytes carry the request's mark. A picture may have anything after its end. */
const pictureOf = (id) => ({
  name: `${questionOf(id)}png`,
  bytes: Buffer.concat([PICTURE, Buffer.from(questionOf(id))]),
});
const textFileOf = (id) => ({ name: `${questionOf(id)}txt`, bytes: Buffer.from(`The file of ${questionOf(id)}`) });
export const speechOf = (id) => `The sound of ${questionOf(id)}`;

const question = { weight: 1, via: "send", owed: "answer", words: questionOf, turnMs: 1000, paragraphs: 1 };
const command = (text, reply) => ({ weight: 1, via: "send", owed: "reply", words: () => text, reply, needsRoom: true });
const streamed = { ...question, turnMs: 4000, firstTokenMs: 200 };
const followed = { ...streamed, only: "http", collects: true, follows: true };
const trespass = { ...question, only: "api", owed: "nothing" };
const unwelcome = (speaker) => ({
  ...question,
  speaker,
  only: "slack",
  owed: "reply",
  reply: /only answer full members/,
});

/**
 * The kinds of request. `owed` is what each must get, and `weight` how often a random burst makes one.
 * `only` names the one channel that has it, and `lesser` is a reply that will do where a service failed. The
 * OpenAI-compatible API has no kind that `needsRoom`.
 */
export const REQUESTS = {
  question: { ...question, weight: 6 },
  instant: { ...question, turnMs: 0 },
  // Answered by the runtime too late in a step for the reply to be sent in it.
  middling: { ...question, turnMs: 12_000 },
  slow: { ...question, weight: 2, turnMs: 55_000 },
  long: { ...question, paragraphs: 9 },
  // On a model API their words come one by one.
  streamed: { ...streamed, weight: 3 },
  pondered: { ...question, turnMs: 30_000, firstTokenMs: 14_000, paragraphs: 5 },
  // Where they are offered a tool, they are several calls.
  analysis: { ...question, weight: 3, useTools: (round) => (round < 2 ? { calls: [QUERY] } : undefined) },
  narrated: {
    ...question,
    turnMs: 4000,
    firstTokenMs: 200,
    useTools: (round) => (round < 1 ? { text: "Let me look that up.", calls: [QUERY] } : undefined),
  },
  paste: { ...question, words: (id) => questionOf(id) + FILLER.repeat(900) },
  picture: { ...question, fileOf: pictureOf },
  document: { ...question, fileOf: textFileOf },
  voice: { ...question, needsRoom: true, fileOf: (id) => voiceNoteOf(speechOf(id)) },
  redelivered: { ...question, sentTwice: true },
  collected: { ...question, only: "http", collects: true },
  followed,
  "followed twice": { ...followed, paragraphs: 3, leavesAfterMs: 1500 },
  revoked: { ...trespass, needsSteadyClock: true },
  expired: { ...trespass, needsSteadyClock: true },
  "other site": trespass,
  "key in a page": trespass,
  stop: command("/stop", /^Stopped \d|nothing to stop/),
  new: command("/new", /fresh conversation/),
  forged: { ...question, via: "forge", owed: "nothing" },
  unbound: { ...question, needsRoom: true, elsewhere: true, owed: "nothing" },
  guest: unwelcome("guest"),
  outsider: unwelcome("outsider"),
  tick: { ...question, weight: 0, speaker: null },
  share: { ...command("", /^This will be added/), weight: 0, words: (id) => `/share ${ACCOUNT} ${noteOf(id)}` },
  confirm: { ...command("/confirm", /^Added to/), weight: 0, lesser: /could not tell|did not accept/ },
};
