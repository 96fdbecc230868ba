import type { AccountRecord } from "./account.ts";

/** Part of a name picks accounts out only if it could mean very few. */
const MOST_FOR_A_PARTIAL_NAME = 3;
const MOST_NAMED = 50;
const MOST_SEARCH_TERMS = 32;

const WORD =
  /&|[\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}]|(?:(?![\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}])[\p{L}\p{N}])+/gu;
const LEGAL_FORM =
  / (and co|inc|llc|llp|ltd|limited|plc|corp|corporation|co|gmbh|ag|sa|s a|sas|srl|bv|b v|nv|ab|oy|pty)$/;

/** Words that questions are made of. Alone they name no account, and they say nothing of which is meant. */
const EVERYDAY = new Set(
  `a about account accounts after all also an and any anything are as at be been before best big book brief but by can
   client clients company could customer customers did do does each every first for from get give good great had has have
   hello help here hi how i if in is it its just know last latest least let list many me more most much my need new next no
   not now of on one open or our out over please s see should show so some status still summarise summarize summary tell than
   thanks that the their them then there these they this those to today top two up update us was we week were what when where
   which who why will with would yes you your monday tuesday wednesday thursday friday saturday sunday january february march
   april may june july august september october november december`.split(/\s+/),
);

export interface NameMatch {
  key: string;
  id: string;
}

/** The keys that equal `words` or go on from it at a word break, in order, so that equal ones come first. */
export type NameIndex = (words: string, limit: number) => NameMatch[];

function wordsOf(text: string): string[] {
  return (text.normalize("NFKD").replace(/\p{M}/gu, "").match(WORD) ?? []).map((word) => (word === "&" ? "and" : word));
}

function keyOf(text: string): string {
  return wordsOf(text).join(" ").toLowerCase();
}

/** The ways to name an account. An id or a domain is marked, because only the whole of one counts. */
export function nameKeys({ record_id, account }: Pick<AccountRecord, "record_id" | "account">): string[] {
  const name = keyOf(account.name);
  const domain =
    typeof account.domain === "string" ? keyOf(account.domain.replace(/^(https?:\/\/)?(www\.)?/i, "")) : "";
  // "The top 5 for 2027" must not find the accounts with those ids.
  const id = /^\d{0,4}$/.test(keyOf(record_id)) ? "" : keyOf(record_id);
  const exact = [id, domain].filter((key) => key !== "").map((key) => `#${key}`);
  return [...new Set([name.replace(LEGAL_FORM, "").replace(/^the /, ""), ...exact])].filter((key) => key !== "");
}

/** Only a deliberate mention narrows. A miss is cheap, since the caller then widens to the whole book. */
export function namedAccounts(question: string, index: NameIndex): string[] {
  const words = wordsOf(question);
  const named = new Set<string>();
  for (let start = 0; start < words.length && named.size < MOST_NAMED; ) {
    const [name, exact] = [longestMatch(words, start, "", index), longestMatch(words, start, "#", index)];
    const { ids, length } = exact.length > name.length ? exact : name;
    for (const id of ids) named.add(id);
    start += Math.max(1, length);
  }
  return [...named];
}

function longestMatch(
  words: string[],
  start: number,
  mark: "" | "#",
  index: NameIndex,
): { ids: string[]; length: number } {
  let best = { ids: [] as string[], length: 0 };
  for (let end = start + 1; end <= words.length; end++) {
    const said = words.slice(start, end);
    const key = mark + said.join(" ").toLowerCase();
    const found = index(key, MOST_FOR_A_PARTIAL_NAME + 1);
    if (found.length === 0) break;
    const telling = said.filter((word) => !EVERYDAY.has(word.toLowerCase()));
    const capitalised = said.every((word) => /^\p{Lu}/u.test(word));
    if (found[0]?.key === key) {
      if (telling.length === 0 && !(capitalised && start > 0 && key.length > 1)) continue;
      best = {
        ids: index(key, MOST_NAMED).flatMap((match) => (match.key === key ? [match.id] : [])),
        length: said.length,
      };
    } else if (mark === "" && found.length <= MOST_FOR_A_PARTIAL_NAME) {
      if (telling.length > 1 || (telling.length === 1 && capitalised && key.length > 3))
        best = { ids: found.map(({ id }) => id), length: said.length };
    }
  }
  return best;
}

export function indexOfNames(records: Pick<AccountRecord, "record_id" | "account">[]): NameIndex {
  const keys = records.flatMap((record) => nameKeys(record).map((key) => ({ key, id: record.record_id })));
  keys.sort((a, b) => a.key.length - b.key.length);
  return (words, limit) => keys.filter(({ key }) => key === words || key.startsWith(`${words} `)).slice(0, limit);
}

/** Letters and digits only, so that none of it is syntax to a search engine. */
export function searchTerms(question: string): string[] {
  const words = question.toLowerCase().match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
  return [...new Set(words)].filter((word) => !EVERYDAY.has(word)).slice(0, MOST_SEARCH_TERMS);
}
