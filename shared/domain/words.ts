const setOf = (words: string) => new Set(words.split(/\s+/));

/** Words that questions are made of. They say nothing of which account is meant. */
export const EVERYDAY = setOf(
  `a about account accounts after all also an and any anything are as at be been before best big book brief but by can
   client clients company could customer customers did do does each every first for from get give good great had has have
   hello help here hi how i if in is it its just know last latest least let list many me more most much my need new next no
   not now of on one open or our out over please s see should show so some status still summarise summarize summary tell than
   thanks that the their them then there these they this those to today top two up update us was we week were what when where
   which who why will with would yes you your monday tuesday wednesday thursday friday saturday sunday january february march
   april may june july august september october november december`,
);

/** Words of a working day that firms also name themselves after. They are still worth searching for. */
const WORKADAY = setOf(
  `action active add advance alert amount annual ask average away back base board box brand budget business buy call capital
   cash central change chart check churn city clear close cloud compare contact contacts contract core cost count cover create
   credit current data date day deal deals demo describe detail details digital direct discover draft drive east email energy
   enterprise explain express fast field finance find fit flag focus follow forecast forward free front fund future gap
   general global go goal group growth health healthcare hey high home hot industry insight international invoice key large
   lead level line live look loop low main make manufacturing margin market match max meet meeting mission momentum money
   month monthly name national net news north note notes number offer ok okay order outlook outreach overview owner partner
   pay people pilot pipeline plan point prepare price pricing prime priority product progress project prospect public pull
   quarter quick quote ramp rank rate reach ready real recap recent region remind renewal report research retail revenue
   review right risk run safe sales scale score send service share signal simple small smart software sort source south spend
   sponsor square stage standard start state strategy success sum support sure target team tech think time timeline total
   track trend urgent value view vs weekly west win work write year`,
);

/** These scripts put no space after a name, so each character counts as a word. */
const UNSPACED = String.raw`\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}ー`;
const LETTER = String.raw`(?:(?![${UNSPACED}])[\p{L}\p{M}])`;
const WORD = new RegExp(String.raw`(&|[${UNSPACED}]|\p{N}+|${LETTER}+(?:'(?!s\b)${LETTER}+)*)('s\b)?`, "giu");
const IS_UNSPACED = new RegExp(`[${UNSPACED}]`, "u");
/** Unicode gives these no plain form, but a keyboard without them does. */
const PLAIN: Record<string, string> = {
  "&": "and",
  "'": "",
  ß: "ss",
  æ: "ae",
  œ: "oe",
  ø: "o",
  ł: "l",
  đ: "d",
  ı: "i",
};

export interface Word {
  /** In lower case, without accents or a possessive. */
  key: string;
  typed: string;
  /** What stands between it and the word before. */
  gap: string;
  possessive: boolean;
  opensSentence: boolean;
}

export function wordsOf(text: string): Word[] {
  const plain = text
    .replace(/[’ʼ´]/g, "'")
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .normalize("NFC");
  let end = 0;
  return [...plain.matchAll(WORD)].map(({ 0: whole, 1: typed = "", 2: possessive, index }, place) => {
    const gap = plain.slice(end, index);
    end = index + whole.length;
    const key = typed.toLowerCase().replace(/[^a-z0-9]/g, (character) => PLAIN[character] ?? character);
    return {
      key,
      typed,
      gap,
      possessive: possessive !== undefined,
      opensSentence: place === 0 || /[.?!:\n]/.test(gap),
    };
  });
}

export function isOrdinary({ key }: Word): boolean {
  return EVERYDAY.has(key) || WORKADAY.has(key) || /^(\d+|[a-z])$/.test(key);
}

export function isUnspaced({ key }: Word): boolean {
  return IS_UNSPACED.test(key);
}
