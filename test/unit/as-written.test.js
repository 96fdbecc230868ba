import { describe, expect, it } from "vitest";
import { render as forSlack } from "../../shared/channels/slack/render.ts";
import { render as forTelegram } from "../../shared/channels/telegram/render.ts";
import { READERS } from "../support/readers.js";

const UNMARKED = [
  ...["12*5*30 = 1800 seats", "Total: 3*4 + 5*6 = 42", "2**10 is 1024 and 2**8 is 256", "SELECT a*b, c*d FROM t"],
  ...["(a+b)*(c+d)*(e+f)", "COUNT(*), SUM(*)", "*p = a*b", "f(*args, **kwargs)", "x *= 2; y*= 3", "a***b***c", "π*r*r"],
  ...["**/*.ts and **/*.js", "src/**/a/**", "*.tar.*", "/*a*/", ".*foo.*", 'find -name "*log*"', "*-*-* 04:00"],
  ...[
    "\\\\host\\share",
    "\\\\fs01\\_old\\*",
    "C:\\*.txt",
    "\\d+\\.\\d+",
    "\\(x\\) and \\[y\\]",
    "make \\\nall",
    "¯\\_(ツ)_/¯",
  ],
  ...["a_b_c", '__name__ == "__main__"', "~5 to ~10", "5~10 or 20~30", "~/a and ~/b", "a~~b~~c"],
  ...["&amp;", "&lt;b&gt; &copy; &#65;", "?a=1&b=2", "<T>", "Vec<std::string>", "Ana <ana@a.example>", "<!-- note -->"],
  ...["handlers[name](event)", "[INFO]: started\n[INFO]: stopped", "[a]: b\n\nSee [a]"],
  ...["1986. A good year", "1986. A\n1990. B", "3. c\n2. b\n1. a", "1. a\n2. b\n2. c", "007. Bond", "1) a\n2) b"],
  ...["+ 5", "- 5", "- 5 degrees", "10\n+ 5\n- 3\n* 2\n= 24", "- old\n+ new", "* * * * * run", "* * * * *"],
  ...["> 5", ">= 3 items", ">>> print(1)", "# 5", "a\n=\nb", "a\n-\nb"],
];

describe.each(Object.entries(READERS))("%s", (_name, read) => {
  it.each(UNMARKED)("shows %j as it was written", (text) => {
    expect(read(text).replace(/\n+/g, "\n")).toBe(text.replace(/\n+/g, "\n"));
  });

  it("shows no control character, and nothing that reorders text", () => {
    expect(read("a\x1b[2Jb\0c\u202ed\u2067e\u2069f\x85g\x10h")).toBe("a [2Jb c d e f g h");
  });
});

describe.each(["Telegram", "Slack"])("%s", (name) => {
  const read = READERS[name];
  const linksIn = (answer) =>
    name === "Slack"
      ? forSlack(answer)[0].markdown.split("](").length - 1
      : forTelegram(answer)[0].entities.filter(({ type }) => type === "text_link").length;

  it.each([
    ["**Total: 3*4 + 5*6** is *42*, ~~not 41~~", "Total: 3*4 + 5*6 is 42, not 41"],
    ["3*4 is **12** and 5*6 is _30_", "3*4 is 12 and 5*6 is 30"],
    ["***both*** (**a**), **b**/**c**: **Note:** __two words__", "both (a), b/c: Note: two words"],
    ["**.env**, **-3**, **$5** and **`a*b`**", ".env, -3, $5 and a*b"],
    ["这是**重点**内容, **N**ational", "这是重点内容, National"],
    ["**one\ntwo**", "one\ntwo"],
    ["\\*a\\* snake\\_case", "*a* snake_case"],
    ["- 5 apples\n- > 3 pears", "• 5 apples\n• > 3 pears"],
    ["* **a**\n* b", "• a\n• b"],
    ["1. a\n1. b", "1. a\n2. b"],
    ["> Said\n> 5 times", "Said\n5 times"],
    ["## 2024", "2024"],
    ["[2*3*4](https://a.example/a_(b))", "2*3*4"],
  ])("still renders %j", (markdown, text) => expect(read(markdown)).toBe(text));

  it.each([
    "https://bank.example",
    "bank.example",
    "Sign in at **bank**.example",
    "bank\u200b.example",
    "ｂａｎｋ．example",
    "bank.example.evil",
    "https://bank.example.evil.example/login",
  ])("shows where a link labelled %j really leads", (label) => {
    const answer = `[${label}](https://bank.example.evil.example/x)`;
    expect(read(answer)).toBe(`${label.replaceAll("*", "")} (https://bank.example.evil.example/x)`);
    expect(linksIn(answer)).toBe(0);
  });

  it.each(["the bank", "bank.example", "https://www.bank.example/a", "README.md", "v1.2"])(
    "keeps a link labelled %j",
    (label) => {
      const answer = `[${label}](https://bank.example/a)`;
      expect([read(answer), linksIn(answer)]).toEqual([label, 1]);
    },
  );
});
